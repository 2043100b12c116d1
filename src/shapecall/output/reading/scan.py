"""Finding the bracketed values in a reply, apart from its reasoning and its prose.

One pass from left to right. A value is passed over whole even when it is broken, so nothing
inside it is ever found on its own, and tags or fences inside its strings mean nothing.
"""

import re
from dataclasses import dataclass
from typing import Any

from shapecall.output.problems import Invalid
from shapecall.output.reading.quoted import Unreadable
from shapecall.output.reading.reader import BLANK, READ_EQUALS, IsChoice, Reader
from shapecall.patterns import pattern

MAX_PIECES = 50_000

_THOUGHT = (
    r"(?:\w{1,12}:)?(?:think(?:ing)?|thoughts?|reason(?:ing)?|reflection|analysis|scratch_?pad"
    r"|(?:inner_|internal_)?monologue|thought_process|chain_of_thought|draft|plan(?:ning)?)"
)
_OPENS = (
    rf"<\|?{_THOUGHT}(?:\s[^<>]{{0,100}}+)?\|?>|\[think(?:ing)?\]|◁think▷"
    r"|<\|(?:begin_of_thought|start_thinking)\|>|<\|channel\|?>(?:analysis|thought)"
)
_CLOSES = (
    rf"<\|?/{_THOUGHT}\s?\|?>|\[/think(?:ing)?\]|◁/think▷"
    r"|<\|(?:end_of_thought|end_thinking)\|>|<channel\|>|<\|channel\|>(?:final|commentary)"
)
_LANDMARK = pattern(
    rf"(?=[<\[{{◁`~])(?:(?P<opens>{_OPENS})|(?P<closes>{_CLOSES})"
    r"|(?:`{3,}+|~{3,}+)(?P<fence>[a-z]*+)|[{\[])",
    re.I,
)
_TAG = pattern(rf"(?P<opens>{_OPENS})|{_CLOSES}", re.I)
_DATA_FENCES = ("", "json", "jsonc", "jsonl", "ndjson", "text", "txt", "plaintext")
_THOUGHT_FENCES = ("think", "thinking", "thought", "reasoning")

# How JSON begins, as opposed to a bracket in a sentence.
_BEGINS_JSON = pattern(
    rf"""\{{{BLANK}*+(?:["'“”„‘{{}}\\]|/[/*]|\#\s
                  |[\w$.-]{{1,80}}+(?:[ ]\w{{1,40}}+)?\s*+[:=：]|\w*+\Z)
      |\[[\w ]{{1,40}}+,
      |\[{BLANK}*+(?:["'“”„‘{{\[\](\\]|/[/*]|\#\s|[-+.]?\d|\.\.\.|…|\Z
                  |(?:true|false|null|none|nan|-?infinity)\b)""",
    re.I | re.X,
)
_BROKEN_TOKEN = pattern(
    rf"""(?P<opens>[{{\[])|(?P<closes>[}}\]])|(?P<stop>{_CLOSES})
      |"(?:[^"\\\n]++|\\.)*+"?|(?<!\w)'(?:[^'\\\n]++|\\.)*+'?""",
    re.I | re.X,
)
_CLOSES_ON_ITS_LINE = pattern(rf"^(?:{_CLOSES})[ \r]*+$", re.I | re.M)
_INTERVAL = pattern(r"\[[-+\d.,\s]++")
_ENDS_IN_FENCE = pattern(r"(?:```|~~~)\w*+\Z")
_ENDS_LINE = pattern(r"[ \t}\];]{0,200}+(?:[\r\n<{\[]|```|~~~|\Z)")


@dataclass(slots=True)
class Piece:
    """A bracketed value, or, when there is an `error`, a failed try at one."""

    start: int
    end: int
    value: Any = None
    repairs: tuple[str, ...] = ()
    error: str | None = None
    before: str = ""
    """The text since the piece before it, or since the start of the layout."""
    open_brackets: int = 0
    """How many brackets that did not begin like JSON are still open around it."""
    unclosed: bool = False
    alone: bool = False
    """Whether it has its lines to itself."""
    in_code: bool = False
    """Whether it is part of a line of a program."""


@dataclass(slots=True)
class Layout:
    pieces: list[Piece]
    start: int = 0
    """Where the text begins once the reasoning that leads it is left out."""

    def add(self, piece: Piece, text: str) -> None:
        last = self.pieces[-1] if self.pieces else Piece(self.start, self.start)
        piece.before = text[last.end : piece.start]
        opened = sum(map(piece.before.count, "{[")) - sum(map(piece.before.count, "}]"))
        piece.open_brackets = max(0, last.open_brackets + opened)
        self.pieces.append(piece)


def scan(text: str, is_choice: IsChoice) -> Layout:
    layout, reader = Layout([]), Reader(text, is_choice)
    position, in_program = 0, False
    while mark := _LANDMARK.search(text, position):
        position = mark.end()
        language = mark["fence"] and mark["fence"].lower()
        if mark["opens"] or language in _THOUGHT_FENCES:
            position = _end_of_reasoning(text, mark)
            if not layout.pieces:
                layout.start = position
        elif mark["closes"]:
            # Some chat templates write the opening tag themselves.
            layout, in_program = Layout([], position), False
        elif language is not None:
            in_program = language not in _DATA_FENCES
        elif _BEGINS_JSON.match(text, mark.start()):
            piece = _piece(reader, mark.start())
            piece.in_code = in_program and not piece.alone
            layout.add(piece, text)
            position = piece.end
            if piece.error and not layout.start:
                # A draft in reasoning can leave a string open, which would hide the closing tag.
                closing = _CLOSES_ON_ITS_LINE.search(text, piece.start, piece.end)
                position = closing.start() if closing else position
            if len(layout.pieces) > MAX_PIECES:
                raise Invalid(f"the reply holds more than {MAX_PIECES:,} separate JSON values")
    return layout


def _end_of_reasoning(text: str, opening: re.Match[str]) -> int:
    if opening["fence"]:
        if (end := text.find("\n```\n", opening.end())) >= 0:
            return end + 4
    else:
        # Other tags may be nested or merely mentioned; only the opening tag's own kind counts.
        family = _family(opening[0])
        for tag in _TAG.finditer(text, opening.end()):
            if not tag["opens"] and _family(tag[0]) == family:
                return tag.end()
    raise Invalid("the reply ends inside its reasoning, before any answer", attempted=False)


def _family(tag: str) -> str:
    name = re.sub(r"^\W+(?:(?:begin_of|end_of|start|end)_|\w+:)?", "", tag.lower())
    return name[:5]


def _piece(reader: Reader, start: int) -> Piece:
    text = reader.text
    try:
        value = reader.read(start)
        piece = Piece(start, reader.position, value, tuple(reader.repairs))
    except Unreadable as error:
        piece = Piece(start, len(text), error=error.reason)
        _find_end(piece, text, error.position)
    before = text[max(0, start - 40) : start].rstrip(" \t\ufeff")
    starts_line = not before or before[-1] in "\n>▷}]" or _ENDS_IN_FENCE.search(before)
    piece.alone = bool(starts_line and _ENDS_LINE.match(text, piece.end))
    if READ_EQUALS in piece.repairs and not piece.alone:  # Within a line it may be a formula.
        return Piece(start, piece.end, error="not valid JSON: each key needs a colon after it")
    return piece


def _find_end(piece: Piece, text: str, failed_at: int) -> None:
    """End a broken piece where its brackets balance, and never before the reader stopped."""
    if text.startswith(")", failed_at) and _INTERVAL.fullmatch(text, piece.start, failed_at):
        piece.end = failed_at + 1
        return
    depth = 0
    for token in _BROKEN_TOKEN.finditer(text, piece.start):
        if token["stop"] and token.start() >= failed_at:
            piece.end = token.start()
            return
        depth += bool(token["opens"]) - bool(token["closes"])
        if depth <= 0 and token["closes"] and token.end() > failed_at:
            piece.end = token.end()
            return
    piece.unclosed = True
