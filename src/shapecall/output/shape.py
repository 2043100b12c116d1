"""A shape, and the way from a reply to a value of it.

Every reply takes the same steps: read, unwrap, mend, validate. Clean JSON only skips the search
for the answer, so it meets every guard. Work that depends on the shape alone is done once.
"""

import json
import re
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter
from pydantic_core import SchemaError

from shapecall.errors import UsageError, one_line
from shapecall.output import refs
from shapecall.output.fit import Fit
from shapecall.output.form import Form
from shapecall.output.guide import GROUNDED, Guide, Place
from shapecall.output.outline import Outline
from shapecall.output.problems import WHOLE, Invalid, bounded, place_of
from shapecall.output.reading.checks import check_escapes, check_lists, check_size
from shapecall.output.settle import Settler
from shapecall.output.specs import item_schema, item_type, refuse_lookalike, structure
from shapecall.output.validators import SchemaValidator, TypeValidator
from shapecall.output.values import TOO_DEEP, read_clean, write_json

if TYPE_CHECKING:
    from shapecall.output.grounding.source import Source

Spans = dict[str, tuple[int, int]]

_CACHE_SIZE = 512
_write_schema = json.JSONEncoder(allow_nan=False, check_circular=False).encode


class Decoded(NamedTuple):
    value: Any
    repairs: tuple[str, ...]
    json: str
    """The text that was validated: unwrapped and mended."""
    spans: Spans


class Shape:
    """What an answer must be. Made by `shape_of`."""

    def __init__(
        self,
        spec: Any,
        schema: dict[str, Any],
        outline: dict[str, Any],
        validate: Callable[[str, Fit], Any],
        marks: Place | None,
    ) -> None:
        self.schema = schema
        title = schema.get("title") or (spec.__name__ if isinstance(spec, type) else "")
        self.name = re.sub(r"[^a-zA-Z0-9_-]+", "_", str(title)).strip("_")[:64] or "answer"
        self._spec = spec
        root = Guide(outline).root
        self._answers, self._arguments = Settler(root, schema, False), Settler(root, schema, True)
        self._validate = validate
        self._marks = marks
        self.is_grounded = marks is not None

    @cached_property
    def unmarked_schema(self) -> dict[str, Any]:
        """For providers, some of which refuse a keyword that they do not know."""
        if not self.is_grounded:
            return self.schema
        schema: dict[str, Any] = refs.copy(self.schema)
        for node, _ in refs.walk(schema):
            node.pop(GROUNDED, None)
        return schema

    @cached_property
    def item(self) -> "Shape | None":
        """The shape of the elements, if this is a list whose elements are all alike."""
        if isinstance(self._spec, dict):
            spec: Any = item_schema(self._spec)
        else:
            spec = item_type(self._spec)
        return None if spec is None else shape_of(spec)

    def decode(
        self,
        text: str,
        form: Form | None = None,
        *,
        arguments: bool = False,
        grounds: "Source | None" = None,
    ) -> Decoded:
        """The one valid value that `text` gives, or raise `Invalid`.

        Grounded values are looked up only if `grounds` is given.
        """
        check_size(text)
        source = text.strip(" \t\r\n")
        if arguments and source in ("", "null"):
            source = "{}"
        settler = self._arguments if arguments else self._answers
        try:
            found, end = read_clean(source)
        except (ValueError, RecursionError):
            end = -1
        try:
            repairs: list[str] = []
            if end != len(source):
                found, repairs = self._search(text, form, settler)
            value, fit = settler.settle(found, form)
            if value is not found or end != len(source):
                source = write_json(value)
        except RecursionError:
            raise Invalid(TOO_DEEP) from None
        if "\\" in source:
            check_escapes(source)
        if "[" in source:
            check_lists(text)
        spans, absent = self.locate(value, grounds) if grounds else ({}, [])
        if fit.faults or absent:
            raise Invalid(self._all_problems(source, fit, absent))
        repairs += fit.repairs
        value = self._validate(source, fit)
        return Decoded(value, bounded(repairs) if repairs else (), source, spans)

    def locate(self, value: Any, grounds: "Source") -> tuple[Spans, list[str]]:
        """Where the grounded parts of a JSON value are, and a note on each that is nowhere."""
        from shapecall.output.grounding.check import locate

        return locate(value, self._marks, grounds) if self._marks else ({}, [])

    def _search(self, text: str, form: Form | None, settler: Settler) -> tuple[Any, list[str]]:
        from shapecall.output.reading.choose import Chooser, Mismatch

        try:
            return Chooser(settler, form).choose(text)
        except Mismatch as mismatch:
            # As clean JSON it fails with notes that name the fields.
            self.decode(write_json(mismatch.value), form, arguments=settler.arguments)
            raise Invalid(mismatch.problems) from None

    def _all_problems(self, source: str, fit: Fit, absent: list[str]) -> list[str]:
        """With what the validator finds elsewhere, so that one correction can put all right."""
        problems, places = list(fit.faults), set(map(place_of, fit.faults))
        if WHOLE not in places:
            try:
                self._validate(source, fit)
            except Invalid as invalid:
                problems += [one for one in invalid.problems if place_of(one) not in places]
        # Of a null, "not found in the text" says all; "must be a string" invites a guess.
        missing = set(map(place_of, absent))
        kept = [p for p in problems if not (p.endswith("got null") and place_of(p) in missing)]
        return kept + absent


# By identity, because types that compare equal can differ: `int | str` and `str | int`.
# An entry keeps its type alive, so that the id is not reused.
_by_identity: dict[int, tuple[Any, Shape]] = {}
_by_structure: dict[Any, Shape] = {}


def shape_of(spec: Any) -> Shape:
    """The shape for a type that pydantic validates, or for a JSON Schema."""
    if known := _by_identity.get(id(spec)):
        return known[1]
    if isinstance(spec, Shape):
        return spec
    if isinstance(spec, dict):
        try:
            return _schema_shape(_write_schema(spec))
        except (TypeError, ValueError, RecursionError) as error:
            if isinstance(error, UsageError):
                raise
            raise UsageError(f"A JSON Schema must be plain JSON: {error}") from None
    key = structure(spec)
    shape = _by_structure.get(key)
    if shape is None:
        shape = _type_shape(spec)
        for cache in (_by_identity, _by_structure):
            if len(cache) >= _CACHE_SIZE:
                cache.clear()
        _by_identity[id(spec)] = spec, shape
        _by_structure[key] = shape
    return shape


@lru_cache(_CACHE_SIZE)
def _schema_shape(text: str) -> Shape:
    schema = json.loads(text)
    refuse_lookalike(schema)
    typed = {"type": "object", **schema} if refs.is_object(schema) else schema
    validate, marks = SchemaValidator(typed).validate, None
    if f'"{GROUNDED}": ' in text:
        from shapecall.output.grounding.schemas import marks_in

        marks = marks_in(schema)
    outline = refs.localised(typed) if '"$ref": ' in text else typed
    return Shape(schema, schema, outline, validate, marks)


def _type_shape(spec: Any) -> Shape:
    if isinstance(spec, str | list | tuple | set | int | float):
        raise UsageError(f"A shape is a type or a JSON Schema dict, not {one_line(repr(spec), 80)}")
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(spec)
        adapter.rebuild(raise_errors=True)  # Names an undefined forward reference.
        schema = adapter.json_schema()
    except (PydanticUserError, PydanticUndefinedAnnotation, SchemaError, TypeError) as error:
        reason = one_line(str(error).partition("\n\n")[0], 300)
        raise UsageError(f"{one_line(repr(spec), 80)} cannot be a shape: {reason}") from error
    outline = Outline(adapter.core_schema)
    marks = None
    if outline.grounded_count:
        from shapecall.output.grounding.schemas import grounded_schema

        schema, marks = grounded_schema(adapter), Guide(outline.schema).root
    validate = TypeValidator(adapter, not outline.converts).validate
    return Shape(spec, schema, outline.schema, validate, marks)
