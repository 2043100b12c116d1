"""The seam between logic and I/O.

Logic is written once, as generators. A generator yields either a list of events for the caller,
or a step: a function that is given an `IO`, and whose outcome is sent, or thrown, back in.
Whatever may wait is a step. The sync driver calls it, and the async driver awaits what it gives.
"""

from collections.abc import Callable, Generator
from typing import Any, Protocol, TypeVar

from shapecall.events import Progress

T = TypeVar("T")
Job = Callable[[], Any]


class IO(Protocol):
    def sleep(self, seconds: float) -> Any: ...

    def call(self, job: Job) -> Any:
        """Run a quick callback, and await its result if need be."""

    def work(self, job: Job) -> Any:
        """Like `call`, for a job that may block."""

    def start(self, job: Job) -> Any:
        """Begin `work` without waiting; gives a handle for `join`."""

    def join(self, handle: Any) -> Any: ...


Steps = Generator[Callable[[IO], Any] | list[Progress], Any, T]
