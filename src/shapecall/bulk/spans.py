"""Where grounded values were found: as they are stored, and as places in the user's own text."""

import re
import unicodedata
from collections.abc import Sequence

from pydantic_core import from_json, to_json

from shapecall.bulk.tidy import normalize, tidy_lines

Spans = dict[str, tuple[int, int]]

_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")


def dump_spans(spans: Spans) -> str | None:
    return to_json(spans).decode() if spans else None


def load_spans(stored: str | None) -> Spans:
    return {path: (start, end) for path, (start, end) in from_json(stored or "{}").items()}


def spans_in(original: str, text: str, spans: Spans) -> Spans:
    """The `spans` of `text`, which was tidied from `original`, as places in `original`."""
    if text == original:
        return spans
    pending = sorted({offset for span in spans.values() for offset in span}, reverse=True)
    moved: dict[int, int] = {}
    line_start = _blank_start(text) - _blank_start(tidy_lines(original))
    for line in _LINE.finditer(original):
        line_end = line_start + len(tidy_lines(line[1]))
        columns: Sequence[int] = ()
        while pending and pending[-1] <= line_end:
            columns, offset = columns or _columns(line[1]), pending.pop()
            moved[offset] = line.start() + columns[offset - line_start]
        line_start = line_end + 1
    return {path: (moved[start], moved[end]) for path, (start, end) in spans.items()}


def _blank_start(text: str) -> int:
    return len(text) - len(text.lstrip())


def _columns(line: str) -> Sequence[int]:
    """Where in `line` each character of its normal form begins, and where the last one ends."""
    if unicodedata.is_normalized("NFC", line):
        return range(len(line) + 1)
    import regex

    columns = [
        min(letter.start() + at, letter.end())
        for letter in regex.finditer(r"\X", line)
        for at in range(len(normalize(letter[0])))
    ]
    return [*columns, len(line)]
