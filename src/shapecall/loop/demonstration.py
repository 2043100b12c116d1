"""Made-up exchanges that show a small model how its tools are called.

Told the format but not shown it, a 135M model fills in enums by habit and never stops calling.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any

from shapecall import jsontext
from shapecall.loop.prompted import answer_text, as_text
from shapecall.loop.spacing import respelt
from shapecall.messages import Message, ToolCall
from shapecall.output.refs import inline_refs
from shapecall.output.shape import Shape
from shapecall.tools import ToolSpec

NOTICE = "The conversation opens with made-up examples of the format. They are not facts."

_ROUNDS = ((31, "{tool} {values}"), (58, "What is {values}?"), (64, "{values}?"))
_MOST_TOOLS = 4
_WORDS = ("apple", "river", "stone", "cloud", "maple")


def demonstrate(
    tools: Sequence[ToolSpec],
    answer: Shape | None,
    wrapper: str | None,
    spellings: Mapping[str, str],
) -> list[Message]:
    """A few exchanges for each of the first tools, with other values each time."""
    messages: list[Message] = []
    for spec in tools[:_MOST_TOOLS]:
        turns = count()
        for number, phrasing in _ROUNDS:
            try:
                arguments = _sample(inline_refs(spec.shape.schema), turns)
                outcome = _sample(inline_refs(answer.schema), turns) if answer else number
            except LookupError:  # nothing simple fits this schema
                continue
            result = jsontext.dump(outcome).decode()
            values = " ".join(map(str, arguments.values()))
            request = phrasing.format(tool=spec.name.replace("_", " "), values=values)
            final = result if answer else jsontext.dump(f"It is {result}.").decode()
            messages += (
                Message("user", request),
                Message(
                    "assistant",
                    calls=(ToolCall("example", spec.name, respelt(arguments, spellings)),),
                ),
                Message("tool", result, call_id="example"),
                Message("assistant", answer_text(final, wrapper)),
            )
    return as_text(messages, wrapper)


def _sample(schema: Any, turns: Iterator[int]) -> Any:
    if not isinstance(schema, dict):
        raise LookupError
    if choices := schema.get("enum"):
        return choices[-1 - next(turns) % len(choices)]
    if "anyOf" in schema:
        return _sample(schema["anyOf"][0], turns)
    match schema["type"]:
        case "object":
            required = schema.get("required", ())
            return {name: _sample(schema["properties"][name], turns) for name in required}
        case "array":
            return [_sample(schema["items"], turns)]
        case "string" if "format" not in schema and "pattern" not in schema:
            return _WORDS[next(turns) % len(_WORDS)]
        case "string" if schema.get("format") == "date":
            return f"2020-01-{10 + next(turns) % 20}"
        case "number" | "integer":
            return 7 + 2 * next(turns)
        case "boolean":
            return next(turns) % 2 == 0
    raise LookupError
