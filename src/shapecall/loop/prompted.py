"""Tools for a model without native tool calling: "call one of these, or answer", as JSON.

The history holds ordinary calls and results all the same; they become text only on the way out.
"""

import json
from collections.abc import Sequence
from functools import lru_cache

from shapecall.loop.wording import schema_text
from shapecall.messages import Message
from shapecall.output.refs import inline_refs, moved
from shapecall.output.shape import Shape, shape_of
from shapecall.tools import ToolSpec

ANSWER = "answer"


@lru_cache(maxsize=64)
def choice_shape(tools: tuple[ToolSpec, ...], answer: Shape | None) -> Shape:
    branches = [
        {"name": {"type": "string", "enum": [spec.name]}, "arguments": spec.shape.schema}
        for spec in tools
    ]
    branches.append({ANSWER: answer.schema if answer else {"type": "string"}})
    choices = [
        {
            "type": "object",
            "properties": {
                key: moved(inline_refs(schema), f"#/anyOf/{index}/properties/{key}")
                for key, schema in properties.items()
            },
            "required": list(properties),
            "additionalProperties": False,
        }
        for index, properties in enumerate(branches)
    ]
    return shape_of({"title": "action", "anyOf": choices})


def instructions(tools: Sequence[ToolSpec], answer: Shape | None, wrapper: str | None) -> str:
    lines = ["You have these tools:"]
    for spec in tools:
        parameters = schema_text(inline_refs(spec.shape.schema))
        lines.append(f"- {spec.name}: {spec.description}\n  Arguments: {parameters}")
    call = _wrapped('{"name": "<tool>", "arguments": {...}}', wrapper)
    final = answer_text("...", wrapper)
    kind = f"JSON that fits {schema_text(answer.schema)}" if answer else "a string"
    lines += [
        "Reply with one JSON object and nothing else.",
        f"To call a tool: {call}. You will then get its result.",
        f"To finish: {final}, where the answer is {kind}.",
    ]
    return "\n".join(lines)


def as_text(messages: Sequence[Message], wrapper: str | None) -> list[Message]:
    """The conversation as a model that has no tool role can read it."""
    plain: list[Message] = []
    names: dict[str, str] = {}
    for message in messages:
        if message.calls:
            names = {call.id: call.name for call in message.calls}
            calls = (
                json.dumps({"name": call.name, "arguments": call.arguments}, ensure_ascii=False)
                for call in message.calls
            )
            message = Message("assistant", "\n".join(_wrapped(call, wrapper) for call in calls))
        elif message.role == "tool":
            message = Message("user", f"Result of {names[message.call_id]}: {message.text}")
        # Many chat templates insist that the roles alternate.
        if plain and all(m.role == "user" and m.content == m.text for m in (plain[-1], message)):
            message = Message("user", f"{plain.pop().text}\n\n{message.text}")
        plain.append(message)
    return plain


def answer_text(answer: str, wrapper: str | None) -> str:
    return _wrapped(f'{{"{ANSWER}": {answer}}}', wrapper)


def _wrapped(text: str, wrapper: str | None) -> str:
    return f'{{"{wrapper}": {text}}}' if wrapper else text
