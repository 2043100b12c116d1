"""Rebuild a schema from the few constructs that a subset has.

Each result is a reference, an `anyOf`, a list of values or one type, with nothing structural
beside it. A keyword gets in only by being named here; a constraint that does not is described.
"""

import math
from typing import Any

from shapecall.output import refs
from shapecall.output.refs import Schema
from shapecall.output.strict.merge import UNIONS, Document, InexpressibleError, listed, required_of
from shapecall.output.strict.subsets import Subset
from shapecall.output.strict.words import annotated, as_json, described, without_title

_NUMERIC = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf")
_CONSTRAINTS = {
    "string": ("format", "pattern", "minLength", "maxLength", "contentEncoding"),
    "integer": _NUMERIC,
    "number": _NUMERIC,
    "array": ("minItems", "maxItems", "uniqueItems", "contains", "minContains", "maxContains"),
    "object": (
        *("minProperties", "maxProperties", "propertyNames", "patternProperties"),
        *("dependencies", "dependentRequired", "dependentSchemas"),
    ),
}
_LOGIC = ("not", "if", "then", "else", *UNIONS)
_OBJECT_KEYS = frozenset({"properties", "additionalProperties", "patternProperties"})
_ARRAY_KEYS = frozenset({"items", "prefixItems"})
_STRUCTURE = _OBJECT_KEYS | _ARRAY_KEYS | {"type", "enum", "const", "$ref", "allOf", *UNIONS}
_ASSERTIONS = _STRUCTURE.union(_LOGIC, ["required"], *_CONSTRAINTS.values())
_KINDS = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_NULL = {"type": "null"}


class _EmptyError(InexpressibleError):
    """No value fits. A union or an optional property can do without such a schema."""


class Rewriter:
    def __init__(self, root: Schema, subset: Subset) -> None:
        self._document = Document(root)
        self._subset = subset
        self._names: dict[str, str] = {}
        self._definitions: Schema = {}
        self._pending: list[str] = []
        self.null_is_absent = False

    def run(self) -> tuple[Schema, Schema]:
        """The rewritten root, and the definitions that it refers to."""
        body = self._rewrite(self._document.flatten(self._document.root))
        for ref in self._pending:
            target = self._document.resolve(ref)
            self._document.takes_null(target)  # Refuses a definition that begins with itself.
            self._definitions[self._names[ref]] = self._rewrite(self._document.flatten(target))
        return body, self._definitions

    def _rewrite(self, schema: Any) -> Schema:
        if (ref := self._plain_ref(schema)) is not None:
            return annotated(self._reference(ref), schema, self._subset)
        flat = self._document.flatten(schema)
        return annotated(self._choices(flat), flat, self._subset)

    def _plain_ref(self, schema: Any) -> str | None:
        """The reference that a schema amounts to, if it adds only words."""
        if not isinstance(schema, dict):
            return None
        assertions = schema.keys() & _ASSERTIONS
        if assertions == {"allOf"} and len(schema["allOf"]) == 1:
            return self._plain_ref(schema["allOf"][0])
        return (
            schema.get("$ref")
            if assertions == {"$ref"} or self._document.ignores_siblings
            else None
        )

    def _reference(self, ref: str) -> Schema:
        if ref not in self._names:
            if self._document.resolve(ref) is False:
                raise _EmptyError
            self._names[ref] = refs.definition_name(ref, self._definitions)
            self._definitions[self._names[ref]] = {}
            self._pending.append(ref)
        return {"$ref": f"#/$defs/{self._names[ref]}"}

    def _choices(self, flat: Schema) -> Schema:
        if "const" in flat or "enum" in flat:
            return self._values(flat)
        for key in UNIONS:
            if key in flat and not _only_constrains(flat, flat[key]):
                return self._branches(flat, key)
        kinds = _kinds(flat)
        if kinds is None:
            return described(self._anything(), _pick(flat, _ASSERTIONS))
        return _any_of([self._typed(kind, flat) for kind in kinds])

    def _anything(self) -> Schema:
        if self._subset.strict:
            raise InexpressibleError
        return {}

    def _branches(self, flat: Schema, key: str) -> Schema:
        shared = _pick(flat, _ASSERTIONS - {key})
        branches = [{"allOf": [shared, branch]} if shared else branch for branch in flat[key]]
        return _any_of(self._possible(branches))

    def _possible(self, schemas: list[Any]) -> list[Schema]:
        results = []
        for schema in schemas:
            try:
                results.append(self._rewrite(schema))
            except _EmptyError:
                continue
        return results

    def _values(self, flat: Schema) -> Schema:
        values = [flat["const"]] if "const" in flat else flat["enum"]
        self._document.spend(len(values) // 10)
        if any(isinstance(value, dict | list) for value in values):
            return self._anything() | {"enum": values}
        groups: dict[str, list[Any]] = {}
        for value in values:
            kind = next((name for cls, name in _KINDS.items() if isinstance(value, cls)), None)
            if kind is None:
                raise InexpressibleError
            allowed = listed(flat.get("type", kind))
            if kind in allowed or (kind in ("integer", "number") and _has_numbers(allowed)):
                groups.setdefault(kind, []).append(value)
        options = []
        for kind, group in groups.items():
            choice = (
                {"const": group[0]} if "const" in flat else {"enum": list(dict.fromkeys(group))}
            )
            options.append(dict(_NULL) if kind == "null" else {"type": kind, **choice})
        return _any_of(options)

    def _typed(self, kind: str, flat: Schema) -> Schema:
        result: Schema = {"type": kind}
        unsent = _pick(flat, _LOGIC) if kind != "null" else {}
        if kind == "object":
            result |= self._object(flat)
        elif kind == "array":
            result |= self._array(flat, unsent)
        elif kind not in _KINDS.values():
            raise InexpressibleError
        constraints = _constraints(flat, kind)
        # Given a range with nothing in it, llama.cpp allocates until it is killed.
        sendable = not _is_empty_range(constraints, step=0 if kind == "number" else 1)
        for key, value in constraints.items():
            spelled = self._subset.spell(key, value) if sendable else {}
            result |= spelled
            if key not in spelled:
                unsent[key] = value
        return described(result, unsent)

    def _object(self, flat: Schema) -> Schema:
        declared = flat.get("properties", {})
        required = dict.fromkeys(required_of(flat))
        others = self._other_keys(flat)
        names = list({**declared, **required})
        demanded = set(self._subset.demanded(names, required))
        properties = {}
        for name in names:
            schema = declared.get(name, others or True)
            if name in required:
                properties[name] = without_title(self._rewrite(schema), name)
            elif possible := self._possible([schema]):
                properties[name] = without_title(possible[0], name)
                if name in demanded and self._make_fillable(properties, name, schema):
                    required[name] = None
        rest = self._possible([others])
        if rest and not properties:
            return {"additionalProperties": rest[0] or True}
        return {
            "properties": properties,
            "required": [name for name in properties if name in required],
            "additionalProperties": (rest[0] or True) if rest else False,
        }

    def _other_keys(self, flat: Schema) -> Any:
        """The schema of keys that are not listed, or False if the object counts as closed."""
        declared = flat.get("properties", {})
        others = flat.get("additionalProperties", flat.get("unevaluatedProperties"))
        if others is None:
            branches = [branch for key in UNIONS for branch in flat.get(key, ())]
            named = self._document.conditional_names(flat).union(*map(required_of, branches))
            needs_more = flat.get("minProperties", 0) > len(declared) or named - declared.keys()
            others = bool(needs_more or not declared)
        if flat.get("patternProperties"):
            patterned = list(flat["patternProperties"].values())
            others = {"anyOf": patterned if others is False else [*patterned, others]}
        if others is False:
            return False
        self._anything()
        return others or True

    def _make_fillable(self, properties: Schema, name: str, source: Any) -> bool:
        """Let a model that must write an optional field still say that it has no value."""
        if self._document.takes_null(source):
            # Here null means null. Leaving the key out can be said only by writing its default.
            has_default = "default" in self._document.flatten(source)
            if self._subset.strict and not has_default:
                raise InexpressibleError
            return has_default
        flat = self._document.flatten(source)
        if "default" in flat and [flat["default"]] == flat.get("enum", [flat.get("const")]):
            return True  # a tag: as null it would no longer tell a union's branches apart
        self.null_is_absent = True
        words = _pick(properties[name], ("title", "description"))
        rest = _pick(properties[name], properties[name].keys() - words)
        properties[name] = _any_of([rest, dict(_NULL)]) | words
        return True

    def _array(self, flat: Schema, unsent: Schema) -> Schema:
        prefix, rest = flat.get("prefixItems", []), flat.get("items", True)
        if isinstance(rest, list):
            prefix, rest = rest, flat.get("additionalItems", True)
        places = self._possible(prefix)
        closed = rest is False or flat.get("maxItems", math.inf) <= len(prefix)
        if closed and places and flat.get("minItems") == len(places) and not self._subset.strict:
            return {"prefixItems": places}
        if places:
            unsent["prefixItems"] = places
        if members := refs.copy(places) + ([] if closed else self._possible([rest])):
            return {"items": _any_of(members)}
        unsent["maxItems"] = 0
        return {"items": dict(_NULL)}


def _pick(schema: Schema, keys: Any) -> Schema:
    return {key: value for key, value in schema.items() if key in keys}


def _has_numbers(kinds: list[str]) -> bool:
    return "number" in kinds or "integer" in kinds


def _kinds(flat: Schema) -> list[str] | None:
    """The types allowed, or None for any. Whoever lists properties or items means that type."""
    if "type" in flat:
        kinds = listed(flat["type"])
        return [kind for kind in kinds if kind != "integer" or "number" not in kinds]
    meant = {"object": _OBJECT_KEYS, "array": _ARRAY_KEYS}
    return [kind for kind, keys in meant.items() if keys & flat.keys()] or None


def _only_constrains(flat: Schema, branches: list[Any]) -> bool:
    """Whether a union only adds rules, such as "one of these is required", to a known type."""
    plain = all(isinstance(branch, dict) and not branch.keys() & _STRUCTURE for branch in branches)
    return plain and _kinds(flat) is not None


def _constraints(flat: Schema, kind: str) -> Schema:
    found = _pick(flat, _CONSTRAINTS.get(kind, ()))
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if found.get(exclusive) is True and bound in found:  # As draft 4 spells it.
            found[exclusive] = found.pop(bound)
        elif isinstance(found.get(exclusive), bool):
            del found[exclusive]
    return {key: value for key, value in found.items() if (key, value) != ("uniqueItems", False)}


def _is_empty_range(constraints: Schema, step: int) -> bool:
    numbers = {key: value for key, value in constraints.items() if isinstance(value, int | float)}
    lows = [numbers[key] for key in numbers if key.startswith("min")]
    highs = [numbers[key] for key in numbers if key.startswith("max")]
    lows.append(numbers.get("exclusiveMinimum", -math.inf) + step)
    highs.append(numbers.get("exclusiveMaximum", math.inf) - step)
    return max(lows) > min(highs)


def _any_of(options: list[Schema]) -> Schema:
    """One union, with nested unions spread out and repeats dropped."""
    spread = (each for one in options for each in (one["anyOf"] if [*one] == ["anyOf"] else [one]))
    distinct = list({as_json(option): option for option in spread}.values())
    if not distinct:
        raise _EmptyError
    if {} in distinct:
        return {}
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}
