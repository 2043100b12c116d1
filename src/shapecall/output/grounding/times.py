"""Reads every time of day in a `Plain` text, and pairs times with dates."""

import re
from bisect import bisect
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone

import regex

from shapecall.output.grounding.dates import Dates
from shapecall.output.grounding.plain import TIGHT_SPACE
from shapecall.output.grounding.words import Span

Times = list[tuple[Span, time]]

_SAME_LINE = 80
_AFTERNOON = ("p", "下午", "午後", "오후")

_M = r"(?:\. ?)?m\b"  # of am, p.m. or p. m.
_TO_END = rf"(?: ?[-–—] ?| to )\d\d?(?::\d\d)? ?[ap]{_M}"  # what follows the 2 of 2-4pm
_HOUR = r"(?<![\d:]|\d[.,])(?P<half_first>上午|午前|오전|下午|午後|오후)? ?(?<!\d)(?P<h>\d\d?)"
_MINUTES = rf"(?: ?: ?|[時时点시] ?|h| h |\.(?=\d\d ?(?:[ap]{_M}|uhr)))(?P<m>\d\d)[分분]?"
_SECONDS = r"(?::|(?<=[分분]) ?)(?P<s>\d\d)(?:[.,](?P<fraction>\d{1,9}))?秒?"
_ON_THE_HOUR = rf"[時时点시]|h\b| ?uhr|(?= ?[ap]{_M})|(?<![-/\p{{L}}]\d+)(?={_TO_END})"
_ZONE = (
    r"Z\b| ?(?:UTC|GMT)(?![+-])"
    r"|(?:(?<=:\d\d:[\d.]+) ?| ?UTC| ?GMT)[+-][01]\d:?[0-5]\d(?!:)"
    r"|(?<=T[\d:]+)[+-][01]\d:[0-5]\d"
)
_TIME = regex.compile(
    rf"{_HOUR}(?:{_MINUTES}(?:{_SECONDS})?|{_ON_THE_HOUR})(?!\d)"
    rf"(?: ?(?P<half>[ap]){_M}\.?|(?=(?P<range>{_TO_END})))?(?P<zone>{_ZONE})?",
    regex.IGNORECASE,
)


def read_times(text: str) -> Times:
    found = []
    for match in _TIME.finditer(text.replace(TIGHT_SPACE, " "), concurrent=False):
        span = match.start("half_first" if match["half_first"] else "h"), match.end()
        minute, second = int(match["m"] or 0), int(match["s"] or 0)
        microsecond = int((match["fraction"] or "").ljust(6, "0")[:6])
        for hour in _hours(match):
            with suppress(ValueError):
                found.append((span, time(hour, minute, second, microsecond, _zone(match["zone"]))))
    return found


def _hours(match: regex.Match[str]) -> list[int]:
    hour = int(match["h"])
    if hour > 12:
        return [hour] if match["m"] or not match["range"] else []
    if half := match["half"] or match["half_first"]:
        return [hour % 12 + 12 * (half.lower() in _AFTERNOON)]
    # Only the end of a range says am or pm: 2-4pm, but also 9-5pm.
    return [hour % 12, hour % 12 + 12] if match["range"] else [hour]


def _zone(written: str | None) -> timezone | None:
    if offset := re.search(r"([+-])(\d\d):?(\d\d)", written or ""):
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
