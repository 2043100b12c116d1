"""A reader of JSON that is lenient about syntax.

It mends only what has one reading. It never closes anything that was left open, never guesses a
number, and never chooses between the values of a repeated key. It moves forward only, so its
time is linear.
"""

import re
from collections.abc import Callable
from typing import Any, NoReturn

from shapecall.errors import one_line
from shapecall.output.problems import Invalid, shown
from shapecall.output.reading.checks import check_depth, check_size
from shapecall.output.reading.quoted import CLOSERS, Unreadable, read_string
from shapecall.output.values import (
    MAX_DEPTH,
    MAX_DIGITS,
    TOO_DEEP,
    read_clean,
    read_fraction,
    same,
)
from shapecall.patterns import pattern

IsChoice = Callable[[str, str], bool]
"""Given a key and a word, whether the word is one of that field's choices."""

READ_EQUALS = "read = as a colon"
BLANK = r"[\s\ufeff\u200b-\u200d\u2060]"
_SIGNIFICANT = frozenset("\"',:{}[]")
_SPACE = pattern(r"[ \t\r\n]*+")
# "#fff" and "#7" could be values, so a hash needs a space or a phrase after it to be a comment.
_COMMENT = r"(?://|#(?=\s|[^\W\d]++ \w))[^\r\n]*+|/\*.*?(?:\*/|\Z)"
_FILLER = pattern(rf"{BLANK}++|\\[nrt]|(?P<comment>{_COMMENT})", re.S)
_OMISSION = pattern(
    r"\.\.\.|…|\b(?:etc|and so on|omitted|truncated|brevity|continue[sd]|rest of|the rest|skipped"
    r"|remaining|others|(?:\d++|and|add|many|several) more|go(?:es)? here|and so forth|snip"
    r"|(?:more|other|additional|further) (?:field|item|entr|element|key|row|line|propert)\w*+)\b"
    r"|\A\W++(?:more|other|additional)\b"
    r"|\A//\s*+\d[\s\d.,]*+\Z",  # A floor division.
    re.I,
)
_FULL_WIDTH = {"：": ":", "，": ","}
_BARE_KEY = pattern(r"(?:[^\W\d]|\$)[\w$-]*+|[0-9]++(?=\s*+:)")
_BARE_VALUE = pattern(
    r"(?:(?P<day>[0-9]{4}-[01][0-9]-[0-3][0-9])|(?!(?i:true|false|null|none)\b)[^\W\d][\w-]*+)"
    r"(?=[ \t]*+[,}\r\n])"
)
_NUMBER = pattern(r"[-+]?(?:(?:0|[1-9][0-9]*+)(\.[0-9]*+)?|(\.[0-9]++))([eE][-+]?[0-9]++)?")
_WORD = pattern(r"\w++")
_LITERALS = {"true": True, "false": False, "null": None, "none": None}
_MORE_MEMBERS = pattern(r"""\s*+,\s*+["'][^"'\n]{1,100}+["']\s*+:""")
_OPENING_FENCE = pattern(
    rf"{BLANK}*+(?:(?:`{{3,}}+|~{{3,}}+)(?:[a-zA-Z]\w*+(?=\s++[^`~\s]|[\[{{]))?)?"
)


class Reader:
    """Reads values out of one text. `position` and `repairs` describe the latest read."""

    def __init__(self, text: str, is_choice: IsChoice = lambda key, word: False) -> None:
        self.text = text
        self._is_choice = is_choice
        self.position = 0
        self.repairs: dict[str, None] = {}
        # The C parser takes flawless parts, but each of its failures costs a pass over the text.
        self._clean_failures_left = 12

    def read(self, start: int) -> Any:
        """Read the value at `start`, or raise `Unreadable`."""
        self.position, self.repairs = start, {}
        self.skip()
        value = self._value(0)
        if isinstance(value, dict) and _MORE_MEMBERS.match(self.text, self.position):
            # After a nested object, the brace that came too early could be that object's.
            if any(isinstance(item, dict | list) for item in list(value.values())[:-1]):
                self._fail("an object is closed before its last fields")
            self.repairs["dropped a closing brace that came too early"] = None
            self.skip()
            self.position += 1
            self._members(value, 1)
        return value

    def skip(self) -> str:
        """Pass blanks and comments, and give the next character ("" at the end)."""
        text = self.text
        char = text[self.position : self.position + 1]
        if char in _SIGNIFICANT:
            return char
        if char in " \n\t\r":
            self.position = _SPACE.match(text, self.position).end()  # type: ignore[union-attr]
            char = text[self.position : self.position + 1]
        while (char in "/#\\" or not "!" <= char <= "~") and (
            filler := _FILLER.match(text, self.position)
        ):
            self.position = filler.end()
            if not filler["comment"]:
                self.repairs["ignored unusual spaces"] = None
            elif _OMISSION.search(filler[0]):
                self._fail("a comment stands for something left out", filler.start())
            else:
                self.repairs["removed comments"] = None
            char = text[self.position : self.position + 1]
        if char in _FULL_WIDTH:
            self.repairs["read full-width punctuation"] = None
            return _FULL_WIDTH[char]
        return char

    def _value(self, depth: int) -> Any:
        char = self.text[self.position : self.position + 1]
        if char in CLOSERS:
            value, self.position = read_string(self.text, self.position, self.repairs)
            return value
        if char not in ("{", "[", "("):
            return self._scalar()
        if depth >= MAX_DEPTH:
            raise Invalid(TOO_DEEP)
        if self._clean_failures_left:
            try:
                value, self.position = read_clean(self.text, self.position)
            except (ValueError, RecursionError):
                self._clean_failures_left -= 1
            else:
                return value
        self.position += 1
        if char == "{":
            return self._object(depth + 1)
        items = self._items("]" if char == "[" else ")", depth + 1)
        if char == "(":
            if len(items) < 2:
                self._fail("a value is in parentheses")
            self.repairs["read Python literals"] = None
        return items

    def _scalar(self) -> Any:
        if number := _NUMBER.match(self.text, self.position):
            digits = number[0]
            if len(digits) > MAX_DIGITS:
                self._fail(f"a number has more than {MAX_DIGITS} digits")
            if digits[0] == "+" or number[1] == "." or number[2]:
                self.repairs["tidied the spelling of a number"] = None
            try:
                value = read_fraction(digits) if number.lastindex else int(digits)
            except ValueError:
                self._fail("a number is out of range")
            self.position = number.end()
            return value
        word = _WORD.match(self.text, self.position)
        if not word or word[0].lower() not in _LITERALS or word[0] == "none":
            self._fail("expected a JSON value")
        if word[0] not in _LITERALS:
            self.repairs["read Python literals"] = None
        self.position = word.end()
        return _LITERALS[word[0].lower()]

    def _object(self, depth: int) -> Any:
        if self.skip() != "{":
            return self._members({}, depth)
        inner = self._value(depth)
        if self.skip() != "}":
            self._fail("expected }")
        self.position += 1
        self.repairs["removed doubled braces"] = None
        return inner

    def _members(self, members: dict[str, Any], depth: int) -> dict[str, Any]:
        char = self.skip()
        while char != "}":
            start = self.position
            key = self._key(char)
            bare = self._colon() not in CLOSERS and self._bare_value(key)
            value = bare or self._value(depth)
            if key not in members:
                members[key] = value
            elif same(members[key], value):
                self.repairs["dropped a key repeated with the same value"] = None
            else:
                self._fail(f"the key {shown(key)} is given twice with different values", start)
            char = self._separator("}", unmistakable='"')
        self.position += 1
        return members

    def _key(self, char: str) -> str:
        if char in CLOSERS:
            key, self.position = read_string(self.text, self.position, self.repairs)
            return key
        word = _BARE_KEY.match(self.text, self.position)
        if not word:
            self._fail("expected a key in double quotes")
        self.position = word.end()
        self.repairs["quoted bare keys"] = None
        return word[0]

    def _colon(self) -> str:
        """Pass what stands between a key and its value, and give the next character."""
        char = self.skip()
        if char == "=":
            self.repairs[READ_EQUALS] = None
            self.position += self.text.startswith("=>", self.position)
        elif char != ":":
            self._fail("expected a colon")
        self.position += 1
        return self.skip()

    def _bare_value(self, key: str) -> str | None:
        """A day or one of the field's choices. Any other word may be a variable or a blank."""
        word = _BARE_VALUE.match(self.text, self.position)
        if not word or not (word["day"] or self._is_choice(key, word[0])):
            return None
        self.position = word.end()
        self.repairs["quoted a bare word"] = None
        return word[0]

    def _items(self, closer: str, depth: int) -> list[Any]:
        items = []
        char = self.skip()
        while char != closer:
            items.append(item := self._value(depth))
            if isinstance(item, dict):
                char = self._separator(closer, unmistakable="{")
            else:
                char = self._separator(closer)
        self.position += 1
        return items

    def _separator(self, closer: str, unmistakable: str | None = None) -> str:
        """Pass a comma. It may be missing at a line's end, or before `unmistakable`."""
        end = self.position
        char = self.skip()
        if char == ",":
            self.position += 1
            char = self.skip()
            if char == "," and closer == "}":  # In an array it could mark a missing element.
                self.position += 1
                self.repairs["removed a doubled comma"] = None
                char = self.skip()
            if char == closer:
                self.repairs["removed a trailing comma"] = None
        elif char != closer:
            new_line = self.text.find("\n", end, self.position) >= 0
            # A sign at the start of a line may continue a sum.
            if char != unmistakable and (not new_line or char in "+-"):
                self._fail(f"expected a comma or {closer}")
            self.repairs["added a missing comma"] = None
        return char

    def _fail(self, reason: str, place: int | None = None) -> NoReturn:
        if place is None and self.position >= len(self.text):
            raise Unreadable.cut_off(self.text)
        place = self.position if place is None else place
        near = one_line(self.text[max(0, place - 30) : place + 30], 70)
        raise Unreadable(f"not valid JSON: {reason}, near `{near}`", self.position)


def unfenced(text: str) -> str:
    """The text without the code fence around it; either half of the fence may be missing."""
    text = text[_OPENING_FENCE.match(text).end() :].strip()  # type: ignore[union-attr]
    return text.rstrip(text[-1]).rstrip() if text.endswith(("```", "~~~")) else text


def read_whole(text: str) -> tuple[Any, list[str]]:
    """The one value that `text` consists of, with its repairs, or raise `Unreadable`."""
    reader = Reader(text)
    value = reader.read(0)
    if reader.skip():
        raise Unreadable("not valid JSON: there is more text after the value", reader.position)
    return value, list(reader.repairs)


def read_json(text: str) -> Any:
    """Read a text that holds exactly one JSON value, perhaps fenced. Fractions are `Decimal`."""
    check_size(text)
    body = unfenced(text)
    try:
        value, _ = read_whole(body)
    except Unreadable as error:
        raise Invalid(error.reason, attempted=body.startswith(("{", "["))) from None
    except RecursionError:
        raise Invalid(TOO_DEEP) from None
    check_depth(value)
    return value
