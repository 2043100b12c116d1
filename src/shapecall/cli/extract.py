"""`shapecall extract`: documents in, their values out. Stdout holds those or nothing."""

import argparse
import contextlib
import sys
from typing import TYPE_CHECKING

from shapecall.cli import options

if TYPE_CHECKING:
    from decimal import Decimal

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
    group = parser.add_argument_group("checking values against the document")
    group.add_argument(
        "--grounded",
        action="store_true",
        help="refuse text, numbers and dates that do not occur in the document",
    )
    group.add_argument(
        "--date-order",
        type=str.upper,
        choices=("DMY", "MDY", "YMD"),
        metavar="ORDER",
        help="how grounded fields read 04/05/26: DMY, MDY or YMD",
    )
    group.add_argument(
        "--report", metavar="FILE.html", help="write a page of values beside their sources"
    )
    group = parser.add_argument_group("many documents")
    group.add_argument(
        "-o", "--output", metavar="FILE", help="a .csv or .jsonl file, or - for stdout"
    )
    group.add_argument("--column", metavar="NAME", help="a table's column: one document a row")
    group.add_argument(
        "--overwrite", action="store_true", help="replace an output or report of other origin"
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
    from shapecall.cli.extraction import Extraction

    if arguments.max_cost and arguments.output is None:
        raise UsageError("--max-cost needs -o.")
    stdout = sys.stdout
    # A schema file is the user's code, and may print as it loads, validates or serialises.
    with contextlib.redirect_stdout(sys.stderr), options.open_model(arguments) as model:
        extraction = Extraction(arguments, model, stdout)
        if arguments.output is None:
            from shapecall.cli import single

            return single.run(extraction, arguments.verbose)
        from shapecall.cli import bulk

        return bulk.run(extraction, arguments.max_cost)
