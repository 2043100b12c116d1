"""What a model is told in `title` and `description`, where no keyword can say it."""

import json
from typing import Any

from shapecall.output.guide import GROUNDED
from shapecall.output.refs import Schema
from shapecall.output.strict.subsets import Subset


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def described(result: Schema, unsent: Schema) -> Schema:
    if unsent:
        notes = ", ".join(f"{key}: {as_json(value)}" for key, value in unsent.items())
        result["description"] = f"({notes})"
    return result


def annotated(result: Schema, source: Schema, subset: Subset) -> Schema:
    """Add the words that a model should see. A default is one of them, unless it is null."""
    shown = {key: source[key] for key in ("default", "examples") if source.get(key) is not None}
    parts = [source.get("description"), result.get("description")]
    parts.append(described({}, shown).get("description"))
    texts = {
        "title": source.get("title"),
        "description": " ".join(part for part in parts if isinstance(part, str)),
    }
    words = {key: text for key, text in texts.items() if text and isinstance(text, str)}
    if subset.keeps_marks and source.get(GROUNDED):
        result = {**result, GROUNDED: True}
    if words and "$ref" in result and subset.bare_references:
        return {"anyOf": [result], **words}
    return result | words


def without_title(result: Schema, name: str) -> Schema:
    """A title that repeats the field's name only costs tokens."""
    if result.get("title", "").lower().replace(" ", "_") == name.lower():
        result.pop("title", None)
    return result
