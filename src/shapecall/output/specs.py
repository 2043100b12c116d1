"""Questions about a type or a schema as the user wrote it."""

import json
import re
from collections.abc import Sequence
from types import GenericAlias
from typing import Annotated, Any, get_args, get_origin

from shapecall.output.refs import moved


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
    shared = {key: schema[key] for key in ("$schema", "$defs", "definitions") if key in schema}
    reaches_out = re.search(r'"\$ref": "#(?!/\$defs/|/definitions/)', json.dumps(schema))
    if not reaches_out and shared.keys().isdisjoint(items):
        return {**shared, **items}
    # References reach into the list's own schema, so the element's must carry all of it.
    whole = {key: value for key, value in schema.items() if key not in ("$id", "id", "$schema")}
    definitions = {"list": moved(whole, "#/$defs/list")}
    dialect = {key: schema[key] for key in ("$schema",) if key in schema}
    return {**dialect, "$ref": "#/$defs/list/items", "$defs": definitions}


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
