"""`shapecall extract -o`: a bulk job, with its progress and its summary on stderr."""

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, redirect_stdout
from itertools import islice
from time import monotonic
from typing import Any, TextIO

from shapecall import LimitError, Model, ProviderError
from shapecall.bulk import writers
from shapecall.bulk.cost import Budget
from shapecall.bulk.job import Job
from shapecall.bulk.journal import Journal, explained
from shapecall.bulk.ledger import Ledger
from shapecall.bulk.output import Output
from shapecall.bulk.report import Report
from shapecall.bulk.sources import Sources
from shapecall.cli import exits, terminal
from shapecall.errors import one_line

_FAILURES_SHOWN = 5


def run(
    arguments: argparse.Namespace,
    model: Model,
    shape: Any,
    options: dict[str, Any],
    sources: Sources,
    output: Output | None,
    report: Report | None,
    stdout: TextIO,
) -> int:
    budget = Budget(model.name, arguments.max_cost)
    options = {**options, "concurrency": arguments.concurrency, "rpm": arguments.rpm}
    journal_path = output.journal if output else None

    with explained(journal_path), ExitStack() as stack:
        job = stack.enter_context(closing(Job(model, shape, budget, options)))
        with _progress(job, "reading") as show:
            job.read(sources, show)
        if not job.ledger.total:
            raise sources.none_found()
        journal = stack.enter_context(closing(Journal(journal_path)))
        if output:
            output.check(journal)
        job.resume(journal)
        stop = _ask(job, journal, output, stdout)
        _summarise(job, sources, _FAILURES_SHOWN if output else None)
        is_current = _publish(job.ledger, journal, output, bool(stop)) if output else not stop
        # A report stays with the output that it describes.
        if report and (is_current or not report.path.exists()):
            report.write(job.ledger.rows, model.name)
            terminal.note(f"Wrote {report.path}.")
        if stop:
            if output:
                terminal.note("Run the same command again to carry on.")
            raise stop
        return exits.NO_VALUE if job.ledger.failures else exits.OK


def _ask(job: Job, journal: Journal, output: Output | None, stdout: TextIO) -> BaseException | None:
    """Gives what stopped the run, if anything did."""
    try:
        if output:
            with _progress(job, "extracting") as show:
                job.ask(journal, show, rows_at_stake=output.rows(journal) or 0)
        else:
            _to_stdout(job, journal, stdout)
    except (LimitError, ProviderError, KeyboardInterrupt) as stop:
        return stop
    return None


def _publish(ledger: Ledger, journal: Journal, output: Output, is_stopped: bool) -> bool:
    """A run that stopped gives what was paid for, but only if that is more than the file has."""
    if is_stopped and ((rows := output.rows(journal)) is None or ledger.values <= rows):
        terminal.note(f"{output.path} was not written.")
        return False
    output.publish(ledger, journal)
    part = ", which is incomplete" if is_stopped else ""
    failures = f"; the failures are in {output.failures}" if ledger.failures else ""
    terminal.note(f"Wrote {output.path}{part}{failures}.")
    return True


def _to_stdout(job: Job, journal: Journal, stdout: TextIO) -> None:
    """Each row goes out once those before it have. After a stop, so does all that was paid for."""
    position = 0

    def flush(past_gaps: bool = False) -> None:
        nonlocal position
        for row in job.ledger.rows(position):
            if not (row.value or row.failure or past_gaps):
                break
            position += 1
            if row.value:
                with redirect_stdout(stdout):
                    terminal.print_json(writers.json_line(row))

    def on_answer() -> None:
        flush()
        show()

    try:
        # On one terminal, a bar would be drawn over the rows.
        with _progress(job, "extracting", is_wanted=not (stdout and stdout.isatty())) as show:
            job.ask(journal, on_answer)
    finally:
        flush(past_gaps=True)


@contextmanager
def _progress(job: Job, stage: str, is_wanted: bool = True) -> Iterator[Callable[[], None]]:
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


def _summarise(job: Job, sources: Sources, failures_shown: int | None) -> None:
    ledger, usage = job.ledger, job.budget.usage
    _name_failures(ledger, failures_shown)
    counts = f"{ledger.values:,} of {ledger.total:,} documents extracted"
    if job.reused:
        counts += f" ({job.reused:,} from the journal)"
    counts += f", {ledger.failures:,} failed"
    if remaining := ledger.total - ledger.values - ledger.failures:
        counts += f", {remaining:,} to do"
    cost = f", about ${job.budget.spent:,.{2 if job.budget.spent >= 1 else 4}f}"
    cost = cost if job.budget.spent else ""
    terminal.note(
        f"{counts}. Tokens: {usage.input_tokens:,} in, {usage.output_tokens:,} out{cost}."
    )
    if left_out := sources.note_on_left_out():
        terminal.note(left_out)


def _name_failures(ledger: Ledger, limit: int | None) -> None:
    failed = ((row.source, row.failure) for row in ledger.rows() if row.failure)
    for source, failure in islice(failed, limit) if ledger.failures else ():
        name = "" if failure.message.startswith(f"{source} is ") else f"{one_line(source, 300)}: "
        terminal.note(f"failed: {name}{one_line(failure.message, 300)}")
    if limit and ledger.failures > limit:
        terminal.note(f"... and {ledger.failures - limit:,} more.")
