"""Fitting strings, numbers and booleans to their place.

The guards stop what pydantic would let through with another meaning: true for 1, "0" for a
date, a Decimal read through a float. They hold in its lax mode as well as its strict one.
"""

import re
import sys
from abc import ABC, abstractmethod
from decimal import Decimal
from functools import cache
from typing import Any

from pydantic_core import SchemaValidator

from shapecall.output.guide import TIMES, Place, folded
from shapecall.output.problems import MAX_NOTES, Invalid, note, problem, shown
from shapecall.output.reading.reader import read_json
from shapecall.output.values import same
from shapecall.patterns import pattern

# A path is (parent, step, depth), so that going down costs one tuple.
Trail = tuple[Any, str | int, int]
ROOT: Trail = (None, "", 0)

_NUMBER = pattern(r"-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)?")
# Text that pydantic is willing to read as a number or a timestamp.
_NUMERIC = pattern(r"\s*+[-+]?(?:[\d_.]++(?:e[-+]?\d++)?|nan|inf(?:inity)?)\s*+", re.I)
_DAY = pattern(r"\d{4}-\d\d-\d\d")
_MAYBE_THOUSANDS = pattern(r"-?[1-9][0-9]{0,2}\.000")
_EXPECTED = {
    bool: "true or false",
    Decimal: "a number",
    int: "an integer",
    str: "a string",
    list: "an array",
    dict: "an object",
    type(None): "null",
}


class ScalarFit(ABC):
    """What a pass over a value has found.

    `faults` rule the value out. `misfits` counts what looks wrong but is left to the validator,
    which words it better and may know better.
    """

    __slots__ = ("faults", "misfits", "repairs")

    repairs: list[str]
    faults: list[str]
    misfits: int

    @abstractmethod
    def mend(self, value: Any, place: Place, trail: Trail) -> Any: ...

    def _string(self, value: str, place: Place, trail: Trail) -> Any:
        if value in place.words:
            return value
        if place.times and _NUMERIC.fullmatch(value):
            is_only_time = len(place.times) == len(place.taking[str])
            if is_only_time and place.taking[int]:
                return self._unquoted(value, place, trail)
            if is_only_time or any(_reader(kind).isinstance_python(value) for kind in place.times):
                self._fault(trail, "must be in ISO 8601 form", value)
        elif place.times == ["datetime"] and len(place.taking[str]) == 1 and _DAY.fullmatch(value):
            self._fault(trail, "must have a time as well as a date", value)
        if place.takes_text:
            return value
        if word := place.folded_words.get(folded(value)):
            self._repair(trail, f"read {shown(value)} as {shown(word)}")
            return word
        return self._unquoted(value, place, trail)

    def _unquoted(self, value: str, place: Place, trail: Trail) -> Any:
        """Read JSON that was sent as a string to a place that takes no such string."""
        text = value.strip()
        # "1.000" is a thousand in much of the world.
        is_number = _NUMBER.fullmatch(text) and not _MAYBE_THOUSANDS.fullmatch(text)
        is_literal = text.lower() in ("true", "false") or text == "null"
        if is_number or is_literal or text.startswith(("{", "[")):
            try:
                inner = read_json(text)
            except Invalid:
                pass
            else:
                if place.taking[int if type(inner) is Decimal else type(inner)]:
                    self._repair(trail, "read JSON that was sent as a string")
                    return self.mend(inner, place, trail)
        self._misplaced(value, place, trail, risky=bool(_NUMERIC.fullmatch(value)))
        return value

    def _scalar(self, value: Any, place: Place, trail: Trail) -> Any:
        kind = type(value)
        if kind is Decimal and not place.taking[Decimal] and place.taking[int]:
            if value == value.to_integral_value():
                self._repair(trail, f"read {shown(value)} as an integer")
                return self.mend(int(value), place, trail)
            self._fault(trail, _expectation(place), value)
            return value
        for option in place.options:
            if option.choices is not None:
                if any(same(value, choice) for choice in option.choices):
                    return value
                if option.kind == "literal" and value in option.choices:
                    break  # Pydantic would stop here too, and take true for 1.
            elif kind in option.types:
                return self._exact(value, place, trail)
        self._misplaced(value, place, trail, risky=value is not None)
        return value

    def _exact(self, value: Any, place: Place, trail: Trail) -> Any:
        """Keep a number from being spoiled on its way through a float."""
        if type(value) is int and abs(value) > sys.float_info.max:
            if all(option.kind == "float" for option in place.taking[int]):
                self._fault(trail, "must be within the range of a float", value)
        elif type(value) is Decimal and all(o.kind == "decimal" for o in place.taking[Decimal]):
            if all(option.kind == "decimal" for option in place.taking[str]):
                return str(value)
            if not same(value, float(value)):
                self._fault(trail, "must have at most 15 significant digits", value)
        return value

    def _misplaced(self, value: Any, place: Place, trail: Trail, risky: bool) -> None:
        """Rule out a number or boolean wherever a validator might convert it to something else."""
        if risky and (place.taking[int] or place.taking[bool] or place.times):
            self._fault(trail, _expectation(place), value)
        else:
            self.misfits += 1

    def _repair(self, trail: Trail, text: str) -> None:
        if len(self.repairs) <= MAX_NOTES:
            self.repairs.append(note(_steps(trail), text))

    def _fault(self, trail: Trail, rule: str, value: Any) -> None:
        if len(self.faults) <= MAX_NOTES:
            self.faults.append(problem(_steps(trail), rule, value))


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


def _steps(trail: Trail) -> list[str | int]:
    steps = []
    while trail[0] is not None:
        steps.append(trail[1])
        trail = trail[0]
    return steps[::-1]
