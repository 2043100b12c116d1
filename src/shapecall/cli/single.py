"""`shapecall extract` without -o: one document, and its value on stdout."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from shapecall import Attempt, InvalidOutputError, Result, ShapecallError, Usage, UsageError
from shapecall.bulk.ledger import Row, failure_of
from shapecall.bulk.sources import Document, Sources, content_for
from shapecall.cli import exits, terminal
from shapecall.cli.extraction import Extraction


def run(extraction: Extraction, verbose: bool) -> int:
    model, values, report = extraction.model, extraction.values, extraction.report
    document = _only_document(extraction.sources)
    text = document.content if isinstance(document.content, str) else None
    try:
        content = content_for(model.name, values.is_grounded, document)
        if isinstance(content, UsageError):
            raise content
        result = model.run(content, output=values.shape, **extraction.asking)
    except ShapecallError as error:
        if verbose:
            _show_failed(error.attempts if isinstance(error, InvalidOutputError) else [])
            _show_usage(error.usage)
        if report:
            failed = Row(document.source, text, None, {}, failure_of(error))
            report.write(lambda: [failed], model.name)
        raise
    if verbose:
        _show_valid(result)
    value = values.to_json(result.output, 2 if extraction.is_on_terminal else None)
    try:
        extraction.print_json(value)
    finally:  # Neither is lost because the other cannot be written.
        if report:
            row = Row(document.source, text, value, result.spans, None)
            report.write(lambda: [row], model.name)
    return exits.OK


def _only_document(sources: Sources) -> Document:
    documents = list(islice(sources, 2))
    if not documents:
        raise sources.none_found()
    if len(documents) > 1:
        raise UsageError("There is more than one document: give -o FILE.csv, FILE.jsonl or -.")
    return documents[0]


def _show_valid(result: Result[Any]) -> None:
    _show_failed(result.attempts)
    terminal.note(f"attempt {len(result.attempts) + 1}: valid")
    terminal.note(f"repairs: {'; '.join(result.repairs) or 'none'}")
    _show_usage(result.usage)


def _show_failed(attempts: Sequence[Attempt]) -> None:
    for number, attempt in enumerate(attempts, 1):
        terminal.note(f"attempt {number}: {'; '.join(attempt.problems)}")
        terminal.note("  reply: " + attempt.reply.replace("\n", "\n  "))


def _show_usage(usage: Usage) -> None:
    terminal.note(
        f"tokens: {usage.input_tokens} in, {usage.output_tokens} out, {usage.total_tokens} total"
    )
