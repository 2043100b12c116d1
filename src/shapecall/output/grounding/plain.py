"""A text as its numbers and dates are read: with nothing unseen, and with ASCII punctuation.

Software writes `-€ 12,50` with a no-break space, and in Arabic with direction marks too. Unless
those go, the sign is lost and the amount passes for positive.
"""

import re
from bisect import bisect_left, bisect_right

import regex

from shapecall.output.grounding.words import Span

TIGHT_SPACE = "\xa0"
"""Stands for any no-break or thin space between two digits, where it groups thousands."""

_UNSEEN = regex.compile(r"\p{Cf}")
_TIGHT = "\xa0\u2007\u2008\u2009\u200a\u202f"
_MARK = re.compile(
    rf"(?<=\d)(?P<tight>[{_TIGHT}])(?=\d)|(?<=\d)·(?=\d)|(?<=[０-９])[，．／：](?=[０-９])"
    rf"|[{_TIGHT}\u2002-\u2006－‐‑٫٬]"
)
_IN_ASCII = dict(zip("·，．／：－‐‑٫٬", ".,./:---.,", strict=True))


class Plain:
    def __init__(self, text: str) -> None:
        self.text = text
        self._gaps: list[int] = []
        """The offset in `self.text` of each character that was taken out."""
        if not text.isascii():
            unseen = _UNSEEN.finditer(text, concurrent=False)
            self._gaps = [found.start() - count for count, found in enumerate(unseen)]
            self.text = _MARK.sub(_in_ascii, _UNSEEN.sub("", text, concurrent=False))

    def in_original(self, span: Span) -> Span:
        start, end = span
        return start + bisect_right(self._gaps, start), end + bisect_left(self._gaps, end)


def _in_ascii(mark: re.Match[str]) -> str:
    return TIGHT_SPACE if mark["tight"] else _IN_ASCII.get(mark[0], " ")
