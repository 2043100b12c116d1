"""Images and PDFs for a model's input. Only these wrappers ever open a path or name a URL."""

import base64
import os
import re
from dataclasses import dataclass
from typing import Literal

from shapecall.errors import UsageError, one_line

MAX_FILE_BYTES = 50 * 2**20

_SIGNATURES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8",
    "image/webp": rb"RIFF....WEBP",
    "application/pdf": rb".{0,1024}%PDF-",
}

Origin = str | bytes | bytearray | memoryview | os.PathLike[str]


@dataclass(frozen=True, init=False, repr=False)
class File:
    url: str
    """A `data:` URL that holds the content, or an address for the provider to fetch."""
    name: str

    def _load(self, origin: Origin, family: str, description: str) -> None:
        if isinstance(origin, str) and origin[:8].lower().startswith(("http://", "https://")):
            vars(self).update(url=origin, name="")
            return
        name, data = _read(origin)
        if len(data) > MAX_FILE_BYTES:
            raise UsageError(f"{name or 'The data'} is over {MAX_FILE_BYTES >> 20} MB.")
        for media_type, signature in _SIGNATURES.items():
            if media_type.startswith(family) and re.match(signature, data, re.DOTALL):
                encoded = base64.b64encode(data).decode()
                vars(self).update(url=f"data:{media_type};base64,{encoded}", name=name)
                return
        raise UsageError(f"{name or 'The data'} is not {description}.")

    @property
    def is_remote(self) -> bool:
        return not self.url.startswith("data:")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name or self.url[:60]!r})"


@dataclass(frozen=True, init=False, repr=False)
class Image(File):
    """A PNG, JPEG, GIF or WebP image, from a path, bytes or a URL."""

    kind: Literal["image"] = "image"

    def __init__(self, origin: Origin) -> None:
        self._load(origin, "image/", "a PNG, JPEG, GIF or WebP image")


@dataclass(frozen=True, init=False, repr=False)
class PDF(File):
    """A PDF document, from a path, bytes or a URL."""

    kind: Literal["pdf"] = "pdf"

    def __init__(self, origin: Origin) -> None:
        self._load(origin, "application/pdf", "a PDF")


def _read(origin: Origin) -> tuple[str, bytes]:
    """The file's name, if it has one, and its content."""
    if isinstance(origin, bytes | bytearray | memoryview):
        return "", bytes(origin)
    if not isinstance(origin, str | os.PathLike):
        raise UsageError(f"A file is a path, bytes or a URL, not {type(origin).__name__}.")
    try:
        if isinstance(origin, str) and origin.startswith("data:"):
            return "", base64.b64decode(origin.partition(";base64,")[2])
        with open(origin, "rb") as file:
            return os.path.basename(origin), file.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"Cannot read {one_line(str(origin), 200)}: {reason}.") from None
