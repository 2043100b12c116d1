"""A shape's values as JSON: written for the user, and validated again when they were saved."""

import json
from functools import cached_property
from typing import Any, NamedTuple

import pydantic_core
from pydantic import PydanticUserError, TypeAdapter

from shapecall import decode
from shapecall.bulk.spans import Spans


class Value(NamedTuple):
    json: str
    spans: Spans


class Values:
    def __init__(self, shape: Any, date_order: Any = None) -> None:
        self.shape, self._date_order = shape, date_order
        self._adapter: TypeAdapter[Any] | None = (
            None if isinstance(shape, dict) else TypeAdapter(shape)
        )

    def schema(self) -> str:
        """All of the shape that a model is shown. Validators are no part of it."""
        return json.dumps(self._adapter.json_schema() if self._adapter else self.shape)

    def output_schema(self) -> dict[str, Any]:
        """The values as `to_json` writes them, as far as that is known."""
        if self._adapter is None:
            return dict(self.shape)
        try:
            return self._adapter.json_schema(mode="serialization")
        except PydanticUserError:  # a serializer that gives a type with no schema
            return {}

    @cached_property
    def is_grounded(self) -> bool:
        return '"x-grounded": true' in self.schema()

    def to_json(self, value: Any, indent: int | None = None) -> str:
        """The value under its aliases. A `Decimal` is a string, as in pydantic, to stay exact."""
        if self._adapter is None:
            return pydantic_core.to_json(value, indent=indent).decode()
        return self._adapter.dump_json(value, by_alias=True, indent=indent).decode()

    def revive(self, answer: str, spans: Spans, document: str | None) -> Value | None:
        """A saved answer as today's validators see it, or None if it must be asked for again.

        `answer` is what the validators received, not what they made of it, so one that transforms
        is applied once. `document` is the text that it was read from; an image or scan has none.
        """
        try:
            if self.shape is str:
                value = json.loads(answer)
            elif answer == "{}":  # Left when every field took its default; `decode` wants one.
                value = self._adapter.validate_json(answer) if self._adapter else {}
            else:
                value = decode(self.shape, answer, source=document, date_order=self._date_order)
            return Value(self.to_json(value), spans)
        except Exception:  # A validator's own bug is reported when the new answer meets it.
            return None
