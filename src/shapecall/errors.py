"""Every way a call can fail, named by cause. All of them survive pickling."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from shapecall.usage import Usage

if TYPE_CHECKING:
    from shapecall.messages import Message


class ShapecallError(Exception):
    """A call gave no value. `messages` can be passed as `history` to carry on."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.messages: list[Message] = []
        self.usage = Usage()

    def __reduce__(self) -> tuple[Any, ...]:
        # The default would call __init__, whose parameters differ between subclasses.
        return Exception.__new__, (type(self),), {**vars(self), "args": self.args}


class UsageError(ShapecallError, TypeError, ValueError):
    """The caller's mistake: a bad option, shape, tool or input, or a missing key or extra."""


@dataclass(frozen=True, slots=True)
class Attempt:
    """One reply that was meant as the answer, and what was wrong with it."""

    reply: str
    problems: tuple[str, ...]


class InvalidOutputError(ShapecallError):
    """No attempt gave a valid value."""

    def __init__(self, name: str, attempts: Sequence[Attempt]) -> None:
        count = len(attempts)
        lines = [f"No valid {name} after {count} attempt{'s' * (count != 1)}."]
        for number, attempt in list(enumerate(attempts, 1))[-3:]:
            lines.append(f"  attempt {number}: {one_line('; '.join(attempt.problems), 240)}")
        if attempts:
            lines.append(f"  last reply: {one_line(attempts[-1].reply, 160) or '(empty)'}")
        super().__init__("\n".join(lines))
        self.attempts = list(attempts)


class TruncatedError(ShapecallError):
    """The reply was cut short by a token limit.

    `reply` is the text that did arrive, and `reason` the provider's word for the stop.
    """

    def __init__(self, message: str, reply: str = "", reason: str = "") -> None:
        super().__init__(message)
        self.reply = reply
        self.reason = reason


class RefusalError(ShapecallError):
    """The model, or a filter in front of it, declined to answer."""


class LimitError(ShapecallError):
    """`max_turns` or `max_total_tokens` was reached. Every call in `messages` has its result."""


class ProviderError(ShapecallError):
    """The server could not be reached or reported a failure. `status` is None without a reply."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class ContextOverflowError(ProviderError):
    """The conversation does not fit the model's context window."""


class UnavailableError(ProviderError):
    """From `extract_many`: any input would fail, as with a bad key, no credit or a dead server."""


class ToolError(Exception):
    """For a tool to raise: the model reads just the message, and no traceback is logged."""


def one_line(text: str, limit: int) -> str:
    """Make outside text fit for a message: short, on one line, with no control characters."""
    line = " ".join(text[: limit * 4].split())
    if len(line) > limit or len(text) > limit * 4:
        line = line[: limit - 1] + "…"
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)
