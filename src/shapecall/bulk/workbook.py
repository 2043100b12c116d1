"""An Excel workbook's sheets, as rows of the text that each cell holds."""

import datetime
import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, BinaryIO, NamedTuple

from shapecall import UsageError
from shapecall.bulk.extras import require

Cell = str | UsageError

MAX_UNPACKED_BYTES = 1_000_000_000

_SHEET_ROWS = 2**20


class Sheet(NamedTuple):
    title: str
    is_visible: bool
    rows: Iterator[list[Cell]]


@contextmanager
def open_sheets(file: BinaryIO, name: str) -> Iterator[list[Sheet]]:
    """Rows are parsed as they are read, so a fault in them is explained here too."""
    load = require("openpyxl", "Reading Excel files").load_workbook
    try:
        unpacked = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
        if unpacked > min(50_000_000 + 100 * file.seek(0, io.SEEK_END), MAX_UNPACKED_BYTES):
            raise UsageError(f"{name} is too large: it unpacks to {unpacked:,} bytes.")
        with (
            warnings.catch_warnings(action="ignore"),  # about styles and the like
            closing(load(file, read_only=True, data_only=True)) as values,
            # Only this tells an empty cell from a formula that was never calculated.
            closing(load(file, read_only=True)) as formulas,
        ):
            yield [
                Sheet(sheet.title, sheet.sheet_state == "visible", _rows(sheet, twin))
                for sheet, twin in zip(values.worksheets, formulas.worksheets, strict=True)
            ]
    except UsageError:
        raise
    except Exception as error:  # openpyxl lets its parsers' own errors through.
        raise UsageError(
            f"{name} is damaged, has a password or is not an .xlsx workbook: {error}."
        ) from None


def _rows(values: Any, formulas: Any) -> Iterator[list[Cell]]:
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
