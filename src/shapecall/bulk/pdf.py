"""A PDF's text layer, where that holds all of the document."""

from typing import Any

from shapecall import UsageError
from shapecall.bulk.extras import require

MAX_PAGES = 2000

_STAMP = 200
"""Characters that a scanner or a mail room may have printed on a page that is an image."""


def pdf_text(data: bytes, name: str) -> str | None:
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
