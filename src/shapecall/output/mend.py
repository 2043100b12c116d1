"""Fitting a value to its shape, making only the changes that have one reading.

A value that the guide admits keeps its meaning, and the input is never modified. An object is
ruled out where it would be valid only because what it says gets dropped.
"""

from typing import Any

from shapecall.output.fit import Fit, Trail
from shapecall.output.guide import Option, Place, folded
from shapecall.output.problems import Invalid, shown
from shapecall.output.scalars import mend_scalar, mend_string
from shapecall.output.values import MAX_DEPTH, TOO_DEEP, same


def mend(value: Any, place: Place, trail: Trail, fit: Fit) -> Any:
    """The value as the place wants it: the very same object if nothing had to change."""
    kind = type(value)
    if kind in place.plain:
        return value
    if kind is str:
        meant = mend_string(value, place, trail, fit)
        return meant if type(meant) is str else mend(meant, place, trail, fit)
    if kind is not dict and kind is not list:
        return mend_scalar(value, place, trail, fit)
    if trail[2] >= MAX_DEPTH:
        raise Invalid(TOO_DEEP)
    options = place.taking[kind]
    if len(options) == 1:
        return (_object if kind is dict else _array)(value, options[0], trail, fit)
    if options:
        return _union(value, place, trail, fit)
    fit.misfits += 1
    return value


def _array(value: list[Any], option: Option, trail: Trail, fit: Fit) -> list[Any]:
    prefix, rest = option.prefix, option.items
    if not prefix and rest.plain.issuperset(map(type, value)):
        return value
    result = value
    for index, item in enumerate(value):
        place = prefix[index] if index < len(prefix) else rest
        if (mended := mend(item, place, (trail, index, trail[2] + 1), fit)) is not item:
            result = list(value) if result is value else result
            result[index] = mended
    return result


def _object(value: dict[str, Any], option: Option, trail: Trail, fit: Fit) -> dict[str, Any]:
    fields = option.fields
    if value.keys() != fields.keys():
        if not value.keys() <= fields.keys():
            value = _with_known_keys(value, option, trail, fit)
        if not value.keys() >= option.required:
            fit.misfits += 1
    for names in option.synonyms:
        given = [value[name] for name in names if name in value]
        if not all(same(given[0], other) for other in given[1:]):
            fit.fault(trail, f"must have only one of {', '.join(names)}", value)
    result = value
    for key, item in value.items():
        place = fields.get(key) or option.extras
        if type(item) in place.plain:
            continue
        here = (trail, key, trail[2] + 1)
        if item is None and _null_means_absent(key, option, fit):
            result = dict(value) if result is value else result
            del result[key]
            if not fit.null_is_absent:
                fit.repair(here, "took null as left out")
        elif (mended := mend(item, place, here, fit)) is not item:
            result = dict(value) if result is value else result
            result[key] = mended
    return result


def _null_means_absent(key: str, option: Option, fit: Fit) -> bool:
    place = option.fields.get(key)
    if not place or key in option.required or place.taking[type(None)]:
        return False
    return fit.null_is_absent or not place.converted


def _with_known_keys(value: dict[str, Any], option: Option, trail: Trail, fit: Fit) -> Any:
    if option.map_keys:
        return _with_map_keys(value, option.map_keys, trail, fit)
    if not option.fields:
        fit.misfits += option.closed
        return value
    renamed = _with_field_names(value, option, trail, fit)
    if option.closed and not renamed.keys() <= option.fields.keys():
        fit.misfits += 1
    # Deeper down, an open object that keeps its keys loses nothing by having other ones.
    is_answer = trail[2] == 0 or (trail[2] == 1 and isinstance(trail[1], int))
    unrelated = not option.required and option.fields.keys().isdisjoint(renamed)
    if unrelated and not option.is_map and (option.drops_extras or is_answer):
        fit.fault(trail, f"must use the fields {', '.join(option.fields)}", value)
    elif option.drops_extras and not option.converted:
        _refuse_buried_fields(renamed, option, trail, fit)
    return value if renamed.keys() == value.keys() else renamed


def _with_field_names(value: dict[str, Any], option: Option, trail: Trail, fit: Fit) -> Any:
    renamed: dict[str, Any] = {}
    for key, item in value.items():
        field = None if key in option.fields else option.folded_fields.get(folded(key))
        # Where other keys are kept, a near miss may be meant as one of them.
        if field and (option.closed or option.drops_extras or field in option.required):
            if field not in value and field not in renamed:
                fit.repair(trail, f"read the key {shown(key)} as {shown(field)}")
                key = field
            elif option.drops_extras and not same(item, renamed.get(field, value.get(field))):
                fit.fault(trail, f"must give {shown(field)} only once", value)
        renamed[key] = item
    return renamed


def _refuse_buried_fields(value: dict[str, Any], option: Option, trail: Trail, fit: Fit) -> None:
    """A field that is given only under an unknown key would silently get its default."""
    for key, item in value.items():
        if type(item) is dict and key not in option.fields:
            for field in item:
                is_lost = value.get(field) is None and item[field] is not None
                if is_lost and field in option.fields and field not in option.required:
                    fit.fault(trail, f"must not put {shown(field)} under {shown(key)}", item)


def _with_map_keys(value: dict[str, Any], place: Place, trail: Trail, fit: Fit) -> Any:
    if str in place.plain:
        return value
    trial = fit.trial()
    meanings = [mend(key, place, (trail, key, trail[2] + 1), trial) for key in value]
    keys = [new if type(new) is str else old for old, new in zip(value, meanings, strict=True)]
    is_respelled = keys != list(value)
    if not is_respelled:
        trial.repairs.clear()  # A number is always a string when it is a key.
    fit.adopt(trial)
    if len({str(one) if isinstance(one, dict | list) else one for one in meanings}) < len(value):
        fit.fault(trail, "must not give the same key in two spellings", value)
        return value
    return dict(zip(keys, value.values(), strict=True)) if is_respelled else value


def _union(value: Any, place: Place, trail: Trail, fit: Fit) -> Any:
    # Remembered, or unions within unions would take exponential time.
    key = (id(value), id(place))
    if key not in fit.unions:
        options = place.taking[type(value)]
        mended, best = _best_option(value, options, trail, fit)
        if type(value) is dict:
            known = value.keys() & place.keys
            best.forbid_extras |= not best.fits or any(
                o.drops_extras and not o.tagged and not known <= o.fields.keys() for o in options
            )
        best.rework *= _passes(value, options)
        fit.unions[key] = value, mended, best
    _, mended, best = fit.unions[key]
    fit.adopt(best)
    return mended


def _best_option(value: Any, options: list[Option], trail: Trail, fit: Fit) -> tuple[Any, Fit]:
    is_object = type(value) is dict
    trials = []
    for option in likeliest(value, options) if is_object else options:
        trial = fit.trial()
        mended = (_object if is_object else _array)(value, option, trail, trial)
        if trial.fits and not trial.repairs:
            return mended, trial
        trials.append((mended, trial))
    fitting = [(mended, trial) for mended, trial in trials if trial.fits]
    if not fitting:
        return min(trials, key=lambda each: each[1].misfits)
    if all(same(mended, fitting[0][0]) for mended, _ in fitting[1:]):
        return fitting[0]
    unclear = fit.trial()
    unclear.fault(trail, "must match one of the alternatives exactly", value)
    return value, unclear


def _passes(value: Any, options: list[Option]) -> int:
    """How many alternatives a validator follows into the containers that a value holds."""
    if type(value) is dict:
        keys = [key for key, item in value.items() if type(item) in (dict, list)]
        options = [o for o in options if o.is_map or not o.fields.keys().isdisjoint(keys)]
    return max(1, sum(not option.tagged for option in options))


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
