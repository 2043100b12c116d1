"""One file's bytes as what a model reads: text wherever text holds all of it, else the file."""

import codecs
import re
from contextlib import suppress
from importlib import import_module
from pathlib import PurePath
from typing import Any

from shapecall import PDF, Image, UsageError
from shapecall.bulk.text import is_utf8, to_text
from shapecall.bulk.tidy import tidy

Content = str | Image | PDF

MAX_MEGABYTES = 50
MAX_PAGES = 2000
MAX_CHARACTERS = 20_000_000

_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html)\b", re.IGNORECASE)
_CHARSET = re.compile(rb"""<meta[^>]{0,200}charset\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_BLOCKS = (
    "address,article,aside,blockquote,br,caption,dd,div,dt,fieldset,figcaption,footer,h1,h2,h3,"
    "h4,h5,h6,header,hr,legend,li,nav,option,p,pre,section,summary,table,textarea,title,tr"
)
_BREAK = "\u2029"
_STAMP = 200
"""Characters that a scanner or a mail room may have printed on a page that is an image."""


def read_content(data: bytes, name: str, encoding: str | None) -> tuple[Content, str | None]:
    """Also gives the file's own text, if it is a text file.

    Raises `UsageError` for what is empty, unreadable or too large.
    """
    suffix = PurePath(name).suffix.lower()
    if data.startswith(b"%PDF-") or (data and suffix == ".pdf"):
        text = _pdf_text(data, name)
        return PDF(data) if text is None else as_document(text, name), None
    with suppress(UsageError):
        return Image(data), None
    if suffix in (".html", ".htm", ".xhtml") or _HTML.match(data):
        return as_document(_html_text(to_text(data, name, encoding or _charset(data))), name), None
    original = to_text(data, name, encoding)
    return as_document(original, name), original


def as_document(text: str, name: str) -> str:
    if not text.strip():
        raise UsageError(f"{name} is empty.")
    if len(text) > MAX_CHARACTERS:
        raise UsageError(f"{name} is longer than the limit of {MAX_CHARACTERS:,} characters.")
    return tidy(text)


def require(module: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise UsageError(
            f'{purpose} needs the "documents" extra. In your clone of Shapecall, run'
            ' uv sync --inexact --extra documents, or pip install ".[documents]".'
        ) from None


def _charset(data: bytes) -> str | None:
    """What a page declares, unless it was saved again as Unicode and the label stayed."""
    if not is_utf8(data) and (declared := _CHARSET.search(data)):
        with suppress(LookupError):
            name = codecs.lookup(declared[1].decode()).name
            name = "cp1252" if name in ("iso8859-1", "ascii") else name  # as browsers read them
            with suppress(UnicodeError):
                data.decode(name)
                return None if name.startswith("utf") else name
    return None


def _html_text(html: str) -> str:
    page = require("selectolax.lexbor", "Reading HTML").LexborHTMLParser(html)
    page.strip_tags(["script", "style", "template", "noscript"])
    for node in page.css("pre, textarea"):
        node.insert_after(node.text().replace("\n", _BREAK) + _BREAK)
    page.strip_tags(["pre", "textarea"])
    for node in page.css(_BLOCKS):
        node.insert_before(_BREAK)
        node.insert_after(_BREAK)
    for node in page.css("td + td, td + th, th + td, th + th"):
        node.insert_before(" | ")
    for node in page.css("img[alt], input[value]:not([type=hidden])"):
        node.insert_after(f" {node.attributes.get('alt') or node.attributes.get('value') or ''} ")
    lines = (" ".join(line.split()) for line in page.root.text().split(_BREAK))
    return "\n".join(filter(None, lines))


def _pdf_text(data: bytes, name: str) -> str | None:
    """None if any page is a scan, since the text layer would then leave part of it out."""
    pdfium = require("pypdfium2", "Reading PDF")
    try:
        with pdfium.PdfDocument(data) as pdf:
            if len(pdf) > MAX_PAGES:
                raise UsageError(f"{name} has more than the limit of {MAX_PAGES:,} pages.")
            if pdf.get_formtype():
                for page in pdf:  # What was typed into a form joins the text layer.
                    pdfium.raw.FPDFPage_Flatten(page, pdfium.raw.FLAT_NORMALDISPLAY)
                    page.close()
            texts = []
            for page in pdf:
                texts.append(page.get_textpage().get_text_range().replace("\ufffe", "-").strip())
                if len(texts[-1]) < _STAMP and _is_scan(page, texts[-1], pdfium.raw):
                    return None
                page.close()
            return "\n\n".join(texts)
    except pdfium.PdfiumError as error:
        problem = "needs a password" if "password" in str(error) else "is not a readable PDF"
        raise UsageError(f"{name} {problem}.") from None


def _is_scan(page: Any, text: str, kinds: Any) -> bool:
    if not text:  # A few lines or boxes leave a page blank; many are letters drawn as outlines.
        drawn = [part.type for part in page.get_objects()]
        return kinds.FPDF_PAGEOBJ_IMAGE in drawn or len(drawn) > 20
    boxes = [image.get_bounds() for image in page.get_objects([kinds.FPDF_PAGEOBJ_IMAGE])]
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return bool(covered > page.get_width() * page.get_height() / 4)
