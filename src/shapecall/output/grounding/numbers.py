"""Reads every number in a `Plain` text, as people write them.

A spelling with two readings (`1,250`, `(12.00)`, `2 100.00`) supports both. A piece of a longer
number, of a date, of a time, of a phone number or of a code supports none.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import lru_cache

import regex

from shapecall.output.grounding.plain import TIGHT_SPACE
from shapecall.output.grounding.words import Span

_LONGEST = 200
_TIGHT = f"'’{TIGHT_SPACE}"
_FRACTIONS = "¼½¾⅛⅜⅝⅞"

# Where a number stands. A lookahead at the start of a pattern is only for speed.
_NUMBER = re.compile(
    rf"(?=[\d.{_FRACTIONS}])(?:(?:\d++ ?)?[{_FRACTIONS}]"
    rf"|(?:(?<![\w.,)])\.)?\d++(?:[.,{_TIGHT}]\d++)*+"
    r"(?:[eE][-+]?\d{1,3}(?![\w.,]?\d)\b)?)"
)
_SPACED = re.compile(  # 1 250,50. All in a lookahead, since in 3 1 250 two of them overlap.
    r"(?=([1-9](?<!\d.)(?<!\d[.,:/-].)\d{0,2}(?: \d{3}(?!\d)){1,6}+(?:[.,]\d++)?))"
)
_PRICED = regex.compile(r"(?<=\p{Sc} ?)|[\d ]+(?<= )(?:\p{Sc}|[A-Z]{3}\b|kr\b)(?! ?\d)")

# Digits that are no number.
_DATE_OR_TIME = (
    r"(?:\d++(?:[-/]\d++){2,}+"  # 04/05/2026
    r"|\d\d?:[0-5]\d(?::[0-5]\d(?:[.,]\d++)?)?(?:(?<=:\d\d:\d\d)[+-]\d\d:?\d\d(?!:))?"  # 10:30:15
    r")(?!\.?\d)"
    r"|\d\d?\.\d\d?\.\d{4}(?!\d)"
)
_CODE_OR_PHONE = (
    r"(?<=[A-Z]-)\d++-\d++"  # INV-2026-0042
    r"|\+(?![\d ]{1,3}(?: \d{3})++(?! ?\d))\d{1,3}(?:[ -]?\(\d{1,4}\) ?\d{1,4}|[ -]\d{1,5})"
    r"(?:[ -]\d{2,8}){1,4}(?<=[\d ()-]{10})"  # +44 20 7946 0958, but not +1 250 000
    r"|\(\d{2,5}\) ?\d{3,4}[ -]\d{4}"  # (555) 123-4567
    r"|\d{3}-\d{3}[1-9]"  # 556-1234, but not a range, which is round: 500-1000
    # 01 23 45 67 89, 03-3271 9872
    r"|(?<![/-])0[1-9](?:(?: \d\d){4}|\d{0,2}[ -]\d{3,4}[ -]\d{3,4}|\d{0,3}-\d{6,8})"
)
_COMPOUND = re.compile(rf"(?=[\d+(])(?<![\d.,])(?:{_DATE_OR_TIME}|(?:{_CODE_OR_PHONE})(?![.,]?\d))")
_UUID = re.compile(r"-(?<=([\dA-Fa-f]{8})-)(?:[\dA-Fa-f]{4}-){3}[\dA-Fa-f]{12}")
_IN_CODE = re.compile("[A-WYZa-wyz][A-Za-z]")  # the letters on either side; x is for "times"
# Not 20260504, 2 10 2000, 2 SET 12 or 17 - 4 May 2026, which may as well have figures in them.
_SURELY_A_DATE = re.compile(r"(?![\d ]+$|\d+ \D{1,7} \d\d? \w)(?:\S+|.*\d{4}.*)")
_DECIMALS = re.compile(r"\.\d|,\d\d\b(?![-./])")  # 4 May 1250.50 has no year
_YEAR = re.compile(r"\d{4}")

# Signs. (?r) matches backwards, from where the number starts.
_ANY_SIGN = re.compile(r"[–−▲△(（]|(?<!\d)-|-(?!\d)|CR")
_CURRENCY = r"(?:(?:[A-Z]{0,3}\p{Sc}|[A-Z]{1,3}|Rs\.?|Rp|kr\.?) ?)"
_BEFORE_A_MINUS = r"""(?<![^\s:=,;|*~≈<>`"'：，、\p{Ps}\p{Pi}\p{Sc}])(?<!\d["'])"""  # not 5'-11"
_MINUS = regex.compile(rf"(?r)(?:−|{_BEFORE_A_MINUS}-){_CURRENCY}?(?<![A-Z] )")
_MAYBE_MINUS = regex.compile(rf"(?r)(?:(?<![\p{{Cased}}\d-])[-–−]|[▲△]) ?{_CURRENCY}?")
_OPENED = regex.compile(rf"(?r)[(（] {{0,8}}{_CURRENCY}?")
_CLOSED = regex.compile(rf" ?(?:{_CURRENCY}|\p{{Sc}}[A-Z]{{1,2}}|%)? {{0,8}}[)）]")
_AFTER_WORD = regex.compile(rf"(?<=\p{{L}}-)\d+[.,{_TIGHT}]\d")
_BULLETED = regex.compile(r"(?<=\n *-)[\d.,]+ \p{L}")
_MINUS_AFTER = re.compile(r"[-−](?![\w-])| ?CR\b")


def _spelling(point: str, groupers: str) -> re.Pattern[str]:
    thousands = rf"(?!0)\d{{1,3}}([{groupers}{_TIGHT} ])(?:\d{{3}}\1)*\d{{3}}"
    lakhs = r"(?!0)\d\d?(?:,\d\d)+,\d{3}"
    return re.compile(rf"(?:\d*|{thousands}|{lakhs})(?:[{point}]\d+)?(?:[eE][-+]?\d+)?")


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
"""By their decimal point."""


def read_numbers(text: str, dates: Iterable[Span]) -> dict[Decimal, Span]:
    """Each value with the first place where it is written. `dates` are where dates may be."""
    found: dict[Decimal, Span] = {}
    for start, end in sorted(_candidates(text, dates)):
        may_have_sign = _ANY_SIGN.search(text, max(0, start - 14), end + 3)
        for size in _readings(text[start:end]):
            signed = _signed(size, text, start, end) if may_have_sign else [(size, (start, end))]
            for value, span in signed:
                found.setdefault(value, span)
    return found


def _candidates(text: str, dates: Iterable[Span]) -> Iterator[Span]:
    """Where numbers may stand, once what is surely something else has been taken out."""
    free = list(text)

    def take(start: int, end: int) -> None:
        free[start:end] = " " * (end - start)

    for start, end in dates:
        if _SURELY_A_DATE.fullmatch(text, start, end) and not _DECIMALS.match(text, end):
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
        written, (start, end) = match[0], match.span()
        before, after = text[start - 1] if start else " ", text[end : end + 2]
        if written.isdecimal():
            if not _IN_CODE.match(before + after):  # as in AB12CD
                yield start, end
            continue
        yield start, end
        is_in_csv = before == "," or (after[:1] == "," and after[1:].strip())
        if is_in_csv or not _readings(written):  # numbers side by side, as in 1,2,3
            for piece in re.finditer("[^,]+" if "," in written else r"[\d.]+", written):
                yield start + piece.start(), start + piece.end()


def _is_one_number(text: str, start: int, end: int) -> bool:
    """Whether `1 250,50` cannot be a quantity and a price, as it may in a row of figures."""
    written = text[start:end]
    if " 0" in written:
        return True
    before, after = text[max(0, start - 12) : start], text[end : end + 12]
    if re.search(r"\d[ \t]+$", before) or re.match(r"[ \t]+\d", after):
        return False
    has_one_fraction = "," in written or ("." in written and written.count(" ") > 1)
    return has_one_fraction or bool(_match(_PRICED, text, start))


@lru_cache(maxsize=4096)
def _readings(written: str) -> list[Decimal]:
    if len(written) > _LONGEST:
        return []
    if written.isdecimal():
        return [Decimal(written)]
    if written[-1] in _FRACTIONS:
        return [Decimal(written[:-1] or 0) + Decimal(unicodedata.numeric(written[-1]))]
    return [
        Decimal(re.sub(rf"[^\deE+{point}-]", "", written).replace(",", "."))
        for point, spelling in _SPELLINGS.items()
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
    return pattern.match(text, start, end, concurrent=False)
