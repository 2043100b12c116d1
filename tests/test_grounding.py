"""Grounded fields in shapes, tools, histories and streams."""

import json
import pickle
import subprocess
import sys
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from typing import Annotated, Literal

import pytest
from fake_server import Say, call
from pydantic import AliasChoices, AliasPath, BaseModel, BeforeValidator, Field, TypeAdapter

from shapecall import (
    Grounded,
    Image,
    InvalidOutputError,
    Item,
    Message,
    Retry,
    UsageError,
    decode,
    ground_all,
)

TEXT = "Großmann & Söhne\nGmbH, 04/05/2026\n2 pens 1.250,50"
GOOD = {"company": "GROSSMANN & SÖHNE GMBH", "day": "2026-05-04", "total": 1250.5}
MARKED = {"type": "string", "x-grounded": True}


class Receipt(BaseModel):
    company: Grounded[str]
    day: Grounded[date]
    total: Grounded[float] = Field(gt=0)


class Line(BaseModel):
    name: str
    qty: int


class Cat(BaseModel):
    kind: Literal["cat"]
    name: Grounded[str]


class Dog(BaseModel):
    kind: Literal["dog"]
    name: str


class Unit(Enum):
    PENS = "pens"
    KILOS = "kilos"


@dataclass
class Tree:
    name: Grounded[str]
    children: list["Tree"]


def refused(shape, value):
    """The paths that the problems name."""
    try:
        decode(shape, json.dumps(value), source=TEXT)
    except InvalidOutputError as error:
        return [problem.partition(": ")[0] for problem in error.attempts[0].problems]
    return []


def test_to_pydantic_it_is_the_plain_type():
    assert Receipt(company="x", day="2020-01-01", total="3").total == 3.0
    total = Receipt.model_json_schema()["properties"]["total"]
    assert total == {"type": "number", "exclusiveMinimum": 0, "title": "Total", "x-grounded": True}
    assert TypeAdapter(pickle.loads(pickle.dumps(Grounded[str]))).json_schema() == MARKED


def test_to_a_type_checker_it_is_the_plain_type(tmp_path):
    from mypy import api

    code = "from typing import assert_type\nfrom shapecall import Grounded\n"
    code += "def f(x: Grounded[int], y: list[Grounded[str | None]]) -> None:\n"
    code += "    assert_type(x, int)\n    assert_type(y, list[str | None])\n"
    report, _, status = api.run(["--follow-imports=silent", "--config-file=", "-c", code])
    assert status == 0, report


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        (Grounded[str] | None, "pens", "pen"),
        (Grounded[str | None], None, "pen"),
        (Annotated[Grounded[int] | None, Field(gt=0)], 2, 3),
        (Grounded[Annotated[str, Field(max_length=9)]], "Söhne", "Sohn"),
        (Grounded[Decimal], "1250.50", "1250.51"),
        (Grounded[Decimal], 1250.5, 250.5),
        (Grounded[int] | str, "anything", 3),
        (Grounded[date] | str, "unknown", "2026-01-01"),
        (Grounded[str] | Literal["n/a"], "n/a", "none"),
        (Grounded[Unit], "pens", "kilos"),
        (list[Grounded[str]], ["pens", "GmbH"], ["pens", "AG"]),
        (Grounded[set[int]], [2], [3]),
        (tuple[str, Grounded[int]], ["x", 2], ["pens", 3]),
        (dict[str, Grounded[int]], {"x": 2}, {"x": 3}),
        (Grounded[Line], {"name": "pens", "qty": 2}, {"name": "pens", "qty": 3}),
        (Cat | Dog, {"kind": "dog", "name": "Rex"}, {"kind": "cat", "name": "Rex"}),
        (Annotated[Grounded[int], BeforeValidator(lambda text: len(text))], "pens", "pen"),
        (Annotated[str, Field(json_schema_extra={"x-grounded": True})], "pens", "pen"),
        (Tree, {"name": "2", "children": []}, {"name": "2", "children": [{"name": "3"}]}),
    ],
)
def test_a_mark_holds_wherever_it_stands(kind, good, bad):
    class Holder(BaseModel):
        field: kind

    for shape, wrap in ((Holder, lambda v: {"field": v}), (list[kind], lambda v: [v])):
        assert refused(shape, wrap(good)) == []
        assert refused(shape, wrap(bad))


def test_a_mark_on_one_use_of_a_type_leaves_the_others_alone():
    class Pair(BaseModel):
        found: Grounded[Line]
        unit: Grounded[Unit]
        free: Line
        other_unit: Unit

    line = {"name": "x", "qty": 2}
    value = {"found": line, "unit": "kilos", "free": line, "other_unit": "kilos"}
    assert refused(Pair, value) == ["found.name", "unit"]


def test_aliases_are_followed_and_defaults_are_not_looked_up():
    class Order(BaseModel):
        name: Grounded[str] = Field(validation_alias=AliasChoices("Name", "title"))
        qty: Grounded[int] = 7

    assert decode(Order, '{"title": "pens"}', source=TEXT).qty == 7
    assert refused(Order, {"title": "ink", "qty": "7"}) == ["title", "qty"]

    class Deep(BaseModel):
        name: Grounded[str] = Field(validation_alias=AliasPath("a", "b"))

    with pytest.raises(UsageError, match="AliasPath"):
        refused(Deep, {})


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"a": {"$ref": "#/$defs/s"}}, "$defs": {"s": MARKED}},
        {"properties": {"a": {"$ref": "#s"}}, "$defs": {"s": {"$anchor": "s", **MARKED}}},
        {"properties": {"a": {"anyOf": [{"type": "null"}, {"allOf": [MARKED]}]}}},
        {"properties": {"a": {"oneOf": [{"type": "string"}], "x-grounded": True}}},
        {"properties": {"a": {"x-grounded": True}}},
        {"patternProperties": {"^a": MARKED}},
        {"patternProperties": {"^b": {}}, "additionalProperties": MARKED},
        {
            "$schema": "http://json-schema.org/draft-07/schema#",
            "properties": {"a": {"$ref": "#/definitions/s", "x-grounded": True}},
            "definitions": {"s": {"type": "string"}},
        },
    ],
)
def test_marks_in_json_schemas(schema):
    assert refused(schema, {"a": "pens"}) == []
    assert refused(schema, {"a": "ink"}) == ["a"]


def test_a_mark_that_would_not_be_checked_is_refused():
    schema = {"if": {}, "then": {"$ref": "#/$defs/s"}, "$defs": {"s": MARKED}}
    for shape in (schema, {"type": "string", "x-grounded": "yes"}):
        with pytest.raises(UsageError, match="x-grounded"):
            refused(shape, "ink")
    assert decode({"type": "string", "x-grounded": False}, '"ink"') == "ink"


def test_ground_all_marks_text_numbers_and_dates_only():
    class Order(BaseModel):
        lines: list[Line]
        day: date | None
        price: float
        unit: Unit
        paid: bool
        wait: timedelta

    value = {"lines": [{"name": "ink", "qty": 2}], "day": "2020-01-01", "price": 9}
    value |= {"unit": "kilos", "paid": True, "wait": "P1D"}
    schema = Order.model_json_schema()
    for shape in (Order, schema):
        assert refused(ground_all(shape), value) == ["lines[0].name", "day", "price"]
        assert refused(shape, value) == []
    assert schema == Order.model_json_schema()
    assert refused(ground_all(Unit), "kilos") == []


def test_other_problems_are_reported_in_the_same_correction():
    with pytest.raises(InvalidOutputError) as caught:
        decode(
            Receipt,
            json.dumps({**GOOD, "company": "Söhne AG", "total": -1250.5}),
            source=f"{TEXT}-",
        )
    total, company = caught.value.attempts[0].problems
    assert "must be" in total
    assert "Großmann & Söhne" in company


def test_bad_usage_is_named(connect, server):
    with pytest.raises(UsageError, match="source="):
        decode(Receipt, json.dumps(GOOD))
    with pytest.raises(UsageError, match="date_order"):
        connect().extract(Receipt, TEXT, date_order="DYM")
    with pytest.raises(UsageError, match="need a text"):
        connect().extract(Receipt, Image(b"\x89PNG\r\n\x1a\n"))
    assert not server.requests


def test_a_wrong_value_is_corrected_with_what_the_text_holds(client, server):
    server.script({**GOOD, "total": 1250, "day": "2026-04-05"}, GOOD)
    result = client.run(TEXT, output=Receipt, date_order="DMY")
    assert result.output == Receipt(**GOOD)
    assert "1250.50" in result.messages[2].text
    assert "2026-05-04" in result.messages[2].text
    assert result.source == TEXT
    assert {path: TEXT[start:end] for path, (start, end) in result.spans.items()} == {
        "company": "Großmann & Söhne\nGmbH",
        "day": "04/05/2026",
        "total": "1.250,50",
    }


@pytest.mark.parametrize("mode", ["auto", "tool"])
def test_what_the_loop_or_the_model_said_is_no_source(connect, server, mode):
    wrong = {**GOOD, "total": 77}
    server.always(Say(calls=[call("Receipt", wrong)]) if mode == "tool" else wrong)
    model = connect(mode=mode)
    with pytest.raises(InvalidOutputError) as caught:
        model.run(TEXT, output=Receipt, instructions="The total may be 77.")
    stored = json.loads(json.dumps([message.to_dict() for message in caught.value.messages]))
    with pytest.raises(InvalidOutputError, match="77 is not in the text"):
        model.run(output=Receipt, history=stored)


def test_history_is_searched_after_the_input(connect, server):
    history = [Message("user", "Ann met"), Message("assistant", "Cy?")]
    server.script(["Cy"], ["Bob Ann"], ["Ann", "Bob"])
    result = connect().run("Ask Bob", output=list[Grounded[str]], history=history)
    assert len(result.attempts) == 2
    assert result.spans["[1]"] == (4, 7)
    assert result.source[slice(*result.spans["[0]"])] == "Ann"


def test_tool_arguments_are_checked_and_results_are_a_source(connect, server):
    asked = []

    def look_up(name: Grounded[str]) -> dict:
        asked.append(name)
        return {"address": 'Flat "B"\nMill Lane', "rooms": [1, 250]}

    server.script(
        *(Say(calls=[call("look_up", {"name": name})]) for name in ("Bob", "Bob", "Ann")),
        ["Mill Lane", 1250],
        ['Flat "B" Mill Lane', 250],
    )
    result = connect().run("Find Ann", tools=[look_up], output=Grounded[tuple[str, int]])
    assert asked == ["Ann"]
    assert result.output == ('Flat "B" Mill Lane', 250)
    assert result.source[slice(*result.spans["[1]"])] == "250"


@pytest.mark.parametrize("shape", [list[Grounded[str]], ground_all(list[str])])
@pytest.mark.parametrize("way", ["stream", "async-stream"])
def test_no_item_is_streamed_that_is_not_in_the_text(connect, server, shape):
    server.script({"value": ["pens", "ink", "GmbH"]}, {"value": ["pens", "GmbH"]})
    events = connect().events(TEXT, output=shape)
    told = [e.value if isinstance(e, Item) else "retry" for e in events if type(e) in (Item, Retry)]
    assert told == ["pens", "retry", "pens", "GmbH"]


def test_a_shape_without_marks_loads_none_of_it():
    code = "import sys\nfrom shapecall import Model, decode\ndecode(list[int], '[1]')\n"
    code += "print([m for m in sys.modules if 'ground' in m or m in ('regex', 'babel')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
