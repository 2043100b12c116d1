"""A user's file as text. It is read whole or refused by name: nothing is cut or replaced."""

import logging
import unicodedata
from pathlib import Path
from typing import BinaryIO

import chardet

from shapecall.errors import UsageError

MAX_MEGABYTES = 20
MAX_BYTES = MAX_MEGABYTES * 1_000_000

logger = logging.getLogger("shapecall")


def read_text(path: Path, encoding: str | None = None) -> str:
    """Read a file that has something in it. `encoding` is detected when it is not given."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder, not a file.")
    try:
        with path.open("rb") as file:
            return read_stream(file, str(path), encoding)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None


def read_stream(stream: BinaryIO, name: str, encoding: str | None = None) -> str:
    """As `read_text`, from an open file that errors call `name`."""
    data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise UsageError(f"{name} is larger than the limit of {MAX_MEGABYTES} MB.")
    text = to_text(data, name, encoding)
    if not text.strip():
        raise UsageError(f"{name} is empty.")
    return text


def normalize(document: str) -> str:
    """Remove differences that a reader cannot see but that change a model's answer."""
    return unicodedata.normalize("NFC", document).replace("\xa0", " ").replace("\u202f", " ")


def to_text(data: bytes, name: str, encoding: str | None = None) -> str:
    """Decode `data`, with no byte-order mark and with every line ending as a line feed."""
    if encoding is None:
        # With DOS and Mac code pages as candidates too, short Windows files are misread far more.
        found = chardet.detect(
            data.replace(b"\x1b[", b" ["),  # A log's colour codes are no sign of a binary file.
            encoding_era=chardet.EncodingEra.MODERN_WEB,
            prefer_superset=True,
            max_bytes=MAX_BYTES,
        )
        encoding = found["encoding"]
        if encoding is None:
            raise UsageError(f"{name} is not text: it looks like {found['mime_type']}.")
        if not (data.isascii() or encoding.lower().startswith("utf")):
            logger.warning("%s is not Unicode; reading it as %s, a guess.", name, encoding)
    try:
        text = data.decode(encoding)
    except LookupError:
        raise UsageError(f"Unknown encoding {encoding!r}. Try utf-8, utf-16 or cp1252.") from None
    except UnicodeDecodeError as error:
        raise UsageError(f"{name} is not valid {encoding} at byte {error.start}.") from None
    # Exports leave a stray NUL in text. Many mean a binary file that passed for UTF-16.
    if text.count("\0") > len(text) / 20:
        raise UsageError(f"{name} is not text: read as {encoding}, it has many NUL characters.")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
