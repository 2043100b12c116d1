"""`shapecall extract -o`: a bulk job, from reading its documents to writing its files."""

from contextlib import ExitStack, closing
from decimal import Decimal

from shapecall import LimitError, ProviderError
from shapecall.bulk.cost import Budget
from shapecall.bulk.job import Job
from shapecall.bulk.journal import Journal, explained
from shapecall.bulk.jsonlines import json_line
from shapecall.bulk.ledger import Ledger
from shapecall.bulk.output import Output
from shapecall.cli import exits, terminal
from shapecall.cli.extraction import Extraction
from shapecall.cli.progress import progress, summarise

_FAILURES_SHOWN = 5


def run(extraction: Extraction, max_cost: Decimal | None) -> int:
    model, output, report = extraction.model, extraction.output, extraction.report
    budget = Budget(model.name, max_cost)
    journal_path = output.journal if output else None

    with explained(journal_path), ExitStack() as stack:
        job = Job(model, extraction.values, budget, extraction.asking | extraction.pace)
        stack.callback(job.close)
        with progress(job, "reading") as show:
            job.read(extraction.sources, show)
        if not job.ledger.total:
            raise extraction.sources.none_found()
        journal = stack.enter_context(closing(Journal(journal_path)))
        if output:
            output.check(journal)
        job.resume(journal)
        stop = _ask(job, journal, extraction)
        summarise(job, extraction.sources, _FAILURES_SHOWN if output else None)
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


def _ask(job: Job, journal: Journal, extraction: Extraction) -> BaseException | None:
    """Gives what stopped the run, if anything did."""
    try:
        if output := extraction.output:
            with progress(job, "extracting") as show:
                job.ask(journal, show, rows_at_stake=output.rows(journal) or 0)
        else:
            _to_stdout(job, journal, extraction)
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


def _to_stdout(job: Job, journal: Journal, extraction: Extraction) -> None:
    """Each row goes out once those before it have. After a stop, so does all that was paid for."""
    position = 0

    def flush(past_gaps: bool = False) -> None:
        nonlocal position
        for row in job.ledger.rows(position):
            if not (row.value or row.failure or past_gaps):
                break
            position += 1
            if row.value:
                extraction.print_json(json_line(row))

    def on_answer() -> None:
        flush()
        show()

    try:
        # On one terminal, a bar would be drawn over the rows.
        with progress(job, "extracting", is_wanted=not extraction.is_on_terminal) as show:
            job.ask(journal, on_answer)
    finally:
        flush(past_gaps=True)
