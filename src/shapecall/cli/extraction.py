"""What `shapecall extract` was asked to do, checked before any model is called."""

import argparse
import os
import sys
from contextlib import redirect_stdout
from typing import Any, TextIO

from shapecall import Model, UsageError, ground_all
from shapecall.bulk.output import Output, own_files
from shapecall.bulk.report import Report, is_report
from shapecall.bulk.sources import STANDARD_INPUT, Sources
from shapecall.bulk.values import Values
from shapecall.cli import schemas, terminal

_STDIN, _STDOUT, _STDERR = range(3)


class Extraction:
    def __init__(self, arguments: argparse.Namespace, model: Model, stdout: TextIO) -> None:
        self.model, self._stdout = model, stdout
        self.is_on_terminal = bool(stdout and stdout.isatty())
        self.asking = _pick(arguments, "instructions", "date_order", "max_attempts")
        self.pace = _pick(arguments, "concurrency", "rpm")
        shape = schemas.load_shape(arguments.schema)
        shape = ground_all(shape) if arguments.grounded else shape
        # Raises for a bad shape or option.
        model.extract_many(shape, (), **self.asking, **self.pace).close()
        self.values = Values(shape, arguments.date_order)
        if arguments.date_order and not self.values.is_grounded:
            raise UsageError("--date-order is for grounded fields: give --grounded too.")
        self.sources, self.output, self.report = _files(arguments, self.values)

    def print_json(self, text: str) -> None:
        with redirect_stdout(self._stdout):
            terminal.print_json(text)


def _pick(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in names}


def _files(
    arguments: argparse.Namespace, values: Values
) -> tuple[Sources, Output | None, Report | None]:
    """What is read and what is written. No file is both."""
    paths, schema_file = arguments.files or [STANDARD_INPUT], schemas.file_of(arguments.schema)
    if STANDARD_INPUT in paths and (not sys.stdin or (sys.stdin.isatty() and not arguments.files)):
        raise UsageError("No input. Name a file, or pipe the text in.")
    output = report = None
    own: list[str | int] = [schema_file, _STDOUT, _STDERR]
    if arguments.output not in (None, "-"):
        output = Output(arguments.output, arguments.overwrite, values.output_schema())
        # Until a job has run, a table in the output's place may be one that --column is to read.
        if os.path.exists(output.journal) or not arguments.column:
            own.append(str(output.path))
    is_own = own_files(*own)
    sources = Sources(
        paths, arguments.column, arguments.encoding, lambda path: is_own(path) or is_report(path)
    )
    inputs: list[str | int] = [*sources.files, schema_file, _STDIN]
    if output:
        output.check_new([*paths, *inputs])
    if arguments.report is not None:
        report = Report(arguments.report, arguments.overwrite, inputs)
    return sources, output, report
