"""The two judges of a value, pydantic and jsonschema-rs, behind one call: JSON text to value.

Both raise `Invalid` with problems in the same words. Of a union, only the alternative that came
closest is reported.
"""

import re
from collections.abc import Iterable
from itertools import islice
from typing import Any, Literal, NamedTuple, NoReturn

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from shapecall.errors import UsageError, one_line
from shapecall.output.fit import Fit
from shapecall.output.problems import Invalid, note, problem, shown

_UNKNOWN = "is not a known field"
_MAX_ERRORS = 300
# Both libraries take exponential time over unions nested in unions.
_MAX_REWORK = 50_000
_MAX_REWORK_FOR_NOTES = 2_000


class _Error(NamedTuple):
    path: tuple[str | int, ...]
    rule: str
    received: Any = ...
    wrong_choice: bool = False

    def __str__(self) -> str:
        if self.received is ...:
            return note(self.path, self.rule)
        return problem(self.path, self.rule, self.received)


def _closest(branches: list[list[_Error]], path: tuple[str | int, ...]) -> list[_Error]:
    """The errors of the alternative that was most likely meant."""
    deeper = [errors for errors in branches if any(error.path != path for error in errors)]
    # A choice is a tag only in a field that all the alternatives have.
    unshared = {error.path for errors in deeper for error in errors if error.rule == _UNKNOWN}

    def distance(errors: list[_Error]) -> tuple[int, int, int]:
        wrong_tags = sum(error.wrong_choice and error.path not in unshared for error in errors)
        return wrong_tags, sum(error.rule == _UNKNOWN for error in errors), len(errors)

    if deeper:
        return min(deeper, key=distance)
    rules = list(dict.fromkeys(errors[0].rule for errors in branches))
    rule = " or ".join([rules[0], *(rule.removeprefix("must be ") for rule in rules[1:])])
    first = branches[0][0]
    return [_Error(path, rule, first.received, first.wrong_choice)]


def _check_rework(fit: Fit) -> None:
    if fit.rework > _MAX_REWORK_FOR_NOTES:
        raise Invalid("a key or a value does not match the schema, deep inside nested alternatives")


class TypeValidator:
    def __init__(self, adapter: TypeAdapter[Any], strict: bool) -> None:
        self._validate = adapter.validator.validate_json
        self._strict = strict

    def validate(self, text: str, fit: Fit, ignore_extras: bool = False) -> Any:
        if fit.rework > _MAX_REWORK:
            raise Invalid("the JSON is nested too deeply for a union that has no discriminator")
        extra: Literal["forbid"] | None = None
        if fit.forbid_extras and not ignore_extras:
            extra = "forbid"
        try:
            return self._validate(text, strict=self._strict, extra=extra)
        except ValidationError as failure:
            _check_rework(fit)
            details = failure.errors(include_url=False, include_context=False)
        located = [(tuple(detail["loc"]), detail) for detail in details]
        errors = _type_errors(located if extra else located[:_MAX_ERRORS], _plain(text), ())
        if extra and fit.fits:
            # Keys that the closest alternatives do not know either are ignored after all.
            errors = [error for error in errors if error.rule != _UNKNOWN]
            if not errors:
                return self.validate(text, fit, ignore_extras=True)
        raise Invalid(map(str, errors[:_MAX_ERRORS]))


def _type_errors(
    located: list[tuple[tuple[Any, ...], Any]], data: Any, path: tuple[str | int, ...]
) -> list[_Error]:
    """Follow pydantic's locations through the data; a step that is not in it names a branch."""
    errors = []
    children: dict[Any, list[Any]] = {}
    branches: dict[Any, list[Any]] = {}
    for steps, detail in located:
        if not steps or steps == ("[key]",):
            errors.append(_type_error(detail, path))
        elif len(steps) == 1 and detail["type"].startswith("missing"):
            errors.append(_Error((*path, steps[0]), "is required"))
        else:
            group = children if _leads_into(data, steps, detail) else branches
            group.setdefault(steps[0], []).append((steps[1:], detail))
    for step, inner in children.items():
        errors += _type_errors(inner, data[step], (*path, step))
    if branches:
        errors += _closest([_type_errors(inner, data, path) for inner in branches.values()], path)
    return errors


def _leads_into(data: Any, steps: tuple[Any, ...], detail: Any) -> bool:
    if isinstance(data, list):
        return isinstance(steps[0], int) and steps[0] < len(data)
    if not isinstance(data, dict) or steps[0] not in data:
        return False
    # A tag can be spelled like a field, as in {"type": "text", "text": ...}.
    may_be_tag = len(steps) > 1 and not isinstance(data[steps[0]], dict | list)
    return not (may_be_tag and (steps[1] in data or detail["type"] == "missing"))


def _type_error(detail: Any, path: tuple[str | int, ...]) -> _Error:
    kind, received = detail["type"], detail["input"]
    if kind in ("extra_forbidden", "unexpected_keyword_argument"):
        return _Error(path, _UNKNOWN)
    rule = re.sub(r"^(?:Value error|Assertion failed), ", "", detail["msg"])
    if rule == detail["msg"]:
        rule = re.sub(r"^\w+(?: input)? should ", "must ", rule).replace(" after validation", "")
    elif isinstance(received, dict):
        received = ...
    return _Error(path, rule, received, kind in ("literal_error", "enum"))


_RULES = {
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be greater than {}",
    "exclusiveMaximum": "must be less than {}",
    "multipleOf": "must be a multiple of {}",
    "minLength": "must have at least {} characters",
    "maxLength": "must have at most {} characters",
    "minItems": "must have at least {} items",
    "maxItems": "must have at most {} items",
    "minProperties": "must have at least {} fields",
    "maxProperties": "must have at most {} fields",
    "pattern": "must match the pattern {}",
    "format": "must be a valid {}",
    "oneOf": "must match exactly one of the alternatives",
    "falseSchema": "must be left out",
    "uniqueItems": "must not repeat an item",
}


class SchemaValidator:
    def __init__(self, schema: dict[str, Any]) -> None:
        import jsonschema_rs

        try:
            self._validator = jsonschema_rs.validator_for(
                schema, validate_formats=True, retriever=_never_fetch
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            reason = one_line(getattr(error, "message", str(error)), 300)
            place = "/".join(map(str, getattr(error, "instance_path", ())))
            raise UsageError(
                f"Not a usable JSON Schema: {place}{': ' * bool(place)}{reason}"
            ) from None

    def validate(self, text: str, fit: Fit) -> Any:
        value = _plain(text)
        if self._validator.is_valid(value):
            return value
        _check_rework(fit)
        raise Invalid(map(str, _schema_errors(self._validator.iter_errors(value))))


def _never_fetch(uri: str) -> NoReturn:
    raise ValueError("a $ref may only point inside the schema")


def _schema_errors(failures: Iterable[Any]) -> list[_Error]:
    errors = []
    for failure in islice(failures, _MAX_ERRORS):
        path, name = tuple(failure.instance_path), failure.kind.name
        facts = failure.kind.as_dict()
        if name == "required":
            errors.append(_Error((*path, facts["property"]), "is required"))
        elif name in ("additionalProperties", "unevaluatedProperties"):
            unexpected = facts["unexpected"][:_MAX_ERRORS]
            errors += [_Error((*path, key), _UNKNOWN) for key in unexpected]
        elif name in ("anyOf", "oneOf") and facts.get("context") and all(facts["context"]):
            errors += _closest([_schema_errors(branch) for branch in facts["context"]], path)
        else:
            rule = _schema_rule(name, facts)
            errors.append(_Error(path, rule, failure.instance, name in ("enum", "const")))
    return errors


def _schema_rule(name: str, facts: dict[str, Any]) -> str:
    if name == "type":
        names = (f"{'an' if kind[0] in 'aio' else 'a'} {kind}" for kind in facts["types"])
        return "must be " + " or ".join(names).replace("a null", "null")
    if name in ("enum", "const"):
        choices = facts["options"] if name == "enum" else facts.values()
        return "must be " + " or ".join(map(shown, choices))
    if name in _RULES and "error" not in facts:
        return _RULES[name].format(*facts.values())
    return f'must satisfy the schema\'s "{name}"'


def _plain(text: str) -> Any:
    try:
        return from_json(text)
    except (ValueError, TypeError) as error:
        raise Invalid(f"not valid JSON: {one_line(str(error), 100)}") from None
