"""Looks up an answer's grounded values in the source.

What is looked up is what the model wrote, before any validator has changed it. Where a value may
belong to several alternatives of a union, it is looked up if any of them is grounded.
"""

import heapq
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from difflib import SequenceMatcher
from typing import Any

from pydantic_core import SchemaValidator, ValidationError

from shapecall.output.grounding.source import FORMATS, Kind, Source
from shapecall.output.grounding.words import Span
from shapecall.output.guide import Option, Place
from shapecall.output.mend import likeliest
from shapecall.output.problems import MAX_NOTES, note, shown
from shapecall.output.values import same

Path = tuple[str | int, ...]
Places = dict[Place, bool]
"""Where a value may belong, and whether a mark further out covers that place."""

_READERS = {kind: SchemaValidator({"type": kind}) for kind in FORMATS.values()}
_OFFERED = 16
_COMPARED = 800
_NOT_GIVEN = "was not found in the text; it stays null unless the text has it"


def locate(value: Any, root: Place, source: Source) -> tuple[dict[str, Span], list[str]]:
    """The place of each grounded value that is found, and a note on each that is not."""
    spans: dict[str, Span] = {}
    problems: list[str] = []
    for path, written, readings in _grounded(value, {root: False}, ()):
        source.require_text()
        if written is None:
            problems.append(note(path, _NOT_GIVEN))
        elif span := next(filter(None, (source.find(*reading) for reading in readings)), None):
            steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
            spans["".join(steps).removeprefix(".")] = span
        elif len(problems) <= MAX_NOTES:
            offer = _offer(source, *readings[0])
            problems.append(note(path, f"{shown(written)} is not in the text, which has {offer}"))
    return spans, problems


def _grounded(value: Any, places: Places, path: Path) -> Iterator[tuple[Path, Any, list[Any]]]:
    """Each grounded value, with the kinds that it may be meant as."""
    if value is None and _needs_a_value(places):
        yield path, None, []
    if value is None or type(value) is bool:
        return
    if type(value) not in (dict, list):
        if readings := _readings(value, places):
            yield path, value, readings
        return
    options = [
        (option, is_covered or option.grounded)
        for place, is_covered in places.items()
        for option in _containers(value, place)
    ]
    for step, item in value.items() if type(value) is dict else enumerate(value):
        inner: Places = {}
        for option, is_covered in options:
            for place in _places_in(option, step):
                inner[place] = inner.get(place, False) or is_covered
        yield from _grounded(item, inner, (*path, step))


def _needs_a_value(places: Places) -> bool:
    options = [option for place in places for option in place.options]
    is_marked = any(places.values()) or any(option.grounded for option in options)
    return is_marked and not any(type(None) in one.types or one.converted for one in options)


def _containers(value: Any, place: Place) -> list[Option]:
    options = place.taking[type(value)] or place.options
    if type(value) is dict and len(options) > 1:
        return [
            option
            for option in likeliest(value, options)
            if option.required <= value.keys()
            and not (option.closed and value.keys() - option.fields.keys())
        ] or options
    return options


def _places_in(option: Option, step: str | int) -> list[Place]:
    if isinstance(step, int):
        return [option.prefix[step] if step < len(option.prefix) else option.items]
    places = [option.fields[step]] if step in option.fields else []
    for pattern, place in option.patterns:
        with suppress(re.error):  # one that Python cannot read is taken to match
            if not re.search(pattern, step):
                continue
        places.append(place)
    return places or [option.unmatched]


def _readings(value: Any, places: Places) -> list[tuple[Kind, Any]]:
    readings, is_taken, is_marked = [], False, False
    for place, is_covered in places.items():
        for option in place.options:
            is_marked |= is_covered or option.grounded
            if (reading := _reading(value, option)) is None:
                continue
            is_taken = True
            if option.choices is not None and not option.grounded:
                return []
            if option.grounded or (is_covered and not _is_duration(option)):
                readings.append(reading)
    if is_marked and not is_taken:  # a validator converts it
        return [("text" if type(value) is str else "number", value)]
    return readings


def _reading(value: Any, option: Option) -> tuple[Kind, Any] | None:
    """What the value means as this alternative, if it can be one."""
    if type(value) not in option.types:
        return None
    if option.choices is not None and not any(same(value, one) for one in option.choices):
        return None
    if type(value) is not str:
        return "number", value
    kind = FORMATS.get(option.format, option.kind)
    try:
        if kind == "decimal":
            return ("number", number) if (number := Decimal(value)).is_finite() else None
        if kind in _READERS:
            return kind, _READERS[kind].validate_python(value)
    except (ArithmeticError, ValidationError):
        return None
    return "text", value


def _is_duration(option: Option) -> bool:
    return option.kind == "timedelta" or option.format == "duration"


def _offer(source: Source, kind: Kind, value: Any) -> str:
    """What the text holds that is most like the value."""
    if kind == "text":
        return " and ".join(map(shown, source.words.near(value, 3)))
    name = "dates with a time" if kind == "datetime" else f"{kind}s"
    if not (table := source.values(kind)):
        return f"no {name}"
    near = list(table)
    if kind in ("number", "date"):
        near = heapq.nsmallest(_COMPARED, table, key=lambda other: abs(other - value))
    likeness = SequenceMatcher(b=str(value)[:40])

    def unlikeness(other: Any) -> float:
        likeness.set_seq1(str(other))
        return -likeness.ratio()

    best = sorted(near[:_COMPARED], key=unlikeness)[:_OFFERED]
    listed = ", ".join(str(one).replace(" ", "T") for one in sorted(best, key=table.__getitem__))
    return f"the {name} {listed}{' and others' * (len(table) > len(best))}"
