"""Fitting a value to its shape: the changes that have one reading, and the guards.

A value that the guide admits keeps its meaning. The guards stop what a validator would let
through with another meaning, such as true for 1 or "0" for a date. Input is never modified.
"""

import re
import sys
from decimal import Decimal
from typing import Any

from shapecall.output.guide import Option, Place, folded
from shapecall.output.problems import MAX_NOTES, Invalid, note, problem, shown
from shapecall.output.reader import read_json
from shapecall.output.values import MAX_DEPTH, TOO_DEEP, same

# A path is (parent, step, depth), so that going down costs one tuple.
Trail = tuple[Any, str | int, int]
ROOT: Trail = (None, "", 0)

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)?")
# Text that pydantic is willing to read as a number or a timestamp.
_NUMERIC = re.compile(r"\s*+[-+]?(?:[\d_.]++(?:e[-+]?\d++)?|nan|inf(?:inity)?)\s*+", re.I)
_MAYBE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.000")
_EXPECTED = {
    bool: "true or false",
    Decimal: "a number",
    int: "an integer",
    str: "a string",
    list: "an array",
    dict: "an object",
    type(None): "null",
}


class Fit:
    """One pass over a value.

    `faults` rule the value out. `misfits` counts what looks wrong but is left to the validator,
    which words it better and may know better.
    """

    __slots__ = ("_unions", "faults", "misfits", "null_is_absent", "repairs")

    def __init__(self, null_is_absent: bool) -> None:
        self.null_is_absent = null_is_absent
        self.repairs: list[str] = []
        self.faults: list[str] = []
        self.misfits = 0
        self._unions: dict[tuple[int, int], tuple[Any, Any, Fit]] = {}

    @property
    def fits(self) -> bool:
        return not self.faults and not self.misfits

    def mend(self, value: Any, place: Place, trail: Trail = ROOT) -> Any:
        """The value as the place wants it: the very same object if nothing had to change."""
        kind = type(value)
        if kind in place.plain:
            return value
        if kind is str:
            return self._string(value, place, trail)
        if kind is not dict and kind is not list:
            return self._scalar(value, place, trail)
        if trail[2] >= MAX_DEPTH:
            raise Invalid(TOO_DEEP)
        options = place.taking[kind]
        if len(options) == 1:
            return (self._object if kind is dict else self._array)(value, options[0], trail)
        if options:
            return self._union(value, place, trail)
        self.misfits += 1
        return value

    def _union(self, value: Any, place: Place, trail: Trail) -> Any:
        # Remembered, or unions within unions would take exponential time.
        key = (id(value), id(place))
        if key not in self._unions:
            self._unions[key] = (value, *self._best_option(value, place, trail))
        _, mended, fit = self._unions[key]
        self.repairs += fit.repairs[: MAX_NOTES + 1]
        self.faults += fit.faults[: MAX_NOTES + 1]
        self.misfits += fit.misfits
        return mended

    def _best_option(self, value: Any, place: Place, trail: Trail) -> tuple[Any, "Fit"]:
        options = place.taking[type(value)]
        if type(value) is dict:
            options = [o for o in options if not _has_other_tag(value, o)] or options
            # As in pydantic, the option that uses most of the keys comes first.
            options = sorted(options, key=lambda option: -len(option.fields.keys() & value.keys()))
        trials = []
        for option in options:
            fit = Fit(self.null_is_absent)
            fit._unions = self._unions
            mended = (fit._object if type(value) is dict else fit._array)(value, option, trail)
            if fit.fits and not fit.repairs:
                return mended, fit
            trials.append((mended, fit))
            if fit.fits and option.drops_extras:
                # An option that uses fewer keys would be valid only by dropping what was said.
                used = len(option.fields.keys() & value.keys())
                options[:] = [o for o in options if len(o.fields.keys() & value.keys()) >= used]
            elif option.drops_extras and option.required <= value.keys():
                used = len(option.fields.keys() & value.keys())
                rest = options[len(trials) :]
                if not any(len(o.fields.keys() & value.keys()) >= used for o in rest):
                    break
        fitting = [trial for trial in trials if trial[1].fits]
        if fitting and all(same(mended, fitting[0][0]) for mended, _ in fitting[1:]):
            return fitting[0]
        if fitting:
            unclear = Fit(self.null_is_absent)
            unclear._fault(trail, "must match one of the alternatives exactly", value)
            return value, unclear
        return min(trials, key=lambda trial: trial[1].misfits)

    def _object(self, value: dict[str, Any], option: Option, trail: Trail) -> dict[str, Any]:
        fields = option.fields
        if not value.keys() <= fields.keys():
            value = self._with_known_keys(value, option, trail)
        if not option.required <= value.keys():
            self.misfits += 1
        for names in option.synonyms:
            given = [value[name] for name in names if name in value]
            if not all(same(given[0], other) for other in given[1:]):
                self._fault(trail, f"must have only one of {', '.join(names)}", value)
        result = value
        for key, item in value.items():
            place = fields.get(key) or option.extras
            if type(item) in place.plain:
                continue
            here = (trail, key, trail[2] + 1)
            if item is None and key in fields and self._means_absent(key, place, option):
                result = dict(value) if result is value else result
                del result[key]
                if not self.null_is_absent:
                    self._repair(here, "took null as left out")
            elif (mended := self.mend(item, place, here)) is not item:
                result = dict(value) if result is value else result
                result[key] = mended
        return result

    def _means_absent(self, key: str, place: Place, option: Option) -> bool:
        if key in option.required or place.taking[type(None)]:
            return False
        return self.null_is_absent or not any(one.converted for one in place.options)

    def _with_known_keys(self, value: dict[str, Any], option: Option, trail: Trail) -> Any:
        if option.map_keys:
            return self._with_map_keys(value, option.map_keys, trail)
        if not option.fields:
            self.misfits += option.closed
            return value
        renamed = {}
        for key, item in value.items():
            field = None if key in option.fields else option.folded_fields.get(folded(key))
            # Where other keys are kept, a near miss may be meant as one of them.
            if field and (option.closed or option.drops_extras or field in option.required):
                if field not in value and field not in renamed:
                    self._repair(trail, f"read the key {shown(key)} as {shown(field)}")
                    key = field
                elif option.drops_extras and not same(item, renamed.get(field, value.get(field))):
                    self._fault(trail, f"must give {shown(field)} only once", value)
            renamed[key] = item
        if option.closed and not renamed.keys() <= option.fields.keys():
            self.misfits += 1
        # Deeper down, an open object that keeps its keys loses nothing by having other ones.
        is_answer = trail[2] == 0 or (trail[2] == 1 and isinstance(trail[1], int))
        unrelated = not option.required and option.fields.keys().isdisjoint(renamed)
        if unrelated and not option.is_map and (option.drops_extras or is_answer):
            self._fault(trail, f"must use the fields {', '.join(option.fields)}", value)
        return value if renamed.keys() == value.keys() else renamed

    def _with_map_keys(self, value: dict[str, Any], place: Place, trail: Trail) -> Any:
        if str in place.plain:
            return value
        fit = Fit(False)
        meanings = [fit.mend(key, place, (trail, key, trail[2] + 1)) for key in value]
        self.faults += fit.faults
        self.misfits += fit.misfits
        if len(set(map(shown, meanings) if fit.misfits else map(str, meanings))) < len(value):
            self._fault(trail, "must not give the same key in two spellings", value)
            return value
        keys = [new if type(new) is str else old for old, new in zip(value, meanings, strict=True)]
        if keys == list(value):
            return value
        self.repairs += fit.repairs
        return dict(zip(keys, value.values(), strict=True))

    def _array(self, value: list[Any], option: Option, trail: Trail) -> list[Any]:
        prefix, rest = option.prefix, option.items
        if not prefix and rest.plain.issuperset(map(type, value)):
            return value
        result = value
        for index, item in enumerate(value):
            place = prefix[index] if index < len(prefix) else rest
            if (mended := self.mend(item, place, (trail, index, trail[2] + 1))) is not item:
                result = list(value) if result is value else result
                result[index] = mended
        return result

    def _string(self, value: str, place: Place, trail: Trail) -> Any:
        if value in place.words:
            return value
        if free := [option for option in place.taking[str] if option.choices is None]:
            if all(option.kind == "time" for option in free) and _NUMERIC.fullmatch(value):
                if place.taking[int]:
                    return self._unquoted(value, place, trail)
                self._fault(trail, "must be in ISO 8601 form", value)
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
        if _NUMERIC.fullmatch(value) and not place.words:
            self._fault(trail, _expectation(place), value)
        else:
            self.misfits += 1
        return value

    def _scalar(self, value: Any, place: Place, trail: Trail) -> Any:
        kind = type(value)
        if kind is Decimal and not place.taking[Decimal] and place.taking[int]:
            if value == value.to_integral_value():
                self._repair(trail, f"read {shown(value)} as an integer")
                return self.mend(int(value), place, trail)
            self._fault(trail, _expectation(place), value)
            return value
        free = [option for option in place.taking[kind] if option.choices is None]
        if free and kind is Decimal:
            return self._exact(value, place, trail)
        if free:
            if abs(value) > sys.float_info.max and all(o.kind == "float" for o in free):
                self._fault(trail, "must be within the range of a float", value)
        elif not any(same(value, choice) for choice in place.choices):
            if value is not None and (place.choices or not _takes_only_text(place)):
                self._fault(trail, _expectation(place), value)
            else:
                self.misfits += 1
        return value

    def _exact(self, value: Decimal, place: Place, trail: Trail) -> Any:
        """Pydantic reads a JSON number through a float, so a Decimal is handed over as text."""
        if any(option.kind == "float" for option in place.options):
            return value
        if all(option.kind == "decimal" for option in place.taking[str]):
            return str(value)
        if not same(value, float(value)):
            self._fault(trail, "must have at most 15 significant digits", value)
        return value

    def _repair(self, trail: Trail, text: str) -> None:
        if len(self.repairs) <= MAX_NOTES:
            self.repairs.append(note(_steps(trail), text))

    def _fault(self, trail: Trail, rule: str, value: Any) -> None:
        if len(self.faults) <= MAX_NOTES:
            self.faults.append(problem(_steps(trail), rule, value))


def _has_other_tag(value: dict[str, Any], option: Option) -> bool:
    """Whether a field that has a fixed word names a different alternative."""
    for key, place in option.fields.items():
        word = value.get(key)
        is_tag = type(word) is str and place.words and place.plain <= {type(None)}
        if is_tag and word not in place.words and folded(str(word)) not in place.folded_words:
            return True
    return False


def _takes_only_text(place: Place) -> bool:
    """Whether no validator could mistake a number or a boolean for what belongs here."""
    takes_numbers = place.taking[int] or place.taking[bool]
    return not takes_numbers and not any(option.kind for option in place.options)


def _expectation(place: Place) -> str:
    wanted = [shown(choice) for choice in place.choices]
    for option in place.options:
        if option.kind == "time":
            wanted.append("a string in ISO 8601 form")
        elif option.choices is None:
            wanted += [name for kind, name in _EXPECTED.items() if kind in option.types][:1]
    return "must be " + " or ".join(dict.fromkeys(wanted))


def _steps(trail: Trail) -> list[str | int]:
    steps = []
    while trail[0] is not None:
        steps.append(trail[1])
        trail = trail[0]
    return steps[::-1]
