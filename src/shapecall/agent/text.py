"""Between a file's bytes and a model's text. Decoding loses nothing: it can always be undone."""

import codecs
import re
from collections import Counter

RESULT_LIMIT = 30_000
"""The most characters that one tool result gives a model."""

LINE_ENDING = re.compile(r"\r\n?|\n")
BOM = "\ufeff"
_UTF16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def encoding_of(data: bytes) -> str:
    """An encoding that gives the same bytes back, if it is used with `surrogateescape`."""
    if (marked := _UTF16.get(data[:2])) and _is_valid(data, marked):
        return marked
    valid = data.decode("utf-8", "ignore")
    stray_bytes = len(data) - len(valid.encode())
    wide_characters = len(valid) - len(valid.encode("ascii", "ignore"))
    if stray_bytes <= wide_characters:
        return "utf-8"
    # Where Latin-1 has control codes, Windows has quotes, dashes and the euro sign.
    is_windows = re.search(rb"[\x80-\x9f]", data) and _is_valid(data, "cp1252")
    return "cp1252" if is_windows else "latin-1"


def _is_valid(data: bytes, encoding: str) -> bool:
    try:
        data.decode(encoding)
    except UnicodeDecodeError:
        return False
    return True


def decoded(data: bytes) -> str:
    return data.decode(encoding_of(data), "surrogateescape")


def encoded_like(data: bytes, text: str) -> bytes:
    """`text` with the encoding, BOM and line endings of `data`, none of which a model is shown."""
    earlier = decoded(data)
    if "\r" not in text and (endings := Counter(LINE_ENDING.findall(earlier))):
        text = text.replace("\n", endings.most_common(1)[0][0])
    if earlier.startswith(BOM):
        text = BOM + text.removeprefix(BOM)
    return text.encode(encoding_of(data))


def readable(text: str) -> str:
    """With U+FFFD for each byte that `surrogateescape` kept."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def clip(text: str, limit: int) -> str:
    """The head and the tail of a long text."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half} characters left out …]\n{text[-half:]}"
