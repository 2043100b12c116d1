"""What each kind of server accepts of JSON Schema, as data for the one rewriter."""

import math
import re
from collections.abc import Callable, Collection, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from shapecall.output import refs
from shapecall.output.refs import Schema
from shapecall.patterns import pattern


class Subset(NamedTuple):
    spell: Callable[[str, Any], Schema]
    """A constraint as this server takes it; empty if it does not."""
    within_limits: Callable[[Schema], bool]
    demanded: Callable[[list[str], Collection[str]], list[str]]
    """Given an object's fields and the required ones, those that the model has to write."""
    strict: bool = True
    """Strict subsets have no open maps, untyped values, tuples or structured constants."""
    bare_references: bool = False
    """Whether nothing may stand beside a `$ref`."""
    keeps_marks: bool = False
    """Whether grounded fields stay marked. Such a schema is narrowed before it is sent."""


_FORMATS = frozenset(
    {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
)
_BOUNDS = frozenset({"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"})
_SIZES = frozenset({"minLength", "maxLength", "minItems", "maxItems"})

# Lookaround, flags, named groups, backreferences, anchors other than ^ and $, Unicode classes.
_FANCY_PATTERN = pattern(r"\(\?[^:]|\\[1-9kbBAZzGpP]|[*+?}]\+|\[:")
_REPEAT = pattern(r"\{(\d*),?(\d*)\}")
_MAX_REPEAT = 100


def _openai(key: str, value: Any) -> Schema:
    accepted = (
        key in _BOUNDS | _SIZES | {"multipleOf"}
        or (key == "format" and value in _FORMATS)
        or (key == "pattern" and not _FANCY_PATTERN.search(value))
    )
    return {key: value} if accepted else {}


def _openai_limits(root: Schema) -> bool:
    nodes = [node for node, _ in refs.walk(root)]
    names = [name for node in nodes for name in node.get("properties", ())]
    enums = [node["enum"] for node in nodes if "enum" in node]
    constants = [node["const"] for node in nodes if "const" in node]
    definitions = root.get("$defs", {})
    return (
        len(names) <= 5_000
        and all(_depth(node) <= 10 for node in (root, *definitions.values()))
        and sum(map(len, enums)) + len(constants) <= 1_000
        and all(len(values) <= 250 or _length(values) <= 15_000 for values in enums)
        and sum(map(_length, [names, list(definitions), constants, *enums])) <= 120_000
    )


def _length(values: list[Any]) -> int:
    return sum(len(str(value)) for value in values)


def _depth(node: Schema) -> int:
    below = (_depth(child) for child, path in refs.children(node) if path[0] != "$defs")
    return max(below, default=0) + (node.get("type") in ("object", "array"))


def _anthropic(key: str, value: Any) -> Schema:
    accepted = (
        (key == "minItems" and value in (0, 1))
        or (key == "format" and value in _FORMATS | {"uri"})
        or (
            key == "pattern" and not _FANCY_PATTERN.search(value) and _repeats(value) <= _MAX_REPEAT
        )
    )
    return {key: value} if accepted else {}


def _repeats(pattern: str) -> int:
    """How far the counted repeats of a pattern can unroll."""
    counts = [int((most or least or "1")[:9]) for least, most in _REPEAT.findall(pattern)]
    return math.prod(counts) if "){" in pattern else max(counts, default=1)


def _anthropic_limits(root: Schema) -> bool:
    nodes = [node for node, _ in refs.walk(root)]
    optional = sum(
        len(node.get("properties", ())) - len(node.get("required", ())) for node in nodes
    )
    unions = sum("anyOf" in node for node in nodes)
    uses = {name: list(_names_used(body)) for name, body in root.get("$defs", {}).items()}
    try:
        TopologicalSorter(uses).prepare()
    except CycleError:
        return False
    return optional <= 24 and unions <= 16


def _names_used(schema: Schema) -> Iterator[str]:
    return (node["$ref"].rpartition("/")[2] for node, _ in refs.walk(schema) if "$ref" in node)


# llama.cpp's own time formats demand a zone, which the model would have to make up.
_TIME = r"[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?([Zz]|[+-][0-9]{2}:[0-9]{2})?"
_TIME_PATTERNS = {
    "time": f"^{_TIME}$",
    "date-time": f"^[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}[Tt ]{_TIME}$",
}

# A grammar applies a pattern to the JSON text and not to the string in it. So a pattern is kept
# only if nothing in it can match a quote, a backslash or a control character.
_LITERAL = r"[\w ,:;/@#%&=<>!~'-]|\\[.+*?()|]"
_CLASS = r"\[-?(?:[0-9]-[0-9]|[a-z]-[a-z]|[A-Z]-[A-Z]|[\w ,:;/@#%&=<>!~'.+*?()|$])+-?\]"
_QUANTIFIER = r"(?:[*+?]|\{\d+(?:,\d*)?\})?"
_PIECE = pattern(rf"(?:{_LITERAL}|{_CLASS}|\)){_QUANTIFIER}|\((?![|)])|\|(?![|)])", re.ASCII)


def _grammar(key: str, value: Any) -> Schema:
    if key == "format" and value in _TIME_PATTERNS:
        return {"pattern": _TIME_PATTERNS[value]}
    if key == "pattern":
        return _plain_pattern(value)
    accepted = (
        (key == "format" and value in ("date", "uuid"))
        or (key in _SIZES and isinstance(value, int) and value <= _MAX_REPEAT)
        or (key in _BOUNDS and isinstance(value, int) and abs(value) < 2**31)
    )
    return {key: value} if accepted else {}


def _plain_pattern(pattern: str) -> Schema:
    # Inside a class this gives a nested bracket, which is then turned down.
    plain = pattern.replace(r"\d", "[0-9]").replace("(?:", "(")
    if len(plain) < 3 or plain[0] != "^" or plain[-1] != "$" or _repeats(plain) > _MAX_REPEAT:
        return {}
    position, depth = 1, 0
    while position < len(plain) - 1:
        piece = _PIECE.match(plain, position)
        # Outside any group, | would leave each alternative with one anchor.
        if piece is None or (piece[0] == "|" and depth == 0):
            return {}
        depth += {"(": 1, ")": -1}.get(piece[0][0], 0)
        position = piece.end()
    return {"pattern": plain} if depth == 0 else {}


def _up_to_last_required(names: list[str], required: Collection[str]) -> list[str]:
    """llama.cpp puts required fields first, so a model that keeps the order loses earlier ones."""
    return names[
        : max((count for count, name in enumerate(names, 1) if name in required), default=0)
    ]


SUBSETS = {
    "openai": Subset(_openai, _openai_limits, lambda names, _: names, bare_references=True),
    "anthropic": Subset(_anthropic, _anthropic_limits, lambda _, required: list(required)),
    "grammar": Subset(_grammar, lambda _: True, _up_to_last_required, strict=False),
}
