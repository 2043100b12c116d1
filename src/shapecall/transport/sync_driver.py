"""Carries out a generator's steps, blocking."""

import time
from collections.abc import Generator
from inspect import isawaitable
from queue import SimpleQueue
from typing import Any, TypeVar

from shapecall.events import Progress
from shapecall.transport.steps import Job, Steps
from shapecall.transport.threads import Outcome, in_thread, unpack

T = TypeVar("T")


def drive(steps: Steps[T]) -> Generator[Progress | T, None, None]:
    """Yields the generator's events, then its result."""
    try:
        step = next(steps)
        while True:
            if isinstance(step, list):
                yield from step
                step = next(steps)
                continue
            try:
                outcome = step(_IO)
            except Exception as error:
                step = steps.throw(error)
            else:
                step = steps.send(outcome)
    except StopIteration as stop:
        result = stop.value
    finally:
        steps.close()
    yield result


class _Blocking:
    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def call(self, job: Job) -> Any:
        if isinstance(value := job(), str) or not isawaitable(value):
            return value
        from shapecall.transport.side_loop import wait_for

        return wait_for(value)

    work = call

    def start(self, job: Job) -> SimpleQueue[Outcome]:
        handle: SimpleQueue[Outcome] = SimpleQueue()
        in_thread(lambda: self.call(job), handle.put)
        return handle

    def join(self, handle: SimpleQueue[Outcome]) -> Any:
        return unpack(handle.get())


_IO = _Blocking()
