"""Which paths the file tools may touch, and how they open and replace a file.

A file is never written in place, so a reader sees the old content or the new, and a hard link
cannot carry a write out of the working folder.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from shapecall import ToolError


def resolve(folder: Path, path: str, *, writing: bool) -> Path:
    """Where `path` really leads, if that is allowed."""
    if not path or "\0" in path:
        raise ToolError("the path is empty or has a NUL in it. Give the path of a file.")
    if path.startswith("~/"):
        path = os.path.expanduser(path)
    real = Path(os.path.realpath(folder / path))
    if not real.is_relative_to(folder):
        raise ToolError(f"{path} leads outside the working folder. Use a path inside {folder}.")
    places = [place for place in (real, *real.parents) if folder in place.parents]
    # realpath gives up at a loop, and leaves the links that come after it as they are.
    if any(map(os.path.islink, places)):
        raise ToolError(f"{path} has a loop of symbolic links. Give the file's real path.")
    if writing:
        names = (*Path(path).parts, *real.parts)
        if any(map(_is_git_name, names)) or any(map(_holds_git_data, places)):
            raise ToolError(f"{path} is part of .git, which is not written to. Use git commands.")
        if path.endswith(("/", "/.")):
            raise ToolError(f"{path} names a folder. Give the path of a file in it.")
    return real


def _is_git_name(name: str) -> bool:
    # Some file systems ignore letter case, and dots or spaces at the end.
    return name.casefold().rstrip(". ") == ".git"


def _holds_git_data(folder: Path) -> bool:
    """A `.git` file or link may keep the repository under any name."""
    return all(os.path.exists(folder / name) for name in ("HEAD", "objects", "refs"))


def open_regular(real: Path, path: str) -> BinaryIO:
    # Checked first: to open a FIFO blocks, and to open a device may set it going.
    mode = real.stat().st_mode
    if stat.S_ISDIR(mode):
        raise ToolError(f"{path} is a folder. List it with bash, or name a file in it.")
    if not stat.S_ISREG(mode):
        raise ToolError(f"{path} is a device, FIFO or socket, not a regular file. Leave it alone.")
    return real.open("rb")


def replace(folder: Path, real: Path, data: bytes) -> int:
    """Give the file new content. Returns how many of its hard links keep the old content."""
    before = real.stat() if real.exists() else None
    real.parent.mkdir(parents=True, exist_ok=True)
    links = list(_other_links(folder, real, before)) if before and before.st_nlink > 1 else []
    with _replacing(real) as temporary:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(temporary, flags, 0o600 if before else 0o666), "wb") as file:
            file.write(data)
            file.flush()
            if before:
                with suppress(PermissionError):
                    os.fchown(file.fileno(), before.st_uid, before.st_gid)
                os.fchmod(file.fileno(), stat.S_IMODE(before.st_mode))
            os.fsync(file.fileno())
    for link in links:
        with _replacing(link) as temporary:
            os.link(real, temporary)
    return before.st_nlink - 1 - len(links) if before else 0


@contextmanager
def _replacing(target: Path) -> Iterator[Path]:
    temporary = target.with_name(f".shapecall-{os.urandom(6).hex()}.tmp")
    try:
        yield temporary
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _other_links(folder: Path, real: Path, status: os.stat_result) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [
            name
            for name in folders
            if not (_is_git_name(name) or _holds_git_data(Path(parent, name)))
        ]
        for name in names:
            with suppress(OSError):
                is_same = os.path.samestat(os.lstat(os.path.join(parent, name)), status)
                if is_same and Path(parent, name) != real and not _is_git_name(name):
                    yield Path(parent, name)
