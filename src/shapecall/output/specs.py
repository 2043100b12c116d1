"""Questions about a type or a schema as the user wrote it."""

from collections.abc import Sequence
from types import GenericAlias
from typing import Annotated, Any, get_args, get_origin

from shapecall.errors import UsageError, one_line
from shapecall.output import refs

_TYPE_NAMES = ("string", "str", "integer", "int", "number", "float", "boolean", "bool", "array")
# Any of these shows that a dict was written as a JSON Schema.
_SAYS_SOMETHING = frozenset(
    {"$schema", "$ref", "$defs", "definitions", "type", "properties", "items", "enum", "const"}
    | {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contains", "propertyNames"}
    | {"additionalProperties", "unevaluatedProperties", "unevaluatedItems", "patternProperties"}
)


def item_type(spec: Any) -> Any:
    """The type of the elements of a list-like type, or None."""
    origin, arguments = get_origin(spec), get_args(spec)
    if origin is Annotated:
        return item_type(arguments[0])
    if getattr(spec, "__pydantic_root_model__", False):
        return item_type(spec.model_fields["root"].annotation)
    if hasattr(spec, "__value__") and not arguments:
        return item_type(spec.__value__)
    if origin in (list, Sequence, set, frozenset) or (origin is tuple and arguments[1:] == (...,)):
        return arguments[0] if arguments else Any
    return Any if spec is list else None


def item_schema(schema: dict[str, Any]) -> dict[str, Any] | None:
    """A self-contained schema for the elements of an array that are all alike, or None."""
    items = schema.get("items")
    if schema.get("type") != "array" or not isinstance(items, dict) or "prefixItems" in schema:
        return None
    # References may reach anywhere in the list's own schema, so the element's carries all of it.
    whole = refs.moved(refs.localised(schema), "#/$defs/list")
    dialect = {"$schema": whole.pop("$schema")} if "$schema" in whole else {}
    return {**dialect, "$ref": "#/$defs/list/items", "$defs": {"list": whole}}


def refuse_lookalike(schema: dict[str, Any]) -> None:
    """JSON Schema ignores what it does not know, so these mistakes would accept every reply."""
    if not _SAYS_SOMETHING.isdisjoint(schema):
        return
    for key, value in schema.items():
        if key in ("schema", "json_schema", "parameters", "input_schema") and type(value) is dict:
            raise UsageError(f'Not a JSON Schema: pass only what is under "{key}".')
        is_field = value in _TYPE_NAMES or (type(value) is dict and "type" in value)
        if is_field and key not in refs.ANNOTATIONS and not key.startswith("x-"):
            field = one_line(key, 60)
            example = f'{{"type": "object", "properties": {{"{field}": {{"type": ...}}}}}}'
            raise UsageError(f'Not a JSON Schema: to make "{field}" a field, write {example}.')


def structure(spec: Any) -> Any:
    """A key for types such as `list[X]`, which are new objects each time they are written.

    The ids in it stay valid because the cached shape holds the type they came from.
    """
    if isinstance(spec, type):
        return id(spec)
    if type(spec) is GenericAlias:
        return id(spec.__origin__), *map(structure, spec.__args__)
    arguments = getattr(spec, "__args__", None)
    if type(arguments) is not tuple:
        return (type(spec), spec) if type(spec) in (str, int) else id(spec)
    metadata = getattr(spec, "__metadata__", ())
    origin = None if metadata else getattr(spec, "__origin__", None)
    return type(spec), id(origin), *map(structure, arguments), *map(id, metadata)
