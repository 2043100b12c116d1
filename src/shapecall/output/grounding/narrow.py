"""Fits a schema that a server enforces to grounded fields, and to what a text supports.

A grounded value can always be null, so that a model is never made to pick a wrong one. What cannot
be listed in full is left free, and is checked afterwards like any other answer.
"""

from decimal import Decimal
from typing import Any

from shapecall.output import refs
from shapecall.output.form import Dialect, Form
from shapecall.output.grounding.source import FORMATS, Source
from shapecall.output.guide import GROUNDED
from shapecall.output.refs import Schema
from shapecall.output.strict import form_of, translated
from shapecall.output.strict.merge import InexpressibleError
from shapecall.output.strict.subsets import SUBSETS, Subset

KIND = "x-kind"
"""On each value that may be narrowed: text, integer, number, date or datetime."""

_MOST_CANDIDATES = 1_000


def _spell(key: str, value: Any) -> Schema:
    spelled = SUBSETS["grammar"].spell(key, value)
    if key == "format" and value in ("date", "date-time"):
        return {**spelled, KIND: FORMATS[value]}
    # Such a string may have to be spelled otherwise than the text spells it.
    return {**spelled, KIND: None} if key in ("format", "pattern") else spelled


def with_kinds(schema: Schema) -> Schema | None:
    """The grammar form of a schema, if it has one, with `KIND` and null where it is grounded."""
    return _opened(schema, SUBSETS["grammar"]._replace(spell=_spell))


def with_nulls(schema: Schema, dialect: Dialect) -> Form | None:
    """A provider's form of a schema, if it has one, with null where it is grounded."""
    opened = _opened(schema, SUBSETS[dialect]) if dialect in SUBSETS else None
    return form_of(opened, dialect) if opened else None  # which drops `KIND`, and heeds the limits


def _opened(schema: Schema, subset: Subset) -> Schema | None:
    try:
        root = translated(schema, subset._replace(keeps_marks=True)).schema
    except (InexpressibleError, RecursionError):
        return None
    originals, definitions = root.pop("$defs", {}), dict[str, Schema]()

    def visit(node: Schema, is_covered: bool) -> Schema:
        is_covered |= node.pop(GROUNDED, False)
        if "$ref" in node:  # a definition can be used both under a mark and outside one
            original = node["$ref"].rpartition("/")[2]
            if (name := original + "-grounded" * is_covered) not in definitions:
                definitions[name] = {}
                definitions[name] = visit(refs.copy(originals[original]), is_covered)
            node["$ref"] = f"#/$defs/{name}"
        kind = node.pop(KIND, "text" if node.get("type") == "string" else node.get("type"))
        for child, _ in refs.children(node):
            visit(child, is_covered)
        is_free = node.get("type") in ("string", "integer", "number") and not (
            node.keys() & {"enum", "const"}
        )
        if is_covered and is_free:
            value = {**node, KIND: kind} if kind else dict(node)
            node.clear()
            node["anyOf"] = [value, {"type": "null"}]
        return node

    return visit(root, False) | ({"$defs": definitions} if definitions else {})


def candidates(kind: str, source: Source) -> list[Any] | None:
    """Every value of a kind that the text supports, or None if they cannot be listed."""
    found: list[Any]
    if kind == "text":
        return None
    if kind == "date":
        found = [day.isoformat() for day in source.values("date")]
    elif kind == "datetime":
        moments = [moment.isoformat() for moment in source.values("datetime")]
        # The shape may ask for a zone that the text does not give, or forbid one that it gives.
        found = list({one: None for full in moments for one in (full, full[:19], f"{full[:19]}Z")})
    elif kind == "integer":
        found = [int(one) for one in source.values("number") if one == one.to_integral_value()]
    else:
        found = list(source.values("number"))
    return found if len(found) <= _MOST_CANDIDATES else None


def with_enums(schema: Schema, source: Source) -> Schema:
    """Plain JSON Schema, in which the numbers and dates are lists of those in the text."""
    narrowed: Schema = refs.copy(schema)
    listed: dict[str, list[Any] | None] = {}
    for node, _ in list(refs.walk(narrowed)):
        if (kind := node.pop(KIND, None)) is None:
            continue
        if kind not in listed:
            listed[kind] = _as_json(candidates(kind, source))
        if (values := listed[kind]) is not None:
            node.update({"enum": values} if values else {"type": "null"})
            for key in node.keys() - {"type", "enum", "description"}:
                del node[key]
    return narrowed


def _as_json(values: list[Any] | None) -> list[Any] | None:
    """None if a server, which reads numbers as 64 bits, would round one of them."""
    plain = []
    for value in values or ():
        if isinstance(value, Decimal | int):
            is_whole = -(2**63) < value < 2**63 and Decimal(value).as_tuple().exponent == 0
            if not is_whole and Decimal(repr(float(value))) != value:
                return None
            value = int(value) if is_whole else float(value)
        plain.append(value)
    return None if values is None else plain
