"""Rows as JSON Lines."""

import json
import re
from collections.abc import Iterable
from typing import TextIO

from shapecall.bulk.ledger import Row
from shapecall.bulk.spans import spans_in

_json = json.JSONEncoder(ensure_ascii=False).encode
_LINE_BREAKS = re.compile("[\x85\u2028\u2029]")  # to some readers of lines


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


def write_values(file: TextIO, rows: Iterable[Row]) -> None:
    file.writelines(json_line(row) + "\n" for row in rows if row.value)


def write_failures(file: TextIO, rows: Iterable[Row]) -> None:
    for row in rows:
        if row.failure:
            file.write(json.dumps({"source": row.source, **row.failure._asdict()}) + "\n")
