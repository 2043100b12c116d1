"""Finds tool calls that a model wrote into its text. Such a text is never the final answer.

A call is lifted out and run only when it is all that the reply holds, or ends it in the markup
that models are trained to call with. Anything less clear is sent back to the model.
"""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import Any

from shapecall.loop.plan import Plan
from shapecall.loop.prompted import ANSWER
from shapecall.loop.spacing import respelt
from shapecall.loop.thinking import without_thinking
from shapecall.output.problems import Invalid
from shapecall.output.reading.reader import read_json
from shapecall.output.refs import walk
from shapecall.output.shape import Shape
from shapecall.output.values import write_json
from shapecall.patterns import pattern
from shapecall.wires.base import RawCall, Reply

ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")

_OPENING = r"<tool_call>|<\|python_tag\|>|\[TOOL_CALLS\]"
_MARKUP = pattern(rf"(?<!`)(?:{_OPENING}|<function=|<invoke name=|<[|｜]tool[_▁]call)")
_BARE_START = pattern(r"\s*(?:```\w*\s*)?[{\[]")
_NAMED = pattern(
    rf"""["'](?:name|tool)["']\s*:\s*["']([\w-]+)["']\s*,\s*["'](?:{"|".join(ARGUMENT_KEYS)})["']"""
)
_CODE_STYLE = pattern(r"\s*\[?([\w-]+)\(.*\)\]?\s*", re.DOTALL)
_UNREADABLE = "a tool call was written as text and could not be read; make the call again"


def lift_calls(reply: Reply, names: Collection[str], may_be_bare: bool) -> None:
    """Move calls from the text into `reply.calls`; if they are unclear, mark it malformed."""
    text = without_thinking(reply.text)
    is_bare = _BARE_START.match(text)
    if is_bare and (value := _read(text)) is not None:
        calls = _calls_in(value)
        if may_be_bare and calls and any(call.name in names for call in calls):
            reply.text, reply.calls, reply.native = "", calls, None
    elif markup := _MARKUP.search(text):
        blocks = re.split(_OPENING, text[markup.start() :])
        found = [_calls_in(_read(b.rstrip().removesuffix("</tool_call>"))) for b in blocks[1:]]
        is_quoted = text.count("```", 0, markup.start()) % 2
        if not (blocks[0] or is_quoted) and all(found):
            reply.text, reply.native = text[: markup.start()].strip(), None
            reply.calls = [call for calls in found for call in calls]
        elif not markup.start() or any(name in text[markup.start() :] for name in names):
            reply.stop, reply.reason = "malformed", _UNREADABLE
    elif may_be_bare and _names_a_call(text, names):
        reply.stop, reply.reason = "malformed", _UNREADABLE


@lru_cache(maxsize=256)
def describes_calls(shape: Shape | None) -> bool:
    """Whether a valid answer could look like a call, as in a plan of steps."""
    fields = (node.get("properties", ()) for node, _ in walk(shape.schema)) if shape else ()
    return any(
        ("name" in names or "tool" in names) and any(key in names for key in ARGUMENT_KEYS)
        for names in fields
    )


def read_choice(reply: Reply, names: Collection[str], plan: Plan, typed: bool) -> str:
    """Read a reply to tools that were offered in the prompt; gives the text of its answer."""
    value = _read(without_thinking(reply.text))
    if isinstance(value, dict) and plan.choice and list(value) == [plan.choice.wrapper]:
        (value,) = value.values()
    if isinstance(value, dict) and list(value) == [ANSWER]:
        answer = value[ANSWER]
        return answer if isinstance(answer, str) and not typed else write_json(answer)
    if calls := _calls_in(respelt(value, plan.members)):
        reply.text, reply.calls, reply.native = "", calls, None
    elif not typed and _BARE_START.match(reply.text):
        reply.stop, reply.reason = "malformed", f'reply with one tool call or one "{ANSWER}"'
    else:
        lift_calls(reply, names, may_be_bare=True)
    return reply.text


def _names_a_call(text: str, names: Collection[str]) -> bool:
    """Whether the text is `tool(...)`, or holds a call's JSON."""
    if (code := _CODE_STYLE.fullmatch(text)) and code[1] in names:
        return True
    return any(name in names for name in _NAMED.findall(text))


def _read(text: str) -> Any:
    try:
        return read_json(text)
    except Invalid:
        return None


def _calls_in(value: Any) -> list[RawCall]:
    """Empty unless all of `value` is calls."""
    if isinstance(value, dict) and "tool_calls" in value:
        value = value["tool_calls"]
    calls = []
    for entry in value if isinstance(value, list) else [value]:
        if isinstance(entry, dict) and isinstance(entry.get("function"), dict):
            entry = entry["function"]
        if not isinstance(entry, dict):
            return []
        name = entry.get("name") or entry.get("tool")
        keys = [key for key in ARGUMENT_KEYS if key in entry]
        if not isinstance(name, str) or len(keys) != 1:
            return []
        arguments = entry[keys[0]]
        text = arguments if isinstance(arguments, str) else write_json(arguments)
        calls.append(RawCall("", name, [text]))
    return calls
