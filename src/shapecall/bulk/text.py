"""A user's file as text. It is read whole or refused by name: nothing is cut or replaced."""

import codecs
import logging
import re
from pathlib import Path
from typing import BinaryIO

from shapecall import UsageError
from shapecall.bulk.tidy import with_line_feeds

MAX_MEGABYTES = 20
MAX_BYTES = MAX_MEGABYTES * 1_000_000

_CONTROLS = bytes([*range(9), *range(14, 27), *range(28, 32)])
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_LATIN_AND_EAST_ASIAN = ("cp1252", "cp1250", "cp1254", "cp1257", "cp932", "gbk", "cp949", "cp950")
_OTHER_ALPHABETS = ("cp1251", "cp1253", "cp1255", "cp1256", "cp874", "koi8-r", "euc-jp")
_WESTERN_ODDS = 1.2
"""Settles near ties, such as è against č, for the commonest code page."""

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
    text = to_text(read_bytes(stream, name), name, encoding)
    if not text.strip():
        raise UsageError(f"{name} is empty.")
    return with_line_feeds(text)


def read_bytes(stream: BinaryIO, name: str, megabytes: int = MAX_MEGABYTES) -> bytes:
    # In blocks, since one read sets aside as much memory as it is allowed to return.
    data = bytearray()
    while block := stream.read(2**16):
        data += block
        if len(data) > megabytes * 1_000_000:
            raise UsageError(f"{name} is larger than the limit of {megabytes} MB.")
    return bytes(data)


def to_text(data: bytes, name: str, encoding: str | None = None) -> str:
    """Decode `data`, without its byte-order mark."""
    if len(data) > MAX_BYTES:
        raise UsageError(f"{name} is larger than the limit of {MAX_MEGABYTES} MB.")
    encoding = encoding or encoding_of(data, name)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise UsageError(f"{name} is not valid {encoding} at byte {error.start}.") from None
    except UnicodeError:
        raise UsageError(f"{name} is not valid {encoding}.") from None
    # Exports leave a stray NUL in text. Many mean a binary file that passed for UTF-16.
    if text.count("\0") > len(text) / 20:
        raise UsageError(f"{name} is not text: read as {encoding}, it has many NUL characters.")
    return text.removeprefix("\ufeff")


def check_encoding(encoding: str | None) -> None:
    try:
        "a".encode(encoding or "utf-8")
    except (LookupError, UnicodeError):
        raise UsageError(f"Unknown encoding {encoding!r}. Try utf-8, utf-16 or cp1252.") from None


def is_utf8(data: bytes) -> bool:
    """Whether `data`, which may be cut short if it is a long sample, is UTF-8 text."""
    try:
        codecs.getincrementaldecoder("utf-8")().decode(data, final=len(data) < 2**16)
    except UnicodeDecodeError:
        return False
    # UTF-16 without its mark and some binary files are valid too, but full of controls.
    return len(data.translate(None, _CONTROLS)) >= len(data) * 0.95


def _is_damaged_utf8(data: bytes) -> bool:
    """A few bad bytes among many good sequences. A code page would garble all of the good ones."""
    text = data.decode(errors="replace")
    bad = text.count("\ufffd")
    return 0 < 3 * bad < len(text) - len(text.encode("ascii", "ignore"))


def encoding_of(data: bytes, name: str) -> str:
    if is_utf8(data) or _is_damaged_utf8(data):
        return "utf-8"
    import chardet

    guesses = chardet.detect_all(
        data.replace(b"\x1b[", b" ["),  # A log's colour codes are no sign of a binary file.
        ignore_threshold=True,
        include_encodings=_possible_encodings(data),
        compat_names=False,
        max_bytes=MAX_BYTES,
    )
    best = max(
        guesses, key=lambda g: g["confidence"] * _WESTERN_ODDS ** (g["encoding"] == "cp1252")
    )
    if (encoding := best["encoding"]) is None:
        raise UsageError(f"{name} is not text: it looks like {best['mime_type']}.")
    if not encoding.startswith("utf"):
        logger.warning("%s is not Unicode; reading it as %s, a guess.", name, encoding)
    return encoding


def _possible_encodings(data: bytes) -> list[str]:
    encodings = [*_UNICODE, *_LATIN_AND_EAST_ASIAN]
    if re.search(rb"[\x80-\xff]{3}", data):  # a word in another alphabet: Hôtel is not Hфtel
        encodings += _OTHER_ALPHABETS
    if re.search(rb"(?<![A-Za-z\x80-\xff])[\xa3\xa5\xbc-\xbe](?![A-Za-z\x80-\xff.])", data):
        encodings.remove("cp1250")  # £5 is not Ł5, nor ¾ ľ
    return encodings
