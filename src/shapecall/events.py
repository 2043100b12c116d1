"""What a run gives back: the events of a stream, and the `Result` that ends it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from shapecall.errors import Attempt
from shapecall.messages import Message, ToolCall
from shapecall.usage import Usage

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class TextDelta:
    """More of the model's text."""

    text: str


class Partial:
    """The answer so far, as plain JSON values that are not validated yet."""

    __match_args__ = ("value",)
    __slots__ = ("_build", "_value")

    def __init__(self, value: Any = None, *, build: Callable[[], Any] | None = None) -> None:
        self._value = value
        self._build = build

    @property
    def value(self) -> Any:
        # Built when first read: copying the open containers for every event is quadratic.
        if (build := self._build) is not None:
            self._value, self._build = build(), None
        return self._value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Partial) and self.value == other.value

    def __reduce__(self) -> tuple[Any, ...]:
        return Partial, (self.value,)

    def __repr__(self) -> str:
        return f"Partial(value={self.value!r})"


@dataclass(frozen=True, slots=True)
class Item:
    """One validated element of a list output."""

    index: int
    value: Any


@dataclass(frozen=True, slots=True)
class ToolResult:
    """What a call gave, as the model will read it."""

    id: str
    name: str
    content: str
    is_error: bool = False


@dataclass(frozen=True, slots=True)
class Retry:
    """The reply in progress is void, with its text, partials and items. Another follows."""

    reason: str


@dataclass(frozen=True)
class Result(Generic[T]):
    """A finished run. `messages` can be passed as `history` to carry on."""

    output: T
    messages: list[Message] = field(repr=False)
    usage: Usage
    repairs: list[str]
    """What was mended in the answer, and in tool arguments, without asking again."""
    attempts: list[Attempt]
    """The answers that were sent back for correction."""
    json: str = field(repr=False)
    """The answer as the validators received it: `decode(shape, result.json)` gives it again."""
    spans: dict[str, tuple[int, int]]
    """Where in `source` each grounded value of the output is, by its path: `lines[2].qty`."""
    source: str = field(repr=False)
    """The text that was searched: the input, then any other texts. Empty if none had to be."""


Progress = TextDelta | Partial | Item | ToolCall | ToolResult | Retry
