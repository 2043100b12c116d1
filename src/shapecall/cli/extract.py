"""`shapecall extract`: documents in, their values out. Stdout holds those or nothing."""

import argparse
import contextlib
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from shapecall.cli import exits, options, terminal

if TYPE_CHECKING:
    from decimal import Decimal

    from shapecall import Attempt, Model, Usage
    from shapecall.bulk.formats import Content

NAME = "extract"
SUMMARY = "read documents and give their values as JSON or CSV"
DESCRIPTION = """\
Read a document and print its value as JSON, or with -o read many into a table.
Exit code 0 means that every value is valid.

  shapecall extract invoice.txt --schema invoice.py:Invoice -m local:tiny
  shapecall extract --schema 'vendor, total float, due_date date?' < invoice.txt
  shapecall extract invoices/ --schema invoice.py:Invoice -o invoices.csv

A one-line schema is 'name type: description' for each field, with commas
between. Types: str (the default), int, float, bool, date, list[str], the
choices a|b|c, and {nested, fields}. A ? makes a field optional."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="*", metavar="PATH", help="files and folders (default, or -: standard input)"
    )
    parser.add_argument(
        "-s",
        "--schema",
        required=True,
        help="file.py:Class, a JSON Schema file, or a one-line schema",
    )
    parser.add_argument("-i", "--instructions", metavar="TEXT", help="guidance for the model")
    parser.add_argument(
        "--encoding", metavar="NAME", help="the text's encoding (default: detected)"
    )
    parser.add_argument(
        "--max-attempts",
        type=int,
        default=3,
        metavar="N",
        help="how many answers the model may give (default: %(default)s)",
    )
    group = parser.add_argument_group("many documents")
    group.add_argument(
        "-o", "--output", metavar="FILE", help="a .csv or .jsonl file, or - for stdout"
    )
    group.add_argument("--column", metavar="NAME", help="a table's column: one document a row")
    group.add_argument(
        "--overwrite", action="store_true", help="replace an output that this job did not write"
    )
    group.add_argument(
        "--concurrency", type=int, metavar="N", help="calls in flight (default: 8; local: 1)"
    )
    group.add_argument("--rpm", type=float, metavar="N", help="at most N requests a minute")
    group.add_argument(
        "--max-cost", type=dollars, metavar="USD", help="stop before this run spends more"
    )
    options.add_shared_arguments(parser)


def dollars(text: str) -> "Decimal":
    from decimal import Decimal

    if not 0 < float(text := text.removeprefix("$")) < float("inf"):
        raise ValueError(text)
    return Decimal(text)


def run(arguments: argparse.Namespace) -> int:
    from shapecall import UsageError
    from shapecall.cli import schemas

    is_unfed = sys.stdin is None or (not arguments.files and sys.stdin.isatty())
    arguments.files = arguments.files or ["-"]
    if is_unfed and "-" in arguments.files:
        raise UsageError("No input. Name a file, or pipe the text in.")
    if arguments.max_cost and arguments.output is None:
        raise UsageError("--max-cost needs -o.")
    asking = {
        "instructions": arguments.instructions,
        "max_attempts": arguments.max_attempts,
        # With no tools every turn is an attempt, so that is the only limit.
        "max_turns": arguments.max_attempts,
    }
    stdout = sys.stdout
    # A schema file is the user's code, and may print as it loads, validates or serialises.
    with contextlib.redirect_stdout(sys.stderr):
        shape = schemas.load_shape(arguments.schema)
        with options.open_model(arguments) as model:
            if arguments.output is not None:
                from shapecall.cli import bulk

                return bulk.run(arguments, model, shape, asking, stdout)
            value = _extract_one(arguments, model, shape, asking)
        text = schemas.to_json(shape, value, 2 if stdout and stdout.isatty() else None)
    terminal.print_json(text)
    return exits.OK


def _extract_one(
    arguments: argparse.Namespace, model: "Model", shape: Any, asking: dict[str, Any]
) -> Any:
    from shapecall import InvalidOutputError, ShapecallError

    try:
        result = model.run(_only_document(arguments, model), output=shape, **asking)
    except ShapecallError as error:
        if arguments.verbose:
            _show_failed(error.attempts if isinstance(error, InvalidOutputError) else [])
            _show_usage(error.usage)
        raise
    if arguments.verbose:
        _show_failed(result.attempts)
        terminal.note(f"attempt {len(result.attempts) + 1}: valid")
        terminal.note(f"repairs: {'; '.join(result.repairs) or 'none'}")
        _show_usage(result.usage)
    return result.output


def _only_document(arguments: argparse.Namespace, model: "Model") -> "Content":
    from itertools import islice

    from shapecall import UsageError
    from shapecall.bulk.sources import Sources, readable_by

    documents = list(islice(Sources(arguments.files, arguments.column, arguments.encoding), 2))
    if not documents:
        raise UsageError("There are no documents.")
    if len(documents) > 1:
        raise UsageError("There is more than one document: give -o FILE.csv, FILE.jsonl or -.")
    if isinstance(content := readable_by(model.name, documents[0]), UsageError):
        raise content
    return content


def _show_failed(attempts: Sequence["Attempt"]) -> None:
    for number, attempt in enumerate(attempts, 1):
        terminal.note(f"attempt {number}: {'; '.join(attempt.problems)}")
        terminal.note("  reply: " + attempt.reply.replace("\n", "\n  "))


def _show_usage(usage: "Usage") -> None:
    terminal.note(
        f"tokens: {usage.input_tokens} in, {usage.output_tokens} out, {usage.total_tokens} total"
    )
