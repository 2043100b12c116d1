"""An HTML file as text. What a browser shows apart, or struck out, or ticked, stays so."""

import codecs
import re
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any

from shapecall import UsageError
from shapecall.bulk.extras import require
from shapecall.bulk.text import is_utf8, to_text

MAX_DEPTH = 10_000
"""The parser's time grows with the square of the depth."""

_CHARSET = re.compile(rb"""<meta[^>]{0,200}charset\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_CONTAINERS = (
    "address,article,aside,blockquote,center,div,dl,fieldset,figcaption,footer,form,h1,h2,h3,h4,h5,"
    "h6,header,legend,main,nav,ol,section,summary,table,ul"
)
_NESTING_TAG = re.compile(rf"(?i)<(/?)(?:{_CONTAINERS.replace(',', '|')}|label|pre|span)[\s>]")
_BLOCKS = f"{_CONTAINERS},br,caption,dd,dt,hr,li,option,p,title"
_SIDE_BY_SIDE = "button, label, [class*=flex] > *, [style*=flex] > *, [class*=grid] > *"
_WIDEST_CELL = 20
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")

# Marks that are put in the page, to be found again in its text.
_BREAK, _ROW, _CELL, _SUP = "\u2029", "\x1e", "\x1f", "\x1d"
_DIGITS_ON_DIGITS = re.compile(rf"(?<=\d){_SUP}(\d+)")


def html_text(data: bytes, name: str, encoding: str | None) -> str:
    html = to_text(data, name, encoding or _declared_encoding(data))
    depths = accumulate(-1 if slash else 1 for slash in _NESTING_TAG.findall(html))
    if max(depths, default=0) > MAX_DEPTH:
        raise UsageError(f"{name} is nested deeper than the limit of {MAX_DEPTH:,} elements.")
    page = require("selectolax.lexbor", "Reading HTML").LexborHTMLParser(html)
    page.strip_tags(["script", "style", "template", "noscript"])
    _spell_out(page)
    _mark_layout(page)
    # 10³, or a footnote on a total, is not one more digit.
    text = _DIGITS_ON_DIGITS.sub(lambda raised: raised[1].translate(_RAISED), page.root.text())
    rows = (" | ".join(map(str.strip, row.split(_CELL))) for row in text.split(_ROW))
    lines = _BREAK.join(rows).replace(_SUP, "").split(_BREAK)
    return "\n".join(" ".join(words) for line in lines if (words := line.split()))


def _declared_encoding(data: bytes) -> str | None:
    """None if the page was saved again as Unicode, and the label stayed."""
    if not is_utf8(data) and (declared := _CHARSET.search(data)):
        with suppress(LookupError, UnicodeError):
            name = codecs.lookup(declared[1].decode()).name
            name = "cp1252" if name in ("iso8859-1", "ascii") else name  # as browsers read them
            data.decode(name)
            return None if name.startswith("utf") else name
    return None


def _spell_out(page: Any) -> None:
    for node in page.css("img[alt]"):
        node.insert_after(f" {node.attributes['alt'] or ''} ")
    for node in page.css("input"):
        kind = (node.attributes.get("type") or "").lower()
        if kind in ("checkbox", "radio"):
            node.insert_after(" [x] " if "checked" in node.attributes else " [ ] ")
        elif kind not in ("hidden", "password"):
            node.insert_after(f" {node.attributes.get('value') or ''} ")
    for node in page.css("option[selected]"):
        node.insert_child(" [x]")
    _surround(page, "del, s, strike", " ~~", "~~ ")


def _mark_layout(page: Any) -> None:
    for node in page.css("pre, textarea"):
        node.insert_after(_BREAK + node.text().replace("\n", _BREAK) + _BREAK)
    page.strip_tags(["pre", "textarea"])
    _surround(page, _SIDE_BY_SIDE, " ", " ")
    _surround(page, _BLOCKS, _BREAK, _BREAK)
    _surround(page, "tr", _ROW, _ROW)
    for node in page.css("sup"):
        node.insert_before(_SUP)
    for row in page.css("tr"):
        for cell, following in pairwise(one for one in row.iter() if one.tag in ("td", "th")):
            following.insert_before(_CELL * _width(cell))


def _surround(page: Any, selector: str, before: str, after: str) -> None:
    for node in page.css(selector):
        node.insert_before(before)
        node.insert_after(after)


def _width(cell: Any) -> int:
    try:
        return min(max(int(cell.attributes.get("colspan") or 1), 1), _WIDEST_CELL)
    except ValueError:
        return 1
