"""Strict JSON in and out, for the protocol itself. Models' own JSON is read in `output`."""

import json
from typing import Any

from pydantic_core import PydanticSerializationError, from_json, to_json


def dump(value: Any) -> bytes:
    """Compact UTF-8 JSON. Lone surrogates, as in undecodable file names, become `?`."""
    try:
        return to_json(value)
    except PydanticSerializationError:
        return json.dumps(value, ensure_ascii=False).encode(errors="replace")


def dump_finite(value: Any) -> bytes:
    """For a request: an infinite default or argument would make it no JSON, so it becomes null."""
    try:
        return to_json(value, inf_nan_mode="null")
    except PydanticSerializationError:
        return to_json(from_json(dump(value)), inf_nan_mode="null")


def load_object(text: str | bytes) -> dict[str, Any] | None:
    """The JSON object that `text` is, or None."""
    try:
        value = from_json(text, allow_inf_nan=False)
    except (ValueError, TypeError):
        return None
    return value if isinstance(value, dict) else None
