"""Fold `allOf` and references into one plain schema, and tell whether a schema takes null.

A merged schema allows at least what all of its parts allow together.
"""

from typing import Any

from shapecall.output import refs
from shapecall.output.refs import Schema

UNIONS = ("anyOf", "oneOf")
_LOWER_BOUNDS = frozenset({"minimum", "minLength", "minItems", "minProperties"})
_UPPER_BOUNDS = frozenset({"maximum", "maxLength", "maxItems", "maxProperties"})
_TUPLE_KEYS = frozenset({"prefixItems", "additionalItems"})
_DEPENDENCIES = ("dependencies", "dependentRequired", "dependentSchemas")
_CONDITIONALS = ("if", "then", "else", *_DEPENDENCIES)
_MAX_STEPS = 40_000


class InexpressibleError(Exception):
    """The subset cannot hold this shape without losing values."""


class Document:
    """A schema whose references are all pointers from its root."""

    def __init__(self, root: Schema) -> None:
        self.root = root
        self.ignores_siblings = refs.ignores_siblings(root)
        self._steps = 0
        self._takes_null: dict[str, bool] = {}

    def spend(self, steps: int = 1) -> None:
        """Bound the work: unions inside `allOf` multiply."""
        self._steps += steps
        if self._steps > _MAX_STEPS:
            raise InexpressibleError

    def resolve(self, ref: str) -> Any:
        try:
            return refs.resolve(self.root, ref)
        except LookupError:
            raise InexpressibleError from None

    def flatten(self, schema: Any) -> Schema:
        """The schema with no `$ref` or `allOf` at its top. An empty `type` allows nothing."""
        self.spend()
        if not isinstance(schema, dict):
            return {"type": []} if schema is False else {}
        flat = {key: schema[key] for key in schema if key not in ("$ref", "allOf")}
        parts = schema.get("allOf", [])
        if "$ref" in schema:
            if self.ignores_siblings:
                flat, parts = {key: flat[key] for key in flat if key in refs.ANNOTATIONS}, []
            parts = [self.resolve(schema["$ref"]), *parts]
        merged: Schema = {}
        for part in parts:
            merged = _merge(merged, self.flatten(part))
        # Inherited properties come first, and a schema's own description wins.
        return _merge(merged, flat) | {key: flat[key] for key in flat if key in refs.ANNOTATIONS}

    def takes_null(self, schema: Any) -> bool:
        """Every branch is visited, so a schema defined as itself ends in RecursionError here."""
        self.spend()
        if not isinstance(schema, dict):
            return schema is not False
        verdicts = []
        if ref := schema.get("$ref"):
            if ref not in self._takes_null:
                self._takes_null[ref] = self.takes_null(self.resolve(ref))
            if self.ignores_siblings:
                return self._takes_null[ref]
            verdicts.append(self._takes_null[ref])
        verdicts += [self.takes_null(part) for part in schema.get("allOf", [])]
        for key in schema.keys() & UNIONS:
            matches = sum(self.takes_null(branch) for branch in schema[key])
            verdicts.append(matches == 1 if key == "oneOf" else matches > 0)
        if "not" in schema:
            verdicts.append(not self.takes_null(schema["not"]))
        if "if" in schema:
            outcome = "then" if self.takes_null(schema["if"]) else "else"
            verdicts.append(self.takes_null(schema.get(outcome, True)))
        return (
            all(verdicts)
            and "null" in listed(schema.get("type", "null"))
            and None in schema.get("enum", [None])
            and schema.get("const") is None
        )

    def conditional_names(self, schema: Schema) -> set[str]:
        """The properties that `then`, `else` and dependencies can add to an object."""
        names: set[str] = set()
        stack: list[Any] = [{key: schema[key] for key in schema.keys() & _CONDITIONALS}]
        seen = set()
        while stack:
            self.spend()
            node = stack.pop()
            if not isinstance(node, dict):
                names.update(node if isinstance(node, list) else ())
                continue
            names.update(node.get("properties", ()), required_of(node))
            stack += [node.get(key) for key in ("if", "then", "else")]
            for key in ("allOf", *UNIONS):
                stack += node.get(key, [])
            for key in _DEPENDENCIES:
                stack += node.get(key, {}).values()
            if "$ref" in node and node["$ref"] not in seen:
                seen.add(node["$ref"])
                stack.append(self.resolve(node["$ref"]))
        return names


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def required_of(schema: Schema) -> list[str]:
    required = schema.get("required")
    return required if isinstance(required, list) else []


def _merge(first: Schema, second: Schema) -> Schema:
    merged = {**second, **first}
    for key in first.keys() & second.keys():
        merged[key] = _both(key, first[key], second[key])
    if first.keys() & {"items", *_TUPLE_KEYS} and second.keys() & {"items", *_TUPLE_KEYS}:
        # What `items` applies to depends on the prefix beside it.
        is_tuple = merged.keys() & _TUPLE_KEYS
        if is_tuple or isinstance(first["items"], list) or isinstance(second["items"], list):
            raise InexpressibleError
    if first.keys() & _CONDITIONALS and second.keys() & _CONDITIONALS:
        # Two conditions cannot share the keywords; `else` after a false `if` always applies.
        both = [
            {key: part[key] for key in _CONDITIONALS if key in part} for part in (first, second)
        ]
        merged = {key: merged[key] for key in merged if key not in _CONDITIONALS}
        merged |= {"if": False, "else": {"allOf": both}}
    for part in (first, second):
        closed = part.get("additionalProperties") is False and "patternProperties" not in part
        if closed and "properties" in merged:
            allowed = part.get("properties", {})
            merged["properties"] = {n: s for n, s in merged["properties"].items() if n in allowed}
    return merged


def _both(key: str, first: Any, second: Any) -> Any:
    """One keyword's value for two schemas. Either value alone is always safe."""
    if key == "properties":
        shared = {name: {"allOf": [first[name], second[name]]} for name in first if name in second}
        return {**first, **second, **shared}
    if key == "patternProperties":
        return {**first, **second}
    if key == "required" and isinstance(first, list) and isinstance(second, list):
        return list(dict.fromkeys(first + second))
    if key == "type":
        ones, others = _with_integer(listed(first)), _with_integer(listed(second))
        return [kind for kind in ones if kind in others]
    if key == "enum":
        return [value for value in first if value in second]
    if key in ("items", "additionalProperties"):
        return False if first is False or second is False else {"allOf": [first, second]}
    if key in UNIONS:
        return [{"allOf": [branch, {key: second}]} for branch in first]
    if key in _LOWER_BOUNDS | _UPPER_BOUNDS:
        return (max if key in _LOWER_BOUNDS else min)(first, second)
    return first


def _with_integer(kinds: list[str]) -> list[str]:
    return [*kinds, "integer"] if "number" in kinds and "integer" not in kinds else kinds
