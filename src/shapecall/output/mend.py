"""Fitting a value to its shape, making only the changes that have one reading.

A value that the guide admits keeps its meaning, and the input is never modified. An object is
ruled out where it would be valid only because what it says gets dropped.
"""

from typing import Any

from shapecall.output.guide import Option, Place, folded
from shapecall.output.problems import MAX_NOTES, Invalid, shown
from shapecall.output.scalars import ROOT, ScalarFit, Trail
from shapecall.output.values import MAX_DEPTH, TOO_DEEP, same


class Fit(ScalarFit):
    """One pass over a value.

    `forbid_extras` says that pydantic must not ignore unknown keys this time: it could fall back
    on an alternative of a union that drops the whole answer. `rework` is how many times a validator
    may go over the innermost value, since it tries each alternative of each union around it.
    """

    __slots__ = ("_unions", "forbid_extras", "null_is_absent", "rework")

    def __init__(self, null_is_absent: bool) -> None:
        self.null_is_absent = null_is_absent
        self.repairs = []
        self.faults = []
        self.misfits = 0
        self.forbid_extras = False
        self.rework = 1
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
            mended, fit = self._best_option(value, place, trail)
            if type(value) is dict:
                options = place.taking[dict]
                fit.forbid_extras |= not fit.fits or any(_drops_all(value, o) for o in options)
            fit.rework *= _passes(value, place.taking[type(value)])
            self._unions[key] = value, mended, fit
        _, mended, fit = self._unions[key]
        self.repairs += fit.repairs[: MAX_NOTES + 1]
        self.faults += fit.faults[: MAX_NOTES + 1]
        self.misfits += fit.misfits
        self.forbid_extras |= fit.forbid_extras
        self.rework = max(self.rework, fit.rework)
        return mended

    def _best_option(self, value: Any, place: Place, trail: Trail) -> tuple[Any, "Fit"]:
        options = place.taking[type(value)]
        if type(value) is dict:
            options = likeliest(value, options)
        trials = []
        for option in options:
            fit = Fit(self.null_is_absent)
            fit._unions = self._unions
            mended = (fit._object if type(value) is dict else fit._array)(value, option, trail)
            if fit.fits and not fit.repairs:
                return mended, fit
            trials.append((mended, fit))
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
        renamed: dict[str, Any] = {}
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


def _passes(value: Any, options: list[Option]) -> int:
    """How many alternatives a validator follows into the containers that a value holds."""
    if type(value) is dict:
        keys = [key for key, item in value.items() if type(item) in (dict, list)]
        options = [o for o in options if o.is_map or not o.fields.keys().isdisjoint(keys)]
    return max(1, sum(not option.tagged for option in options))


def _drops_all(value: dict[str, Any], option: Option) -> bool:
    unrelated = value and not option.required and option.fields.keys().isdisjoint(value)
    return bool(option.drops_extras and unrelated)


def likeliest(value: dict[str, Any], options: list[Option]) -> list[Option]:
    """The alternatives that an object may be meant as."""
    options = [option for option in options if not _has_other_tag(value, option)] or options
    complete = [option for option in options if option.required <= value.keys()]
    # Like pydantic, prefer the class that has a field for most of the keys.
    most = max((len(option.fields.keys() & value.keys()) for option in complete), default=0)
    return [o for o in options if not o.drops_extras or len(o.fields.keys() & value.keys()) >= most]


def _has_other_tag(value: dict[str, Any], option: Option) -> bool:
    """Whether a field that has a fixed word names a different alternative."""
    for key, place in option.fields.items():
        word = value.get(key)
        is_tag = type(word) is str and place.words and not place.takes_text
        if is_tag and word not in place.words and folded(str(word)) not in place.folded_words:
            return True
    return False
