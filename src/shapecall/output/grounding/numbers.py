"""Reads every number in a text, as people write them.

A spelling with two readings (`1,250`, `(12.00)`, `2 100.00`) supports both. A piece of a longer
number, of a date, of a time or of a code supports none.
"""

import re
from collections.abc import Iterator
from decimal import Decimal

import regex

from shapecall.output.grounding.words import Span

_TIGHT = "'’\xa0\u202f\u2009"
_NUMBER = re.compile(
    rf"(?:(?<![\w.,)])\.)?\d++(?:[.,{_TIGHT}]\d++)*+(?:[eE][-+]?\d{{1,3}}(?![\w.,]?\d)\b)?"
)
_SPACED = re.compile(r"(?<!\d)(?<!\d[.,:/-])(?=([1-9]\d{0,2}(?: \d{3}(?!\d)){1,6}+(?:[.,]\d++)?))")
_COMPOUND = re.compile(
    r"(?<![\d.,])(?:\d++(?:[-/]\d++){2,}+|\d\d?:[0-5]\d(?::[0-5]\d(?:[.,]\d++)?)?)(?!\.?\d)"
    r"|(?<![\d.,])\d\d?\.\d\d?\.\d{4}(?!\d)"
)
_YEAR = re.compile(r"(?:19|20)\d\d(?=[-/]\d\d?[-/]\d\d?$)|(?<=[-/.])(?:19|20)\d\d$")
_SPELLINGS = [
    (re.compile(rf"(?:{whole})(?:{re.escape(point)}\d+)?(?:[eE][-+]?\d+)?"), point)
    for point, group in ((".", f",{_TIGHT} "), (",", f".{_TIGHT} "))
    for whole in [
        rf"\d*|(?!0)\d{{1,3}}([{group}])(?:\d{{3}}\1)*\d{{3}}|(?!0)\d\d?(?:,\d\d)+,\d{{3}}"
    ]
]
_CURRENCY = r"(?:(?:[A-Z]{0,3}\p{Sc}|[A-Z]{1,3}|Rs\.?|Rp|kr\.?) ?)"
# (?r) matches backwards, from where the number starts.
_MINUS = regex.compile(rf"(?r)(?:−|(?<![^\s(\[:=,;|\"*\p{{Sc}}])-){_CURRENCY}?(?<![A-Z] )")
_MAYBE_MINUS = regex.compile(rf"(?r)(?:(?<![\p{{Cased}}\d-])[-–−]|[▲△]) ?{_CURRENCY}?")
_OPENED = regex.compile(rf"(?r)[(（] {{0,8}}{_CURRENCY}?")
_CLOSED = regex.compile(rf" ?(?:{_CURRENCY}|%)? {{0,8}}[)）]")
_AFTER_WORD = regex.compile(r"(?<=\p{L}-)\d+[.,]\d")
_BULLETED = regex.compile(r"(?<=\n *-)[\d.,]+ \p{L}")
_MINUS_AFTER = re.compile(r"[-−](?![\w-])| ?CR\b")
_WIDE_MARK = re.compile(r"(?<=[０-９])[，．／：](?=[０-９])|[－٫٬]")
_NARROW = dict(zip("，．／：－٫٬", ",./:-.,", strict=True))
_LONGEST = 200


def with_plain_marks(text: str) -> str:
    """The text, at the same offsets, with ASCII punctuation inside its numbers."""
    return text if text.isascii() else _WIDE_MARK.sub(lambda mark: _NARROW[mark[0]], text)


def read_numbers(text: str) -> dict[Decimal, Span]:
    """Each value with the first place where it is written."""
    text = with_plain_marks(text)
    found: dict[Decimal, Span] = {}
    for start, end in sorted(_candidates(text)):
        for size in _readings(text[start:end]):
            for value, span in _signed(size, text, start, end):
                found.setdefault(value, span)
    return found


def _candidates(text: str) -> Iterator[Span]:
    taken = bytearray(len(text))
    for match in _COMPOUND.finditer(text):
        start, end = match.span()
        taken[start:end] = b"\1" * (end - start)
        if end - start <= 10 and (year := _YEAR.search(match[0])):
            yield start + year.start(), start + year.end()
    for match in _SPACED.finditer(text):
        start, end = match.span(1)
        if not (taken[start] or taken[end - 1]):
            yield start, end
            if _is_one_number(text, start, end):
                taken[start:end] = b"\1" * (end - start)
    rest = "".join([" " if gone else char for char, gone in zip(text, taken, strict=True)])
    for match in _NUMBER.finditer(rest):
        start, end = match.span()
        before, after = text[max(0, start - 1) : start], text[end : end + 2]
        if match[0].isdecimal() and re.match("[A-WYZa-wyz][A-Za-z]", before + after):
            continue  # inside a code, such as AB12CD
        yield start, end
        is_in_csv = before == "," or re.match(r",\S", after)
        if is_in_csv or not _readings(match[0]):  # numbers side by side, as in 1,2,3
            for piece in re.finditer("[^,]+" if "," in match[0] else r"[\d.]+", match[0]):
                yield start + piece.start(), start + piece.end()


def _is_one_number(text: str, start: int, end: int) -> bool:
    """Whether `1 250,50` cannot be a quantity and a price, as it may in a row of figures."""
    written = text[start:end]
    beside = re.search(r"\d[ \t]+$", text[max(0, start - 12) : start]) or re.match(
        r"[ \t]+\d", text[end : end + 12]
    )
    return " 0" in written or ("," in written and not beside)


def _readings(written: str) -> list[Decimal]:
    if len(written) > _LONGEST:
        return []
    if written.isdecimal():
        return [Decimal(written)]
    return [
        Decimal(re.sub(rf"[^\deE+{point}-]", "", written).replace(",", "."))
        for spelling, point in _SPELLINGS
        if spelling.fullmatch(written) and written.count(point) <= 1
    ]


def _signed(size: Decimal, text: str, start: int, end: int) -> Iterator[tuple[Decimal, Span]]:
    negative = size.copy_negate()
    sign = _MINUS.match(text, 0, start)
    if not sign or _BULLETED.match(text, start):
        yield size, (start, end)
    if sign := sign or _MAYBE_MINUS.match(text, 0, start):
        yield negative, (sign.start(), end)
    elif _AFTER_WORD.match(text, start):  # RM-0.02, but not INV-1042
        yield negative, (start - 1, end)
    elif (opened := _OPENED.match(text, 0, start)) and (closed := _CLOSED.match(text, end)):
        yield negative, (opened.start(), closed.end())
    elif trailing := _MINUS_AFTER.match(text, end):
        yield negative, (start, trailing.end())
