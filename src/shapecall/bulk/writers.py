"""Rows as JSON Lines or as CSV. Whatever a document or a model wrote stays text."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TextIO

from pydantic_core import from_json, to_json

from shapecall.bulk.ledger import Row
from shapecall.bulk.tidy import spans_in

Rows = Callable[[], Iterable[Row]]
Column = tuple[str, ...]

_json = json.JSONEncoder(ensure_ascii=False).encode
_LINE_BREAKS = re.compile("[\x85\u2028\u2029]")  # to some readers of lines
_FORMULA = re.compile(r"[\t\r\n]|[\s\0\ufeff\u200b]*[-=+@＝＋－＠]")
_AMOUNT = re.compile(r"-\d+(\.\d+)?", re.ASCII)
# Excel drops leading zeros, keeps 15 digits, and takes a part number such as 12E3 for 12000.
_ALTERED = re.compile(r"0\d+|-?\d{16,}|\d+[eE]\d+", re.ASCII)


def json_line(row: Row) -> str:
    line = f'{{"source": {_json(row.source)}, "value": {row.value}{_places(row)}}}'
    return _LINE_BREAKS.sub(lambda found: json.dumps(found[0])[1:-1], line)


def _places(row: Row) -> str:
    """Spans index the user's own text. Where there is none, the text that they index comes too."""
    if not (row.spans and row.text):
        return ""
    if row.original is None:
        return f', "spans": {_json(row.spans)}, "text": {_json(row.text)}'
    return f', "spans": {_json(spans_in(row.original, row.text, row.spans))}'


def write_json_lines(file: TextIO, rows: Rows) -> None:
    file.writelines(json_line(row) + "\n" for row in rows() if row.value)


def write_failures(file: TextIO, rows: Rows) -> None:
    for row in rows():
        if row.failure:
            file.write(json.dumps({"source": row.source, **row.failure._asdict()}) + "\n")


def write_csv(file: TextIO, rows: Rows) -> None:
    """Goes over the rows twice, since the last one may bring a new column."""
    tree: dict[Any, Any] = {}
    for row in rows():
        for column, value in _leaves(from_json(row.value)) if row.value else ():
            node = tree
            for name in column:
                node = node.setdefault(name, {})
            if value not in (None, {}):
                node[None] = True
    columns = list(_columns(tree, ())) if tree else []
    file.write("\ufeff")  # Without it, Excel reads UTF-8 as the system's code page.
    writer = csv.writer(file)
    writer.writerow(map(_cell, _header(columns)))
    for row in rows():
        if row.value:
            cells = dict(_leaves(from_json(row.value)))
            writer.writerow([_cell(row.source), *(_cell(cells.get(name)) for name in columns)])


def _leaves(value: Any, column: Column = ()) -> Iterator[tuple[Column, Any]]:
    if isinstance(value, dict) and value:
        for name, inner in value.items():
            yield from _leaves(inner, (*column, name))
    else:
        yield column, value


def _columns(node: dict[Any, Any], column: Column) -> Iterator[Column]:
    """An object that is null in some rows has columns for its fields, and none of its own."""
    if None in node or not node:
        yield column
    for name, inner in node.items():
        if name is not None:
            yield from _columns(inner, (*column, name))


def _header(columns: list[Column]) -> Iterable[str]:
    names = {"source": None}
    for column in columns:
        name = ".".join(column) or "value"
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
