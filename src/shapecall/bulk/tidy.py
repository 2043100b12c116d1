"""The text that a model reads, and the way back from places in it to the user's own text.

Tidying removes differences that a reader cannot see but that change a model's answer. It works
line by line, and apart from blank ends it keeps every line.
"""

import re
import unicodedata
from collections.abc import Sequence

Spans = dict[str, tuple[int, int]]

_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")


def normalize(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").replace("\u202f", " ")


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def tidy(original: str) -> str:
    text = _tidy_lines(original)
    return text.strip("\n") + "\n" * text.endswith("\n")


def spans_in(original: str, text: str, spans: Spans) -> Spans:
    """The `spans` of `text`, which was tidied from `original`, as places in `original`."""
    if text == original:
        return spans
    pending = sorted({offset for span in spans.values() for offset in span}, reverse=True)
    moved: dict[int, int] = {}
    line_start = _blank_start(text) - _blank_start(_tidy_lines(original))
    for line in _LINE.finditer(original):
        line_end = line_start + len(_tidy_lines(line[1]))
        columns: Sequence[int] = ()
        while pending and pending[-1] <= line_end:
            columns, offset = columns or _columns(line[1]), pending.pop()
            moved[offset] = line.start() + columns[offset - line_start]
        line_start = line_end + 1
    return {path: (moved[start], moved[end]) for path, (start, end) in spans.items()}


def _tidy_lines(text: str) -> str:
    return "\n".join([line.rstrip(" ") for line in with_line_feeds(normalize(text)).split("\n")])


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
