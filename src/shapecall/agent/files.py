"""The three file tools. They stay in one folder, and overwrite nothing that was not read."""

import hashlib
import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from shapecall import ToolError
from shapecall.agent import disk, pages
from shapecall.agent.edits import replace_once
from shapecall.agent.keys import masked
from shapecall.agent.text import decoded, encoded_like, encoding_of

_MAX_MEGABYTES = 20
_MAX_BYTES = _MAX_MEGABYTES * 1_000_000


@dataclass(frozen=True, slots=True)
class Change:
    """A write that is about to be made. `before` is None for a new file."""

    tool: str
    path: Path
    """Relative to the folder, with links resolved."""
    before: str | None
    after: str


class _Seen(NamedTuple):
    """What the model knows of one content of a file."""

    digest: bytes
    unread: int | None = 1
    """The first line that it has not been shown, if there is one."""
    is_own: bool = False
    """It wrote the file itself."""


class Files:
    """`read_file`, `write_file` and `edit_file` for one folder.

    `approve` is shown each change that can be made. It permits only on `True`, and a string
    declines with that reason.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] = ".",
        *,
        approve: Callable[[Change], bool | str] | None = None,
    ) -> None:
        self._folder = Path(folder).resolve()
        self._approve = approve
        self._seen: dict[Path, _Seen] = {}

    @property
    def tools(self) -> list[Callable[..., Any]]:
        return [self.read_file, self.write_file, self.edit_file]

    def read_file(self, path: str, offset: int | None = None, limit: int | None = None) -> str:
        """Read a text file, with line numbers: `limit` lines from line `offset` (default 1)."""
        if (offset or 0) < 0 or (limit is not None and limit < 1):
            raise ToolError("offset and limit must be 1 or more. Leave them out to read it all.")
        with _explained(path):
            real = disk.resolve(self._folder, path, writing=False)
            with disk.open_regular(real, path) as file:
                data = file.read(_MAX_BYTES + 1)
                _require_text(data, path)
                file.seek(0)
                source = io.BytesIO(data) if len(data) <= _MAX_BYTES else file
                with io.TextIOWrapper(source, encoding_of(data), "replace") as lines:
                    page, following = pages.page(lines, offset or 1, limit)
        self._note_reading(real, _digest(data), offset or 1, following)
        return masked(page)

    def write_file(self, path: str, content: str) -> str:
        """Create a file, or replace all of one that you have read. Missing folders are made."""
        with _explained(path):
            real = disk.resolve(self._folder, path, writing=True)
            before = _content(real, path) if os.path.lexists(real) else None
            after = plain = content.encode()
            if before is not None:
                self._require_seen(path, real, before)
                after = encoded_like(before, content)
            remark = self._write("write_file", path, real, before, after)
        self._seen[real] = _Seen(_digest(after), unread=None, is_own=True)
        kept = "" if after == plain else ", in the encoding and line endings that it had"
        return f"Wrote {len(after)} bytes to {path}{kept}.{remark}"

    def edit_file(self, path: str, old_text: str, new_text: str) -> str:
        """Replace `old_text`, which must match the file exactly and only once, with `new_text`."""
        with _explained(path):
            real = disk.resolve(self._folder, path, writing=True)
            before = _content(real, path)
            _require_text(before, path)
            edited = replace_once(decoded(before), old_text, new_text)
            after = edited.encode(encoding_of(before), "surrogateescape")
            if after == before:
                raise ToolError("new_text is the same as old_text. Give the text as it should be.")
            remark = self._write("edit_file", path, real, before, after)
        # An edit shows the model none of the rest, so it does not count as a read.
        if (seen := self._seen.get(real)) and seen.digest == _digest(before):
            # Lines may have moved, so a reading that was not finished starts again.
            self._seen[real] = _Seen(_digest(after), seen.unread and 1, seen.is_own)
        return f"Edited {path}.{remark}"

    def _note_reading(self, real: Path, digest: bytes, first: int, following: int | None) -> None:
        seen = self._seen.get(real)
        if not seen or seen.digest != digest:
            seen = _Seen(digest)
        if seen.unread and first <= seen.unread:
            seen = seen._replace(unread=following and max(following, seen.unread))
        self._seen[real] = seen

    def _require_seen(self, path: str, real: Path, data: bytes) -> None:
        if not (seen := self._seen.get(real)):
            raise ToolError(f"{path} exists and you have not read it. Use read_file first.")
        if seen.digest != _digest(data):
            raise ToolError(f"{path} has changed since you read it. Use read_file again.")
        if seen.unread:
            raise ToolError(
                f"you have not read all of {path}, and the rest would be lost. "
                f"Use edit_file, or read on with offset={seen.unread}."
            )
        if masked(text := decoded(data)) != text:
            raise ToolError(f"{path} holds a hidden API key, which would be lost. Use edit_file.")
        if not (seen.is_own or pages.show_all_of(text)):
            raise ToolError(
                f"{path} has clipped lines or unreadable bytes, which would be lost. "
                "Use edit_file or bash."
            )

    def _write(self, tool: str, path: str, real: Path, before: bytes | None, after: bytes) -> str:
        if before is not None and not os.access(real, os.W_OK):
            raise ToolError(f"{path} is read-only. Ask the user whether it should change.")
        if self._approve:
            old = None if before is None else decoded(before)
            change = Change(tool, real.relative_to(self._folder), old, decoded(after))
            if (verdict := self._approve(change)) is not True:
                reason = f": {verdict}" if verdict and isinstance(verdict, str) else "."
                raise ToolError(f"the user declined this call{reason}")
            # The user may have taken minutes to answer, and edited the file meanwhile.
            moved = disk.resolve(self._folder, path, writing=True) != real
            if moved or (_content(real, path) if real.exists() else None) != before:
                raise ToolError(f"{path} has just changed, and was not written. Read it again.")
        if left := disk.replace(self._folder, real, after):
            return f" Its {left} hard link(s) outside the working folder keep the old content."
        return ""


@contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise ToolError(f"{path} does not exist. Check the path, or create the file.") from None
    except OSError as error:
        raise ToolError(f"cannot use {path}: {error.strerror}. Check the path.") from None
    except UnicodeEncodeError as error:
        character = ascii(error.object[error.start])
        raise ToolError(
            f"{character} cannot be written in {error.encoding}, the encoding of {path}. "
            "Use another character, or an escape."
        ) from None


def _content(real: Path, path: str) -> bytes:
    with disk.open_regular(real, path) as file:
        data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise ToolError(f"{path} is larger than {_MAX_MEGABYTES} MB. Change it with bash.")
    return data


def _require_text(data: bytes, path: str) -> None:
    if "\0" in decoded(data)[:8192] or data.startswith(b"%PDF-"):
        raise ToolError(f"{path} is binary. Use bash to inspect or convert it.")


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
