"""The SQLite file beside an output: every answer paid for, and which files the job wrote.

Each write is its own transaction. The file stays locked while it is open, and the system lifts
that lock when a process dies, so one run at a time owns an output and none leaves it locked.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shapecall import UsageError
from shapecall.bulk.spans import Spans, dump_spans, load_spans

FORMAT_VERSION = 1

_APPLICATION_ID = int.from_bytes(b"shpc")
_TABLES = f"""
    BEGIN;
    -- A null answer marks a document that the server failed on.
    CREATE TABLE answers (key BLOB PRIMARY KEY, answer TEXT, spans TEXT);
    CREATE TABLE written (file TEXT, digest TEXT, rows INTEGER, PRIMARY KEY (file, digest));
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""


class Journal:
    def __init__(self, path: Path | None) -> None:
        """With no path it is a temporary one, which the system removes."""
        self._db = sqlite3.connect(path or "", timeout=0.5, isolation_level=None)
        try:
            self._claim(path)
        except BaseException:
            self._db.close()
            raise

    def _claim(self, path: Path | None) -> None:
        self._db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
        [(owner, version, tables)] = self._db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        )
        if tables and owner != _APPLICATION_ID:
            raise UsageError(f"{path} is not a Shapecall journal. Move it, or change -o.")
        if tables and version != FORMAT_VERSION:
            raise UsageError(f"{path} has format {version}; upgrade Shapecall to read it.")
        # A commit then survives the process at once, and a power cut never damages the file.
        self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        if not tables:
            self._db.executescript(_TABLES)

    def close(self) -> None:
        self._db.close()

    def find(self, key: bytes) -> tuple[str, Spans] | None:
        query = "SELECT answer, spans FROM answers WHERE key = ? AND answer IS NOT NULL"
        row = self._db.execute(query, (key,)).fetchone()
        return (row[0], load_spans(row[1])) if row else None

    def save(self, key: bytes, answer: str, spans: Spans) -> None:
        self._db.execute("REPLACE INTO answers VALUES (?, ?, ?)", (key, answer, dump_spans(spans)))

    def mark_failed(self, key: bytes) -> bool:
        """Whether this is the first time that the server has failed on the document."""
        added = self._db.execute("INSERT OR IGNORE INTO answers (key) VALUES (?)", (key,))
        return added.rowcount > 0

    def rows_in(self, file: str, digest: str) -> int | None:
        """None unless the job wrote this very content."""
        query = "SELECT rows FROM written WHERE file = ? AND digest = ?"
        row = self._db.execute(query, (file, digest)).fetchone()
        return row[0] if row else None

    def record(self, file: str, digest: str, rows: int) -> None:
        """Comes before a file is put in place, so that a crash leaves either version known."""
        self._db.execute("PRAGMA synchronous = FULL")
        self._db.execute("REPLACE INTO written VALUES (?, ?, ?)", (file, digest, rows))


@contextmanager
def explained(path: Path | None) -> Iterator[None]:
    """Turns SQLite's errors into ones that say what to do."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorname", "")
        if code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            raise UsageError(f"Another run is using {path}. Wait for it, or change -o.") from None
        if code.startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT")):
            raise UsageError(f"{path} is damaged or is not a journal. Move it away.") from None
        place = f"{path} or in the temporary folder" if path else "the temporary folder"
        raise UsageError(
            f"Cannot save progress in {place}: {error}. Check that the disk has room and can be"
            " written, then run the same command again."
        ) from None
