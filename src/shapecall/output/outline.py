"""What pydantic will really do with a type, written as a schema for the guide.

The type's public JSON Schema is not enough: it can be overridden, it shows one alias of several,
and it does not tell a Decimal from a float or say where a validator sees the input first.
"""

from enum import Enum
from typing import Any

from shapecall.errors import UsageError
from shapecall.output.guide import GROUNDED, TIMES
from shapecall.output.refs import Schema

_LEAVES: dict[str, Schema] = {
    "none": {"type": "null"},
    "missing-sentinel": {"enum": []},
    "bool": {"type": "boolean"},
    "int": {"type": "integer"},
    "float": {"type": "number", "x-shapecall-kind": "float"},
    "decimal": {"type": ["number", "string"], "x-shapecall-kind": "decimal"},
    "fraction": {"type": ["number", "string"], "x-shapecall-kind": "decimal"},
    **{name: {"type": "string"} for name in ("str", "bytes", "json")},
    **{name: {"type": "string", "format": name} for name in ("uuid", "url", "multi-host-url")},
    **{name: {"type": "string", "x-shapecall-kind": name} for name in TIMES},
}
# Schemas that only wrap another, and the key under which they hold it.
_WRAPPERS = {
    "model": "schema",
    "dataclass": "schema",
    "default": "schema",
    "function-after": "schema",
    "custom-error": "schema",
    "json-or-python": "json_schema",
    "lax-or-strict": "strict_schema",
    "call": "arguments_schema",
}


class Outline:
    """`schema` is the outline of a pydantic core schema.

    `converts` says that a validator is handed raw input. What it passes on counts as Python
    objects, and strict mode would then refuse the text of every date, enum and tuple.
    """

    def __init__(self, core: Any) -> None:
        self.converts = False
        self.grounded_count = 0
        self._definitions: dict[str, Schema] = {}
        self._names: dict[str, str] = {}
        self.schema = {"allOf": [self._of(core, {})], "$defs": self._definitions}

    def _of(self, core: Any, config: dict[str, Any]) -> Schema:
        return self._marked(self._unmarked(core, config), core)

    def _marked(self, outline: Schema, core: Any) -> Schema:
        metadata = core.get("metadata") or {} if core else {}
        extra = metadata.get("pydantic_js_extra")  # as in Field(json_schema_extra=...)
        if metadata.get(GROUNDED) or (isinstance(extra, dict) and extra.get(GROUNDED) is True):
            self.grounded_count += 1
            return {**outline, GROUNDED: True}
        return outline

    def _unmarked(self, core: Any, config: dict[str, Any]) -> Schema:
        kind = core["type"] if core else "any"
        config = core.get("config", config) if core else config
        if kind in _LEAVES:
            return _LEAVES[kind]
        if kind in _WRAPPERS:
            return self._of(core[_WRAPPERS[kind]], config)
        match kind:
            case "definitions":
                for inner in core["definitions"]:
                    self._definitions[self._name(inner["ref"])] = self._of(inner, config)
                return self._of(core["schema"], config)
            case "definition-ref":
                return {"$ref": f"#/$defs/{self._name(core['schema_ref'])}"}
            case "function-plain" if _is_from(core, "pydantic.networks"):  # it takes 1 for 0.0.0.1
                return {"type": "string", "x-shapecall-kind": "address"}
            case "function-before" | "function-wrap" | "function-plain":
                self.converts = True
                inner = [core[key] for key in ("schema", "json_schema_input_schema") if key in core]
                return {**self._union(inner, config), "x-shapecall-converted": True}
            case "chain":
                self.converts = True
                return self._of(core["steps"][0], config)
            case "nullable":
                return self._union([core["schema"], {"type": "none"}], config)
            case "union":
                choices = [one[0] if isinstance(one, tuple) else one for one in core["choices"]]
                return self._union(choices, config)
            case "tagged-union":
                choices = list({id(one): one for one in core["choices"].values()}.values())
                return {**self._union(choices, config), "x-shapecall-tagged": True}
            case "literal" | "enum":
                members = core["expected" if kind == "literal" else "members"]
                values = [one.value if isinstance(one, Enum) else one for one in members]
                return {"enum": values, "x-shapecall-kind": kind}
            case "generator":
                raise UsageError("An Iterable is validated only as it is used; use a list instead")
            case "list" | "set" | "frozenset" | "deque":
                return {"type": "array", "items": self._of(core.get("items_schema"), config)}
            case "tuple":
                items = [self._of(item, config) for item in core["items_schema"]]
                split = core.get("variadic_item_index", len(items))
                rest = items[split] if split == len(items) - 1 else {}
                return {"type": "array", "prefixItems": items[:split], "items": rest}
            case "dict" | "ordered-dict" | "counter" | "frozendict":
                return {
                    "type": "object",
                    "additionalProperties": self._of(core.get("values_schema"), config),
                    "x-shapecall-keys": self._of(core.get("keys_schema"), config),
                }
            case "model-fields" | "typed-dict":
                return self._object(core, core["fields"], config)
            case "dataclass-args":
                return self._object(core, {one["name"]: one for one in core["fields"]}, config)
            case "arguments" | "named-tuple":
                fields = {
                    one["name"]: one
                    for one in core.get("arguments_schema") or core.get("fields", ())
                }
                items = [self._of(field["schema"], config) for field in fields.values()]
                as_array = {"type": "array", "prefixItems": items}
                return {"anyOf": [as_array, self._object(core, fields, config)]}
        return {}

    def _name(self, reference: str) -> str:
        return self._names.setdefault(reference, str(len(self._names)))

    def _union(self, cores: list[Any], config: dict[str, Any]) -> Schema:
        return {"anyOf": [self._of(core, config) for core in cores]}

    def _object(self, core: Any, fields: dict[str, Any], config: dict[str, Any]) -> Schema:
        properties: dict[str, Schema] = {}
        aliases: dict[str, str] = {}
        required, synonyms = [], []
        for name, field in fields.items():
            paths = _paths(name, field, config)
            grounded_before = self.grounded_count
            schema = self._marked(self._of(field["schema"], config), field)
            if self.grounded_count > grounded_before and any(path[1:] for path in paths):
                raise UsageError(f"{name} is grounded, and so cannot have an AliasPath")
            if all(path[1:] for path in paths):
                # pydantic's schema asks for the field by a name that it would then ignore.
                raise UsageError(f"{name} has only an AliasPath; set validate_by_name=True too")
            for path in paths:
                properties[path[0]] = schema if len(path) == 1 else {}
            keys = [path[0] for path in paths if len(path) == 1]
            if keys != [name]:
                aliases |= dict.fromkeys([name, *keys], keys[0])
            if len(paths) > 1:
                synonyms.append(keys)
            elif field["schema"]["type"] != "default" and field.get("required", True):
                required.append(paths[0][0])
        outline = {
            "type": "object",
            "properties": properties,
            "required": required,
            "x-shapecall-synonyms": synonyms,
            "x-shapecall-aliases": aliases,
        }
        match core.get("extra_behavior") or config.get("extra_fields_behavior"):
            case "allow":
                return {
                    **outline,
                    "additionalProperties": self._of(core.get("extras_schema"), config),
                }
            case "forbid":
                return {**outline, "additionalProperties": False}
        return {**outline, "x-shapecall-drops-extras": True}


def _is_from(core: Any, module: str) -> bool:
    return getattr(core["function"]["function"], "__module__", None) == module


def _paths(name: str, field: dict[str, Any], config: dict[str, Any]) -> list[list[Any]]:
    """Everywhere that pydantic looks for a field."""
    alias = field.get("validation_alias") or field.get("alias")
    if not alias or config.get("validate_by_alias") is False:
        return [[name]]
    if isinstance(alias, str):
        alias = [alias]
    paths = list(alias) if isinstance(alias[0], list) else [alias]
    if config.get("validate_by_name") and [name] not in paths:
        paths.append([name])
    return paths
