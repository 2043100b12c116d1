"""Finds the task: the argument, else piped text. An input that is merely open holds nothing up."""

import argparse
import os
import select
import sys

from shapecall import UsageError
from shapecall.cli import terminal


def read_task(arguments: argparse.Namespace) -> str | None:
    if arguments.task not in (None, "-"):
        if not arguments.task.strip():
            raise UsageError("The task is empty.")
        if _has_waiting_input():
            terminal.note("Standard input is not read when the task is an argument.")
        return os.fsencode(arguments.task).decode(errors="replace")
    # --continue needs no task, so a pipe that a caller merely left open must not hold it up.
    if not _has_piped_input(1 if arguments.resume and not arguments.task else None):
        return None
    from shapecall.bulk.text import read_stream

    return read_stream(sys.stdin.buffer, "standard input").strip()


def _has_waiting_input() -> bool:
    """Found without reading it: it may be the caller's own, as in a `while read` loop."""
    import fcntl
    import termios

    try:
        return not os.isatty(0) and any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))
    except OSError:
        return False


def _has_piped_input(patience: float | None) -> bool:
    if sys.stdin is None or sys.stdin.isatty():
        return False
    try:
        is_ready = select.select([sys.stdin], [], [], patience)[0]
        return bool(is_ready and sys.stdin.buffer.peek(1))  # type: ignore[union-attr]
    except OSError:  # nohup leaves an input that cannot be read
        return False
