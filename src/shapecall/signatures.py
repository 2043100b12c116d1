"""What a tool's handler says about its arguments, in its hints and its docstring.

A model can set only the parameters that it is shown, and nothing that the author wrote for it to
read is dropped.
"""

import functools
import inspect
import math
import sys
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Annotated, Any, NotRequired, get_args, get_origin, get_type_hints

from pydantic import Field, with_config
from pydantic.fields import FieldInfo
from typing_extensions import TypedDict

from shapecall.errors import UsageError
from shapecall.patterns import pattern

_INDENTED_LINES = r"(?:\n+[ \t].*)"
_PARAMETER_SECTION = pattern(
    rf"(?m)^(?:Args|Arguments|Parameters|Params):[ \t]*{_INDENTED_LINES}+\n*"  # Google
    rf"|^Parameters\n-+(?:\n+\S.*\n[ \t].*{_INDENTED_LINES}*)+\n*"  # NumPy
    rf"|^:(?:param|type) .*{_INDENTED_LINES}*\n*"  # reST
)
_ADMITTING = frozenset(
    (
        "additionalProperties",
        "patternProperties",
        "unevaluatedProperties",
        "dependentSchemas",
        "dependencies",
        "allOf",
        "anyOf",
        "oneOf",
        "if",
        "$ref",
    )
)
"""Keywords by which a schema may admit names that its `properties` does not list."""


def split_docstring(text: str) -> tuple[str, dict[str, str]]:
    """All that it says of the function, and what it says of each parameter."""
    if "\n" not in text:
        return text, {}
    import docstring_parser

    notes = {
        name.strip(): " ".join(parameter.description.split())
        for parameter in docstring_parser.parse(text).params
        if parameter.description
        for name in parameter.arg_name.split(",")
    }
    # The parser's own description ends at the first section, and so lacks any warning after it.
    return _PARAMETER_SECTION.sub("", text).strip() if notes else text, notes


def arguments_type(name: str, handler: Callable[..., Any], notes: Mapping[str, str]) -> Any:
    """A TypedDict of the parameters: what the model leaves out keeps the function's default."""
    function, fixed = _unwrapped(handler)
    scope = getattr(function, "__globals__", None) or vars(sys.modules[function.__module__])
    fields = {
        parameter.name: _field_type(parameter, scope, notes.get(parameter.name))
        for parameter in _parameters(handler)
        if parameter.name not in fixed
    }
    return with_config(extra="forbid")(TypedDict(name, fields))  # type: ignore[operator]


def arguments_schema(schema: object, handler: Callable[..., Any]) -> dict[str, Any]:
    """The schema as given, unless it would let a model set a parameter that it does not list."""
    if not isinstance(schema, dict) or schema.get("type", "object") != "object":
        raise UsageError("parameters must be the JSON Schema of an object")
    schema = {"type": "object", **schema}
    listed = set(schema.get("properties") or ())
    fixed = _unwrapped(handler)[1] - listed
    lists_all = "properties" in schema and listed.issuperset(schema.get("required") or ())
    if lists_all and _ADMITTING.isdisjoint(schema):
        if fixed or _with_defaults(handler) - listed:
            return {**schema, "additionalProperties": False}
    elif fixed and schema.get("additionalProperties") is not False:
        return {"propertyNames": {"not": {"enum": sorted(fixed)}}, **schema}
    return schema


def _parameters(handler: Callable[..., Any]) -> list[inspect.Parameter]:
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        # A hint that the model never sees may name a type that only a type checker imports.
        signature = inspect.signature(handler, annotation_format=Format.FORWARDREF)
    else:
        signature = inspect.signature(handler)
    return list(signature.parameters.values())


def _with_defaults(handler: Callable[..., Any]) -> set[str]:
    try:
        return {one.name for one in _parameters(handler) if one.default is not one.empty}
    except ValueError:  # a built-in function may have no signature
        return set()


def _unwrapped(handler: Any) -> tuple[Any, set[str]]:
    """The function under any decorators and partials, and the keywords that those have fixed."""
    fixed: set[str] = set()
    while isinstance(handler := inspect.unwrap(handler), functools.partial):
        fixed |= handler.keywords.keys()
        handler = handler.func
    return handler, fixed


def _field_type(parameter: inspect.Parameter, scope: dict[str, Any], note: str | None) -> Any:
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise UsageError(f"its parameter {parameter.name!r} is {parameter.kind.description}")
    if parameter.annotation is parameter.empty:
        raise UsageError(f"its parameter {parameter.name!r} has no type hint")
    holder = type("Hint", (), {"__annotations__": {"hint": parameter.annotation}})
    hint = _described(get_type_hints(holder, scope, scope, include_extras=True)["hint"], note)
    default = parameter.default
    if isinstance(default, FieldInfo):
        return Annotated[hint, default]
    shown = default.value if isinstance(default, Enum) else default
    if isinstance(shown, str | int) or (isinstance(shown, float) and math.isfinite(shown)):
        hint = Annotated[hint, Field(json_schema_extra={"default": shown})]
    return hint if default is parameter.empty else NotRequired[hint]


def _described(hint: Any, note: str | None) -> Any:
    """The hint with the docstring's note, and any words of its own, as its description."""
    marks = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
    own = (mark.description if isinstance(mark, FieldInfo) else mark for mark in marks)
    words = dict.fromkeys(text for text in (*own, note) if text and isinstance(text, str))
    return Annotated[hint, Field(description=" ".join(words))] if words else hint
