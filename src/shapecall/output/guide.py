"""What a schema expects at each place, in a form that is quick to walk.

A guide may admit more than its schema but never less, so a value that it does not admit is
certainly wrong as it stands. Judging values is left to the validator. Places are worked out when
first visited, which is what makes recursive schemas finite.
"""

from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property
from itertools import takewhile
from typing import Any

from shapecall.output import refs
from shapecall.output.refs import Schema
from shapecall.patterns import pattern

GROUNDED = "x-grounded"
TIMES = ("date", "time", "datetime", "timedelta")

_TYPES: dict[str, set[type]] = {
    "null": {type(None)},
    "boolean": {bool},
    "integer": {int},
    "number": {int, Decimal},
    "string": {str},
    "array": {list},
    "object": {dict},
}
_EVERY_TYPE = frozenset(kind for kinds in _TYPES.values() for kind in kinds)
_MAX_COMBINATIONS = 256
_BETWEEN_WORDS = pattern(r"(?<=[^\W\d_])[ _-](?=[^\W_])")


def folded(name: str) -> str:
    """A key or choice without its letter case and the separators between its words."""
    return _BETWEEN_WORDS.sub("", name.strip().rstrip("_").casefold())


def by_folded(spellings: dict[str, str]) -> dict[str, str]:
    """What each folded spelling stands for, leaving out those that folding confuses."""
    groups: dict[str, set[str]] = {}
    for spelling, name in spellings.items():
        groups.setdefault(folded(spelling), set()).add(name)
    return {fold: group.pop() for fold, group in groups.items() if len(group) == 1}


class Guide:
    """The places of one schema. `root` is the first."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._ignores_siblings = refs.ignores_siblings(schema)
        self._places: dict[tuple[int, ...], Place] = {}
        self.root = self.place([schema])

    def place(self, schemas: Iterable[Any]) -> "Place":
        """The place where all of `schemas` apply."""
        parts = {id(schema): schema for schema in schemas if isinstance(schema, dict)}
        return self._places.setdefault(tuple(parts), Place(self, list(parts.values())))

    def alternatives(self, schemas: list[Any], seen: frozenset[int]) -> list[list[Schema]]:
        """Multiply out references, allOf and unions: one of the lists given must hold in full."""
        result: list[list[Schema]] = [[]]
        for schema in schemas:
            if not isinstance(schema, dict) or id(schema) in seen:
                continue
            inside = seen | {id(schema)}
            factors = []
            if isinstance(schema.get("$ref"), str):
                factors.append(self.alternatives([self._target(schema["$ref"])], inside))
            if not (factors and self._ignores_siblings):
                factors += [[[schema]], self.alternatives(schema.get("allOf", []), inside)]
                for union in filter(None, (schema.get("anyOf"), schema.get("oneOf"))):
                    factors.append([x for one in union for x in self.alternatives([one], inside)])
            elif schema.get(GROUNDED) is True:
                factors.append([[{GROUNDED: True}]])
            for factor in factors:
                if len(result) == 1 or len(result) * len(factor) <= _MAX_COMBINATIONS:
                    result = [left + right for left in result for right in factor]
        return result

    def _target(self, reference: str) -> Any:
        try:
            return refs.resolve(self._schema, reference)
        except LookupError:
            return None


class Place:
    """Where a value goes. It must suit one of the `options`."""

    def __init__(self, guide: Guide, schemas: list[Schema]) -> None:
        self._guide = guide
        self._schemas = schemas

    @cached_property
    def options(self) -> list["Option"]:
        alternatives = self._guide.alternatives(self._schemas, frozenset())
        return [Option(self._guide, parts) for parts in alternatives]

    @cached_property
    def taking(self) -> dict[type, list["Option"]]:
        """The options that take each type of value."""
        return {kind: [o for o in self.options if kind in o.types] for kind in _EVERY_TYPE}

    @cached_property
    def plain(self) -> frozenset[type]:
        """The types of value that need no closer look here."""
        kinds = {kind for o in self.options if o.choices is None for kind in o.types}
        kinds -= {dict, list}
        if self.times:
            kinds.discard(str)
        if any(option.kind == "literal" for option in self.options):
            kinds -= {bool, int}
        if any(option.kind == "decimal" for option in self.options):
            kinds.discard(Decimal)
        if any(option.kind == "float" for option in self.options):
            kinds.discard(int)
        return frozenset(kinds)

    @cached_property
    def times(self) -> list[str]:
        """The kinds of date and time that pydantic tries on a string before it keeps the text."""
        ahead = takewhile(lambda option: option.kind or option.choices, self.taking[str])
        return [option.kind for option in ahead if option.kind in TIMES]

    @cached_property
    def converted(self) -> bool:
        """Whether a validator of the user's sees the value first."""
        return any(option.converted for option in self.options)

    @cached_property
    def takes_text(self) -> bool:
        """Whether strings other than fixed words are taken."""
        return any(option.choices is None for option in self.taking[str])

    @cached_property
    def choices(self) -> list[Any]:
        return [choice for option in self.options for choice in option.choices or ()]

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(choice for choice in self.choices if isinstance(choice, str))

    @cached_property
    def folded_words(self) -> dict[str, str]:
        return by_folded({word: word for word in self.words})

    @cached_property
    def keys(self) -> frozenset[str]:
        """Every field name that an object here may have."""
        return frozenset(key for option in self.taking[dict] for key in option.fields)

    @cached_property
    def record_fields(self) -> dict[str, "Place"]:
        """The fields, if an object that has just these can be meant in only one way."""
        match self.taking[dict]:
            case [only] if not (only.synonyms or "properties" in only.fields):
                return only.fields
        return {}

    @cached_property
    def takes_floats(self) -> bool:
        """Whether the only options that take an integer are floats."""
        return {option.kind for option in self.taking[int]} == {"float"}

    @cached_property
    def folded_keys(self) -> frozenset[str]:
        return frozenset(map(folded, self.keys))

    @cached_property
    def keyed_words(self) -> frozenset[tuple[str, str]]:
        """Each field name at any depth that takes only fixed words, with each word, folded."""
        pairs: set[tuple[str, str]] = set()
        places, seen = [self], {self}
        for place in places:
            for option in place.options:
                for key, field in option.fields.items():
                    if not field.takes_text:
                        pairs.update((key, word) for word in field.folded_words)
                places += (unseen := {*option.fields.values(), option.items} - seen)
                seen |= unseen
        return frozenset(pairs)


class Option:
    """One alternative at a place. The `x-` keywords come from `outline`."""

    def __init__(self, guide: Guide, parts: list[Schema]) -> None:
        self._guide = guide
        self._parts = parts
        self.types = _EVERY_TYPE
        for names in self._all("type", str | list):
            names = [names] if isinstance(names, str) else names
            self.types &= {kind for name in names for kind in _TYPES.get(name, _EVERY_TYPE)}
        listed = [[part["const"]] for part in parts if "const" in part] + self._all("enum", list)
        self.choices: list[Any] | None = listed[0] if listed else None
        if self.choices is not None:
            kinds = {Decimal if type(choice) is float else type(choice) for choice in self.choices}
            self.types &= kinds | {int} if Decimal in kinds else kinds
        self.kind: str | None = self._first("x-shapecall-kind", str)
        self.converted = bool(self._all("x-shapecall-converted", bool))
        self.tagged = bool(self._all("x-shapecall-tagged", bool))
        self.drops_extras = bool(self._all("x-shapecall-drops-extras", bool))
        self.synonyms: list[list[str]] = self._first("x-shapecall-synonyms", list) or []
        self.format: str | None = self._first("format", str)
        self.grounded = any(self._all(GROUNDED, bool))
        self.required = frozenset(key for keys in self._all("required", list) for key in keys)
        self.patterned = any(self._all("patternProperties", dict))
        self.closed = False in self._all("additionalProperties", bool) and not self.patterned
        self.is_map = self.patterned or any(self._all("additionalProperties", dict))

    def _all(self, keyword: str, kind: Any) -> list[Any]:
        return [part[keyword] for part in self._parts if isinstance(part.get(keyword), kind)]

    def _first(self, keyword: str, kind: Any) -> Any:
        return next(iter(self._all(keyword, kind)), None)

    @cached_property
    def fields(self) -> dict[str, Place]:
        tables = self._all("properties", dict)
        names = [name for table in tables for name in table] + sorted(self.required)
        return {name: self._guide.place(table.get(name) for table in tables) for name in names}

    @cached_property
    def folded_fields(self) -> dict[str, str]:
        aliases = self._first("x-shapecall-aliases", dict) or {}
        return by_folded(aliases | {key: key for key in self.fields if key not in aliases})

    @cached_property
    def extras(self) -> Place:
        """The place of values whose key is not a field."""
        return self._guide.place([] if self.patterned else self._all("additionalProperties", dict))

    @cached_property
    def patterns(self) -> list[tuple[str, Place]]:
        tables = self._all("patternProperties", dict)
        return [(key, self._guide.place([table[key]])) for table in tables for key in table]

    @cached_property
    def unmatched(self) -> Place:
        """The place of values whose key is neither a field nor one of the `patterns`."""
        return self._guide.place(self._all("additionalProperties", dict))

    @cached_property
    def map_keys(self) -> Place | None:
        schemas = self._all("x-shapecall-keys", dict)
        return self._guide.place(schemas) if schemas else None

    @cached_property
    def prefix(self) -> list[Place]:
        """The places of a tuple's leading elements."""
        tuples = self._all("prefixItems", list) + self._all("items", list)
        return [self._guide.place([schema]) for schema in tuples[0]] if tuples else []

    @cached_property
    def items(self) -> Place:
        return self._guide.place(self._all("items", dict))
