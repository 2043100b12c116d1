"""Fitting strings, numbers and booleans to their place.

The guards stop what pydantic would let through with another meaning: true for 1, "0" for a
date, a Decimal read through a float. They hold in its lax mode as well as its strict one.
"""

import re
import sys
from contextlib import suppress
from decimal import Decimal
from functools import cache
from typing import Any

from pydantic_core import SchemaValidator

from shapecall.output.fit import Fit, Trail
from shapecall.output.guide import TIMES, Place, folded
from shapecall.output.problems import Invalid, shown
from shapecall.output.reading.reader import read_json
from shapecall.output.values import same
from shapecall.patterns import pattern

_NUMBER = pattern(r"-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)?")
# Text that pydantic is willing to read as a number or a timestamp.
_NUMERIC = pattern(r"\s*+[-+]?(?:[\d_.]++(?:e[-+]?\d++)?|nan|inf(?:inity)?)\s*+", re.I)
_DAY = pattern(r"\d{4}-\d\d-\d\d")
_MAYBE_THOUSANDS = pattern(r"-?[1-9][0-9]{0,2}\.000")
_LARGEST_FLOAT = int(sys.float_info.max)
_EXPECTED = {
    bool: "true or false",
    Decimal: "a number",
    int: "an integer",
    str: "a string",
    list: "an array",
    dict: "an object",
    type(None): "null",
}


def mend_string(value: str, place: Place, trail: Trail, fit: Fit) -> Any:
    """The string, the choice that it spells, or the JSON in it, which is yet to be mended."""
    if value in place.words:
        return value
    if place.times:
        is_only_time = len(place.times) == len(place.taking[str])
        if _NUMERIC.fullmatch(value):
            if is_only_time and place.taking[int]:
                return _unquoted(value, place, trail, fit)
            if is_only_time or any(_reader(kind).isinstance_python(value) for kind in place.times):
                fit.fault(trail, "must be in ISO 8601 form", value)
        elif is_only_time and place.times == ["datetime"] and _DAY.fullmatch(value):
            fit.fault(trail, "must have a time as well as a date", value)
    if place.takes_text:
        return value
    if word := place.folded_words.get(folded(value)):
        fit.repair(trail, f"read {shown(value)} as {shown(word)}")
        return word
    return _unquoted(value, place, trail, fit)


def _unquoted(value: str, place: Place, trail: Trail, fit: Fit) -> Any:
    """Read JSON that was sent as a string to a place that takes no such string."""
    text = value.strip()
    # "1.000" is a thousand in much of the world.
    is_number = _NUMBER.fullmatch(text) and not _MAYBE_THOUSANDS.fullmatch(text)
    is_literal = text.lower() in ("true", "false") or text == "null"
    if is_number or is_literal or text.startswith(("{", "[")):
        with suppress(Invalid):
            inner = read_json(text)
            if is_number and place.converted and _reads_the_same(inner, place):
                return value  # The user's validator expects the text, and may read "1.500" its way.
            if place.taking[int if type(inner) is Decimal else type(inner)]:
                fit.repair(trail, "read JSON that was sent as a string")
                return inner
    if _NUMERIC.fullmatch(value):
        _rule_out(value, place, trail, fit)
    else:
        fit.misfits += 1
    return value


def _reads_the_same(number: Any, place: Place) -> bool:
    """Whether pydantic's lax mode would take the text of this number for the number."""
    is_misread = place.taking[bool] or place.times or place.choices
    return not is_misread and bool(place.taking[type(number)]) and abs(number) < _LARGEST_FLOAT


def is_small_float(value: Any, place: Place) -> bool:
    """An integer that can only become a float, and is within its range."""
    is_for_float = type(value) is int and place.takes_floats and not place.choices
    return is_for_float and abs(value) <= _LARGEST_FLOAT


def mend_scalar(value: Any, place: Place, trail: Trail, fit: Fit) -> Any:
    """A number, a boolean or null."""
    if type(value) is Decimal and not place.taking[Decimal] and place.taking[int]:
        if value != value.to_integral_value():
            fit.fault(trail, _expectation(place), value)
            return value
        fit.repair(trail, f"read {shown(value)} as an integer")
        value = int(value)
    for option in place.options:
        if option.choices is not None:
            if any(same(value, choice) for choice in option.choices):
                return value
            if option.kind == "literal" and value in option.choices:
                break  # Pydantic would stop here too, and take true for 1.
        elif type(value) in option.types:
            return _exact(value, place, trail, fit)
    if value is None:
        fit.misfits += 1
    else:
        _rule_out(value, place, trail, fit)
    return value


def _exact(value: Any, place: Place, trail: Trail, fit: Fit) -> Any:
    """Keep a number from being spoiled on its way through a float."""
    if type(value) is int:
        if place.takes_floats and abs(value) > _LARGEST_FLOAT:
            fit.fault(trail, "must be within the range of a float", value)
    elif type(value) is Decimal and all(o.kind == "decimal" for o in place.taking[Decimal]):
        if all(option.kind == "decimal" for option in place.taking[str]):
            return str(value)
        if not same(value, float(value)):
            fit.fault(trail, "must have at most 15 significant digits", value)
    return value


def _rule_out(value: Any, place: Place, trail: Trail, fit: Fit) -> None:
    """A misplaced number or boolean is a fault wherever a validator might convert it."""
    is_address = any(option.kind == "address" for option in place.options)
    if place.taking[int] or place.taking[bool] or place.times or is_address:
        fit.fault(trail, _expectation(place), value)
    else:
        fit.misfits += 1


@cache
def _reader(kind: str) -> SchemaValidator:
    return SchemaValidator({"type": kind})


def _expectation(place: Place) -> str:
    wanted = [shown(choice) for choice in place.choices[:30]]
    for option in place.options:
        if option.kind in TIMES:
            wanted.append(f"a {option.kind} in ISO 8601 form")
        elif option.choices is None:
            wanted += [name for kind, name in _EXPECTED.items() if kind in option.types][:1]
    return "must be " + " or ".join(dict.fromkeys(wanted))
