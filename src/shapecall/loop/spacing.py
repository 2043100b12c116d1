"""Lets a small model copy an enum's member as it stands in a sentence: with a space before it.

" EUR" in the question and "EUR" after a quote mark are different tokens, and a 135M model does
not connect them. So the embedded model writes the first, and the space comes off afterwards.
"""

from collections.abc import Mapping
from typing import Any

from shapecall.output.refs import Schema, copy, walk


def spaced(choice: Schema) -> tuple[Schema, dict[str, str]]:
    """The schema of "call one of these, or answer", and how its members are now spelt."""
    schema: Schema = copy(choice)
    spellings: dict[str, str] = {}
    for branch in schema.get("anyOf", ()):
        for node, _ in walk(branch["properties"].get("arguments", {})):
            if members := node.get("enum"):
                spellings |= {m: f" {m}" for m in members if isinstance(m, str) and m[:1].isalpha()}
                node["enum"] = respelt(members, spellings)
    return schema, spellings


def respelt(value: Any, spellings: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: respelt(item, spellings) for key, item in value.items()}
    if isinstance(value, list):
        return [respelt(item, spellings) for item in value]
    return spellings.get(value, value) if isinstance(value, str) else value
