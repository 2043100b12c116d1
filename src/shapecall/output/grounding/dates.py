"""Reads every date and time of day in a text. Month names are CLDR's, through Babel.

A date needs its day, month and year. Where digits can be read in several orders, each reading
counts, unless the order that the user gave is one of them.
"""

import unicodedata
from bisect import bisect
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone
from functools import cache, lru_cache

import regex

from shapecall.output.grounding.numbers import with_plain_marks
from shapecall.output.grounding.words import Span

Dates = list[tuple[Span, date]]
Times = list[tuple[Span, time]]

_LANGUAGES = (
    "ar bg ca cs da de de_AT el es fi fr he hi hr hu id it ms nb nl pl pt ro ru sk sv th tr uk"
)

_START = r"(?<!\d[.:]?)"
_ORDINAL = r"(?: ?(?:st|nd|rd|th)|er|\.?[º°ª]|\.|e|-?го)?"
_DAY = rf"(?P<D>\d\d?){_ORDINAL}"
_TO = r"(?: ?[-–—] ?| (?:to|and|&|until|through|bis|au|al) )"
_DAYS = rf"(?:(?<!\d[-/]){_DAY}{_TO})?{_DAY}"
_MONTH = r"(?P<name>\p{L}[\p{L}\p{M}]{1,14}+)\.?"
_GAP = r"(?:[ ,./-]{0,3}\r?\n[ \t]{0,40}+|[\s,./-]{0,4})"
_YEAR = r"(?P<Y>\d{4}(?!\d)|['’]?\d\d(?!\d|[.,:]\d| ?[ap]\.?m\b|,? \d{4}\b(?![:/-])))"
_CLOCK = r" \d\d:\d\d:\d\d (?:[A-Z]{3,4} )?"  # as in May 4 10:00:00 UTC 2026
_NAMED = [
    regex.compile(pattern, regex.IGNORECASE)
    for pattern in (
        rf"(?=\d){_START}{_DAYS}{_GAP}(?:(?:day\s)?of\s|de\s|d['’]|ב)?{_MONTH}{_GAP}"
        rf"(?:del?\s|of\s(?=\d{{4}}))?{_YEAR}",
        rf"(?<![\p{{L}}\p{{M}}]){_MONTH}{_GAP}(?:the\s)?{_DAYS}"
        rf"(?: ?,\s{{0,40}}+|[/-]|(?:\s{{1,4}}|\.| of |{_CLOCK})(?=\d{{4}}|['’])){_YEAR}",
        rf"{_START}(?P<Y>\d{{4}}){_GAP}{_MONTH}{_GAP}(?P<D>\d\d?)(?!\d|[.,:]\d|\w*,? \d{{4}})",
    )
]
_BEYOND_ASCII = [
    regex.compile(
        r"(?<!\d)(?P<Y>\d{4}|\d\d) ?[年년] ?(?P<M>\d\d?) ?[月월] ?(?P<D>\d\d?) ?[日号號일]?"
    ),
    regex.compile(r"(?i)(?<!\d)(?P<D>\d\d?) tháng (?P<M>\d\d?),? (?:năm )?(?P<Y>\d{4})"),
]
# (?r) matches backwards, from where the date that ends the range starts.
_RANGE_START = regex.compile(
    rf"(?ri)(?<![\w.:/-])(?:{_DAY} (?P<name>\p{{L}}{{2,15}})|(?P<name>\p{{L}}{{2,15}}) {_DAY}){_TO}"
)
_NUMERIC = regex.compile(
    r"(?=\d)(?<!\d|\b[vV])"
    r"(?:(\d{4}|\d\d?) ?(?P<mark>[-/.–]) ?(\d\d?) ?(?P=mark) ?['’]?(\d{4}|\d\d?)"
    r"(?<!\d(?P=mark)\d+(?P=mark)\d+(?P=mark)\d+)(?!(?P=mark)\d\d?\b(?![:.]\d))(?=\D|$|\d\d:\d\d)"
    r"|(?<!\d[.,:])(?|(\d\d?) (\d\d?) ((?:19|20)\d\d)|((?:19|20)\d\d) (\d\d) (\d\d))(?![.,:]?\d))"
)
_COMPACT = regex.compile(r"(?=\d{8})(?<!\d[.,]?|\b[A-Z]{1,3}-?)\d{8}(?![.,]?\d)")
_PLAIN = str.maketrans("\xa0\u202f\u2009‐‑", "   --")
_TIME = regex.compile(
    r"(?<![\d:]|\d[.,])(?P<early>上午|午前|오전|下午|午後|오후)? ?(?<!\d)(?P<h>\d\d?)"
    r"(?:(?: ?: ?|[時时点시] ?|h|\.(?=\d\d ?(?:[ap]\.?m\b|uhr)))(?P<m>\d\d)[分분]?"
    r"(?:(?::|(?<=[分분]) ?)(?P<s>\d\d)(?:[.,](?P<f>\d{1,9}))?秒?)?|[時时点시]|h\b| ?uhr"
    r"|(?= ?[ap]\.?m\b))(?!\d)(?: ?(?P<half>[ap])\.?m\b\.?)?"
    r"(?P<zone>Z\b| ?(?:UTC|GMT)(?![+-])"
    r"|(?:(?<=:\d\d:[\d.]+) ?| ?UTC| ?GMT)[+-][01]\d:?[0-5]\d(?!:)"
    r"|(?<=T[\d:]+)[+-][01]\d:[0-5]\d)?",
    regex.IGNORECASE,
)
_ORDERS = ("DMY", "MDY", "YMD")
_SAME_LINE = 80


def read_dates(text: str, order: str | None) -> Dates:
    """Every reading of every date, in the text's order."""
    text = _plain(text)
    return sorted([*_in_digits(text, order), *_with_names(text)])


def _plain(text: str) -> str:
    return text if text.isascii() else with_plain_marks(text).translate(_PLAIN)


def _in_digits(text: str, order: str | None) -> Iterator[tuple[Span, date]]:
    for match in _NUMERIC.finditer(text, concurrent=False):
        parts = [part for part in match.groups() if part and part.isdecimal()]
        readings = {one: _dates(*(parts[one.index(c)] for c in "YMD")) for one in _ORDERS}
        yield from ((match.span(), day) for day in _settled(readings, order))
    for match in _COMPACT.finditer(text, concurrent=False):
        digits = match[0]
        readings = {
            "YMD": _dates(digits[:4], digits[4:6], digits[6:]),
            "DMY": _dates(digits[4:], digits[2:4], digits[:2]),
            "MDY": _dates(digits[4:], digits[:2], digits[2:4]),
        }
        recent = {one: [d for d in readings[one] if 1900 <= d.year < 2100] for one in readings}
        yield from ((match.span(), day) for day in _settled(recent, order))


def _settled(readings: dict[str, list[date]], order: str | None) -> list[date]:
    return readings.get(order or "") or [day for days in readings.values() for day in days]


def _with_names(text: str) -> Iterator[tuple[Span, date]]:
    for pattern in _NAMED if text.isascii() else _NAMED + _BEYOND_ASCII:
        end = 0
        for match in pattern.finditer(text, overlapped=True, concurrent=False):
            parts = match.capturesdict()
            if match.end() == end:  # a shorter reading of the date before
                continue
            for month in parts.get("M") or _months_named(match["name"]):
                end = match.end()
                for day in parts["D"]:
                    for one in _dates(match["Y"].lstrip("'’"), month, day):
                        yield match.span(), one
                        yield from _range_start(text, match.span(), one)


def _range_start(text: str, span: Span, last: date) -> Iterator[tuple[Span, date]]:
    """In "28 Dec to 3 Jan 2027" the first date takes its year from the last."""
    if match := _RANGE_START.match(text, 0, span[0], concurrent=False):
        for month in _months_named(match["name"]):
            for first in _dates(str(last.year - (int(month) > last.month)), month, match["D"]):
                yield (match.start(), span[1]), first


def _dates(year: str, month: str, day: str) -> list[date]:
    """None if there is no such day. A year such as 55 may be a birth's or a lease's end."""
    if len(day) > 2 or len(month) > 2 or len(year) == 1:
        return []
    number = int(year)
    years = [2000 + number] * (number < 69) + [1900 + number] * (30 <= number < 100)
    found = []
    for full in years if len(year) == 2 else [number]:
        with suppress(ValueError):
            found.append(date(full, int(month), int(day)))
    return found


@lru_cache(maxsize=4096)
def _months_named(word: str) -> set[str]:
    # English first: it spares most runs the 0.2 s that the other languages take to load.
    name = _bare(word)
    return _month_table("en en_GB").get(name) or _month_table(_LANGUAGES).get(name, set())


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
    return regex.sub(r"[\u0300-\u036f.]", "", plain)


def read_times(text: str) -> Times:
    found = []
    for match in _TIME.finditer(_plain(text), concurrent=False):
        hour, minute, second = (int(match[part] or 0) for part in "hms")
        if (half := match["half"] or match["early"]) and hour <= 12:
            hour = hour % 12 + 12 * (half in ("p", "P", "下午", "午後", "오후"))
        microsecond = int((match["f"] or "").ljust(6, "0")[:6])
        with suppress(ValueError):
            value = time(hour, minute, second, microsecond, _zone(match["zone"]))
            found.append(((match.start("early" if match["early"] else "h"), match.end()), value))
    return found


def _zone(written: str | None) -> timezone | None:
    if offset := regex.search(r"([+-])(\d\d):?(\d\d)", written or ""):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3]))
        return timezone(size if offset[1] == "+" else -size)
    return UTC if written else None


def pair(text: str, dates: Dates, times: Times) -> Iterator[tuple[Span, datetime]]:
    """Each time with the nearest date on its line, or else with the dates before and after it."""
    days: dict[Span, list[date]] = {}
    for span, day in dates:
        days.setdefault(span, []).append(day)
    spans = list(days)
    for span, clock in times:
        after = bisect(spans, span)
        gaps = {
            near: (min(near[1], span[1]), max(near[0], span[0]))
            for near in spans[max(0, after - 1) : after + 1]
        }
        on_line = [
            (end - start, near)
            for near, (start, end) in gaps.items()
            if end - start <= _SAME_LINE and "\n" not in text[start:end]
        ]
        for near in [min(on_line)[1]] if on_line else gaps:
            whole = min(near[0], span[0]), max(near[1], span[1])
            yield from ((whole, datetime.combine(day, clock)) for day in days[near])
