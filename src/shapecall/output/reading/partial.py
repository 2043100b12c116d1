"""Reads JSON as it arrives, looking at each character once.

Containers are only ever appended to, so a snapshot is a few lengths, and a value built from one
never changes. This reader only previews: the decoder has the last word on the whole reply.
"""

from collections.abc import Callable
from json.decoder import scanstring  # type: ignore[attr-defined]
from typing import Any, NamedTuple

from shapecall.output.values import MAX_DEPTH, MAX_DIGITS
from shapecall.patterns import pattern

_MAX_DEPTH = 2 * MAX_DEPTH  # Room for wrappers; the decoder enforces the real limit.

_ROOT = pattern(r"[{\[]")
_TOKEN = pattern(r'[\s,:]*+(?:"([^"\\]*+)"|([{\[])|([}\]])|(")|([^\s,:"{}\[\]]++)|\Z)')
_PLAIN_STRING, _OPENER, _CLOSER, _QUOTE, _WORD = range(1, 6)  # The groups of _TOKEN.
# Stops before an escape that is incomplete, and before half of a surrogate pair.
_STRING_BODY = pattern(
    r'(?:[^"\\]++|\\u[dD][89abAB]\w\w(?:\\u\w{4}|(?=[^\\]|\\[^u]))|\\u(?![dD][89abAB])\w{4}|\\[^u])*+'
)
_NUMBER = pattern(r"-?(?:0|[1-9][0-9]*)((?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?)")
_WORDS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}
_NOTHING: Any = object()


class _Level(NamedTuple):
    """An open container, as it stood at some moment."""

    parent: "_Level | None"
    entries: list[Any]
    """Elements, or key and value pairs."""
    length: int
    is_object: bool
    key: str | None
    """The key that waits for its value."""


class _OpenString:
    def __init__(self) -> None:
        self.pieces: list[str] = []
        self._joined = (0, "")

    def first(self, count: int) -> str:
        """Extends the last join, so that reading every snapshot does not join every piece."""
        done, text = self._joined if self._joined[0] <= count else (0, "")
        text += "".join(self.pieces[done:count])
        self._joined = (count, text)
        return text


class PartialReader:
    """Skips to the first bracket, and stops for good at anything that is not JSON.

    `path` names the keys that wrap the answer. A reply without them is taken as the answer
    itself, unless `must_nest`.
    """

    def __init__(self, path: tuple[str, ...], must_nest: bool = False) -> None:
        self._path, self._must_nest = path, must_nest
        self._level: _Level | None = None
        self._entries: list[Any] = []
        self._is_object = False
        self._key: str | None = None
        self._depth = 0
        self._wrappers = 0
        """How many of the open containers only wrap the answer."""
        self._string: _OpenString | None = None
        self._rest = ""
        """The end of the last piece, which cannot be read until more has come."""
        self._elements: list[str] = []
        self._element: list[str] | None = None
        """The text of a list answer's open element, in earlier pieces."""
        self._element_start = 0
        self._has_grown = False
        self._answer = _NOTHING
        self._is_stopped = False

    @property
    def is_done(self) -> bool:
        return self._answer is not _NOTHING

    def feed(self, text: str) -> bool:
        """Whether the answer has grown."""
        if self._is_stopped:
            return False
        text, self._rest = self._rest + text, ""
        if not self._depth:
            if not (root := _ROOT.search(text)):
                return False
            text = text[root.start() :]
        self._has_grown, self._element_start = False, 0
        try:
            end = self._read(text)
            self._rest = text[end:]
            if self._element is not None:
                self._element.append(text[self._element_start : end])
            self._is_stopped = self.is_done or len(self._rest) > MAX_DIGITS
        except ValueError:
            self._is_stopped = True
        return self._has_grown and (self.is_done or self._shows_answer())

    def take_elements(self) -> list[str]:
        """The text of each element of a list answer that has closed since the last call."""
        elements, self._elements = self._elements, []
        return elements

    def snapshot(self) -> Callable[[], Any]:
        if (answer := self._answer) is not _NOTHING:
            return lambda: answer
        top, levels = self._top(), self._depth - self._wrappers
        string = self._string if self._in_value() else None
        count = len(string.pieces) if string else 0
        return lambda: _build(top, levels, string.first(count) if string else _NOTHING)

    def _read(self, text: str) -> int:
        """Gives the position up to which the text was used."""
        at = 0
        while self._answer is _NOTHING:
            if self._string:
                at = self._read_string(self._string, text, at)
                if self._string:
                    break
                continue
            token = _TOKEN.match(text, at)
            assert token, "every character begins some token"
            kind, end = token.lastindex, token.end()
            if kind is None:
                return end
            if kind == _WORD and end == len(text):  # A number may go on.
                return token.start(kind)
            at, content = end, token[kind]
            if kind == _PLAIN_STRING and not self._in_value():
                self._take_key(content)
                continue
            if kind != _CLOSER and self._depth == self._wrappers + 1 and not self._is_object:
                self._element = []
                self._element_start = token.start(kind) - (kind == _PLAIN_STRING)
            if kind == _PLAIN_STRING:
                self._add(content, text, at)
            elif kind == _OPENER:
                self._open(content == "{")
            elif kind == _CLOSER:
                self._add(self._close(content == "}"), text, at)
            elif kind == _QUOTE:
                self._string = _OpenString()
                self._has_grown |= self._in_value()
            else:
                self._add(_scalar(content), text, at)
        return at

    def _read_string(self, string: _OpenString, text: str, at: int) -> int:
        body = _STRING_BODY.match(text, at)
        assert body, "an empty body matches"
        end = body.end()
        if piece := body[0]:
            string.pieces.append(scanstring(piece + '"', 0, False)[0] if "\\" in piece else piece)
            self._has_grown |= self._in_value()
        if not text.startswith('"', end):
            return end
        self._string, whole = None, string.first(len(string.pieces))
        if self._in_value():
            grown = self._has_grown
            self._add(whole, text, end + 1)
            self._has_grown = grown or bool(self._elements)
        else:
            self._take_key(whole)
        return end + 1

    def _in_value(self) -> bool:
        return not self._is_object or self._key is not None

    def _take_key(self, key: str) -> None:
        self._key = key
        is_first = self._depth == self._wrappers + 1 <= len(self._path) and not self._entries
        if is_first and key == self._path[self._wrappers]:
            self._wrappers += 1

    def _shows_answer(self) -> bool:
        if self._depth == self._wrappers:
            return self._string is not None
        may_wrap = self._wrappers < len(self._path)
        if may_wrap and self._must_nest:
            return False
        undecided = self._depth == self._wrappers + 1 and self._is_object and self._key is None
        return not (may_wrap and undecided and not self._entries)

    def _top(self) -> _Level:
        return _Level(self._level, self._entries, len(self._entries), self._is_object, self._key)

    def _open(self, is_object: bool) -> None:
        if not self._in_value() or self._depth >= _MAX_DEPTH:
            raise ValueError
        self._level, self._entries, self._is_object, self._key = self._top(), [], is_object, None
        self._depth += 1
        self._has_grown = True

    def _close(self, is_object: bool) -> Any:
        if is_object != self._is_object or self._key is not None or self._level is None:
            raise ValueError
        value = dict(self._entries) if is_object else self._entries.copy()
        self._level, self._entries, _, self._is_object, self._key = self._level
        self._depth -= 1
        return value

    def _add(self, value: Any, text: str, end: int) -> None:
        self._has_grown = True
        if self._depth == self._wrappers:
            if self._must_nest and self._wrappers < len(self._path):
                self._has_grown = False
                raise ValueError
            self._answer = value
        elif self._is_object:
            if self._key is None:
                raise ValueError
            self._entries.append((self._key, value))
            self._key = None
        else:
            self._entries.append(value)
            if self._element is not None and self._depth == self._wrappers + 1:
                self._elements.append("".join((*self._element, text[self._element_start : end])))
                self._element = None


def _scalar(word: str) -> Any:
    if number := _NUMBER.fullmatch(word):
        return float(word) if number[1] else int(word)
    if word not in _WORDS:
        raise ValueError
    return _WORDS[word]


def _build(level: _Level | None, levels: int, child: Any) -> Any:
    while level and levels:
        entries = level.entries[: level.length]
        if child is not _NOTHING:
            entries.append((level.key, child) if level.is_object else child)
        child = dict(entries) if level.is_object else entries
        level, levels = level.parent, levels - 1
    return child
