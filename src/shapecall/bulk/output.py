"""A job's files. Each appears whole or not at all, and replaces only what the job itself wrote."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from shapecall import UsageError
from shapecall.bulk import writers
from shapecall.bulk.journal import Journal
from shapecall.bulk.ledger import Ledger

_JOURNAL, _FAILURES = ".journal.sqlite", ".failures.jsonl"
_SIDE_FILES = (_JOURNAL, f"{_JOURNAL}-wal", f"{_JOURNAL}-journal", _FAILURES)
_WRITERS = {
    ".csv": writers.write_csv,
    ".jsonl": writers.write_json_lines,
    ".ndjson": writers.write_json_lines,
}


class Output:
    def __init__(self, name: str, overwrite: bool) -> None:
        if Path(name).suffix.lower() not in _WRITERS:
            raise UsageError(f"-o must end in .csv or .jsonl, or be - for stdout, not {name!r}.")
        self._write = _WRITERS[Path(name).suffix.lower()]
        self._overwrite = overwrite
        self.path = destination(name)
        self.journal = Path(f"{self.path}{_JOURNAL}")
        self.failures = Path(f"{self.path}{_FAILURES}")
        _require_regular(self.journal)
        _require_regular(self.failures)

    def check_new(self, inputs: Iterable[str | int]) -> None:
        """Raises if a first run would replace what it must not. Comes before a journal is made."""
        if not self.journal.exists():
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
        def place(path: Path, role: str, write: Callable[[TextIO, writers.Rows], None]) -> None:
            # One name will do under the journal's lock, and clears up after a run that was killed.
            draft = path.with_name(f".{path.name}.draft")
            with drafted(path, draft, lambda file: write(file, ledger.rows)):
                journal.record(role, _digest(draft), ledger.values)
                self.check(journal)  # It may have been edited during the run.

        try:
            # Failures first: an output with rows missing is never there without the reason.
            if ledger.failures:
                place(self.failures, "failures", writers.write_failures)
            place(self.path, "output", self._write)
            if not ledger.failures:
                self.failures.unlink(missing_ok=True)
        except OSError as error:
            raise UsageError(
                f"Cannot write {self.path}: {error.strerror}."
                " The results are saved; run the same command again to write them."
            ) from None


def destination(name: str) -> Path:
    """A link is written through, so all names for one file lead to one path."""
    path = Path(os.path.realpath(name) if os.path.islink(name) else name)
    if not os.path.isdir(path.parent):
        raise UsageError(f"Cannot write {name}: there is no folder {path.parent}.")
    if not os.access(path.parent, os.W_OK):
        raise UsageError(f"Cannot write {name}: the folder {path.parent} is read-only.")
    _require_regular(path)
    return path


def refuse_input(path: Path, inputs: Iterable[str | int]) -> None:
    if (existing := identity(path)) and existing in map(identity, inputs):
        raise UsageError(f"{path} is both an input and an output.")


@contextmanager
def drafted(path: Path, draft: Path, write: Callable[[TextIO], None]) -> Iterator[None]:
    """Writes `draft`, runs the block, and then, unless that raises, moves it to `path`."""
    try:
        draft.unlink(missing_ok=True)
        with draft.open("x", encoding="utf-8", newline="") as file:
            with suppress(OSError):
                shutil.copymode(path, draft)
            write(file)
            file.flush()
            os.fsync(file.fileno())
        yield
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def own_files(*files: str | Path | int) -> Callable[[str], bool]:
    """A test for these files under any name, and for what any job keeps beside its output."""
    known = set(map(identity, files)) - {None}
    return lambda path: path.endswith(_SIDE_FILES) or identity(path) in known


def identity(file: str | Path | int) -> tuple[int, int] | None:
    try:
        facts = os.stat(file)
    except (OSError, ValueError):
        return None
    return facts.st_dev, facts.st_ino


def _require_regular(path: Path) -> None:
    if os.path.lexists(path) and not os.path.isfile(path):
        raise UsageError(f"Cannot write {path}: it is not a regular file.")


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
