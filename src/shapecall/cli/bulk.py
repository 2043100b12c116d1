"""`shapecall extract -o`: a bulk job, with its progress and its summary on stderr."""

import argparse
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, redirect_stdout
from itertools import islice
from time import monotonic
from typing import Any, TextIO

from shapecall import LimitError, Model, UsageError
from shapecall.bulk import writers
from shapecall.bulk.cost import Budget
from shapecall.bulk.job import Job
from shapecall.bulk.journal import Journal, explained
from shapecall.bulk.ledger import Ledger
from shapecall.bulk.output import Output, own_files
from shapecall.bulk.sources import Sources
from shapecall.cli import exits, schemas, terminal
from shapecall.errors import one_line

_FAILURES_SHOWN = 5


def run(
    arguments: argparse.Namespace, model: Model, shape: Any, options: dict[str, Any], stdout: TextIO
) -> int:
    schema_file = schemas.file_of(arguments.schema)
    output = None
    if arguments.output != "-":
        inputs = [*arguments.files, schema_file]
        output = Output(arguments.output, arguments.overwrite, inputs)
    is_own = own_files(schema_file, 1, 2, output.path if output else "")
    sources = Sources(arguments.files, arguments.column, arguments.encoding, is_own)
    budget = Budget(model.name, arguments.max_cost)
    options = {**options, "concurrency": arguments.concurrency, "rpm": arguments.rpm}
    journal_path = output.journal if output else None

    with explained(journal_path), ExitStack() as stack:
        job = stack.enter_context(closing(Job(model, shape, budget, options)))
        with _progress(job, "reading") as show:
            job.read(sources, show)
        if not job.ledger.total:
            raise UsageError(f"There are no documents. {_left_out(sources.left_out)}".strip())
        journal = stack.enter_context(closing(Journal(journal_path)))
        if output:
            output.check(journal)
        job.resume(journal)
        is_written = False
        try:
            if output:
                is_written = _to_file(job, journal, output)
            else:
                _to_stdout(job, journal, stdout)
        except LimitError:
            if output and (rows := output.rows(journal)) is not None and job.ledger.values > rows:
                output.publish(job.ledger, journal)
                is_written = True
            raise
        finally:
            if not isinstance(sys.exception(), BrokenPipeError):
                _summarise(job, sources.left_out, output, is_written)
        return exits.NO_VALUE if job.ledger.failures else exits.OK


def _to_file(job: Job, journal: Journal, output: Output) -> bool:
    with _progress(job, "extracting") as show:
        job.ask(journal, show, rows_at_stake=output.rows(journal) or 0)
    output.publish(job.ledger, journal)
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

    def report() -> None:
        flush()
        show()

    try:
        # On one terminal, a bar would be drawn over the rows.
        with _progress(job, "extracting", is_wanted=not (stdout and stdout.isatty())) as show:
            job.ask(journal, report)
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


def _summarise(job: Job, left_out: Counter[str], output: Output | None, is_written: bool) -> None:
    ledger, usage = job.ledger, job.budget.usage
    _name_failures(ledger, _FAILURES_SHOWN if output else None)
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
    if +left_out:
        terminal.note(_left_out(left_out))
    if output and is_written:
        failures = f"; the failures are in {output.failures}" if ledger.failures else ""
        terminal.note(f"Wrote {output.path}{failures}.")
    if output and (remaining or not is_written):
        unwritten = "" if is_written else f"{output.path} was not written. "
        terminal.note(f"{unwritten}Run the same command again to carry on.")


def _name_failures(ledger: Ledger, limit: int | None) -> None:
    failed = ((row.source, row.failure) for row in ledger.rows() if row.failure)
    for source, failure in islice(failed, limit) if ledger.failures else ():
        terminal.note(f"failed: {one_line(source, 300)}: {one_line(failure.message, 300)}")
    if limit and ledger.failures > limit:
        terminal.note(f"... and {ledger.failures - limit:,} more.")


def _left_out(counts: Counter[str]) -> str:
    listed = ", ".join(f"{count:,} {reason}" for reason, count in (+counts).items())
    return f"Left out: {listed}." if listed else ""
