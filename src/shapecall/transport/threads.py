"""Runs a job on another thread, at once.

Not an executor: those have a cap, so a stuck tool would hold up others, and they are joined at
exit, so it would hold up Ctrl-C.
"""

import contextvars
import os
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any

from shapecall.transport.steps import Job

Outcome = tuple[Any, BaseException | None]
_Inbox = SimpleQueue[tuple[contextvars.Context, Job, Callable[[Outcome], object]]]

_IDLE_SECONDS = 1.0
_idle: list[_Inbox] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def in_thread(job: Job, report: Callable[[Outcome], object]) -> None:
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_work, args=(inbox,), name="shapecall", daemon=True).start()
    inbox.put((contextvars.copy_context(), job, report))


def unpack(outcome: Outcome) -> Any:
    value, error = outcome
    if error is not None:
        raise error
    return value


def _work(inbox: _Inbox) -> None:
    while True:
        try:
            context, job, report = inbox.get(timeout=_IDLE_SECONDS)
        except Empty:
            try:
                return _idle.remove(inbox)
            except ValueError:  # just taken, so a job is on its way
                continue
        try:
            outcome: Outcome = (context.run(job), None)
        except BaseException as error:
            outcome = (None, error)
        _idle.append(inbox)
        report(outcome)
