"""Where a job may write, and how a file comes to be there whole or not at all."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from shapecall import UsageError


def destination(name: str) -> Path:
    """A link is written through, so all names for one file lead to one path."""
    path = Path(os.path.realpath(name) if os.path.islink(name) else name)
    if not os.path.isdir(path.parent):
        raise UsageError(f"Cannot write {name}: there is no folder {path.parent}.")
    if not os.access(path.parent, os.W_OK):
        raise UsageError(f"Cannot write {name}: the folder {path.parent} is read-only.")
    require_regular(path)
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


def identity(file: str | Path | int) -> tuple[int, int] | None:
    try:
        facts = os.stat(file)
    except (OSError, ValueError):
        return None
    return facts.st_dev, facts.st_ino


def require_regular(path: Path) -> None:
    if os.path.lexists(path) and not os.path.isfile(path):
        raise UsageError(f"Cannot write {path}: it is not a regular file.")
