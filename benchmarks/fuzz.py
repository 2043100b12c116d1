"""Coverage-guided fuzzing of the parsers that we wrote: reader, partial, sse or oneline.

uv run --with atheris benchmarks/fuzz.py reader -max_total_time=240

Further options go to libFuzzer. An input that breaks a rule below is saved as crash-*; give that
file instead of the options to run it again.
"""

import ast
import copy
import json
import re
import sys
import tempfile
import warnings
from contextlib import suppress
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

import atheris
import jsonschema_rs
from pydantic import BaseModel

with atheris.instrument_imports(include=["shapecall"]):
    import shapecall.output.reading.choose  # noqa: F401 (otherwise imported too late)
    from shapecall import InvalidOutputError, UsageError, decode
    from shapecall.cli import oneline
    from shapecall.output.reading.partial import PartialReader
    from shapecall.transport.sse import EventFramer

CASES = Path(__file__).parent.parent / "tests" / "data" / "replies.jsonl"
REPLIES = [json.loads(line)["reply"] for line in CASES.read_text("utf-8").split("\n") if line]
NOTHING = object()
ESCAPES_DIFFER = re.compile(r"\\[/0-7avN]")  # between JSON and Python


class Part(BaseModel):
    name: str
    price: Decimal | None = None
    day: date | None = None
    level: Literal["low", "high", 1] = "low"
    parts: "list[Part | dict[int, float]]" = []


TYPES = [Part, list[Part], int, Literal["low", "high"] | None, tuple[bool, date]]
SCHEMAS = [Part.model_json_schema(), {"type": "array", "items": {"type": "integer"}}]


def in_pieces(whole, sizes):
    """Cut into pieces of 1 to 8, as the fuzzer's bytes say."""
    pieces, start = [], 0
    while start < len(whole):
        size = sizes[len(pieces) % len(sizes)] % 8 + 1
        pieces.append(whole[start : start + size])
        start += size
    return pieces


def plain_json(text):
    """What json.loads reads, unless it has a repeated key or is beyond the stated limits."""

    def members(pairs):
        if len(dict(pairs)) < len(pairs):
            raise ValueError
        return dict(pairs)

    def fraction(digits):
        if float(digits) == 0 and digits.lower().partition("e")[0].strip("-0."):
            raise ValueError
        return float(digits)

    with suppress(ValueError, RecursionError):
        value = json.loads(text, object_pairs_hook=members, parse_float=fraction)
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
        if text.count("[") + text.count("{") < 100:
            return value
    return NOTHING


def decoded(shape, text):
    try:
        return decode(shape, text)
    except InvalidOutputError as error:
        assert all(problem.isprintable() for problem in error.attempts[0].problems)
        return NOTHING


def reader(sizes, data):
    """Only typed errors and valid values; JSON and Python read as their own parsers read them."""
    text = data.decode(errors="ignore")
    decoded(TYPES[sizes[0] % len(TYPES)], text)
    schema = SCHEMAS[sizes[1] % len(SCHEMAS)]
    if (value := decoded(schema, text)) is not NOTHING:
        jsonschema_rs.validate(schema, value, validate_formats=True)
        assert decode(schema, json.dumps(value)) == value

    value, expected = decoded(Any, text), plain_json(text)
    if expected is not NOTHING and not re.search(r"\\[bfnrt][a-z]", json.dumps(expected)):
        assert value == expected
        assert decode(Any, f"So:\n```json\n[{text},]\n```") == [expected]
        if not re.search(r'".*\\[xU]', python := repr([expected])):  # refused in double quotes
            assert decode(Any, python) == [expected]
        if type(expected) in (dict, list):
            assert decoded(Any, text.strip()[: -1 - sizes[2]]) is NOTHING
    elif expected is NOTHING and type(value) in (dict, list) and not ESCAPES_DIFFER.search(text):
        with suppress(SyntaxError, ValueError, TypeError, MemoryError):
            literal = ast.literal_eval(text)
            assert type(literal) not in (dict, list) or value == json.loads(json.dumps(literal))


def is_start_of(part, whole):
    if isinstance(part, dict):
        return isinstance(whole, dict) and is_start_of(
            [*map(list, part.items())], [*map(list, whole.items())]
        )
    if isinstance(part, list) and part:
        last = len(part) - 1
        return part[:last] == whole[:last] and is_start_of(part[last], whole[last])
    return whole[: len(part)] == part if isinstance(part, str | list) else part == whole


def partial(sizes, data):
    """The same however it is split; values only grow, never change, and end as json.loads's."""
    text, path = data.decode(errors="ignore"), ("value",) * (sizes[0] % 3)
    must_nest = bool(path) and sizes[1] % 2 == 1

    def read(pieces):
        parser, shown = PartialReader(path, must_nest), []
        for piece in pieces:
            if parser.feed(piece):
                build = parser.snapshot()
                shown.append((build, build(), copy.deepcopy(build())))
        assert all(build() == value == kept for build, value, kept in shown)
        answer = parser.snapshot()() if parser.is_done else NOTHING
        return answer, parser.take_elements(), [kept for _, _, kept in shown]

    answer, elements, shown = read(in_pieces(text, sizes))
    assert (answer, elements) == read([text])[:2]
    expected = plain_json(text)
    if type(expected) in (dict, list) and answer is not NOTHING:
        assert all(is_start_of(value, answer) for value in shown)
        assert [*map(json.loads, elements)] == (answer if type(answer) is list else [])
    if type(expected) in (dict, list) and not path:
        assert answer == expected == shown[-1]


def sse(sizes, data):
    """The same however it is split, and, but for errors and outer spaces, as the standard says."""

    def events(pieces):
        framer = EventFramer()
        return [event for piece in pieces for event in framer.feed(piece)] + framer.finish()

    whole = events([data])
    assert events(in_pieces(data, sizes)) == whole
    if b"error" not in data and b"\xef\xbb\xbf" not in data:
        expected = []
        for block in re.sub(rb"\r\n?", b"\n", data).split(b"\n\n"):
            fields = [line.partition(b":") for line in block.split(b"\n")]
            expected.append(b"\n".join(value for name, _, value in fields if name == b"data"))
        assert whole == [event.strip() for event in expected if event.strip()]


def one_line_schema(sizes, data):
    """Only a printable UsageError or a valid schema, which one more field leaves as it was."""
    text = data.decode(errors="ignore")
    try:
        schema = oneline.parse(text)
    except UsageError as error:
        assert str(error).isprintable()
        return
    jsonschema_rs.meta.validate(schema)
    separator = "\n" if "\n" in text.strip() else ", "
    longer = oneline.parse(f"added_field int{separator}{text.strip()}")
    assert longer["properties"] == {"added_field": {"type": "integer"}, **schema["properties"]}


JSON_WORDS = r"""true false null None "name" "price" "day" "level" "parts" "value" "result" low
    "properties" "arguments" "error" 2024-01-02 1e5 0.5 \u00e9 \ud83c\udf75 \" \\ <think> </think>
    ```json ``` /* */ // ... => ''' “ ” ： ，"""
PARTS = [
    '{"name": "a", "price": 1.10, "day": "2024-01-02", "level": 1, "parts": [{"1": 2e0}]}',
    '{"value": {"value": ["a\\n", {"b": null}, -1.5, "\\ud83c\\udf75"]}}',
]
TARGETS = {
    "reader": (reader, REPLIES + PARTS, JSON_WORDS),
    "partial": (partial, REPLIES + PARTS, JSON_WORDS),
    "sse": (sse, ["event: a\r\ndata: {}\r\ndata: 1\r\n\r\n: c\n"], "data: event: error \ufeff"),
    "oneline": (
        one_line_schema,
        ["vendor, total float: the sum, due date?", "a: list[{b low|high, 'c d' int[]}]\ne"],
        "list array of optional enum( literal[ None null str int date time bool strs [] (optional)",
    ),
}


def main():
    target, seeds, words = TARGETS[sys.argv[1]]
    warnings.simplefilter("ignore")  # from ast.literal_eval
    with tempfile.TemporaryDirectory() as folder:
        corpus, dictionary = Path(folder, "corpus"), Path(folder, "words")
        corpus.mkdir()
        for number, seed in enumerate(seeds):
            (corpus / str(number)).write_bytes(bytes(4) + seed.encode(errors="ignore"))
        escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in words.split())
        dictionary.write_text("".join(f'"{word}"\n' for word in escaped))
        options = [f"-dict={dictionary}", "-max_len=400", "-timeout=20", *sys.argv[2:]]
        inputs = [str(corpus)] if all(option[0] == "-" for option in options) else []
        # The first four bytes of an input choose its shape and where it is cut.
        atheris.Setup(
            [sys.argv[0], *options, *inputs], lambda data: target(data[:4].ljust(4), data[4:])
        )
        atheris.Fuzz()


if __name__ == "__main__":
    main()
