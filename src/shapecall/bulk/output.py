"""A job's files. Each appears whole or not at all, and replaces only what the job itself wrote."""

import hashlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TextIO

from shapecall import UsageError
from shapecall.bulk import jsonlines
from shapecall.bulk.journal import Journal
from shapecall.bulk.ledger import Ledger
from shapecall.bulk.paths import destination, drafted, identity, refuse_input, require_regular
from shapecall.bulk.spreadsheet import write_csv

_JOURNAL, _FAILURES = ".journal.sqlite", ".failures.jsonl"
_SIDE_FILES = (_JOURNAL, f"{_JOURNAL}-wal", f"{_JOURNAL}-journal", _FAILURES)


class Output:
    def __init__(self, name: str, overwrite: bool, schema: dict[str, Any]) -> None:
        if Path(name).suffix.lower() not in (".csv", ".jsonl", ".ndjson"):
            raise UsageError(f"-o must end in .csv or .jsonl, or be - for stdout, not {name!r}.")
        self._is_csv = Path(name).suffix.lower() == ".csv"
        self._overwrite, self._schema = overwrite, schema
        self.path = destination(name)
        self.journal = Path(f"{self.path}{_JOURNAL}")
        self.failures = Path(f"{self.path}{_FAILURES}")
        require_regular(self.journal)
        require_regular(self.failures)

    def check_new(self, inputs: Iterable[str | int]) -> None:
        """Raises if a first run would replace what it must not. Comes before a journal is made."""
        if not os.path.exists(self.journal):
            refuse_input(self.path, inputs)
            self.check(None)

    def check(self, journal: Journal | None) -> None:
        """Raises if a file that the job would replace is not the job's own."""
        for role, path in (("output", self.path), ("failures", self.failures)):
            if not self._overwrite and _rows_in(path, role, journal) is None:
                raise UsageError(
                    f"{path} was not written by this job, or has been edited since."
                    " Move it, or give --overwrite to replace it."
                )

    def rows(self, journal: Journal) -> int | None:
        """How many the file holds, if the job wrote it."""
        return _rows_in(self.path, "output", journal)

    def publish(self, ledger: Ledger, journal: Journal) -> None:
        def write_values(file: TextIO) -> None:
            if self._is_csv:
                write_csv(file, ledger.rows, self._schema)
            else:
                jsonlines.write_values(file, ledger.rows())

        def write_failures(file: TextIO) -> None:
            jsonlines.write_failures(file, ledger.rows())

        def place(path: Path, role: str, write: Callable[[TextIO], None]) -> None:
            # One name will do under the journal's lock, and clears up after a run that was killed.
            draft = path.with_name(f".{path.name}.draft")
            with drafted(path, draft, write):
                journal.record(role, _digest(draft), ledger.values)
                self.check(journal)  # It may have been edited during the run.

        try:
            # Failures first: an output with rows missing is never there without the reason.
            if ledger.failures:
                place(self.failures, "failures", write_failures)
            place(self.path, "output", write_values)
            if not ledger.failures:
                self.failures.unlink(missing_ok=True)
        except OSError as error:
            raise UsageError(
                f"Cannot write {self.path}: {error.strerror}."
                " The results are saved; run the same command again to write them."
            ) from None


def own_files(*files: str | Path | int) -> Callable[[str], bool]:
    """A test for these files under any name, and for what any job keeps beside its output."""
    known = set(map(identity, files)) - {None}
    return lambda path: path.endswith(_SIDE_FILES) or identity(path) in known


def _rows_in(path: Path, role: str, journal: Journal | None) -> int | None:
    """0 if there is no file, and None if it is not as the job wrote it."""
    try:
        return journal.rows_in(role, _digest(path)) if path.stat() and journal else None
    except FileNotFoundError:
        return 0
    except OSError:
        return None


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
