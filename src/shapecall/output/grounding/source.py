"""The text that grounded values must occur in. It is read once for each kind that is asked for."""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

import regex

from shapecall import jsontext
from shapecall.errors import UsageError
from shapecall.messages import Message
from shapecall.output.grounding.dates import Dates, read_dates
from shapecall.output.grounding.numbers import read_numbers
from shapecall.output.grounding.plain import Plain
from shapecall.output.grounding.times import pair, read_times
from shapecall.output.grounding.words import Span, Words

Kind = Literal["text", "number", "date", "time", "datetime"]

FORMATS: dict[Any, Kind] = {"date": "date", "time": "time", "date-time": "datetime"}
SEPARATOR = "\n¶\n"
"""Stands between texts. It is not white space, so no value is found across two of them."""

_JSON_PIECE = re.compile(r'"(?:[^"\\]++|\\.)*+"|[,:]')
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_HYPHENATION = regex.compile(r"(?<=\p{L})[-‐\xad] *\r?\n *(?=\p{Ll})")


class Source:
    def __init__(self, text: str, date_order: str | None) -> None:
        self.text = text
        # A terminal's colour codes become invisible characters, which keeps the offsets.
        self._seen = _COLOUR.sub(lambda code: "\u200b" * len(code[0]), text)
        self._date_order = date_order
        self._tables: dict[Kind, dict[Any, Span]] = {}

    def part(self, text: str) -> "Source":
        """Another text, read in the same way."""
        return Source(text, self._date_order)

    def require_text(self) -> None:
        if not self.text:
            raise UsageError(
                "Grounded fields need a text to be found in, and there is none; images and PDFs"
                " are not searched. Give the text too, or use a shape that is not grounded."
            )

    def find(self, kind: Kind, value: Any) -> Span | None:
        if kind == "text":
            return self.words.find(value) or self._unhyphenated.find(value)
        table = self.values(kind)
        span = table.get(value)
        if isinstance(value, time | datetime):
            # A zone counts only where both the text and the value have one.
            span = span or table.get(value.replace(tzinfo=None)) or self._zoned[kind].get(value)
        return span and self._plain.in_original(span)

    @cached_property
    def words(self) -> Words:
        return Words(self._seen)

    @cached_property
    def _unhyphenated(self) -> Words:
        """With the words that a line's end splits made whole, at the same offsets."""
        text, count = _HYPHENATION.subn(lambda gap: "\xad" * len(gap[0]), self._seen)
        return Words(text) if count else self.words

    def values(self, kind: Kind) -> dict[Any, Span]:
        """All that the text holds of a kind other than text, each with its first `Plain` place."""
        if kind not in self._tables:
            self._tables[kind] = self._read(kind)
        return self._tables[kind]

    def _read(self, kind: Kind) -> dict[Any, Span]:
        text = self._plain.text
        if kind == "number":
            return read_numbers(text, (span for span, _ in self._dates))
        if kind == "date":
            return _first_places(self._dates)
        times = read_times(text)
        return _first_places(times if kind == "time" else pair(text, self._dates, times))

    @cached_property
    def _plain(self) -> Plain:
        return Plain(self._seen)

    @cached_property
    def _dates(self) -> Dates:
        return read_dates(self._plain.text, self._date_order)

    @cached_property
    def _zoned(self) -> dict[Kind, dict[Any, Span]]:
        return {
            kind: _first_places(
                (span, value.replace(tzinfo=None)) for value, span in self.values(kind).items()
            )
            for kind in ("time", "datetime")
        }


def _first_places(found: Iterable[tuple[Span, Decimal | date | time]]) -> dict[Any, Span]:
    table: dict[Any, Span] = {}
    for span, value in found:
        table.setdefault(value, span)
    return table


def given_source(text: object, date_order: str | None) -> Source:
    if not isinstance(text, str) or not text.strip():
        raise UsageError(
            "This shape has grounded fields: pass the text to find them in as source=."
        )
    return Source(text, date_order)


def text_of(messages: Sequence[Message]) -> str:
    """What the user and the tools said. Nothing that the model or the loop wrote is in it."""
    texts = [
        _as_read(message.text) if message.role == "tool" else message.text
        for message in messages
        if message.role != "assistant" and not (message.is_error or message.is_note)
    ]
    return SEPARATOR.join(filter(str.strip, texts))


def _as_read(result: str) -> str:
    """JSON without its escapes, and spaced, so that [1,250] is two numbers."""
    if jsontext.load_object(f'{{"result":{result}}}') is None:
        return result
    return _JSON_PIECE.sub(
        lambda piece: f'"{json.loads(piece[0])}"' if piece[0][0] == '"' else f"{piece[0]} ", result
    )
