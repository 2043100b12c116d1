"""What a model is told about the answer that is wanted."""

import json
from collections.abc import Sequence
from typing import Any

from shapecall import jsontext
from shapecall.output.refs import copy, inline_refs, walk
from shapecall.wires.base import Json

NOW_AS_JSON = "Now give that answer as JSON that fits the schema."
FROM_THE_TEXT = "Take names, numbers and dates from the text. Give null for one that it lacks."


def answer_in_text(schema: Json, has_tools: bool) -> str:
    opening = "Use the tools if you need them. Then reply" if has_tools else "Reply"
    return f"{opening} with only a JSON value that fits this JSON Schema:\n{schema_text(schema)}"


def answer_by_sketch(schema: Json) -> str:
    return f"Reply with only JSON in this form: {_sketch(inline_refs(schema))}"


def _sketch(schema: Any) -> str:
    if not isinstance(schema, dict):
        return "<value>"
    if properties := schema.get("properties"):
        fields = (f"{json.dumps(name)}: {_sketch(part)}" for name, part in properties.items())
        return f"{{{', '.join(fields)}}}"
    if "items" in schema:
        return f"[{_sketch(schema['items'])}, ...]"
    if "anyOf" in schema:
        return " or ".join(map(_sketch, schema["anyOf"]))
    kind = " or ".join(map(str, schema.get("enum", ()))) or schema.get("type", "value")
    return f"<{kind}: {schema['description']}>" if "description" in schema else f"<{kind}>"


def answer_by_tool(name: str, schema: Json | None) -> str:
    prompt = f"Give your final answer by calling {name}."
    if schema is None:
        return prompt
    return f"{prompt} Its arguments are JSON that fits this JSON Schema:\n{schema_text(schema)}"


def correction(problems: Sequence[str]) -> str:
    listed = "".join(f"- {problem}\n" for problem in problems)
    return f"That answer is not valid:\n{listed}Give the whole answer again, corrected."


def schema_text(schema: Json) -> str:
    """A schema for a prompt, without the titles that only repeat a field's name."""
    lean = copy(schema)
    for node, pointer in walk(lean):
        name = pointer.rpartition("/")[2]
        if "title" in node and str(node["title"]).lower() == name.replace("_", " ").lower():
            del node["title"]
    return jsontext.dump(lean).decode()
