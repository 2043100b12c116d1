"""Taking an answer out of what models put around it: a wrapper key, a tool call, a list of one.

A layer comes off only when it says nothing itself and cannot be part of the answer.
"""

import re
from collections.abc import Iterator
from typing import Any

from shapecall.output.guide import Place, folded
from shapecall.output.problems import Invalid, shown
from shapecall.output.reading.reader import read_json
from shapecall.patterns import pattern

_MAX_LAYERS = 4
_NOT_AN_ANSWER = pattern(
    r"(?:\A|[\W_]|(?-i:(?<=[a-z])(?=[A-Z])))"
    r"(?:err|errors?|exceptions?|fail\w*|faults?|refus\w+|warnings?|invalid|rejected|missing|not"
    r"|examples?|samples?|template|schema|expected|draft|previous|old|wrong|excluded"
    r"|suggest\w+|defaults?|fallback|alternatives?|closest|guess|unknown)"
    r"(?:\Z|[\W_]|(?-i:(?=[A-Z])))"
    r"|\A(?:no|format|before|request|input|detail|original|reason|thought|thinking)(?:\Z|_)",
    re.I,
)
_NEUTRAL_KEYS = {"value", "result", "answer", "output", "response", "data"}
_SCHEMA_KEYWORDS = {
    *("$schema", "$id", "$defs", "$ref", "definitions", "type", "title", "description", "default"),
    *("properties", "required", "additionalProperties", "items", "anyOf", "oneOf", "allOf", "enum"),
}
_TYPE_NAMES = ("string", "integer", "number", "boolean", "array", "object", "null")
_CALL_KEYS = {"name", "tool", "function", "tool_name", "type", "id"}
_ARGUMENT_KEYS = {"arguments", "parameters", "args", "input"}


def reports_failure(value: Any, place: Place) -> bool:
    """Whether this is an object with an error that the shape has no field for."""
    return isinstance(value, dict) and any(
        _says_failure(folded(key), value[key])
        for key in value
        if key not in place.keys and folded(key) not in place.folded_keys
    )


def _says_failure(key: str, value: Any) -> bool:
    if key in ("error", "errors", "errormessage", "refusal"):
        return bool(value)
    return (key, value) == ("status", "error") or (key == "success" and value is False)


def shares_a_key(value: dict[str, Any], place: Place) -> bool:
    return not place.keys.isdisjoint(value) or not place.folded_keys.isdisjoint(map(folded, value))


def has_schema_layout(value: Any, place: Place) -> bool:
    """Whether the shape's fields are under "properties", beside nothing but schema keywords."""
    return (
        type(value) is dict
        and type(value.get("properties")) is dict
        and "properties" not in place.keys
        and value.keys() <= _SCHEMA_KEYWORDS
        and value.get("type", "object") == "object"
        and shares_a_key(value["properties"], place)
    )


def has_call_layout(value: dict[str, Any], place: Place) -> bool:
    """Whether the shape's fields are the arguments of a tool call."""
    key = _arguments_key(value, place)
    arguments = value[key] if key else None
    if isinstance(arguments, str) and (layer := _peel(arguments, place)):
        arguments = layer[0]
    return type(arguments) is dict and shares_a_key(arguments, place)


def _arguments_key(value: dict[str, Any], place: Place) -> str | None:
    rest = value.keys() - _CALL_KEYS
    is_call = len(value) > 1 and len(rest) == 1 and rest <= _ARGUMENT_KEYS - place.keys
    return rest.pop() if is_call else None


def is_echo(value: Any, place: Place, schema: dict[str, Any]) -> bool:
    """Whether this is the schema, or a paraphrase of it, instead of data."""
    if type(value) is not dict or not value:
        return False
    if has_schema_layout(value, place):
        return all(map(_describes_a_type, value["properties"].values()))
    return value == schema


def _describes_a_type(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    is_typed = value.get("type") in _TYPE_NAMES or isinstance(value.get("type"), list)
    return is_typed or (value.keys() <= _SCHEMA_KEYWORDS and "type" not in value)


def layers(value: Any, place: Place) -> Iterator[tuple[Any, str]]:
    """What each layer holds, from the outside in, with a note of its removal."""
    for _ in range(_MAX_LAYERS):
        if not (layer := _peel(value, place)):
            return
        yield layer
        value = layer[0]


def _peel(value: Any, place: Place) -> tuple[Any, str] | None:
    if isinstance(value, str):
        if place.taking[str] or not value.lstrip().startswith(("{", "[", '"', "```")):
            return None
        try:
            return read_json(value), "read JSON that was sent as a string"
        except Invalid:
            return None
    if isinstance(value, list):
        if len(value) == 1 and isinstance(value[0], dict) and not place.taking[list]:
            return value[0], "took the object out of a list of one"
        return None
    if not isinstance(value, dict):
        return None
    if has_schema_layout(value, place):
        return value["properties"], 'took the values out of "properties"'
    if key := _arguments_key(value, place):
        return value[key], "took the arguments out of a tool call"
    keys = [key for key in value if key in place.keys or not _says_nothing(key, value[key])]
    if len(keys) == 1 and _is_wrapper(keys[0], value[keys[0]], place):
        return value[keys[0]], f"took the answer out of {shown(keys[0])}"
    return None


def _says_nothing(key: str, value: Any) -> bool:
    if key in ("success", "ok"):
        return value is True
    return (key, value) in (
        ("status", "ok"),
        ("status", "success"),
        ("type", "function"),
        ("error", None),
    )


def holds_a_part(key: str, place: Place) -> bool:
    """Whether this is a field, of the shape or of its elements, that holds an object or a list."""
    owners = [place, *(option.items for option in place.taking[list])]
    for option in (option for owner in owners for option in owner.taking[dict]):
        field = option.fields.get(option.folded_fields.get(folded(key), key))
        if field and (field.taking[dict] or field.taking[list]):
            return True
    return False


def _is_wrapper(key: str, inner: Any, place: Place) -> bool:
    if _NOT_AN_ANSWER.search(key[:100]) or holds_a_part(key, place):
        return False
    if any(option.is_map and not option.fields for option in place.taking[dict]):
        return key in _NEUTRAL_KEYS  # Any other key may be one of the map's own.
    if isinstance(inner, dict | list) or key.lower() in _NEUTRAL_KEYS:
        return inner is not None or bool(place.taking[type(None)])
    return isinstance(inner, str) and (
        folded(inner) in place.folded_words or _peel(inner, place) is not None
    )


def resembles(value: Any, place: Place) -> bool:
    if type(value) is dict:
        options = place.taking[dict]
        takes_any_key = any(option.is_map or not option.fields for option in options)
        return bool(options) and (takes_any_key or not value or shares_a_key(value, place))
    if type(value) is list:
        return any(
            not value or option.prefix or any(resembles(item, option.items) for item in value[:20])
            for option in place.taking[list]
        )
    is_scalar_place = any(option.types - {dict, list, type(None)} for option in place.options)
    return bool(place.taking[type(value)]) or (type(value) is not int and is_scalar_place)
