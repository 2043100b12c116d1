"""The one-line schema, such as `vendor, total float, due_date date?`, as a JSON Schema.

Text is read whole or refused with the place and the cause. Where a spelling could mean two
things, the error gives a way to write each.
"""

import contextlib
import difflib
import re
from typing import Any, NoReturn

from shapecall.errors import UsageError, one_line

Schema = dict[str, Any]

MAX_DEPTH = 16

_SPELLINGS: dict[str, Schema] = {
    "str string text": {"type": "string"},
    "int integer": {"type": "integer"},
    "float number decimal double": {"type": "number"},
    "bool boolean": {"type": "boolean"},
    "date": {"type": "string", "format": "date"},
    "datetime date-time": {"type": "string", "format": "date-time"},
    # The `time` format demands a UTC offset, which a model would have to make up.
    "time": {"type": "string", "pattern": "^([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])?$"},
    "email": {"type": "string", "format": "email"},
    "url uri": {"type": "string", "format": "uri"},
    "uuid": {"type": "string", "format": "uuid"},
}
_TYPES = {word: schema for words, schema in _SPELLINGS.items() for word in words.split()}
_CLOSERS = {"[": "]", "(": ")", "<": ">", "{": "}"}

_SPACE = re.compile(r"[^\S\n]*")
_QUOTED = r""""[^"\n]*"|'[^'\n]*'"""
_NAME = r"\w[^\s,:;?|=./\\()\[\]{}<>\"']*"
_WORD = r"(?!\(?optional\b)[^\s,:;?|()\[\]{}<>\"']++"
_WORDS = rf"{_WORD}(?:[^\S\n]+{_WORD})*"
_OPTIONAL = r"\?|optional\b|\(optional\)"
_END = r"[,\n}]|\Z"
# Case matters: in `low|high|none`, none is one of the choices.
_OR_NULL = rf"\| *(?-i:None|null)(?= *(?:[?:\])>]|{_END}))"
_OPENER = r"[^\S\n]*[\[(<]"


def parse(text: str) -> Schema:
    """Turn a one-line schema into the JSON Schema of an object. Raises `UsageError`."""
    return _Parser(text.strip()).fields(depth=0)


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.position = 0
        self.field_start = 0

    def fields(self, depth: int) -> Schema:
        properties: Schema = {}
        end = r"\}" if depth else r"\Z"
        self.take(r"\s*")
        while not (properties and self.sees(end)):
            self.field_start = self.position
            name, schema = self.field(depth)
            if name in properties:
                self.fail(f"the field {name!r} is given twice")
            properties[name] = schema
            if not self.take(r"[,\n]\s*") and not self.sees(end):
                self.expected("a comma or '}'" if depth else "a comma")
        return {
            "type": "object",
            "properties": properties,
            "required": [name for name, schema in properties.items() if not _is_nullable(schema)],
            "additionalProperties": False,
        }

    def field(self, depth: int) -> tuple[str, Schema]:
        name = _unquote(self.take(_QUOTED) or self.take(_NAME)) or self.expected("a field name")
        optional = self.take(r"\?")
        schema = _TYPES["str"]
        if self.sees(":"):
            schema = self.annotation(depth) or schema
        elif not self.sees(_END):
            schema = self.type(depth)
        if optional:
            schema = _nullable(schema)
        description = self.description(depth) if self.take(":") else ""
        return name, {**schema, "description": description} if description else dict(schema)

    def annotation(self, depth: int) -> Schema | None:
        """Read Python's `name: type`. Other text after the colon is left as a description."""
        start = self.position
        self.take(":")
        # These can only be meant as a type, so a slip in one is reported.
        if self.sees(rf"[\[{{]|(?:list|array|optional|literal|enum)[\[(<]|{_WORD} *\|"):
            return self.type(depth)
        with contextlib.suppress(UsageError):
            schema = self.type(depth)
            if self.sees(f":|{_END}"):
                return schema
        self.position = start
        return None

    def description(self, depth: int) -> str:
        if quoted := self.take(rf"(?:{_QUOTED})(?=[^\S\n]*(?:{_END}))"):
            return _unquote(quoted)
        # With one field to a line, a comma is part of the sentence.
        stops = "\n" if "\n" in self.text else ","
        stops += "}" if depth else ""
        return self.take(rf"(?:\([^()\n]*\)|[^{stops}])*").strip().removesuffix(",")

    def type(self, depth: int) -> Schema:
        if depth > MAX_DEPTH:
            self.fail(f"it is nested more than {MAX_DEPTH} deep")
        optional = not self.sees(f"optional{_OPENER}") and self.take(_OPTIONAL)
        if optional and self.sees(f":|{_END}"):
            return _nullable(_TYPES["str"])
        schema = self.base_type(depth + 1)
        while suffix := self.take(rf"\[\]|{_OPTIONAL}|{_OR_NULL}"):
            schema = _list_of(schema) if suffix == "[]" else _nullable(schema)
            depth += suffix == "[]"
            if depth > MAX_DEPTH:
                self.fail(f"it is nested more than {MAX_DEPTH} deep")
        return _nullable(schema) if optional else schema

    def base_type(self, depth: int) -> Schema:
        if self.take(r"(?:list|array) +of\b"):
            plural = self.take(rf"(?a:(?:{'|'.join(_TYPES)})s)(?= *(?:[?:\]]|{_END}))")
            return _list_of(_TYPES[plural[:-1].lower()] if plural else self.type(depth))
        if self.take(rf"\[\]|(?:list|array)(?= *(?:[?:\]]|{_OPTIONAL}|{_END}))"):
            return _list_of(_TYPES["str"])
        if opener := self.take(rf"\[|(?:list|array){_OPENER}"):
            schema = _list_of(self.type(depth))
        elif opener := self.take(f"optional{_OPENER}"):
            schema = _nullable(self.type(depth))
        elif opener := self.take(f"(?:enum|literal|choices?){_OPENER}"):
            schema = self.choices(self.words(separator="[,|]"))
        elif opener := self.take(r"\("):
            schema = self.type(depth)
        elif opener := self.take(r"\{"):
            schema = self.fields(depth)
        else:
            return self.named_type()
        closer = _CLOSERS[opener[-1]]
        if not self.take(re.escape(closer)):
            self.expected(repr(closer))
        return schema

    def named_type(self) -> Schema:
        words = self.words(separator=rf"(?!{_OR_NULL})\|")
        if len(words) > 1:
            if all(word.lower() in (*_TYPES, "none") for word in words):
                self.fail(f"a field has one type. For choices write enum({', '.join(words)})")
            return self.choices(words)
        word = words[0].lower()
        if word in _TYPES:
            return _TYPES[word]
        if close := difflib.get_close_matches(word, _TYPES, n=1, cutoff=0.76):
            self.fail(f"unknown type {words[0]!r}. Did you mean {close[0]}?")
        self.fail(
            f"unknown type {words[0]!r}. Use str, int, float, bool, date, list[str] or a|b|c; "
            "put quotes around a name with spaces or a description with commas"
        )

    def words(self, separator: str) -> list[str]:
        words: list[str] = []
        while not words or self.take(separator):
            words.append(self.take(f"{_QUOTED}|{_WORDS}") or self.expected("a type or a choice"))
        return words

    def choices(self, words: list[str]) -> Schema:
        values = list(dict.fromkeys(map(_unquote, words)))
        if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", word) for word in words):
            return {"type": "integer", "enum": [int(value) for value in values]}
        return {"type": "string", "enum": values}

    def match(self, pattern: str) -> re.Match[str] | None:
        space = _SPACE.match(self.text, self.position)
        assert space
        return re.compile(pattern, re.IGNORECASE).match(self.text, space.end())

    def sees(self, pattern: str) -> bool:
        return self.match(pattern) is not None

    def take(self, pattern: str) -> str:
        """Move past `pattern` and return its text, or return "" if it does not come next."""
        if found := self.match(pattern):
            self.position = found.end()
        return found[0] if found else ""

    def expected(self, what: str) -> NoReturn:
        rest = one_line(self.text[self.position :], 20)
        self.fail(f"expected {what}, found {repr(rest) if rest else 'the end'}")

    def fail(self, problem: str) -> NoReturn:
        field = one_line(self.text[self.field_start : self.position], 60)
        place = f" at '{field}'" if field else ""
        raise UsageError(f"Bad one-line schema{place}: {problem}{'.' * (problem[-1] != '?')}")


def _unquote(word: str) -> str:
    return word[1:-1] if word.startswith(("'", '"')) else word


def _list_of(items: Schema) -> Schema:
    return {"type": "array", "items": dict(items)}


def _is_nullable(schema: Schema) -> bool:
    return "anyOf" in schema


def _nullable(schema: Schema) -> Schema:
    return schema if _is_nullable(schema) else {"anyOf": [dict(schema), {"type": "null"}]}
