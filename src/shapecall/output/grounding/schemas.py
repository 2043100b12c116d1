"""What is done once for a shape that has grounded fields."""

from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from shapecall.errors import UsageError
from shapecall.output import refs
from shapecall.output.guide import GROUNDED, Guide, Place

_NOT_FOLLOWED = (
    *("if", "then", "else", "not", "contains", "propertyNames", "additionalItems"),
    *("dependencies", "dependentSchemas", "unevaluatedItems", "unevaluatedProperties"),
)


class _DecimalsAsNumbers(GenerateJsonSchema):
    """Offered a string too, a model copies "1.250,50" as it stands. A number is read exactly."""

    def decimal_schema(self, schema: Any) -> refs.Schema:
        either = super().decimal_schema(schema)
        return next((one for one in either.get("anyOf", ()) if one["type"] == "number"), either)


def grounded_schema(adapter: TypeAdapter[Any]) -> refs.Schema:
    schema = adapter.json_schema(schema_generator=_DecimalsAsNumbers)
    # A mark on a model turns the root into a reference, which hides its name and fields.
    return refs.inline_refs(schema) if GROUNDED in schema and "$ref" in schema else schema


def marks_in(schema: refs.Schema) -> Place | None:
    """The root to start from, if a JSON Schema has a mark."""
    schema = refs.localised(schema)
    marks = [node[GROUNDED] for node, _ in refs.walk(schema) if GROUNDED in node]
    if not all(isinstance(mark, bool) for mark in marks):
        raise UsageError(f'"{GROUNDED}" must be true or false.')
    _refuse_unfollowed_marks(schema)
    return Guide(schema).root if any(marks) else None


def _refuse_unfollowed_marks(schema: refs.Schema) -> None:
    """A mark that would never be checked must not pass for one that is."""
    todo = [
        (key, child)
        for node, _ in refs.walk(schema)
        for child, (key, *_) in refs.children(node)
        if key in _NOT_FOLLOWED
    ]
    seen = set()
    for key, start in todo:
        for node, _ in refs.walk(start):
            if node.get(GROUNDED) is True:
                raise UsageError(
                    f'"{GROUNDED}" has no effect under "{key}"; mark the field itself.'
                )
            if isinstance(ref := node.get("$ref"), str) and ref not in seen:
                seen.add(ref)
                with suppress(LookupError):
                    if isinstance(target := refs.resolve(schema, ref), dict):
                        todo.append((key, target))
