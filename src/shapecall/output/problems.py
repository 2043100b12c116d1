"""Why a reply gave no value, in words that a model can act on and a person can read.

A problem is one short line: the path, the rule, and the value received.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from shapecall.errors import one_line
from shapecall.output.values import write_json

MAX_NOTES = 12
WHOLE = "the answer"

Path = Sequence[str | int]


class Invalid(Exception):
    """The text gives no valid value. `attempted` is False when it was only prose."""

    def __init__(self, problems: str | Iterable[str], attempted: bool = True) -> None:
        self.problems = bounded([problems] if isinstance(problems, str) else problems)
        self.attempted = attempted
        super().__init__(self.problems, attempted)

    def __str__(self) -> str:
        return "; ".join(self.problems)


def bounded(notes: Iterable[str]) -> tuple[str, ...]:
    """The distinct notes in order, cut to a number that is worth reading."""
    distinct = tuple(dict.fromkeys(notes))
    if len(distinct) > MAX_NOTES:
        return (*distinct[: MAX_NOTES - 1], "and more")
    return distinct


def shown(value: Any) -> str:
    return one_line(write_json(value), 80)


def note(path: Path, text: str) -> str:
    """Say `text` about a place, as in "lines[2].qty: is required"."""
    steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:60]}" for step in path)
    return f"{one_line(steps.removeprefix('.'), 160) or WHOLE}: {one_line(text, 400)}"


def place_of(note: str) -> str:
    return note.partition(": ")[0]


def problem(path: Path, rule: str, received: Any) -> str:
    return note(path, f"{one_line(rule, 300)}, got {shown(received)}")
