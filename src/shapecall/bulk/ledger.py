"""This run's documents and what became of each, in a temporary database: memory stays flat.

Documents with the same key are one piece of work, and share its outcome.
"""

import json
import pickle
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from shapecall import InvalidOutputError, ShapecallError, TruncatedError
from shapecall.bulk.sources import Document
from shapecall.bulk.spans import Spans, dump_spans, load_spans
from shapecall.bulk.values import Value

_TABLES = """
    PRAGMA journal_mode = OFF;
    -- To save room, `original` is empty where it is the same as the work's text.
    CREATE TABLE documents (position INTEGER PRIMARY KEY, source TEXT, work INTEGER, original TEXT);
    CREATE TABLE work (id INTEGER PRIMARY KEY, key BLOB UNIQUE, copies INTEGER DEFAULT 1);
    CREATE TABLE contents (work INTEGER PRIMARY KEY, text TEXT, file BLOB);
    CREATE TABLE outcomes (work INTEGER PRIMARY KEY, value TEXT, spans TEXT, failure TEXT);
    BEGIN;
"""


class Failure(NamedTuple):
    error: str
    """The name of the error's class."""
    message: str
    reply: str | None = None


def failure_of(error: ShapecallError) -> Failure:
    replies = [
        message.text or "\n".join(call.raw for call in message.calls)
        for message in error.messages
        if message.role == "assistant"
    ]
    if isinstance(error, TruncatedError):
        replies.append(error.reply)
    elif isinstance(error, InvalidOutputError):
        replies += [attempt.reply for attempt in error.attempts]
    return Failure(type(error).__name__, str(error), replies[-1] if replies else None)


class Work(NamedTuple):
    id: int
    key: bytes
    text: str | None
    file: Any
    """For an image or scan: its path, or its content where there is none to read again."""


class Row(NamedTuple):
    """A document with a value, with a failure, or with neither if it was never reached."""

    source: str
    text: str | None
    value: str | None
    spans: Spans
    """Places in `text`, which is what the model read."""
    failure: Failure | None
    original: str | None = None


Rows = Callable[[], Iterable[Row]]
"""Gives every row afresh, to a writer that goes over them more than once."""


class Ledger:
    def __init__(self) -> None:
        self._db = sqlite3.connect("", isolation_level=None)
        self._db.executescript(_TABLES)
        self.total = self.values = self.failures = 0

    def close(self) -> None:
        self._db.close()

    def add(self, document: Document, key: bytes | None) -> int:
        """Gives the id of the document's work."""
        [(work, copies)] = self._db.execute(
            "INSERT INTO work (key) VALUES (?) ON CONFLICT (key) DO UPDATE SET copies = copies + 1"
            " RETURNING id, copies",
            (key,),
        )
        if key and copies == 1:
            text = document.content if isinstance(document.content, str) else None
            file = None if text else pickle.dumps(document.path or document.content)
            self._db.execute("INSERT INTO contents VALUES (?, ?, ?)", (work, text, file))
        original = "" if document.original == document.content else document.original
        row = (self.total, document.source, work, original)
        self._db.execute("INSERT INTO documents VALUES (?, ?, ?, ?)", row)
        self.total += 1
        return int(work)

    def settle(self, work: int, outcome: Value | Failure) -> None:
        [(copies,)] = self._db.execute("SELECT copies FROM work WHERE id = ?", (work,))
        row: tuple[str | None, ...]
        if isinstance(outcome, Value):
            row = (outcome.json, dump_spans(outcome.spans), None)
            self.values += copies
        else:
            row = (None, None, json.dumps(outcome))
            self.failures += copies
        self._db.execute("INSERT INTO outcomes VALUES (?, ?, ?, ?)", (work, *row))

    def unsettled(self) -> Iterator[Work]:
        for id, key, text, file in self._db.execute(
            "SELECT id, key, text, file FROM work JOIN contents ON work = id"
            " WHERE NOT EXISTS (SELECT 1 FROM outcomes WHERE outcomes.work = id) ORDER BY id"
        ):
            yield Work(id, key, text, file and pickle.loads(file))

    def rows(self, start: int = 0) -> Iterator[Row]:
        """Every document from position `start` on, in input order."""
        for source, text, value, spans, failure, original in self._db.execute(
            "SELECT source, text, value, spans, failure, original FROM documents"
            " LEFT JOIN contents USING (work) LEFT JOIN outcomes USING (work)"
            " WHERE position >= ? ORDER BY position",
            (start,),
        ):
            failure = failure and Failure(*json.loads(failure))
            original = text if original == "" else original
            yield Row(source, text, value, load_spans(spans), failure, original)
