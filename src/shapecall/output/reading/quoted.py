"""Reading one quoted string, whichever quotes it has.

A quote inside the string is kept only where it cannot be the end, and a backslash that JSON does
not know is kept only where the string shows no sign of escaping anything else.
"""

import re

from shapecall.errors import one_line
from shapecall.patterns import pattern

CLOSERS = {'"': '"', "'": "'", "“": "”“", "”": "”", "„": "“”", "‘": "’‘"}

_RUNS = {
    opener: pattern(rf"(?:[^{closers}\\]++|\\.)*+", re.S) for opener, closers in CLOSERS.items()
}
_SIMPLE = pattern(r"""(["'])(?!\1\1)([^"'\\\x00-\x1f]*+)\1(?![\w$.@*<(-])""")
_TRIPLE = pattern(r"""(["'])\1\1((?:(?!\1\1\1)[^\\]|\\[\\nt"'])*+)\1\1\1(?!\1)""")
_BEGINS_QUOTATION = pattern(r"[\w$.@*<(-]")
# What follows a string that has ended: structure, as opposed to more words.
_STRUCTURE = pattern(r"""\s*+(?:[:}\]]|\Z|,\s*+(?:["'“‘{\[}\]\d]|\Z|[\w$]++\s*+:))""")
_CONTROL = pattern(r"[\x00-\x1f]")
_SWALLOWED_KEY = pattern(r'"\s*+:')
_ESCAPE = pattern(
    r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|.)", re.S
)
_ESCAPED = dict(zip("\"'\\/bfnrt", "\"'\\/\b\f\n\r\t", strict=True))
_MARKDOWN_ESCAPES = set("_*$&#%!~`<>@")


class Unreadable(Exception):
    """No value can be read here. `position` is how far the reader looked."""

    def __init__(self, reason: str, position: int) -> None:
        self.reason = reason
        self.position = position

    @classmethod
    def cut_off(cls, text: str) -> "Unreadable":
        return cls(f"the JSON is cut off: it ends at `{one_line(text[-40:], 50)}`", len(text))


def read_string(text: str, start: int, repairs: dict[str, None]) -> tuple[str, int]:
    """Read the string that opens at `start`, giving it and its end."""
    if simple := _SIMPLE.match(text, start):
        if simple[1] == "'":
            repairs["read single quotes"] = None
        return simple[2], simple.end()
    if triple := _TRIPLE.match(text, start):
        repairs["read Python literals"] = None
        return _unescaped(triple[2], True, triple.end(), repairs), triple.end()
    opener = text[start]
    end = _closing_quote(text, start, repairs)
    body = text[start + 1 : end]
    if opener != '"':
        if opener != "'" and _SWALLOWED_KEY.search(body):
            raise _unclear("its quotes do not match", body, end)
        repairs["read single quotes" if opener == "'" else "read curly quotes"] = None
    if _CONTROL.search(body):
        repairs["escaped line breaks or tabs in a string"] = None
    if "\\" in body:
        body = _unescaped(body, opener == "'", end, repairs)
    return body, end + 1


def _closing_quote(text: str, start: int, repairs: dict[str, None]) -> int:
    opener, position = text[start], start
    in_quotation = False
    while True:
        position = _RUNS[opener].match(text, position + 1).end()  # type: ignore[union-attr]
        if text[position : position + 1] in ("", "\\"):
            raise Unreadable.cut_off(text)
        before, after = text[position - 1], text[position + 1 : position + 2]
        if opener in "'‘" and before.isalpha() and after.isalpha():
            pass  # An apostrophe.
        elif in_quotation:
            if before.isspace() or after.isalnum() or _STRUCTURE.match(text, position + 1):
                raise _unclear("quotes inside it must be escaped", text[start:position], position)
            in_quotation = False
        elif _BEGINS_QUOTATION.match(after) and (before in " (=" or position == start + 1):
            in_quotation = True
        else:
            return position
        repairs["escaped quotes inside a string"] = None


def _unescaped(body: str, python: bool, end: int, repairs: dict[str, None]) -> str:
    escapes = set(_ESCAPE.findall(body))
    codes = {escape for escape in escapes if len(escape) > 1}
    unknown = escapes - codes - _ESCAPED.keys()
    if not python and any(code[0] != "u" for code in codes):
        raise _unclear("it has an escape that JSON lacks", body, end)
    if unknown:
        escapes_in_python = python and not unknown.isdisjoint("av01234567N")
        broken_code = re.search(r"\\u[0-9{]", body)
        mixed = escapes != unknown or not unknown.isdisjoint("\r\n")
        if mixed or escapes_in_python or broken_code or unknown <= _MARKDOWN_ESCAPES:
            raise _unclear("each backslash that is meant as text must be doubled", body, end)
        repairs["kept backslashes that escape nothing"] = None
        return body
    if "'" in escapes and not python:
        repairs["unescaped an apostrophe"] = None
    body = _ESCAPE.sub(lambda found: _ESCAPED.get(found[1]) or chr(int(found[1][1:], 16)), body)
    try:
        return body.encode("utf-16", "surrogatepass").decode("utf-16")  # Joins surrogate pairs.
    except UnicodeError:
        raise _unclear("it holds half of a surrogate pair", body, end) from None


def _unclear(reason: str, body: str, position: int) -> Unreadable:
    near = one_line(body[-60:], 70)
    return Unreadable(f"not valid JSON: a string is unclear, {reason}, near `{near}`", position)
