"""Carries out a generator's steps on the running event loop, which nothing here blocks."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from inspect import isawaitable, iscoroutinefunction
from typing import Any, TypeVar

from shapecall.events import Progress
from shapecall.transport.steps import Job, Steps
from shapecall.transport.threads import Outcome, in_thread, unpack

T = TypeVar("T")


async def drive(steps: Steps[T]) -> AsyncGenerator[Progress | T, None]:
    """Yields the generator's events, then its result."""
    io = _IO()
    try:
        step = next(steps)
        while True:
            if isinstance(step, list):
                for event in step:
                    yield event
                step = next(steps)
                continue
            try:
                outcome = await step(io)
            except Exception as error:
                step = steps.throw(error)
            else:
                step = steps.send(outcome)
    except StopIteration as stop:
        result = stop.value
    finally:
        steps.close()
        for task in io.tasks:
            task.cancel()
    yield result


class _IO:
    def __init__(self) -> None:
        self.tasks: set[asyncio.Task[Any]] = set()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def call(self, job: Job) -> Any:
        return await settled(job())

    async def work(self, job: Job) -> Any:
        return await settled(job() if iscoroutinefunction(job) else unpack(await on_thread(job)))

    async def start(self, job: Job) -> asyncio.Task[Any]:
        self.tasks.add(task := asyncio.create_task(self.work(job)))
        return task

    async def join(self, handle: asyncio.Task[Any]) -> Any:
        self.tasks.remove(handle)
        return await handle


def on_thread(job: Job) -> asyncio.Future[Outcome]:
    loop = asyncio.get_running_loop()
    done: asyncio.Future[Outcome] = loop.create_future()

    def settle(outcome: Outcome) -> None:
        if not done.cancelled():
            done.set_result(outcome)

    def report(outcome: Outcome) -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(settle, outcome)

    in_thread(job, report)
    return done


async def settled(value: Any) -> Any:
    """The value, awaited if need be. Only the caller's own cancellation comes out as one."""
    try:
        return await value if isawaitable(value) else value
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise RuntimeError("something that it awaited was cancelled") from error
