"""How a bulk job is going, and how it went, on stderr."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from time import monotonic

from shapecall.bulk.job import Job
from shapecall.bulk.ledger import Ledger
from shapecall.bulk.sources import Sources
from shapecall.cli import terminal
from shapecall.errors import one_line


@contextmanager
def progress(job: Job, stage: str, is_wanted: bool = True) -> Iterator[Callable[[], None]]:
    """Gives the function that brings the bar up to date."""
    if not (is_wanted and sys.stderr and sys.stderr.isatty()):
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeRemainingColumn

    ledger, started = job.ledger, monotonic()
    before = ledger.values + ledger.failures
    columns = (stage, BarColumn(20), TimeRemainingColumn(), "{task.description}")

    def show() -> None:
        if stage == "reading":
            bar.update(task, description=f"{ledger.total:,} documents")
            return
        done = ledger.values + ledger.failures
        rate = (done - before) / max(monotonic() - started, 0.001)
        facts = f"left, {done:,}/{ledger.total:,}, {rate:,.1f}/s, {ledger.failures:,} failed"
        facts += f", {job.budget.usage.total_tokens:,} tokens"
        bar.update(task, total=ledger.total, completed=done, description=facts)

    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None, completed=before)
        show()
        yield show


def summarise(job: Job, sources: Sources, failures_shown: int | None) -> None:
    ledger, usage, spent = job.ledger, job.budget.usage, job.budget.spent
    if ledger.failures:
        _name_failures(ledger, failures_shown)
    counts = f"{ledger.values:,} of {ledger.total:,} documents extracted"
    if job.reused:
        counts += f" ({job.reused:,} from the journal)"
    counts += f", {ledger.failures:,} failed"
    if remaining := ledger.total - ledger.values - ledger.failures:
        counts += f", {remaining:,} to do"
    cost = f", about ${spent:,.{2 if spent >= 1 else 4}f}" if spent else ""
    terminal.note(
        f"{counts}. Tokens: {usage.input_tokens:,} in, {usage.output_tokens:,} out{cost}."
    )
    if left_out := sources.note_on_left_out():
        terminal.note(left_out)


def _name_failures(ledger: Ledger, limit: int | None) -> None:
    failed = ((row.source, row.failure) for row in ledger.rows() if row.failure)
    for source, failure in islice(failed, limit):
        name = "" if failure.message.startswith(f"{source} is ") else f"{one_line(source, 300)}: "
        terminal.note(f"failed: {name}{one_line(failure.message, 300)}")
    if limit and ledger.failures > limit:
        terminal.note(f"... and {ledger.failures - limit:,} more.")
