"""Put a JSON Schema in the form that a provider takes.

What is sent may allow more than the shape does, because every answer is validated against the
original. It never allows less, but for keys that the shape does not declare. A shape that a
strict subset cannot hold on those terms is sent as it is, and not as strict.
"""

from contextlib import suppress

from shapecall.output import refs
from shapecall.output.form import Dialect, Form
from shapecall.output.refs import Schema
from shapecall.output.strict.merge import InexpressibleError
from shapecall.output.strict.rewrite import Rewriter
from shapecall.output.strict.subsets import SUBSETS, Subset
from shapecall.output.strict.words import as_json

_WRAPPER = "value"


def form_of(schema: Schema, dialect: Dialect) -> Form:
    if dialect == "loose":
        return _loose(schema)
    try:
        return translated(schema, SUBSETS[dialect])
    except (InexpressibleError, RecursionError):
        form = _loose(schema)
    if dialect != "grammar":
        return form
    # A grammar server fails on what it cannot compile, so ask it for no more than JSON.
    open_object = {"type": "object", "additionalProperties": True}
    with suppress(RecursionError):
        open_object["description"] = f"Must satisfy this JSON Schema: {as_json(form.schema)}"
    return Form(open_object, wrapper=form.wrapper)


def translated(schema: Schema, subset: Subset) -> Form:
    rewriter = Rewriter(refs.localised(schema), subset)
    body, definitions = rewriter.run()
    wrapper = None if body.get("type") == "object" and "enum" not in body else _WRAPPER
    sent = _wrap(body) if wrapper else body
    if definitions:
        sent["$defs"] = definitions
    if not subset.within_limits(sent):
        raise InexpressibleError
    return Form(sent, subset.strict, wrapper, rewriter.null_is_absent)


def _loose(schema: Schema) -> Form:
    """Both vendors want a plain object at the root of a tool's parameters, strict or not."""
    if refs.is_object(schema):
        return Form({**refs.copy(schema), "type": "object"})
    if "$ref" in schema and refs.is_object(inlined := refs.inline_refs(schema)):
        return Form({**inlined, "type": "object"})
    hoisted = [key for key in ("$schema", *refs.DEFINITIONS) if key in schema]
    body = refs.moved(refs.localised(schema), f"#/properties/{_WRAPPER}", staying=hoisted)
    top = {key: body.pop(key) for key in hoisted}
    return Form({**_wrap(body), **top}, wrapper=_WRAPPER)


def _wrap(body: Schema) -> Schema:
    return {
        "type": "object",
        "properties": {_WRAPPER: body},
        "required": [_WRAPPER],
        "additionalProperties": False,
    }
