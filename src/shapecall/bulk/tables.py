"""One column of a CSV, Excel or JSON Lines file, a row at a time.

The header is found by the column's name, which also settles the separator. Rows are numbered as
a spreadsheet shows them. A row whose cell cannot be trusted is given as an error, never as text.
"""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, tee
from pathlib import PurePath
from typing import Any, BinaryIO, NamedTuple

from pydantic_core import from_json, to_json

from shapecall import UsageError
from shapecall.bulk.formats import MAX_CHARACTERS
from shapecall.bulk.text import encoding_of
from shapecall.bulk.tidy import normalize
from shapecall.bulk.workbook import Cell, open_sheets
from shapecall.errors import one_line

Cells = Iterator[tuple[str, Cell]]
"""Each row's place, as in `7` or `Sheet1:7`, and its cell."""

_WORKBOOKS, _JSON_LINES = (".xlsx", ".xlsm"), (".jsonl", ".ndjson")
_WORKBOOK_STARTS = (b"PK\3\4", b"\xd0\xcf\x11\xe0")  # The second is .xls, or has a password.
_HEADER_WITHIN = 50
_TITLE_ROWS = 4
_SAMPLE_BYTES = 2**20
_NO_SEPARATOR = "\x1f"


def is_table(name: str) -> bool:
    return PurePath(name).suffix.lower() in (".csv", ".tsv", *_WORKBOOKS, *_JSON_LINES)


class _Header(NamedTuple):
    """A row that names the column, when the file is split in one way."""

    row: int
    names: int
    width: int
    separator: str


class Table:
    def __init__(self, name: str, column: str, left_out: Counter[str]) -> None:
        self._name, self._column, self._left_out = name, column, left_out
        self._folded = _fold(column)
        self._seen: Sequence[Cell] = ()
        """The likeliest header, to show when the column is missing."""

    def cells(self, file: BinaryIO, encoding: str | None) -> Cells:
        """Raises `UsageError` if the file as a whole cannot be read, or lacks the column."""
        suffix = PurePath(self._name).suffix.lower()
        if not (start := file.read(4)):
            raise UsageError(f"{self._name} is empty.")
        file.seek(0)
        if start in _WORKBOOK_STARTS or suffix in _WORKBOOKS:
            yield from self._workbook(file)
            return
        encoding = encoding or encoding_of(_sample(file), self._name)
        file.seek(0)
        try:
            with io.TextIOWrapper(file, encoding, newline="") as text:
                lines = chain([text.readline().removeprefix("\ufeff")], text)
                head = list(islice(lines, 4 * _HEADER_WITHIN))
                if not any(map(str.strip, head)):
                    raise UsageError(f"{self._name} is empty.")
                if suffix in (".json", *_JSON_LINES) and head[0].lstrip().startswith("["):
                    raise UsageError(f"{self._name} is a JSON array, not one object a line.")
                if suffix in _JSON_LINES or head[0].startswith('{"'):
                    yield from self._json_lines(chain(head, lines))
                else:
                    yield from self._csv(head, lines)
        except UnicodeError:
            raise UsageError(f"{self._name} is not valid {encoding}; give --encoding.") from None

    def _csv(self, head: list[str], rest: Iterable[str]) -> Cells:
        csv.field_size_limit(10 * MAX_CHARACTERS)
        header = self._csv_header(head)
        records = self._records(chain(head, rest), header.separator)
        yield from self._below(header.row, records, "", is_split=True)

    def _csv_header(self, head: list[str]) -> _Header:
        headers = []
        for separator in (_NO_SEPARATOR, *",;\t|"):
            rows = list(csv.reader(head, delimiter=separator, skipinitialspace=True))
            if (at := self._header_in(rows)) is not None:
                headers.append(_Header(at, _filled(rows[at]), len(rows[at]), separator))
        if not headers:
            raise self._missing()
        first = min(headers, key=lambda header: (header.row, -header.names))
        # Lower down it is a word in a document, unless the first may be a title.
        last_row = first.row + (_TITLE_ROWS if first.names == 1 else 0)
        near = [header for header in headers if header.row <= last_row]
        # The first of equals: a lone column has no separator, so its commas are text.
        return max(near, key=lambda header: (header.names, header.width))

    def _records(self, lines: Iterable[str], separator: str) -> Iterator[list[str]]:
        """A quote may follow a space, but other cells keep their spaces: spans count them."""
        lines, again = tee(lines)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        lines_read = 0
        try:
            for row in reader:
                record = list(islice(again, reader.line_num - lines_read))
                lines_read = reader.line_num
                plain = next(csv.reader(record, delimiter=separator))
                yield plain if _stripped(plain) == _stripped(row) else row
        except csv.Error as error:
            # Where a quoted cell ends is unknown, and with it where every later row begins.
            raise UsageError(
                f"{self._name} has an unmatched quote at or before line {reader.line_num}: {error}."
            ) from None

    def _workbook(self, file: BinaryIO) -> Cells:
        has_column = False
        with open_sheets(file, self._name) as sheets:
            for title, is_visible, rows in sheets:
                head = list(islice(rows, _HEADER_WITHIN))
                if not is_visible:
                    self._left_out["hidden sheets"] += 1
                elif (at := self._header_in(head)) is not None:
                    has_column = True
                    yield from self._below(at, chain(head, rows), f"{title}:")
                elif any(map(_filled, head)):
                    self._left_out["sheets without the column"] += 1
        if not has_column:
            raise self._missing()

    def _json_lines(self, lines: Iterable[str]) -> Cells:
        has_column = False
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            if (row := _json_object(line)) is None:
                yield str(number), UsageError(f"Line {number} is not a JSON object.")
                continue
            self._seen = names = list(row)
            if len(found := self._matches(names)) == 1:
                has_column = True
                yield str(number), _as_text(row[names[found[0]]])
            else:
                problem = f"Line {number} needs exactly one key {self._column!r}."
                yield str(number), UsageError(problem)
        if not has_column:
            raise self._missing()

    def _matches(self, names: Sequence[Cell]) -> list[int]:
        exact = [at for at, name in enumerate(names) if str(name).lstrip(" ") == self._column]
        return exact or [at for at, name in enumerate(names) if _fold(str(name)) == self._folded]

    def _header_in(self, rows: Sequence[Sequence[Cell]]) -> int | None:
        rows = rows[:_HEADER_WITHIN]
        self._seen = max([self._seen, *rows[:5]], key=_filled)
        found = [at for at, row in enumerate(rows) if self._matches(row)]
        # A title may be the very word that names the column.
        if len(found) > 1 and found[1] - found[0] <= _TITLE_ROWS and _filled(rows[found[0]]) == 1:
            return max(found[:2], key=lambda at: _filled(rows[at]))
        return found[0] if found else None

    def _below(
        self, header_at: int, rows: Iterable[Sequence[Cell]], prefix: str, is_split: bool = False
    ) -> Cells:
        numbered = enumerate(rows, 1)
        *titles, header = [row for _, row in islice(numbered, header_at + 1)]
        self._left_out["rows above a header"] += sum(map(bool, map(_filled, titles)))
        at, *others = self._matches(header)
        if others:
            raise UsageError(f"{self._name} has more than one column {self._column!r}.")
        for number, row in numbered:
            cell = row[at] if at < len(row) else ""
            if row == header:
                self._left_out["repeated headers"] += 1
            elif is_split and _filled(row[len(header) :]):
                problem = f"Row {number} has more cells than the header; its text may need quotes."
                yield f"{prefix}{number}", UsageError(problem)
            elif _filled(row):
                yield f"{prefix}{number}", cell

    def _missing(self) -> UsageError:
        names = one_line(", ".join(str(name) for name in self._seen if name), 300) or "none"
        return UsageError(f"{self._name} has no column {self._column!r}. It has: {names}.")


def _json_object(line: str) -> dict[str, Any] | None:
    try:
        row = from_json(line.removeprefix("\ufeff"))
    except ValueError:
        return None
    return row if isinstance(row, dict) else None


def _as_text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else to_json(value).decode()


def _fold(name: str) -> str:
    return " ".join(normalize(name[:500]).casefold().replace("_", " ").split())


def _stripped(row: list[str]) -> list[str]:
    return [cell.strip() for cell in row]


def _filled(row: Sequence[Cell]) -> int:
    return sum([bool(str(cell).strip()) for cell in row])


def _sample(file: BinaryIO) -> bytes:
    """The part of a large file that tells its encoding, wherever that part is."""
    if b"\0" in (head := file.read(_SAMPLE_BYTES)):
        return head
    file.seek(0)
    sample = bytearray()
    while len(sample) < _SAMPLE_BYTES and (line := file.readline(_SAMPLE_BYTES)):
        if not line.isascii():
            sample += line
    return bytes(sample)
