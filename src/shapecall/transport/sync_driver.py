"""Carries out a generator's steps, blocking."""

import time
from collections.abc import Awaitable, Generator
from inspect import isawaitable
from queue import SimpleQueue
from typing import Any, TypeVar

from shapecall.events import Progress
from shapecall.transport.steps import Job, Line, Steps
from shapecall.transport.threads import Outcome, in_thread, unpack

T = TypeVar("T")


def drive(steps: Steps[T], line: Line) -> Generator[Progress | T, None, None]:
    """Yields the generator's events, then its result."""
    io = _IO(line)
    try:
        step = next(steps)
        while True:
            if isinstance(step, list):
                yield from step
                step = next(steps)
                continue
            try:
                outcome = step(io)
            except Exception as error:
                step = steps.throw(error)
            else:
                step = steps.send(outcome)
    except StopIteration as stop:
        result = stop.value
    finally:
        line.close()
    yield result


class _IO:
    def __init__(self, line: Line) -> None:
        self.line = line

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def call(self, job: Job) -> Any:
        if (value := job()) is None or not isawaitable(value):
            return value
        # On another thread, since this one may have an event loop running already.
        return self.join(self.start(lambda: _finish(value)))

    work = call

    def start(self, job: Job) -> SimpleQueue[Outcome]:
        handle: SimpleQueue[Outcome] = SimpleQueue()
        in_thread(lambda: self.call(job), handle.put)
        return handle

    def join(self, handle: SimpleQueue[Outcome]) -> Any:
        return unpack(handle.get())


def _finish(awaitable: Awaitable[T]) -> T:
    import asyncio

    async def wait() -> T:
        return await awaitable

    return asyncio.run(wait())
