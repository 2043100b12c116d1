"""`extract_many`: one outcome for each input, with a bounded number of inputs held at a time.

`Batch` makes every decision and does no I/O; `on_threads` and `on_tasks` only start and wait.
A call keeps its place until its outcome has been collected, so at most `concurrency` answers
are ever paid for and not yet collected.
"""

import threading
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterable, Mapping
from contextvars import copy_context
from queue import SimpleQueue
from typing import Any, TypeVar

from shapecall.errors import ProviderError, ShapecallError, UnavailableError, UsageError, one_line
from shapecall.events import Result
from shapecall.files import File
from shapecall.loop.history import Input
from shapecall.loop.run import Options, Run
from shapecall.loop.target import Target, require_count
from shapecall.transport.pacing import Pace, PacedPolicy
from shapecall.transport.steps import Steps
from shapecall.transport.threads import in_thread, unpack
from shapecall.usage import total

T = TypeVar("T")

CONCURRENCY = 8
MAX_CONCURRENCY = 1000
READ_AHEAD = 16
"""Outcomes that may wait behind a slow one, as a multiple of the concurrency."""

_END: Any = object()


Outcome = Result[T] | ShapecallError


class ManyOptions(Options, total=False):
    concurrency: int | None
    rpm: float | None


class _Run(Run):
    """A validator's bug fails one input, with the tokens that it cost, and not the batch."""

    closed: threading.Event

    def _take_turn(self, *turn: Any) -> Steps[Any]:
        if self.closed.is_set():  # A thread cannot be cancelled, but it can leave its tools unrun.
            raise ShapecallError("The batch was closed.")
        return super()._take_turn(*turn)

    def steps(self) -> Steps[Result[Any]]:
        try:
            return (yield from super().steps())
        except ShapecallError:
            raise
        except Exception as cause:
            error = ShapecallError(f"{type(cause).__name__}: {one_line(str(cause), 400)}")
            error.messages, error.usage = self._history.messages, total(self._spent)
            raise error from cause


class Batch:
    def __init__(
        self, target: Target, pace: Pace, shape: Any, ordered: bool, options: ManyOptions
    ) -> None:
        self._options: dict[str, Any] = dict(options)
        concurrency, rpm = self._options.pop("concurrency", None), self._options.pop("rpm", None)
        if concurrency is None:  # The embedded server answers one request at a time.
            concurrency = 1 if target.is_embedded else CONCURRENCY
        require_count("concurrency", concurrency)
        if concurrency > MAX_CONCURRENCY:
            raise UsageError(f"concurrency must be at most {MAX_CONCURRENCY}, not {concurrency}.")
        if not (rpm is None or (isinstance(rpm, int | float) and rpm >= 0.001)):
            raise UsageError(f"rpm must be a positive number, not {rpm!r}.")
        for name in ("tools", "history"):  # Every run reads them, and they may be iterators.
            if isinstance(given := self._options.get(name), Iterable):
                self._options[name] = list(given)
        self._target, self._pace, self._shape, self._ordered = target, pace, shape, ordered
        self._concurrency: int = concurrency
        self._interval = 60 / rpm if rpm else 0.0
        self._waiting: dict[int, Outcome[Any]] = {}
        self._started = self._given = self.running = 0
        self.closed = threading.Event()
        # A bad shape or option is raised now, and not given as the error of every input.
        _Run(target, "a trial", shape, False, self._policy(), **self._options)

    @property
    def has_room(self) -> bool:
        return (
            self.running < self._concurrency and len(self._waiting) < self._concurrency * READ_AHEAD
        )

    def start(self, input: Input) -> Steps[tuple[int, Outcome[Any]]]:
        self._started += 1
        self.running += 1
        return self._steps(self._started - 1, input)

    def collect(self, index: int, outcome: Outcome[Any]) -> list[Any]:
        """What can be given to the caller now that this call has ended."""
        self.running -= 1
        if not self._ordered:
            return [(index, outcome)]
        self._waiting[index] = outcome
        ready = []
        while self._given in self._waiting:
            ready.append(self._waiting.pop(self._given))
            self._given += 1
        return ready

    def _policy(self) -> PacedPolicy:
        retries = self._target.settings.transport_retries
        return PacedPolicy(retries, self._pace, self._interval, self.closed)

    def _steps(self, index: int, input: Input | None) -> Steps[tuple[int, Any]]:
        policy = self._policy()
        outcome: Result[Any] | ShapecallError
        try:
            text = "" if input is None else input  # None would continue the history instead.
            run = _Run(self._target, text, self._shape, False, policy, **self._options)
            run.closed = self.closed
            outcome = yield from run.steps()
        except ShapecallError as error:
            outcome = error
            if type(error) is ProviderError and policy.is_unavailable:
                outcome = UnavailableError(str(error), error.status)
                vars(outcome).update(vars(error))
        if isinstance(outcome, Result) or outcome.usage.total_tokens:
            self._pace.answered()
        return index, outcome


def checked(inputs: Any, *kinds: type) -> Any:
    """Text is iterable too, and would cost a call for each letter; a data frame, each heading."""
    if hasattr(type(inputs), "columns"):
        raise UsageError("inputs is a whole table; pass one column of it.")
    if isinstance(inputs, str | bytes | File | Mapping) or not isinstance(inputs, kinds):
        raise UsageError(f"inputs must be an iterable of inputs, not {type(inputs).__name__}.")
    return inputs


def on_threads(
    batch: Batch, inputs: Iterable[Input], drive: Callable[[Steps[Any]], Iterable[Any]]
) -> Generator[Any, None, None]:
    """`inputs` is read on the caller's thread only. If it raises, the calls in flight end first."""
    jobs: SimpleQueue[Steps[Any] | None] = SimpleQueue()
    done: SimpleQueue[Any] = SimpleQueue()
    source, workers, has_more, fault = iter(inputs), 0, True, None

    def work() -> None:
        while steps := jobs.get():
            done.put((copy_context().run(deque, drive(steps), 1).pop(), None))

    try:
        while has_more or batch.running:
            if not (has_more and batch.has_room and done.empty()):
                yield from batch.collect(*unpack(done.get()))
                continue
            try:
                input = next(source, _END)
            except Exception as error:
                input, fault = _END, error
            if has_more := input is not _END:
                jobs.put(batch.start(input))
            if workers < batch.running:
                workers += 1
                in_thread(work, done.put)
    finally:
        batch.closed.set()
        for _ in range(workers):
            jobs.put(None)
    if fault:
        raise fault


async def on_tasks(
    batch: Batch,
    inputs: Iterable[Input] | AsyncIterable[Input],
    drive: Callable[[Steps[Any]], AsyncIterable[Any]],
) -> AsyncGenerator[Any, None]:
    """`inputs` is read by a task of its own, so a wait for it holds back no outcome."""
    import asyncio

    done: asyncio.Queue[asyncio.Task[Any]] = asyncio.Queue()
    room = asyncio.Event()

    async def work(steps: Steps[Any]) -> Any:
        return [event async for event in drive(steps)][-1]

    async def feed() -> None:
        async for input in inputs if isinstance(inputs, AsyncIterable) else _awaited(inputs):
            launch(work(batch.start(input)))
            while not batch.has_room:
                room.clear()
                await room.wait()

    def launch(job: Any) -> asyncio.Task[Any]:
        tasks.add(task := asyncio.create_task(job))
        task.add_done_callback(done.put_nowait)
        return task

    tasks: set[asyncio.Task[Any]] = set()
    feeder = launch(feed())
    try:
        while tasks:
            tasks.remove(task := await done.get())
            if task is not feeder:
                for outcome in batch.collect(*task.result()):
                    yield outcome
                room.set()
        feeder.result()
    finally:
        batch.closed.set()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _awaited(inputs: Iterable[T]) -> AsyncGenerator[T, None]:
    for input in inputs:
        yield input
