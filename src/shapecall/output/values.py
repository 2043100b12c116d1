"""JSON values held exactly, and the limits on them.

A number with a fraction or an exponent is a `Decimal` and every other value has its plain type,
so nothing is rounded before the shape has said what it should become.
"""

import json
from decimal import Decimal
from json.encoder import encode_basestring
from typing import Any

MAX_CHARS = 10_000_000
MAX_DEPTH = 100
MAX_DIGITS = 4_300

TOO_DEEP = f"the JSON is nested more than {MAX_DEPTH} levels deep"

_WORDS = {True: "true", False: "false", None: "null"}


def read_fraction(text: str) -> Decimal:
    """Read a number exactly. One that a float would turn into infinity or zero is refused."""
    if len(text) > 20 or "e" in text or "E" in text:
        size = abs(float(text))
        underflows = size == 0 and text.lower().partition("e")[0].strip("+-0.")
        if len(text) > MAX_DIGITS or size == float("inf") or underflows:
            raise ValueError("a number is out of range")
        if size == 0:
            return Decimal("0.0")
    return Decimal(text)


def same(one: Any, other: Any) -> bool:
    """Equality as JSON sees it: 1 is 1.0, but true is not 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    if isinstance(one, float) or isinstance(other, float):
        one, other = (Decimal(repr(v)) if isinstance(v, float) else v for v in (one, other))
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)


def write_json(value: Any) -> str:
    """Write a value as compact JSON with every digit of its numbers."""
    if isinstance(value, str):
        return encode_basestring(value)
    if type(value) is int:
        return str(value)
    if value is None or type(value) is bool:
        return _WORDS[value]
    if isinstance(value, Decimal):
        text = str(value)
        return text if "." in text or "E" in text else text + ".0"
    if isinstance(value, dict):
        members = [f"{encode_basestring(str(key))}:{write_json(value[key])}" for key in value]
        return "{" + ",".join(members) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(write_json, value)) + "]"
    return json.dumps(value, default=str)


def _members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) != len(pairs):
        raise ValueError("a key is repeated")
    return members


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


read_clean = json.JSONDecoder(
    object_pairs_hook=_members, parse_float=read_fraction, parse_constant=_refuse_constant
).raw_decode
"""Read flawless JSON at an offset, giving the value and its end, or raise `ValueError`."""
