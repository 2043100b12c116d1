"""Writes a narrowed schema as a grammar for llguidance, which the embedded server has.

Unlike JSON Schema it can say "any run of this text's words", in space linear in the text. Its own
`%json` is no help: of several that stand side by side in a union, it follows only one.
"""

import json
from decimal import Decimal
from functools import partial
from typing import Any

from shapecall.output import refs
from shapecall.output.grounding.narrow import KIND, candidates
from shapecall.output.grounding.source import Source
from shapecall.output.grounding.words import pieces
from shapecall.output.refs import Schema

_LONGEST_TEXT = 100_000
_CHARACTER = r'([^"\\\x00-\x1f]|\\["\\\/bfnrt]|\\u[0-9a-fA-F]{4})'
_DATE = "^[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])$"
_JSON = rf"""
any_null: "null"
any_boolean: "true" | "false"
any_integer: /-?(0|[1-9][0-9]*)/
any_number: /-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?/
any_string: /"{_CHARACTER}*"/
any_member: any_string ": " any_value
any_array: "[" (any_value (", " any_value)*)? "]"
any_object: "{{" (any_member (", " any_member)*)? "}}"
any_value: any_null | any_boolean | any_number | any_string | any_array | any_object
"""

_quoted = partial(json.dumps, ensure_ascii=False)


def grammar(schema: Schema, source: Source, quotes_text: bool) -> str:
    """Unless `quotes_text`, strings are free."""
    writer = _Writer(source, quotes_text and len(source.text) <= _LONGEST_TEXT, schema)
    start = writer.value(schema)
    return "\n".join(["%llguidance {}", f"start: {start}", *writer.lines, _JSON])


class _Writer:
    def __init__(self, source: Source, quotes_text: bool, root: Schema) -> None:
        self._source = source
        self._quotes_text = quotes_text
        self._root = root
        self._names: dict[str, str | None] = {}
        self.lines: list[str] = []

    def value(self, node: Schema) -> str:
        if KIND in node and (terminal := self._terminal(node[KIND])):
            return terminal
        if "$ref" in node:
            return self._definition(node["$ref"])
        if "anyOf" in node:
            return self._rule(" | ".join(map(self.value, node["anyOf"])))
        if "enum" in node or "const" in node:
            return self._rule(_literals(node.get("enum") or [node["const"]]))
        match node.get("type"):
            case "object":
                return self._rule(self._object(node))
            case "array":
                return self._rule(self._array(node))
            case "string":
                return self._rule(_string(node))
            case kind:
                return f"any_{kind or 'value'}"

    def _rule(self, body: str) -> str:
        name = f"part{len(self.lines)}"
        self.lines.append(f"{name}: {body}")
        return name

    def _definition(self, ref: str) -> str:
        if ref not in self._names:
            name = self._names[ref] = f"definition{len(self._names)}"
            body = self.value(refs.resolve(self._root, ref))
            self.lines.append(f"{name}: {body}")
        return str(self._names[ref])

    def _array(self, node: Schema) -> str:
        if "prefixItems" in node:
            return '"[" ' + ' ", " '.join(map(self.value, node["prefixItems"])) + ' "]"'
        item, least, most = self.value(node["items"]), node.get("minItems", 0), node.get("maxItems")
        repeats = f"{{{max(least - 1, 0)},{most - 1 if most else ''}}}"
        more = "" if most in (0, 1) else f'(", " {item}){repeats}'
        return f'"[" ({item} {more}){"" if least else "?"} "]"'

    def _object(self, node: Schema) -> str:
        """The fields in their order, and then any other keys."""
        members = [
            (f"{_quoted(_quoted(name) + ': ')} {self.value(field)}", name in node["required"])
            for name, field in node.get("properties", {}).items()
        ]
        first, later = '""', '""'  # what may follow, before any member and after one
        if others := node["additionalProperties"]:
            key = self.value({"type": "string"})
            value = self.value({} if others is True else others)
            later = self._rule(f'(", " {key} ": " {value})*')
            first = self._rule(f'({key} ": " {value} {later})?')
        for member, is_required in reversed(members):
            first = self._rule(f"{member} {later}" + ("" if is_required else f" | {first}"))
            later = self._rule(f'(", " {member}){"" if is_required else "?"} {later}')
        return f'"{{" {first} "}}"'

    def _terminal(self, kind: str) -> str | None:
        if kind not in self._names:
            body = self._text() if kind == "text" else self._listed(kind)
            self._names[kind] = body and kind.upper()
            self.lines += [f"{kind.upper()}: {body}"] if body else []
        return self._names[kind]

    def _text(self) -> str | None:
        if not self._quotes_text:
            return None
        chunks = [_quoted(piece)[1:-1] for piece in pieces(self._source.text)]
        self.lines.append(f"RUN: %regex {_quoted({'substring_chunks': chunks})}")
        return r'"\"" (RUN & /[^ ](.*[^ ])?/) "\""'

    def _listed(self, kind: str) -> str | None:
        if (values := candidates(kind, self._source)) is None:
            return None
        choices = [_number(one) if kind == "number" else _literals([one]) for one in values]
        return " | ".join(choices) or '"null"'


def _number(value: Decimal) -> str:
    """With or without the zeros that the text has at the end."""
    whole, _, fraction = f"{value:f}".partition(".")
    digits = fraction.rstrip("0")
    return rf"/{whole}\.{digits}0{{0,4}}/" if digits else rf"/{whole}(\.0{{1,4}})?/"


def _literals(values: list[Any]) -> str:
    return " | ".join(_quoted(_quoted(value)) for value in values)


def _string(node: Schema) -> str:
    """The patterns that get this far are anchored, and match nothing that JSON would escape."""
    if pattern := node.get("pattern", _DATE if node.get("format") == "date" else None):
        return '/"({})"/'.format(pattern[1:-1].replace("/", r"\/"))
    return f'/"{_CHARACTER}{{{node.get("minLength", 0)},{node.get("maxLength", "")}}}"/'
