"""Points a small model to the likeliest values of each field.

Such a model copies what stands last in its prompt, and finds little in the middle of a document.
A cue only suggests: the grammar still allows every value in the text, and null.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from shapecall.output.grounding.narrow import KIND
from shapecall.output.grounding.source import Source
from shapecall.output.refs import Schema

_MOST_VALUES = 3
_MOST_LINES = 2_000
_SHORT_LINE = 80
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[^\W\d_]+")


class _Field(NamedTuple):
    name: str
    kind: str
    words: list[str]
    """Of its name, each as a pattern."""
    is_needed: bool


def cues(schema: Schema, source: Source) -> str:
    """To follow the input; empty if there is nothing to say. Only the root's fields get a cue."""
    lines = [line.strip() for line in source.text.splitlines()[:_MOST_LINES] if line.strip()]
    parts = [source.part(line) for line in lines]
    fields = list(_fields(schema))
    found = {
        name: _labelled(words, lines) if kind == "text" else _beside(words, parts, kind)
        for name, kind, words, _ in fields
    }
    texts = [field.name for field in fields if field.kind == "text"]
    needed = [field.name for field in fields if field.is_needed]
    is_form = needed and all(found[name] for name in needed) and any(found[name] for name in texts)
    if is_form:  # which names the fields that it has
        for field in fields:
            if not (field.is_needed or re.search("|".join(field.words), source.text, re.I)):
                found[field.name] = ["null"]
    elif texts and not found[texts[0]]:
        found[texts[0]] = _heading(lines)
    cued = [f"\n{name}: {' | '.join(found[name][:_MOST_VALUES])}" for name in found if found[name]]
    return "\n\nLikely candidates:" + "".join(cued) if cued else ""


def _fields(schema: Schema) -> Iterator[_Field]:
    for name, field in schema.get("properties", {}).items():
        words = [re.escape(word) for word in _NAME_WORD.findall(name)]
        if words and (kind := _kind_of(field)):
            was_nullable = KIND not in field["anyOf"][0]  # then it has two unions, one in the other
            yield _Field(name, kind, words, name in schema["required"] and not was_nullable)


def _kind_of(field: Schema) -> str | None:
    return field.get(KIND) or next(filter(None, map(_kind_of, field.get("anyOf", ()))), None)


def _heading(lines: list[str]) -> list[str]:
    """What a document is about often stands at its top, without a label."""
    first = next((line for line in lines[:3] if re.search(r"[^\W\d_]{2}", line)), "")
    return [first] if len(lines) > 3 and 0 < len(first) <= _SHORT_LINE and ":" not in first else []


def _labelled(words: list[str], lines: list[str]) -> list[str]:
    """The rest of each line that opens with the field's name and a colon."""
    label = re.compile(rf"{'[ _-]?'.join(words)} ?: *(.{{1,{_SHORT_LINE}}})", re.IGNORECASE)
    return list(dict.fromkeys(match[1] for line in lines if (match := label.fullmatch(line))))


def _beside(words: list[str], lines: list[Source], kind: Any) -> list[str]:
    """The values on lines that name the field. Of those that stand alone there, the last leads."""
    table = "number" if kind == "integer" else kind
    named = re.compile(rf"\b(?:{'|'.join(words)})\b", re.IGNORECASE)
    ranked = []
    for line in reversed(lines):
        if names := list(named.finditer(line.text)):
            fullness = len({name[0].casefold() for name in names})
            values = list(_after(line, table, names[0].end()))
            for value in values:
                # A figure with a point is more likely an amount, and one without a count.
                suits = table != "number" or ("." in str(value)) == (kind == "number")
                ranked.append(((-fullness, not suits, len(values) > 1), value))
    ranked.sort(key=lambda entry: entry[0])
    return [str(value).replace(" ", "T") for value in dict.fromkeys(v for _, v in ranked)]


def _after(line: Source, table: Any, position: int) -> Iterator[Any]:
    """The values that follow closely. What may be either sign, as (12) may, counts as positive."""
    values = line.values(table)
    for value, (start, _) in values.items():
        is_doubtful = table == "number" and value < 0 and -value in values
        if value and 0 <= start - position <= _SHORT_LINE and not is_doubtful:
            yield value
