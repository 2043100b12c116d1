"""Rows as a CSV file for Excel. Whatever a document or a model wrote stays text."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

from pydantic_core import from_json, to_json

from shapecall.bulk.ledger import Rows
from shapecall.output.refs import inline_refs

MAX_UNDECLARED_KEYS = 1000
"""An object with more, over all rows, stays one cell. Else each row could add a column."""

_FORMULA = re.compile(r"[\t\r\n]|[\s\0\ufeff\u200b]*[-=+@＝＋－＠]")
_AMOUNT = re.compile(r"-\d+(\.\d+)?", re.ASCII)
# Excel drops leading zeros, keeps 15 digits, and reads 12E3 as 12000 and 3/4 as a day this year.
_ALTERED = re.compile(r"-?0\d+(\.\d+)?|-?\d{16,}|\d+(\.\d+)?[eE]-?\d+|\d\d?[-/]\d\d?", re.ASCII)
_OTHER_SEPARATOR = re.compile("[;\t]")


def write_csv(file: TextIO, rows: Rows, schema: dict[str, Any]) -> None:
    """Goes over the rows twice, since the last one may bring a new column."""
    root = _Field()
    root.declare(inline_refs(schema))
    for row in rows():
        root.add(from_json(row.value or "null"))
    plain, quoted = csv.writer(file), csv.writer(file, quoting=csv.QUOTE_ALL)

    def write(values: Iterable[Any]) -> None:
        cells = list(map(_cell, values))
        # LibreOffice splits at these too, and would find a formula in a;=1+1.
        (quoted if _OTHER_SEPARATOR.search("".join(cells)) else plain).writerow(cells)

    file.write("\ufeff")  # Without it, Excel reads UTF-8 as the system's code page.
    write(_header(root))
    for row in rows():
        if row.value:
            write([row.source, *root.cells(from_json(row.value))])


class _Field:
    """A column, or for an object the columns of its fields, or in a union both."""

    def __init__(self) -> None:
        self._fields: dict[str, _Field] = defaultdict(_Field)
        self._is_column = False
        self._room = MAX_UNDECLARED_KEYS

    def declare(self, schema: Any) -> None:
        """So that the columns and their order do not depend on what the documents hold."""
        if isinstance(schema, dict):
            for name, inner in schema.get("properties", {}).items():
                self._fields[name].declare(inner)
            for union in ("allOf", "anyOf", "oneOf"):
                for option in schema.get(union, ()):
                    self.declare(option)

    def add(self, value: Any) -> None:
        if not isinstance(value, dict):
            self._is_column |= value is not None
            return
        self._room -= len(value.keys() - self._fields.keys())
        if self._room < 0:
            self._fields.clear()
            return
        for name, inner in value.items():
            self._fields[name].add(inner)

    def paths(self, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
        if self._is_column or not self._fields:
            yield path
        for name, field in self._fields.items():
            yield from field.paths((*path, name))

    def cells(self, value: Any) -> Iterator[Any]:
        is_spread = self._fields and isinstance(value, dict)
        if self._is_column or not self._fields:
            yield None if is_spread else value
        for name, field in self._fields.items():
            yield from field.cells(value.get(name) if is_spread else None)


def _header(root: _Field) -> Iterable[str]:
    names = {"source": None}
    for path in root.paths():
        name = ".".join(path) or "value"
        while name in names:
            name = f"value.{name}"
        names[name] = None
    return names


def _cell(value: Any) -> str:
    if value is None or value == {}:
        return ""
    if not isinstance(value, str):
        text = to_json(value).decode()
        return f"'{text}" if isinstance(value, int) and _ALTERED.fullmatch(text) else text
    is_formula = _FORMULA.match(value) and not _AMOUNT.fullmatch(value)
    return f"'{value}" if is_formula or _ALTERED.fullmatch(value) else value
