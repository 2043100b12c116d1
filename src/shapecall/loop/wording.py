"""What a model is told about the answer that is wanted."""

from collections.abc import Sequence

from shapecall import jsontext
from shapecall.output.refs import copy, walk
from shapecall.wires.base import Json

NOW_AS_JSON = "Now give that answer as JSON that fits the schema."


def answer_in_text(schema: Json, has_tools: bool, is_enforced: bool) -> str:
    opening = "Use the tools if you need them. Then reply" if has_tools else "Reply"
    return f"{opening} with only a JSON value that fits this JSON Schema:\n{schema_text(schema)}"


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
        if str(node.get("title")).lower() == name.replace("_", " ").lower():
            del node["title"]
    return jsontext.dump(lean).decode()
