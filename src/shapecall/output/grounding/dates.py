"""Reads every date in a `Plain` text. Month names are CLDR's, through Babel.

A date needs its day, month and year. Where digits can be read in several orders, each reading
counts, unless the order that the user gave is one of them.
"""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from functools import cache, lru_cache

import regex

from shapecall.output.grounding.plain import TIGHT_SPACE
from shapecall.output.grounding.words import Span

Dates = list[tuple[Span, date]]

_ENGLISH = "en en_GB"
_IN_LATIN_LETTERS = "ca cs da de de_AT es fi fr hr hu id it ms nb nl pl pt ro sk sv tr"
_IN_OTHER_LETTERS = "ar bg el he hi ru th uk"

# Dates in digits. A lookahead at the start of a pattern is only for speed.
_MARKED = (  # 04/05/2026, but no piece of 10.1.2.20
    r"(\d{4}|\d\d?) ?(?P<mark>[-/.–]) ?(\d\d?) ?(?P=mark) ?['’]?(\d{4}|\d\d?)"
    r"(?<!\d(?P=mark)\d+(?P=mark)\d+(?P=mark)\d+)(?!(?P=mark)\d\d?\b(?![:.]\d))(?=\D|$|\d\d:\d\d)"
)
_SPACED = r"(?<!\d[.,:])(?|(\d\d?) (\d\d?) ((?:19|20)\d\d)|((?:19|20)\d\d) (\d\d) (\d\d))"
_NUMERIC = regex.compile(rf"(?=\d)(?<!\d|\b[vV])(?:{_MARKED}|{_SPACED}(?![.,:]?\d))")
_COMPACT = regex.compile(r"(?=\d{8})(?<!\d[.,]?|\b[A-Z]{1,3}-?)\d{8}(?![.,]?\d)")
_WITH_UNITS = [
    re.compile(
        r"(?<!\d)(?P<Y>\d{4}|\d\d) ?[年년] ?(?P<M>\d\d?) ?[月월] ?(?P<D>\d\d?) ?[日号號일]?"
    ),
    re.compile(r"(?i)(?<!\d)(?P<D>\d\d?) tháng (?P<M>\d\d?),? (?:năm )?(?P<Y>\d{4})"),
]

# Dates with a month's name. The name is found first, and then what stands on either side of it.
_LETTER = r"[A-Za-zÀ-ÖØ-öø-\u05ea\u0620-\u065f\u0900-\u0963\u0e01-\u0e4e]"  # of the languages
_THAI_ABBREVIATION = r"[ก-์]{1,3}\.[ก-ฮ]"
_JOINED_ON = r"(?<=\d)(?:st|nd|rd|th|er)(?=[A-Z])|ב"  # 4thMay, and Hebrew's "in"
_DIGIT_SOON = r"(?=\W{0,48}+(?:(?i:del?|of|the|ค\.ศ)\W{1,3})?\d)"
_NAME = re.compile(
    rf"(?<!{_LETTER})(?:{_JOINED_ON})?({_THAI_ABBREVIATION}|{_LETTER}{{2,15}}+)[.׳॰]?{_DIGIT_SOON}"
)

_START = r"(?<!\d[.:]?)"
_DAY = r"(?P<D>\d\d?)(?: ?(?:st|nd|rd|th)|ˢᵗ|ⁿᵈ|ʳᵈ|ᵗʰ|er|\.?[º°ª]|\.|e|-?го)?"
_TO = r"(?: ?[-–—] ?| (?:to|and|&|until|through|bis|au|al) )"
_DAYS = rf"(?:(?<!\d[-/]){_DAY}{_TO})?{_DAY}"
_GAP = r"(?:[ ,./-]{0,3}\r?\n[ \t]{0,40}+|[\s,./-]{0,4})"
_YEAR = r"(?P<Y>\d{4}(?!\d)|['’]?\d\d(?!\d|[.,:]\d| ?[ap]\.?m\b|,? \d{4}\b(?![:/-])))"
_CLOCK = r" \d\d:\d\d:\d\d (?:[A-Z]{3,4} )?"  # as in May 4 10:00:00 UTC 2026
_LAYOUTS = [
    # (?r) matches backwards, from where the name starts.
    (regex.compile(f"(?ri){before}"), regex.compile(f"(?i){after}"))
    for before, after in (
        (  # 4 May 2026
            rf"{_START}{_DAYS}{_GAP}(?:(?:day\s)?of\s|de\s|d['’]|ב)?",
            rf"{_GAP}(?:del?\s|of\s(?=\d{{4}})|ค\.ศ\. ?)?{_YEAR}",
        ),
        (  # May 4, 2026
            "",
            rf"{_GAP}(?:the\s)?{_DAYS}"
            rf"(?: ?,\s{{0,40}}+|[/-]|(?:\s{{1,4}}|\.| of |{_CLOCK})(?=\d{{4}}|['’])){_YEAR}",
        ),
        (  # 2026 May 4
            rf"{_START}(?P<Y>\d{{4}}){_GAP}",
            rf"{_GAP}(?P<D>\d\d?)(?!\d|[.,:]\d|\w*,? \d{{4}})",
        ),
    )
]
_RANGE_START = regex.compile(
    rf"(?ri)(?<![\w.:/-])(?:{_DAY} (?P<name>\p{{L}}{{2,15}})|(?P<name>\p{{L}}{{2,15}}) {_DAY}){_TO}"
)


def read_dates(text: str, order: str | None) -> Dates:
    """Every reading of every date, in the text's order."""
    text = text.replace(TIGHT_SPACE, " ")
    return sorted([*_in_digits(text, order), *_with_units(text), *_with_names(text)])


def _in_digits(text: str, order: str | None) -> Iterator[tuple[Span, date]]:
    for match in _NUMERIC.finditer(text, concurrent=False):
        first, middle, last = [part for part in match.groups() if part and part.isdecimal()]
        readings = {
            "DMY": _dates(last, middle, first),
            "MDY": _dates(last, first, middle),
            "YMD": _dates(first, middle, last),
        }
        yield from [(match.span(), day) for day in _settled(readings, order)]
    for match in _COMPACT.finditer(text, concurrent=False):
        digits = match[0]
        readings = {
            "YMD": _dates(digits[:4], digits[4:6], digits[6:]),
            "DMY": _dates(digits[4:], digits[2:4], digits[:2]),
            "MDY": _dates(digits[4:], digits[:2], digits[2:4]),
        }
        recent = {one: [d for d in readings[one] if 1900 <= d.year < 2100] for one in readings}
        yield from [(match.span(), day) for day in _settled(recent, order)]


def _settled(readings: dict[str, list[date]], order: str | None) -> list[date]:
    return readings.get(order or "") or [day for days in readings.values() for day in days]


def _with_units(text: str) -> Iterator[tuple[Span, date]]:
    for pattern in () if text.isascii() else _WITH_UNITS:
        for match in pattern.finditer(text):
            yield from [(match.span(), day) for day in _dates(*match.group("Y", "M", "D"))]


def _with_names(text: str) -> Iterator[tuple[Span, date]]:
    for name in _NAME.finditer(text):
        for month in _months_named(name[1]):
            for span, day in _around(name, month):
                yield span, day
                yield from _range_start(text, span, day)


def _around(name: re.Match[str], month: str) -> Iterator[tuple[Span, date]]:
    for before, after in _LAYOUTS:
        right = after.match(name.string, name.end(), concurrent=False)
        left = right and before.match(name.string, 0, name.start(1), concurrent=False)
        if left and right:
            parts = left.capturesdict() | right.capturesdict()
            year, span = parts["Y"][0].lstrip("'’"), (left.start(), right.end())
            yield from [(span, one) for day in parts["D"] for one in _dates(year, month, day)]


def _range_start(text: str, span: Span, last: date) -> Iterator[tuple[Span, date]]:
    """In "28 Dec to 3 Jan 2027" the first date takes its year from the last."""
    if match := _RANGE_START.match(text, 0, span[0], concurrent=False):
        for month in _months_named(match["name"]):
            for first in _dates(str(last.year - (int(month) > last.month)), month, match["D"]):
                yield (match.start(), span[1]), first


@lru_cache(maxsize=4096)
def _dates(year: str, month: str, day: str) -> list[date]:
    """Empty if there is no such day. A year such as 55 may be a birth's or a lease's end."""
    if len(day) > 2 or len(month) > 2 or len(year) == 1:
        return []
    number = int(year)
    years = [2000 + number] * (number < 69) + [1900 + number] * (number >= 30)
    found = []
    for full in years if len(year) == 2 else [number]:
        with suppress(ValueError):
            found.append(date(full, int(month), int(day)))
    return found


@lru_cache(maxsize=4096)
def _months_named(word: str) -> set[str]:
    """A language takes 7 ms to load, so only those that may have the word are loaded."""
    name = _bare(word)
    others = _IN_LATIN_LETTERS if name[:1].isascii() else _IN_OTHER_LETTERS
    return _month_table(_ENGLISH).get(name) or _month_table(others).get(name, set())


@cache
def _month_table(languages: str) -> dict[str, set[str]]:
    from babel.dates import get_month_names

    table: dict[str, set[str]] = {}
    for language in languages.split():
        for width in ("wide", "abbreviated"):
            for context in ("format", "stand-alone"):
                for number, name in get_month_names(width, context, language).items():
                    table.setdefault(_bare(name), set()).add(str(number))
    return table


def _bare(name: str) -> str:
    """Without case, accents and full stops. German also writes ä as ae."""
    plain = unicodedata.normalize("NFKD", name.casefold().replace("ı", "i").replace("ae", "a"))
    return re.sub("[\u0300-\u036f.׳॰]", "", plain)
