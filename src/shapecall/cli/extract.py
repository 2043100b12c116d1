"""`shapecall extract`: a document in, its value out as JSON. Stdout holds that or nothing."""

import argparse
import contextlib
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from shapecall.cli import exits, options, terminal

if TYPE_CHECKING:
    from shapecall import Attempt, Usage

NAME = "extract"
SUMMARY = "read a document and print its value as JSON"
DESCRIPTION = """\
Read a document and print its value as JSON. Exit code 0 means it is valid.

  shapecall extract invoice.txt --schema invoice.py:Invoice -m local:tiny
  shapecall extract --schema 'vendor, total float, due_date date?' < invoice.txt

A one-line schema is 'name type: description' for each field, with commas
between. Types: str (the default), int, float, bool, date, list[str], the
choices a|b|c, and {nested, fields}. A ? makes a field optional."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", metavar="FILE", help="a text file (default, or -: standard input)"
    )
    parser.add_argument(
        "-s",
        "--schema",
        required=True,
        help="file.py:Class, a JSON Schema file, or a one-line schema",
    )
    parser.add_argument("-i", "--instructions", metavar="TEXT", help="guidance for the model")
    parser.add_argument("--encoding", metavar="NAME", help="FILE's encoding (default: detected)")
    parser.add_argument(
        "--max-attempts",
        type=int,
        default=3,
        metavar="N",
        help="how many answers the model may give (default: %(default)s)",
    )
    options.add_shared_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from shapecall import InvalidOutputError, ShapecallError
    from shapecall.cli import schemas

    indent = 2 if sys.stdout and sys.stdout.isatty() else None
    # A schema file is the user's code, and may print as it loads, validates or serialises.
    with contextlib.redirect_stdout(sys.stderr):
        shape = schemas.load_shape(arguments.schema)
        document = _read_document(arguments.file, arguments.encoding)
        with options.open_model(arguments) as model:
            try:
                result = model.run(
                    document,
                    output=shape,
                    instructions=arguments.instructions,
                    max_attempts=arguments.max_attempts,
                    # With no tools every turn is an attempt, so that is the only limit.
                    max_turns=arguments.max_attempts,
                )
            except ShapecallError as error:
                if arguments.verbose:
                    _show_failed(error.attempts if isinstance(error, InvalidOutputError) else [])
                    _show_usage(error.usage)
                raise
        text = schemas.to_json(shape, result.output, indent)
    if arguments.verbose:
        _show_failed(result.attempts)
        terminal.note(f"attempt {len(result.attempts) + 1}: valid")
        terminal.note(f"repairs: {'; '.join(result.repairs) or 'none'}")
        _show_usage(result.usage)
    terminal.print_json(text)
    return exits.OK


def _read_document(file: str | None, encoding: str | None) -> str:
    from pathlib import Path

    from shapecall import UsageError
    from shapecall.bulk.text import normalize, read_stream, read_text

    if file not in (None, "-"):
        return normalize(read_text(Path(str(file)), encoding))
    if sys.stdin is None or (file is None and sys.stdin.isatty()):
        raise UsageError("No input. Name a FILE, or pipe the text in.")
    return normalize(read_stream(sys.stdin.buffer, "standard input", encoding))


def _show_failed(attempts: Sequence["Attempt"]) -> None:
    for number, attempt in enumerate(attempts, 1):
        terminal.note(f"attempt {number}: {'; '.join(attempt.problems)}")
        terminal.note("  reply: " + attempt.reply.replace("\n", "\n  "))


def _show_usage(usage: "Usage") -> None:
    terminal.note(
        f"tokens: {usage.input_tokens} in, {usage.output_tokens} out, {usage.total_tokens} total"
    )
