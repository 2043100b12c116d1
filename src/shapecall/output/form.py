"""How a shape is put to a provider."""

from typing import Any, Literal, NamedTuple

Dialect = Literal["openai", "anthropic", "grammar", "loose"]


class Form(NamedTuple):
    """The schema that is sent, and what it takes to map an answer back to the shape."""

    schema: dict[str, Any]
    strict: bool = False
    """Whether `schema` obeys the dialect's strict subset."""
    wrapper: str | None = None
    """The one key of the object that holds a root which is not itself an object."""
    null_is_absent: bool = False
    """Whether optional fields were made required and nullable."""
