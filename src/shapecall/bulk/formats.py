"""One file's bytes as what a model reads: text wherever text holds all of it, else the file."""

import re
from contextlib import suppress
from pathlib import PurePath

from shapecall import PDF, Image, UsageError
from shapecall.bulk.markup import html_text
from shapecall.bulk.pdf import pdf_text
from shapecall.bulk.text import to_text
from shapecall.bulk.tidy import tidy

Content = str | Image | PDF

MAX_MEGABYTES = 50
MAX_CHARACTERS = 20_000_000

_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html)\b", re.IGNORECASE)


def read_content(data: bytes, name: str, encoding: str | None) -> tuple[Content, str | None]:
    """Also gives the file's own text, if it is a text file.

    Raises `UsageError` for what is empty, unreadable or too large.
    """
    suffix = PurePath(name).suffix.lower()
    if data.startswith(b"%PDF-") or (data and suffix == ".pdf"):
        text = pdf_text(data, name)
        return PDF(data) if text is None else as_document(text, name), None
    with suppress(UsageError):
        return Image(data), None
    if suffix in (".html", ".htm", ".xhtml") or _HTML.match(data):
        return as_document(html_text(data, name, encoding), name), None
    original = to_text(data, name, encoding)
    return as_document(original, name), original


def as_document(text: str, name: str) -> str:
    if not text.strip():
        raise UsageError(f"{name} is empty.")
    if len(text) > MAX_CHARACTERS:
        raise UsageError(f"{name} is longer than the limit of {MAX_CHARACTERS:,} characters.")
    return tidy(text)
