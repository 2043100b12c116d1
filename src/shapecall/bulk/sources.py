"""From the paths that a user names to documents, in a fixed order.

Everything under those paths ends as a document, a named problem or a count in `left_out`.
"""

import io
import os
import stat
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import BinaryIO, NamedTuple

from shapecall import UsageError
from shapecall.bulk.formats import MAX_MEGABYTES, Content, as_document, read_content
from shapecall.bulk.tables import Table, is_table
from shapecall.bulk.text import check_encoding, read_bytes

STANDARD_INPUT = "-"

_PIPED_TABLE_MEGABYTES = 1000
_HIDDEN_PREFIXES = (".", "~$")
_HIDDEN_NAMES = {"thumbs.db", "desktop.ini", "__macosx", "__pycache__"}


class Document(NamedTuple):
    source: str
    content: Content | UsageError
    path: str | None = None
    """Where an image or scan can be read again."""
    original: str | None = None
    """The text as the user has it, in a file or a cell. HTML and PDF have none."""


class Sources:
    def __init__(
        self,
        paths: Sequence[str],
        column: str | None = None,
        encoding: str | None = None,
        is_own: Callable[[str], bool] = lambda path: False,
    ) -> None:
        check_encoding(encoding)
        if column is not None and not column.strip():
            raise UsageError("--column is empty.")
        self._column, self._encoding, self._is_own = column, encoding, is_own
        self._named = dict.fromkeys(paths)
        self.left_out: Counter[str] = Counter()
        self.files = list(dict.fromkeys(file for path in self._named for file in self._list(path)))
        # With no table in sight, --column must mean the named files, whatever their endings.
        self._has_tables = any(map(is_table, self.files))
        if column and not self._has_tables and self._named.keys().isdisjoint(self.files):
            raise UsageError("--column is for CSV, Excel and JSON Lines files, and there is none.")

    def __iter__(self) -> Iterator[Document]:
        """A fault of the only file is raised. One of several is that file's problem."""
        for path in self.files:
            name = "standard input" if path == STANDARD_INPUT else display(path)
            try:
                yield from self._read(path, name)
            except (UsageError, OSError) as error:
                if isinstance(error, OSError):
                    error = UsageError(f"Cannot read {name}: {error.strerror}.")
                if [path] == list(self._named) and (self._column or is_table(path)):
                    raise error from None
                yield Document(name, error)

    def note_on_left_out(self) -> str:
        listed = ", ".join(f"{count:,} {reason}" for reason, count in (+self.left_out).items())
        return f"Left out: {listed}." if listed else ""

    def none_found(self) -> UsageError:
        return UsageError(f"There are no documents. {self.note_on_left_out()}".strip())

    def _list(self, path: str) -> Iterator[str]:
        try:
            is_folder = path != STANDARD_INPUT and stat.S_ISDIR(os.stat(path).st_mode)
        except OSError as error:
            raise UsageError(f"Cannot read {display(path)}: {error.strerror}.") from None
        if is_folder:
            yield from self._walk(path)
        elif path != STANDARD_INPUT and self._is_own(path):  # as `invoices/*` names them
            self.left_out["files of this job"] += 1
        else:
            yield path

    def _walk(self, folder: str) -> Iterator[str]:
        root = os.path.join(os.path.realpath(folder), "")
        pending = [folder]
        while pending:
            path = pending.pop()
            try:
                entries = sorted(os.scandir(path), key=lambda entry: entry.name, reverse=True)
            except OSError:  # A file, or a folder that will fail again, by name, when it is read.
                yield path.removeprefix(f".{os.sep}") if path != f".{os.sep}-" else path
                continue
            for entry in entries:
                if reason := self._reason_to_leave(entry, root):
                    self.left_out[reason] += 1
                else:
                    pending.append(entry.path)

    def _reason_to_leave(self, entry: os.DirEntry[str], root: str) -> str | None:
        if _is_hidden(entry.name):
            return "hidden entries"
        if entry.is_symlink():
            target = os.path.realpath(entry)
            if not os.path.join(target, "").startswith(root):
                return "links that lead outside"
            if any(map(_is_hidden, target.removeprefix(root).split(os.sep))):
                return "hidden entries"
            if os.path.isdir(target):
                return "links to folders that are read anyway"
            if not os.path.exists(target):
                return None
        if not (entry.is_file() or entry.is_dir()):  # Reading a pipe could wait for ever.
            return "pipes and devices"
        return "files of this job" if self._is_own(entry.path) else None

    def _read(self, path: str, name: str) -> Iterator[Document]:
        with _open(path) as file:
            if self._column and (is_table(path) or (path in self._named and not self._has_tables)):
                if not file.seekable():
                    file = io.BytesIO(read_bytes(file, name, _PIPED_TABLE_MEGABYTES))
                table = Table(name, display(self._column), self.left_out)
                for place, cell in table.cells(file, self._encoding):
                    yield _row(f"{name}:{place}", cell)
            elif is_table(path):
                raise UsageError(
                    f"{name} is a table: give --column NAME to read one document a row. To read a"
                    " whole CSV or JSON Lines file as one document, pipe it in."
                )
            else:
                data = read_bytes(file, name, MAX_MEGABYTES)
                content, original = read_content(data, name, self._encoding)
                is_lasting = path != STANDARD_INPUT and file.seekable()
                yield Document(name, content, path if is_lasting else None, original)


def content_for(model: str, is_grounded: bool, document: Document) -> Content | UsageError:
    """What to send, or why this document cannot be sent."""
    if isinstance(document.content, str | UsageError):
        return document.content
    problem = f"{document.source} is an image or a scan"
    if is_grounded:
        return UsageError(f"{problem}, so it has no text for grounded fields to be found in.")
    if model.lower().partition(":")[0] == "local":
        return UsageError(f"{problem}; {model} reads only text.")
    return document.content


def display(path: str) -> str:
    """A name from the system as text, with any bytes that are not UTF-8 written as `\\xe9`."""
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _row(source: str, cell: str | UsageError) -> Document:
    if isinstance(cell, UsageError):
        return Document(source, cell)
    try:
        return Document(source, as_document(cell.strip(), source), original=cell)
    except UsageError as error:
        return Document(source, error)


def _open(path: str) -> AbstractContextManager[BinaryIO]:
    return nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else open(path, "rb")


def _is_hidden(name: str) -> bool:
    return name.startswith(_HIDDEN_PREFIXES) or name.lower() in _HIDDEN_NAMES
