"""A conversation on disk: one JSON record a line, only ever appended, and the one copy of it.

A turn is on disk before any of its calls runs, so after a crash no call is run again. The file is
locked while it is open, so two agents never write to one conversation.
"""

import hashlib
import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, Literal, Self

import platformdirs

from shapecall import Message, UsageError

_VERSION = 1

Kind = Literal["task", "message", "summary"]
"""A task is what the user typed. A summary stands in for everything before it."""

logger = logging.getLogger("shapecall")


class Conversation:
    """A new conversation about `folder`, or with `resume` its latest one."""

    def __init__(self, folder: str | os.PathLike[str] = ".", *, resume: bool = False) -> None:
        self.folder = Path(folder).resolve()
        digest = hashlib.sha256(os.fsencode(self.folder)).hexdigest()[:16]
        store = platformdirs.user_state_path("shapecall") / "conversations" / digest
        self.path = store / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(4).hex()}.jsonl"
        # Made with the first message, so that an empty conversation is never the latest.
        self._file: BinaryIO | None = None
        self._skipped: set[int] = set()
        if resume:
            with self._explained():
                self._resume(store)

    def _resume(self, store: Path) -> None:
        saved = sorted(store.glob("*.jsonl"), key=lambda path: path.stat().st_mtime_ns)
        for path in reversed(saved):
            self.path, self._skipped = path, set()
            self._open()
            if self.messages():
                return
            self.close()
        raise UsageError("There is no conversation to continue in this folder.")

    def messages(self) -> list[Message]:
        """The history to send: the latest summary, if there is one, and all that follows it."""
        messages: list[Message] = []
        for kind, message in self._records():
            if kind == "summary":
                messages.clear()
            messages.append(message)
        return messages

    def tasks(self) -> list[str]:
        return [message.text for kind, message in self._records() if kind == "task"]

    def add(self, message: Message, kind: Kind = "message") -> None:
        record = {"version": _VERSION, "kind": kind, "message": message.to_dict()}
        with self._explained():
            file = self._file or self._open()
            size = file.seek(0, os.SEEK_END)
            is_torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
            file.write(b"\n" * bool(is_torn) + json.dumps(record).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())

    def _open(self) -> BinaryIO:
        import fcntl

        for folder in reversed(self.path.parents[:3]):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        file = open(os.open(self.path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600), "a+b")  # noqa: SIM115
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            raise UsageError(
                "This folder's last conversation is in use by another agent. "
                "End that one, or start a new conversation."
            ) from None
        self._file = file
        return file

    def _records(self) -> Iterator[tuple[Kind, Message]]:
        if not os.path.exists(self.path):
            return
        with self._explained(), self.path.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    record = json.loads(line)
                except (ValueError, RecursionError):
                    if number not in self._skipped:
                        logger.warning("Line %d of %s is cut short; skipped.", number, self.path)
                    self._skipped.add(number)
                else:
                    yield self._parse(record)

    def _parse(self, record: Any) -> tuple[Kind, Message]:
        match record:
            case {"version": version} if version != _VERSION:
                raise UsageError(f"{self.path} has format {version!r}; upgrade Shapecall.")
            case {"kind": "task" | "message" | "summary" as kind, "message": dict(message)}:
                with suppress(UsageError):
                    return kind, Message.from_dict(message)
        raise UsageError(f"{self.path} is damaged. Start a new conversation.")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UsageError(
                f"Cannot keep the conversation in {self.path.parent}: {error.strerror}."
            ) from None

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            with self._explained():
                file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
