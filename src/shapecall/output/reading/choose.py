"""Deciding which value in a reply is the answer.

There is an answer only when everything that could be meant as one says the same. Validity plays
no part: a valid draft never wins over a broken or cut-off correction. So the user's validators
run once, on the value chosen here.
"""

import re
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any

from shapecall.output.envelope import holds_a_part, is_echo, layers, reports_failure, resembles
from shapecall.output.form import Form
from shapecall.output.guide import TIMES, Place, folded
from shapecall.output.problems import Invalid, shown
from shapecall.output.reading import prose
from shapecall.output.reading.quoted import Unreadable
from shapecall.output.reading.reader import read_whole, unfenced
from shapecall.output.reading.scan import Layout, Piece, scan
from shapecall.output.settle import Settler
from shapecall.output.values import same
from shapecall.patterns import pattern

Found = tuple[Any, list[str]]
"""A value, and the repairs that it took to read it."""

_TAG_NAME = r"(?:final_?)?(?:answer|output|result|response|json|value|solution)"
_OPENING_TAG = pattern(rf"\s*+(?:<{_TAG_NAME}>|<\|(?:message|start_response)\|>)?", re.I)
_CLOSING_TAG = pattern(
    rf"(?:</(?:{_TAG_NAME}|s)>|<\|(?:im_end|eot_id|endoftext|return|end|end_response)\|>)\Z", re.I
)
_ESCAPED_JSON = pattern(r'[\[{](?:[\[{ ]|\\n)*+\\"')
_FENCED = pattern(r"^```\w*+\r?\n([^\n`]{1,1000}+)\n```", re.M)
_FOLLOWS_KEY = pattern(r"""(?:\A|[,{\n])\s*+["'][^"'\n]++["']\s*+:\s*+\Z""")
_FOLLOWS_ODD_KEY = pattern(r"""(?:["']\s*+|\{(?!\s)[^{}\n.,!?:]*+):\s*+\Z""")
_PRECEDES_MORE = pattern(
    r"""[\s,}\]]*+["'][^"'\n]{1,100}+["']\s*+:|[}\]]*+\s*+,\s*+(?:["'\d-]|\w++\s*+:\s*+["'\d\[{])"""
)
# What is left over when an unescaped quote and a bracket inside a string end a value early.
_STRAY_ENDING = pattern(r"""["'](?:\s*+[}\]]|,\s*+["'][^"'\n]{1,100}+["']:)""")
_BLANK_VALUE = (
    r"""["']?(?:\.\.\.|…|<[^<>]{1,60}+>)["']?"""
    r"|(?:str|string|int|integer|number|float|bool|boolean)\b"
)
_TEMPLATE = pattern(
    rf"""[\[{{\s]*+(?:(?:["']?[\w ]++["']?\s*+:\s*+\[?)?(?:{_BLANK_VALUE})[\s,}}\]]*+)++"""
)
_LABEL = pattern(r"\b(\w++)\s*+[:=][\s-]*+\Z")
_WORD = pattern(r"[\w$-]++")


class Chooser:
    """Finds the answer for one shape."""

    def __init__(self, settler: Settler, form: Form | None) -> None:
        self.settler = settler
        self.form = form
        self.place = settler.root

    def choose(self, text: str) -> Found:
        if found := self._bare(text):
            return found
        layout = scan(text, lambda key, word: (key, folded(word)) in self.place.keyed_words)
        repairs = ["skipped the reasoning"] if layout.start else []
        text_after = text[layout.start :]
        found = self._bare(text_after) if layout.start else None
        if not found and layout.pieces:
            found = self._among(layout, text)
        found = found or self._fenced_scalar(text_after)
        if not found:
            reason = "the reply holds no JSON answer" if text.strip() else "the reply is empty"
            raise Invalid(reason, attempted=False)
        return found[0], repairs + found[1]

    def _bare(self, text: str) -> Found | None:
        """Read a text that is one scalar, with at most fences and tags around it."""
        opened = text[_OPENING_TAG.match(text).end() :].strip()  # type: ignore[union-attr]
        body = unfenced(_CLOSING_TAG.sub("", opened))
        if body != text.strip() and text.endswith(body) and body[-1:].isdigit():
            return None  # Inside markup that never closes, a number may have been cut short.
        if _ESCAPED_JSON.match(body):
            body = f'"{body}"'
        for mark in ("**", "`"):
            if body.startswith(mark) and body.endswith(mark):
                body = body[len(mark) : -len(mark)]
        if not body or body[0] in "{[":
            return None
        repairs = ["removed the markup around the answer"] if body != text.strip() else []
        for word in (body, body.removesuffix(".")) if self.place.words else ():
            if word in self.place.words or folded(word) in self.place.folded_words:
                return word, [*repairs, "quoted a bare word"]
        try:
            value, mended = read_whole(body)
        except Unreadable:
            formatted = any(o.format or o.kind in TIMES for o in self.place.taking[str])
            if formatted and len(body.split()) == 1 and body[0].isalnum():
                return body, [*repairs, "quoted a bare word"]
            return None
        return value, repairs + mended

    def _fenced_scalar(self, text: str) -> Found | None:
        if self.place.taking[dict] or self.place.taking[list] or text.count("```") != 2:
            return None
        if not (fence := _FENCED.search(text)):
            return None
        before, after = text[: fence.start()], text[fence.end() :]
        found = self._bare(fence[1])
        if not found or prose.takes_back(after):
            return None
        if prose.is_example(before, alone=False, declined=prose.declines(before + after)):
            return None
        return found[0], ["removed the text around the answer", *found[1]]

    def _among(self, layout: Layout, text: str) -> Found | None:
        pieces = self._with_lines_joined(layout.pieces, text)
        rivals = [piece for piece in pieces if self._may_be_answer(piece, text)]
        if any(piece.alone and not piece.error for piece in rivals):
            rivals = [piece for piece in rivals if not _is_passing(piece)]
        if not rivals:
            _refuse_misses(pieces)
            return None
        tail = text[pieces[-1].end :]
        later = [piece.before for piece in pieces if piece.start >= rivals[0].end]
        self._check_whole(rivals, text, [*later, tail])
        self._check_agreement(rivals)
        first, after = rivals[0], text[rivals[-1].end :]
        _check_meant(rivals, " ".join([*(piece.before for piece in pieces), tail]), after)
        repairs = list(first.repairs)
        if len(rivals) > 1:
            repairs.append("dropped a repeat of the same answer")
        elif around := (text[layout.start : first.start] + after).strip():
            is_fence = not unfenced(around).strip("`~") or around.strip("`~ \r\n").lower() == "json"
            what = "code fence" if is_fence and around != "\ufeff" else "text"
            repairs.insert(0, f"removed the {what} around the JSON")
        return first.value, repairs

    def _check_whole(self, rivals: list[Piece], text: str, later_prose: list[str]) -> None:
        for piece in rivals:
            if piece.error:
                raise Invalid(piece.error)
            if _is_fragment(piece, text, self.place):
                raise Invalid("not valid JSON: the reply holds only part of a larger value")
        if any(map(_STRAY_ENDING.search, later_prose)):
            raise Invalid("not valid JSON: it seems to go on after its end; escape inner quotes")

    def _check_agreement(self, rivals: list[Piece]) -> None:
        """Two spellings of one answer agree, so values are compared unwrapped and mended."""
        first = rivals[0].value
        others = [piece.value for piece in rivals[1:] if not same(piece.value, first)]
        settled = self.settler.settle(first, self.form)[0] if others else None
        for other in others:
            if not same(self.settler.settle(other, self.form)[0], settled):
                both = f"{shown(first)} and {shown(other)}"
                raise Invalid(f"the reply holds different answers, {both}; give exactly one")

    def _may_be_answer(self, piece: Piece, text: str) -> bool:
        source, before = text[piece.start : piece.end], piece.before
        if piece.unclosed:
            return True
        if _TEMPLATE.fullmatch(source) and (piece.error or not piece.alone):
            return False
        if not piece.alone and source[0] == "[" and "{" not in source and prose.cites(before):
            return not _is_numbers(piece.value) and not piece.in_code and self._is_like(piece.value)
        if not piece.error:
            if is_echo(piece.value, self.place, self.settler.schema):
                return False
            if piece.value in ({}, []) and not piece.alone and not prose.introduces(before):
                return False
            if self._is_like(piece.value) or reports_failure(piece.value, self.place):
                return True
            if source[0] == "[" and piece.alone and self.place.taking[list]:
                return True
        return self._may_hide_answer(piece, source)

    def _may_hide_answer(self, piece: Piece, source: str) -> bool:
        """What is broken or oddly wrapped may still hold another answer."""
        places = [self.place, *(option.items for option in self.place.taking[list])]
        if "{" in source and any(place.taking[dict] for place in places):
            keys = frozenset().union(*(place.folded_keys for place in places))
            return not keys or not keys.isdisjoint(map(folded, set(_WORD.findall(source))))
        is_nested = piece.error or source[0] == "{"
        holds_scalars = any(not option.items.keys for option in self.place.taking[list])
        return bool(is_nested and "[" in source and holds_scalars)

    def _is_like(self, value: Any) -> bool:
        wrapper = self.form and self.form.wrapper
        inside = (inner for inner, _ in layers(value, self.place))
        return any(
            resembles(each, self.place) or (isinstance(each, dict) and wrapper in each)
            for each in chain([value], inside)
        )

    def _with_lines_joined(self, pieces: list[Piece], text: str) -> list[Piece]:
        """Where a list is wanted, objects with nothing between them are its elements."""
        lists = self.place.taking[list]
        if len(pieces) < 2 or len(lists) != 1 or self.place.taking[dict]:
            return pieces
        values = [piece.value for piece in pieces]
        if (
            all(type(value) is dict and resembles(value, lists[0].items) for value in values)
            and all(text[a.end : b.start].strip() in ("", ",") for a, b in pairwise(pieces))
            and not all(same(value, values[0]) for value in values)
            and not any(self._is_like(value) for value in values)
            and not text[pieces[-1].end :].lstrip().startswith("]")
        ):
            repairs = {repair: None for piece in pieces for repair in piece.repairs}
            notes = ("joined JSON Lines into a list", *repairs)
            return [replace(pieces[0], end=pieces[-1].end, value=values, repairs=notes, alone=True)]
        return pieces


class Mismatch(Invalid):
    """The reply's only value is nothing like the shape."""

    def __init__(self, value: Any) -> None:
        super().__init__(f"the JSON does not have the shape that was asked for: {shown(value)}")
        self.value = value


def _refuse_misses(pieces: list[Piece]) -> None:
    """With nothing like an answer, say what is wrong with the values that are set off."""
    if len(pieces) == 1 and pieces[0].alone:
        raise Invalid(pieces[0].error) if pieces[0].error else Mismatch(pieces[0].value)
    if any(piece.alone for piece in pieces):
        raise Invalid("none of the JSON in the reply has the shape that was asked for")


def _check_meant(rivals: list[Piece], words: str, after: str) -> None:
    declined = prose.declines(words)
    if (declined and prose.refuses(words)) or all(
        _is_aside(piece) or prose.is_example(piece.before, alone=piece.alone, declined=declined)
        for piece in rivals
    ):
        raise Invalid("the reply mentions JSON but does not give it as the answer", attempted=False)
    if prose.takes_back(after):
        raise Invalid("the text after the JSON takes it back or goes on; give one whole answer")


def _is_numbers(value: Any) -> bool:
    return isinstance(value, list) and all(type(item) is int for item in value)


def _is_aside(piece: Piece) -> bool:
    """Whether this is something like [2] in the middle of a sentence."""
    return not piece.alone and _is_numbers(piece.value) and not prose.introduces(piece.before)


def _is_passing(piece: Piece) -> bool:
    """Whether this is a citation or a line of a program, and so no rival to a set-off answer."""
    if piece.error:
        return piece.in_code
    return _is_aside(piece) and (len(piece.value) == 1 or piece.in_code)


def _is_fragment(piece: Piece, text: str, place: Place) -> bool:
    before = piece.before
    label = _LABEL.search(before[-80:])
    if label and holds_a_part(label[1], place) and not place.taking[type(piece.value)]:
        return True
    if _FOLLOWS_KEY.search(before[-120:]) or _PRECEDES_MORE.match(text, piece.end):
        return True
    after = text[piece.end : piece.end + 40].lstrip()
    is_member = after.startswith((",", "}", "]")) or _FOLLOWS_ODD_KEY.search(before[-120:])
    if piece.open_brackets and is_member:
        return True
    return before.rstrip().endswith((",", "[")) and after.startswith(("]", ","))
