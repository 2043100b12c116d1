"""Runs a job on a thread of its own."""

import contextvars
import threading
from collections.abc import Callable
from typing import Any

from shapecall.transport.steps import Job

Outcome = tuple[Any, BaseException | None]


def in_thread(job: Job, report: Callable[[Outcome], object]) -> None:
    """A daemon thread and no pool: a stuck tool holds up neither other calls nor Ctrl-C."""

    def work() -> None:
        try:
            outcome: Outcome = (job(), None)
        except BaseException as error:
            outcome = (None, error)
        report(outcome)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()


def unpack(outcome: Outcome) -> Any:
    value, error = outcome
    if error is not None:
        raise error
    return value
