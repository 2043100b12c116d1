"""Reads every number in a text, as people write them.

A spelling with two readings (`1,250`, `(12.00)`, `2 100.00`) supports both. A piece of a longer
number, of a date, of a time, of a phone number or of a code supports none.
"""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal

import regex

from shapecall.output.grounding.words import Span

_TIGHT = "'’\xa0\u202f\u2009"
_NUMBER = re.compile(
    rf"(?=[\d.])(?:(?<![\w.,)])\.)?\d++(?:[.,{_TIGHT}]\d++)*+"
    r"(?:[eE][-+]?\d{1,3}(?![\w.,]?\d)\b)?"
)
_SPACED = re.compile(
    r"(?=([1-9](?<!\d.)(?<!\d[.,:/-].)\d{0,2}(?: \d{3}(?!\d)){1,6}+(?:[.,]\d++)?))"
)
_COMPOUND = re.compile(
    r"(?=[\d+(])(?<![\d.,])(?:"
    r"(?:\d++(?:[-/]\d++){2,}+|\d\d?:[0-5]\d(?::[0-5]\d(?:[.,]\d++)?)?"
    r"(?:(?<=:\d\d:\d\d)[+-]\d\d:?\d\d(?!:))?)(?!\.?\d)"
    r"|\d\d?\.\d\d?\.\d{4}(?!\d)"
    r"|(?:(?<=[A-Z]-)\d++-\d++"  # INV-2026-0042
    r"|\+(?![\d ]{1,3}(?: \d{3})++(?! ?\d))\d{1,3}(?:[ -]?\(\d{1,4}\) ?\d{1,4}|[ -]\d{1,5})"
    r"(?:[ -]\d{2,8}){1,4}(?<=[\d ()-]{10})"  # +44 20 7946 0958, but not +1 250 000
    r"|\(\d{2,5}\) ?\d{3,4}[ -]\d{4}|\d{3}-\d{3}[1-9]"  # a range, as 500-1000, is round
    r"|(?<![/-])0[1-9](?:(?: \d\d){4}|\d{0,2}[ -]\d{3,4}[ -]\d{3,4}|\d{0,3}-\d{6,8})"
    r")(?![.,]?\d))"
)
_UUID = re.compile(r"-(?<=([\dA-Fa-f]{8})-)(?:[\dA-Fa-f]{4}-){3}[\dA-Fa-f]{12}")
_PRICED = regex.compile(r"(?<=\p{Sc} ?)|[\d ]+(?<= )(?:\p{Sc}|[A-Z]{3}\b|kr\b)(?! ?\d)")
_IN_CODE = re.compile("[A-WYZa-wyz][A-Za-z]")
# Not 20260504, 2 10 2000, 2 SET 12 or 17 - 4 May 2026, which may as well have figures in them.
_SURELY_A_DATE = re.compile(r"(?![\d ]+$|\d+ \D{1,7} \d\d? \w)(?:\S+|.*\d{4}.*)")
_FRACTION = re.compile(r"\.\d|,\d\d\b(?![-./])")  # 4 May 1250.50 has no year
_YEAR = re.compile(r"\d{4}")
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
_SIGN = re.compile(r"[–−▲△(（]|(?<!\d)-|-(?!\d)|CR")
_MINUS_AFTER = re.compile(r"[-−](?![\w-])| ?CR\b")
_WIDE_MARK = re.compile(r"(?<=[０-９])[，．／：](?=[０-９])|[－٫٬]")
_NARROW = dict(zip("，．／：－٫٬", ",./:-.,", strict=True))
_LONGEST = 200


def with_plain_marks(text: str) -> str:
    """The text, at the same offsets, with ASCII punctuation inside its numbers."""
    return text if text.isascii() else _WIDE_MARK.sub(lambda mark: _NARROW[mark[0]], text)


def read_numbers(text: str, dates: Iterable[Span]) -> dict[Decimal, Span]:
    """Each value with the first place where it is written. `dates` are where dates may be."""
    text = with_plain_marks(text)
    found: dict[Decimal, Span] = {}
    for start, end in sorted(_candidates(text, dates)):
        may_have_sign = _SIGN.search(text, max(0, start - 14), end + 3)
        for size in _readings(text[start:end]):
            signed = _signed(size, text, start, end) if may_have_sign else [(size, (start, end))]
            for value, span in signed:
                found.setdefault(value, span)
    return found


def _candidates(text: str, dates: Iterable[Span]) -> Iterator[Span]:
    free = list(text)

    def take(start: int, end: int) -> None:
        free[start:end] = " " * (end - start)

    for start, end in dates:
        if _SURELY_A_DATE.fullmatch(text, start, end) and not _FRACTION.match(text, end):
            take(start, end)
            yield from (year.span() for year in _YEAR.finditer(text, start, end))
    for match in _COMPOUND.finditer(text):
        take(*match.span())
    for match in _UUID.finditer(text):
        take(match.start(1), match.end())
    for match in _SPACED.finditer(text):
        start, end = match.span(1)
        if " " not in (free[start], free[end - 1]):
            yield start, end
            if _is_one_number(text, start, end):
                take(start, end)
    for match in _NUMBER.finditer("".join(free)):
        start, end = match.span()
        before, after = text[start - 1] if start else " ", text[end : end + 2]
        if match[0].isdecimal() and _IN_CODE.match(before + after):
            continue  # inside a code, such as AB12CD
        yield start, end
        is_in_csv = before == "," or (after[:1] == "," and after[1:].strip())
        if is_in_csv or not _readings(match[0]):  # numbers side by side, as in 1,2,3
            for piece in re.finditer("[^,]+" if "," in match[0] else r"[\d.]+", match[0]):
                yield start + piece.start(), start + piece.end()


def _is_one_number(text: str, start: int, end: int) -> bool:
    """Whether `1 250,50` cannot be a quantity and a price, as it may in a row of figures."""
    written = text[start:end]
    beside = re.search(r"\d[ \t]+$", text[max(0, start - 12) : start]) or re.match(
        r"[ \t]+\d", text[end : end + 12]
    )
    has_one_fraction = "," in written or ("." in written and written.count(" ") > 1)
    return " 0" in written or bool(
        not beside and (has_one_fraction or _match(_PRICED, text, start))
    )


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
    sign = _match(_MINUS, text, 0, start)
    if not sign or _match(_BULLETED, text, start):
        yield size, (start, end)
    if sign := sign or _match(_MAYBE_MINUS, text, 0, start):
        yield negative, (sign.start(), end)
    elif _match(_AFTER_WORD, text, start):  # RM-0.02, but not INV-1042
        yield negative, (start - 1, end)
    elif (opened := _match(_OPENED, text, 0, start)) and (closed := _match(_CLOSED, text, end)):
        yield negative, (opened.start(), closed.end())
    elif trailing := _MINUS_AFTER.match(text, end):
        yield negative, (start, trailing.end())


def _match(
    pattern: regex.Pattern[str], text: str, start: int, end: int | None = None
) -> regex.Match[str] | None:
    # By default regex lets go of the GIL at each match, which stalls a run that has threads.
    return pattern.match(text, start, end, concurrent=False)
