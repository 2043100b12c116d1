"""The seam between logic and I/O.

Logic is written once, as generators. A generator yields either a list of events for the caller,
or a step: a function that is given an `IO`, and whose outcome is sent, or thrown, back in.
"""

from collections.abc import Callable, Generator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from shapecall.events import Progress
from shapecall.wires.failures import Failure

if TYPE_CHECKING:
    from shapecall.transport.endpoint import Endpoint

T = TypeVar("T")
Job = Callable[[], Any]

CONNECT_TIMEOUT = 10.0
DRAIN_TIMEOUT = 0.05


class Head(NamedTuple):
    status: int
    headers: Mapping[str, str]
    """Looked up by lower-case name."""


class Line(Protocol):
    """One run's HTTP requests, one at a time. Every method may raise `Failure`."""

    def send(self, endpoint: "Endpoint", body: bytes, timeout: float) -> Any:
        """Post a request and give the `Head` of its response."""

    def read(self, timeout: float) -> Any:
        """Give the bytes that have arrived, waiting only if there are none; empty at the end."""

    def drain(self) -> Any:
        """Give a stream a moment to end, so that its connection can be used again."""

    def close(self) -> None:
        """Drop the response in progress, if any."""


class IO(Protocol):
    """What a generator can ask for. An async driver awaits what these methods return."""

    @property
    def line(self) -> Line: ...

    def sleep(self, seconds: float) -> Any: ...

    def call(self, job: Job) -> Any:
        """Run a quick callback, and await its result if need be."""

    def work(self, job: Job) -> Any:
        """Like `call`, for a job that may block."""

    def start(self, job: Job) -> Any:
        """Begin `work` without waiting; gives a handle for `join`."""

    def join(self, handle: Any) -> Any: ...


Steps = Generator[Callable[[IO], Any] | list[Progress], Any, T]


def timed_out() -> Failure:
    return Failure("timed out")


def broken(cause: Exception, is_final: bool) -> Failure:
    return Failure(
        f"connection failed: {str(cause) or type(cause).__name__}", retryable=not is_final
    )
