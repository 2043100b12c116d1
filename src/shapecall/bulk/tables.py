"""One column of a CSV, Excel or JSON Lines file, a row at a time.

The header is found by the column's name, which also settles the separator. Rows are numbered as
a spreadsheet shows them. A row whose cell cannot be trusted is given as an error, never as text.
"""

import csv
import datetime
import io
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain, islice, tee
from pathlib import PurePath
from typing import Any, BinaryIO

from pydantic_core import from_json, to_json

from shapecall import UsageError
from shapecall.bulk.formats import MAX_CHARACTERS, require
from shapecall.bulk.text import encoding_of
from shapecall.bulk.tidy import normalize
from shapecall.errors import one_line

Cell = str | UsageError
Cells = Iterator[tuple[str, Cell]]
"""Each row's place, as in `7` or `Sheet1:7`, and its cell."""

MAX_UNPACKED_BYTES = 1_000_000_000

_WORKBOOKS, _JSON_LINES = (".xlsx", ".xlsm"), (".jsonl", ".ndjson")
_HEADER_WITHIN = 50
_TITLE_ROWS = 4
_SAMPLE_BYTES = 2**20
_SHEET_ROWS = 2**20
_NO_SEPARATOR = "\x1f"


def is_table(name: str) -> bool:
    return PurePath(name).suffix.lower() in (".csv", ".tsv", *_WORKBOOKS, *_JSON_LINES)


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
        if start == b"PK\3\4" or suffix in _WORKBOOKS:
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
        headers = []
        for separator in (_NO_SEPARATOR, *",;\t|"):
            rows = list(csv.reader(head, delimiter=separator, skipinitialspace=True))
            if (at := self._header_in(rows)) is not None:
                headers.append((_filled(rows[at]), len(rows[at]), at, separator))
        if not headers:
            raise self._missing()
        filled, _, first, _ = min(headers, key=lambda header: (header[2], -header[0]))
        # Lower down it is a word in a document, unless the first may be a title.
        headers = [header for header in headers if header[2] <= first + _TITLE_ROWS * (filled == 1)]
        # The first of equals: a lone column has no separator, so its commas are text.
        *_, at, separator = max(headers, key=lambda header: header[:2])
        yield from self._below(at, self._records(chain(head, rest), separator), "", is_split=True)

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
        load = require("openpyxl", "Reading Excel files").load_workbook
        has_column = False
        try:
            unpacked = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
            if unpacked > min(50_000_000 + 100 * file.seek(0, io.SEEK_END), MAX_UNPACKED_BYTES):
                raise UsageError(f"{self._name} is too large: it unpacks to {unpacked:,} bytes.")
            with (
                warnings.catch_warnings(action="ignore"),  # about styles and the like
                closing(load(file, read_only=True, data_only=True)) as values,
                closing(load(file, read_only=True)) as formulas,
            ):
                for sheet, twin in zip(values.worksheets, formulas.worksheets, strict=True):
                    rows = _sheet_rows(sheet, twin)
                    head = list(islice(rows, _HEADER_WITHIN))
                    if sheet.sheet_state != "visible":
                        self._left_out["hidden sheets"] += 1
                    elif (at := self._header_in(head)) is not None:
                        has_column = True
                        yield from self._below(at, chain(head, rows), f"{sheet.title}:")
                    elif any(map(_filled, head)):
                        self._left_out["sheets without the column"] += 1
        except UsageError:
            raise
        except Exception as error:  # openpyxl lets its parsers' own errors through.
            raise UsageError(
                f"{self._name} is damaged, has a password or is not an .xlsx workbook: {error}."
            ) from None
        if not has_column:
            raise self._missing()

    def _json_lines(self, lines: Iterable[str]) -> Cells:
        has_column = False
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            cell: Cell = UsageError(f"Line {number} is not a JSON object.")
            with suppress(ValueError):
                if isinstance(row := from_json(line.removeprefix("\ufeff")), dict):
                    self._seen = names = list(row)
                    cell = UsageError(f"Line {number} needs exactly one key {self._column!r}.")
                    if len(found := self._matches(names)) == 1:
                        has_column, value = True, row[names[found[0]]]
                        is_text = isinstance(value, str | None)
                        cell = value or "" if is_text else to_json(value).decode()
            yield str(number), cell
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


def _sheet_rows(values: Any, formulas: Any) -> Iterator[list[Cell]]:
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # A stated size that is too small would hide rows.
    for number, (row, twins) in enumerate(zip(values.rows, formulas.rows, strict=True)):
        if number == _SHEET_ROWS:
            raise ValueError(f"a sheet has more than {_SHEET_ROWS:,} rows")
        yield [_shown(cell, twin) for cell, twin in zip(row, twins, strict=True)]


def _shown(cell: Any, twin: Any) -> Cell:
    from openpyxl.utils.escape import unescape

    value = cell.value
    if cell.data_type == "e":
        return UsageError(f"Cell {cell.coordinate} holds the error {value}.")
    if value is None and twin.data_type == "f" and cell.data_type != "str":
        return UsageError(f"Cell {cell.coordinate} is a formula with no saved value.")
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    if isinstance(value, float):
        value = f"{value:.15g}"  # as many digits as Excel shows
    text = "" if value is None else unescape(str(value))
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
