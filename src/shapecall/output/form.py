"""How a shape is put to a provider."""

from dataclasses import dataclass
from typing import Any, Literal

Dialect = Literal["openai", "anthropic", "grammar", "loose"]


@dataclass(frozen=True, slots=True, eq=False)
class Form:
    """The schema that is sent, and what it takes to map an answer back to the shape."""

    schema: dict[str, Any]
    strict: bool = False
    """Whether `schema` obeys the dialect's strict subset."""
    wrapper: str | None = None
    """The one key of the object that holds a root which is not itself an object."""
    null_is_absent: bool = False
    """Whether optional fields were made required and nullable."""
