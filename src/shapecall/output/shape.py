"""A shape, and the way from a reply to a value of it.

Every reply takes the same steps: read, unwrap, mend, validate. Clean JSON only skips the search
for the answer, so it meets every guard. Work that depends on the shape alone is done once.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, TypeVar, get_args, get_origin, overload

from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter
from pydantic_core import SchemaError

from shapecall.errors import Attempt, InvalidOutputError, UsageError, one_line
from shapecall.output.choose import ECHO, MAX_LAYERS, Chooser, Mismatch
from shapecall.output.envelope import has_schema_layout, is_echo, peel, reports_failure
from shapecall.output.form import Form
from shapecall.output.guide import Guide
from shapecall.output.mend import Fit
from shapecall.output.outline import Outline
from shapecall.output.problems import Invalid, bounded, note, problem
from shapecall.output.reader import check_size
from shapecall.output.validators import SchemaValidator, TypeValidator
from shapecall.output.values import TOO_DEEP, read_clean, write_json

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")

_CACHE_SIZE = 512


@dataclass(slots=True)
class Decoded:
    value: Any
    repairs: tuple[str, ...]
    json: str
    """The text that was validated: unwrapped and mended."""


class Shape:
    """What an answer must be. Made by `shape_of`."""

    def __init__(
        self,
        spec: Any,
        schema: dict[str, Any],
        outline: dict[str, Any],
        validate: Callable[[str], Any],
    ) -> None:
        self.schema = schema
        title = schema.get("title") or (spec.__name__ if isinstance(spec, type) else "")
        self.name = re.sub(r"[^a-zA-Z0-9_-]+", "_", str(title)).strip("_")[:64] or "answer"
        self._spec = spec
        self._root = Guide(outline).root
        self._validate = validate

    @cached_property
    def item(self) -> "Shape | None":
        """The shape of the elements, if this is a list whose elements are all alike."""
        if isinstance(self._spec, dict):
            spec: Any = _item_schema(self._spec)
        else:
            spec = _item_type(self._spec)
        return None if spec is None else shape_of(spec)

    def decode(self, text: str, form: Form | None = None, *, arguments: bool = False) -> Decoded:
        """The one valid value that `text` gives, or raise `Invalid`."""
        check_size(text)
        source = text.strip(" \t\r\n") or ("{}" if arguments else "")
        try:
            try:
                found, end = read_clean(source)
            except ValueError:
                end = -1
            repairs: list[str] = []
            if end != len(source):
                found, repairs = self._search(text, form, arguments)
            value, fit = self._settle(found, form)
            if not arguments and not found and found == {}:
                self._refuse_empty(fit)
            if value is not found or end != len(source):
                source = write_json(value)
        except RecursionError:
            raise Invalid(TOO_DEEP) from None
        if fit.faults:
            raise Invalid(fit.faults + self._other_problems(source, fit.faults))
        repairs += fit.repairs
        return Decoded(self._validate(source), bounded(repairs) if repairs else (), source)

    def _search(self, text: str, form: Form | None, arguments: bool) -> tuple[Any, list[str]]:
        wrapper = form.wrapper if form else None
        chooser = Chooser(self._root, self.schema, wrapper, lambda v: self._settle(v, form)[0])
        try:
            return chooser.choose(text)
        except Mismatch as mismatch:
            # As clean JSON it fails with notes that name the fields.
            self.decode(write_json(mismatch.value), form, arguments=arguments)
            raise Invalid(mismatch.problems) from None

    def _settle(self, found: Any, form: Form | None) -> tuple[Any, Fit]:
        """Unwrap and mend. A layer comes off only while the value does not fit with it on."""
        root, value = self._root, found
        null_is_absent = form is not None and form.null_is_absent
        if type(value) is dict and form and form.wrapper in value and len(value) == 1:
            value = value[form.wrapper]
        layers: list[str] = []
        best: tuple[Any, Fit] | None = None
        for _ in range(MAX_LAYERS + 1):
            fit = Fit(null_is_absent)
            mended = fit.mend(value, root)
            if type(value) is dict and not value.keys() <= root.keys:
                self._check_foreign_keys(value, form, fit)
            if layers:
                fit.repairs[:0] = layers
                if value == {}:
                    self._refuse_empty(fit)
            if fit.fits:
                return mended, fit
            is_closer = isinstance(value, dict) and not root.keys.isdisjoint(value)
            if best is None or is_closer or (root.taking[list] and isinstance(value, list)):
                best = mended, fit
            if not (layer := peel(value, root)):
                break
            value = layer[0]
            layers.append(layer[1])
        assert best is not None
        return best

    def _check_foreign_keys(self, value: dict[str, Any], form: Form | None, fit: Fit) -> None:
        """Refuse objects that can pass for the shape only because it ignores unknown keys."""
        root = self._root
        if is_echo(value, root, self.schema) or (form and value and value == form.schema):
            raise Invalid(ECHO)
        if has_schema_layout(value, root):
            fit.faults.append(problem((), 'must not put its fields under "properties"', value))
        elif any(o.drops_extras for o in root.taking[dict]) and reports_failure(value, root):
            fit.faults.append(problem((), "must be an answer and not an error", value))

    def _refuse_empty(self, fit: Fit) -> None:
        options = self._root.taking[dict]
        if fit.fits and all(option.fields and not option.is_map for option in options):
            names = ", ".join(name for option in options for name in option.fields)
            fit.faults.append(note((), f"must give at least one of the fields {names}, got {{}}"))

    def _other_problems(self, source: str, faults: list[str]) -> list[str]:
        """What the validator finds elsewhere, so that one correction can put everything right."""
        places = {fault.partition(": ")[0] for fault in faults}
        if "the answer" not in places:
            try:
                self._validate(source)
            except Invalid as invalid:
                return [one for one in invalid.problems if one.partition(": ")[0] not in places]
        return []


def _item_type(spec: Any) -> Any:
    from collections.abc import Sequence
    from typing import Annotated

    from pydantic import RootModel

    origin, arguments = get_origin(spec), get_args(spec)
    if origin is Annotated:
        return _item_type(arguments[0])
    if isinstance(spec, type) and issubclass(spec, RootModel):
        return _item_type(spec.model_fields["root"].annotation)
    if hasattr(spec, "__value__") and not arguments:
        return _item_type(spec.__value__)
    if origin in (list, Sequence, set, frozenset) or (origin is tuple and arguments[1:] == (...,)):
        return arguments[0] if arguments else Any
    return Any if spec is list else None


def _item_schema(schema: dict[str, Any]) -> dict[str, Any] | None:
    items = schema.get("items")
    if schema.get("type") != "array" or not isinstance(items, dict) or "prefixItems" in schema:
        return None
    shared = {key: schema[key] for key in ("$schema", "$defs", "definitions") if key in schema}
    if not re.search(r'"\$ref": "#(?!/\$defs/|/definitions/)', json.dumps(schema)):
        if not shared.keys() & items.keys():
            return {**shared, **items}
    # References reach into the list's own schema, so the element's must carry all of it.
    moved = json.loads(json.dumps(schema).replace('"$ref": "#', '"$ref": "#/$defs/list'))
    moved = {key: value for key, value in moved.items() if key not in ("$id", "id", "$schema")}
    dialect = {key: schema[key] for key in ("$schema",) if key in schema}
    return {**dialect, "$ref": "#/$defs/list/items", "$defs": {"list": moved}}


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
            return _schema_shape(json.dumps(spec, allow_nan=False))
        except (TypeError, ValueError, RecursionError) as error:
            if isinstance(error, UsageError):
                raise
            raise UsageError(f"A JSON Schema must be plain JSON: {error}") from None
    key = _structure(spec)
    shape = _by_structure.get(key)
    if shape is None:
        shape = _type_shape(spec)
        for cache in (_by_identity, _by_structure):
            if len(cache) >= _CACHE_SIZE:
                cache.clear()
        _by_identity[id(spec)] = spec, shape
        _by_structure[key] = shape
    return shape


def _structure(spec: Any) -> Any:
    """A key for types such as `list[X]`, which are new objects each time they are written.

    The ids in it stay valid because the cached shape holds the type they came from.
    """
    arguments = getattr(spec, "__args__", None)
    if type(arguments) is not tuple or isinstance(spec, type):
        return (type(spec), spec) if type(spec) in (str, int) else id(spec)
    metadata = getattr(spec, "__metadata__", ())
    origin = None if metadata else getattr(spec, "__origin__", None)
    return type(spec), id(origin), *map(_structure, arguments), *map(id, metadata)


@lru_cache(_CACHE_SIZE)
def _schema_shape(text: str) -> Shape:
    schema = json.loads(text)
    return Shape(schema, schema, schema, SchemaValidator(schema))


def _type_shape(spec: Any) -> Shape:
    if isinstance(spec, str | list | tuple | set | int | float):
        raise UsageError(f"A shape is a type or a JSON Schema dict, not {one_line(repr(spec), 80)}")
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(spec)
        schema = adapter.json_schema()
    except (PydanticUserError, PydanticUndefinedAnnotation, SchemaError, TypeError) as error:
        reason = one_line(str(error).partition("\n\n")[0], 300)
        raise UsageError(f"{one_line(repr(spec), 80)} cannot be a shape: {reason}") from error
    outline = Outline(adapter.core_schema)
    return Shape(spec, schema, outline.schema, TypeValidator(adapter, not outline.converts))


@overload
def decode(shape: dict[str, Any], text: str) -> Any: ...
@overload
def decode(shape: type[T], text: str) -> T: ...
@overload
def decode(shape: "TypeForm[T]", text: str) -> T: ...
def decode(shape: Any, text: str) -> Any:
    """Read a model's reply as a value of `shape`, or raise `InvalidOutputError`."""
    if not isinstance(text, str):
        raise UsageError(f"The reply to decode must be a str, not {type(text).__name__}")
    known = shape_of(shape)
    try:
        return known.decode(text).value
    except Invalid as invalid:
        raise InvalidOutputError(known.name, [Attempt(text, invalid.problems)]) from None
