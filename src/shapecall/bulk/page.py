"""Rows as one HTML page for review, written a document at a time.

The page has no script and may load nothing. All text that is not ours passes through `_text`.
"""

import base64
import hashlib
import html
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from importlib.resources import files
from itertools import islice, pairwise
from typing import Any

from shapecall.bulk.ledger import Failure, Row, Rows
from shapecall.bulk.spans import Spans

SIGNATURE = '<!doctype html><meta charset="utf-8"><meta name="generator" content="Shapecall report'
FORMAT_VERSION = 1

_WHOLE = 20_000
"""A longer text is shown only near its ends and its highlights."""
_CONTEXT = 1000
_COLOURS = 6
_NAMES_IN_A_TOOLTIP = 5
_SECTIONS = ("Failed", "Not reached", "Extracted")
# Controls, the marks that reverse letters, and halves of a character.
_UNSEEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e\ud800-\udfff]")


def parts(rows: Rows, model: str) -> Iterator[str]:
    counts = Counter(map(_section_of, rows()))
    yield _opening(counts, model)
    for section in filter(counts.__contains__, _SECTIONS):
        yield f'<h2 id="{_anchor(section)}">{section} ({counts[section]:,})</h2>\n'
        for number, row in enumerate(rows()):
            if _section_of(row) == section:
                yield from _document(row, f"d{number}")


def _section_of(row: Row) -> str:
    return "Failed" if row.failure else "Extracted" if row.value else "Not reached"


def _anchor(section: str) -> str:
    return section.lower().replace(" ", "-")


def _opening(counts: Counter[str], model: str) -> str:
    style = files(__package__).joinpath("page.css").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    links = [
        f'<a href="#{_anchor(section)}">{counts[section]:,} {section.lower()}</a>'
        for section in _SECTIONS
        if counts[section]
    ]
    return f"""{SIGNATURE} {FORMAT_VERSION}">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Shapecall report</title>
<style>{style}</style>
<h1>Shapecall report</h1>
<p>{" · ".join(links)} · model <bdi>{_text(model)}</bdi></p>
<p class="aside">A value with a highlight is grounded. Grounded means that it occurs in the source,
not that it is the right one. The highlight is its first occurrence; click one to go there.</p>
"""


def _document(row: Row, name: str) -> Iterator[str]:
    yield f'<article id="{name}"><h3><bdi>{_text(row.source)}</bdi></h3>'
    if row.failure or row.value:
        colours = {path: f"c{at % _COLOURS}" for at, path in enumerate(row.spans)}
        yield '<div class="sides"><div class="outcome">'
        yield from _failure(row.failure) if row.failure else _fields(row, name, colours)
        yield '</div><div class="text">'
        if row.text:
            yield from _highlighted(row.text, row.spans, name, colours)
        else:
            yield '<span class="aside">There is no text to show.</span>'
        yield "</div></div>"
    yield "</article>\n"


def _failure(failure: Failure) -> Iterator[str]:
    yield f'<h4 class="error">{_text(failure.error)}</h4><p>{_text(failure.message)}</p>'
    if failure.reply is not None:
        reply = _passage(failure.reply, len(failure.reply) > _WHOLE)
        yield f'<h4>Last reply</h4><div class="text">{reply}</div>'


def _fields(row: Row, name: str, colours: dict[str, str]) -> Iterator[str]:
    fields = list(_leaves(json.loads(row.value or "", parse_int=str, parse_float=str), ""))
    # A span is named as the model wrote it, and an alias or a validator may have renamed that.
    paths = {path for path, _ in fields}
    fields += [(path, "") for path in row.spans if path not in paths]
    yield "<table><tr><th>Field<th>Value<th>In the source"
    for path, value in fields:
        shown = _text(value) if isinstance(value, str) else f"<i>{json.dumps(value)}</i>"
        yield f"<tr><td>{_text(path or 'value')}<td>{shown}<td>"
        if path in row.spans and row.text:
            start, end = row.spans[path]
            quote = _text(row.text[start:end])
            yield f'<a class="{colours[path]}" href="#{name}-{start}">{quote}</a>'
        elif isinstance(value, str | bool):
            yield "<i>not checked</i>"
    yield "</table>"


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from _leaves(inner, f"{path}.{key}" if path else key)
    elif isinstance(value, list) and value:
        for index, inner in enumerate(value):
            yield from _leaves(inner, f"{path}[{index}]")
    else:
        yield path, value


def _highlighted(text: str, spans: Spans, name: str, colours: dict[str, str]) -> Iterator[str]:
    """Spans may overlap, so the text is cut at every edge and each piece is marked by itself."""
    edges: dict[int, list[str]] = defaultdict(list, {0: [], len(text): []})
    for path, span in spans.items():
        for edge in span:
            edges[edge].append(path)
    inside: dict[str, str] = {}
    for start, end in pairwise(sorted(edges)):
        for path in edges[start]:
            if not inside.pop(path, None):
                inside[path] = colours[path]
        if not inside:
            yield _passage(text[start:end], len(text) > _WHOLE)
            continue
        latest = list(islice(reversed(inside), _NAMES_IN_A_TOOLTIP))
        classes = inside[latest[0]] + " shared" * (len(inside) > 1)
        title = _text(", ".join(reversed(latest)))
        yield f'<mark id="{name}-{start}" class="{classes}" title="{title}">'
        yield f"{_text(text[start:end])}</mark>"


def _passage(text: str, may_shorten: bool) -> str:
    if not may_shorten or len(text) < 3 * _CONTEXT:
        return _text(text)
    gap = f'<span class="gap">{len(text) - 2 * _CONTEXT:,} characters not shown</span>'
    return _text(text[:_CONTEXT]) + gap + _text(text[-_CONTEXT:])


def _text(text: str) -> str:
    return html.escape(_UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text))
