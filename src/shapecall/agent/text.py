"""Between a file's bytes and a model's text. Decoding loses nothing: it can always be undone."""

import re

RESULT_LIMIT = 30_000
"""The most characters that one tool result gives a model."""

LINE_ENDING = re.compile(r"\r\n?|\n")
BOM = "\ufeff"


def encoding_of(data: bytes) -> str:
    """UTF-8, unless most of what is beyond ASCII is not. Use it with `surrogateescape`."""
    valid = data.decode("utf-8", "ignore")
    stray_bytes = len(data) - len(valid.encode())
    wide_characters = len(valid) - len(valid.encode("ascii", "ignore"))
    return "latin-1" if stray_bytes > wide_characters else "utf-8"


def readable(text: str) -> str:
    """With U+FFFD for each byte that `surrogateescape` kept."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def clip(text: str, limit: int) -> str:
    """The head and the tail of a long text."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half} characters left out …]\n{text[-half:]}"
