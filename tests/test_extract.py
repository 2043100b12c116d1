"""Structured output: modes, correction, and the three kinds of failure."""

import json
import pickle
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Literal

import pytest
from fake_server import Say, call, error
from pydantic import AliasPath, BaseModel, Field, OnErrorOmit, create_model, field_validator

from shapecall import (
    InvalidOutputError,
    Model,
    RefusalError,
    TruncatedError,
    Usage,
    UsageError,
)


class Bill(BaseModel):
    vendor: str
    total: float = Field(gt=0)
    note: str = "none"

    @field_validator("vendor")
    @classmethod
    def not_blank(cls, vendor):
        if not vendor.strip():
            raise ValueError("must not be blank")
        return vendor


GOOD = {"vendor": "Acme", "total": 12.5}
BAD = {"vendor": " ", "total": -1}


def test_a_valid_reply_is_the_value(server, client):
    server.script(GOOD)
    result = client.run("text", output=Bill)
    assert result.output == Bill(**GOOD)
    assert (result.usage, result.repairs, result.attempts) == (Usage(10, 5), [], [])
    assert [message.role for message in result.messages] == ["user", "assistant"]


def test_a_plain_run_sends_only_the_model_and_the_input(server):
    server.script("Hello.")
    assert Model("openai:m", base_url=server.url).run("Hi").output == "Hello."
    assert server.bodies == [{"model": "m", "messages": [{"role": "user", "content": "Hi"}]}]


def test_a_messy_reply_is_mended_without_asking_again(server, client):
    server.script("<think>hm</think>Sure:\n```json\n{'vendor': 'Acme', 'total': 12.5,}\n```")
    result = client.run("text", output=Bill)
    assert result.output == Bill(**GOOD)
    assert result.repairs
    assert len(server.requests) == 1


def test_the_correction_names_each_field_rule_and_value(server, client):
    server.script(BAD, GOOD)
    result = client.run("text", output=Bill)
    _, answer, note, _ = result.messages
    assert json.loads(answer.text) == BAD
    assert "total: must be greater than 0, got -1" in note.text
    assert "vendor: must not be blank" in note.text
    assert "must be greater than 0, got -1" in json.dumps(server.bodies[1])
    assert (result.usage.total_tokens, len(result.attempts)) == (30, 1)


def test_the_error_holds_every_attempt_and_reads_in_five_lines(server, client):
    server.always("no \x1b[2J\n" * 500)
    with pytest.raises(InvalidOutputError) as caught:
        client.extract(Bill, max_attempts=10)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert len(copy.attempts) == len(server.requests) == 10
    assert len(str(copy).splitlines()) == 5
    assert "\x1b" not in str(copy)
    assert (copy.usage.input_tokens, len(copy.messages)) == (100, 20)


def complain(bill):
    if bill.total < 20:
        raise ValueError("add the tax")


async def complain_later(bill):
    complain(bill)


def insist(bill):
    assert bill.total > 20


@pytest.mark.parametrize("check", [complain, complain_later, insist, lambda bill: bill.total > 20])
def test_check_asks_for_a_correction(server, connect, check):
    server.script(GOOD, GOOD | {"total": 25})
    assert connect().extract(Bill, check=check).total == 25


def test_a_bug_in_check_is_not_the_models_to_correct(server, connect):
    server.script(GOOD)
    with pytest.raises(ZeroDivisionError):
        connect().extract(Bill, check=lambda bill: 1 / 0)


def test_a_cut_reply_fails_at_once_even_if_it_parses(server, client):
    server.script(Say(json.dumps(GOOD), stop="truncated"))
    with pytest.raises(TruncatedError) as caught:
        client.extract(Bill)
    assert (json.loads(caught.value.reply), caught.value.usage) == (GOOD, Usage(10, 5))
    server.script(GOOD)
    assert client.run(output=Bill, history=caught.value.messages).output == Bill(**GOOD)


def test_a_refusal_fails_at_once(server, client):
    server.script(Say("I cannot help.", stop="refused"))
    with pytest.raises(RefusalError):
        client.extract(Bill)
    assert len(server.requests) == 1


def test_a_transport_failure_spends_no_attempt(server, client):
    server.script(error(503, headers={"retry-after": "0"}), GOOD)
    assert client.extract(Bill, max_attempts=1, max_turns=1) == Bill(**GOOD)
    assert server.bodies[0] == server.bodies[1]


@pytest.mark.parametrize(
    ("mode", "format", "forces"),
    [
        ("auto", "json_schema", False),
        ("json_schema", "json_schema", False),
        ("tool", None, True),
        ("json_object", "json_object", False),
        ("prompt", None, False),
    ],
)
def test_each_mode_asks_in_its_way_and_shows_the_schema(server, connect, mode, format, forces):
    server.script(call("Bill", GOOD) if forces else GOOD)
    assert connect(mode=mode).extract(Bill, instructions="Be exact.") == Bill(**GOOD)
    [body] = server.bodies
    assert body.get("response_format", {}).get("type") == format
    assert ("tool_choice" in body, "tools" in body) == (forces, forces)
    system, _ = body["messages"]
    assert system["content"].startswith("Be exact.")
    assert '"vendor"' in system["content"]


def test_in_tool_mode_the_correction_is_the_calls_result(server, connect, wire):
    server.script(call("Bill", BAD, "a"), call("Bill", GOOD, "b"))
    result = connect(wire, mode="tool").run("text", output=Bill)
    results = [(m.call_id, m.is_error) for m in result.messages if m.role == "tool"]
    assert (result.output, results) == (Bill(**GOOD), [("a", True), ("b", False)])


@pytest.mark.parametrize("other", [GOOD | {"total": 99}, '{"vendor": "Acme", "total": 9'])
def test_two_different_answer_calls_are_no_answer(server, connect, other):
    server.script(Say(calls=[call("Bill", GOOD), call("Bill", other)]))
    with pytest.raises(InvalidOutputError):
        connect(mode="tool").extract(Bill, max_attempts=1)


def test_numbers_stay_exact_where_arguments_come_as_an_object(server, connect, wire):
    class Sum(BaseModel):
        amount: Decimal

    server.script(
        call("Sum", '{"amount": 1, "amount": 2}'), call("Sum", '{"amount": 0.12345678901234567891}')
    )
    assert connect(wire, mode="tool").extract(Sum).amount == Decimal("0.12345678901234567891")


def test_a_null_for_an_optional_field_gives_its_default(server, client):
    server.script(GOOD | {"note": None})
    assert client.extract(Bill).note == "none"


class Colour(Enum):
    RED = "red"


@dataclass
class Trip:
    origin: str = Field(alias="from")


@pytest.mark.parametrize(
    ("shape", "answer", "value"),
    [
        (int, 7, 7),
        (date, "2027-01-02", date(2027, 1, 2)),
        (Colour, "red", Colour.RED),
        (Literal["a", "b"] | None, None, None),
        (list[Bill], [GOOD], [Bill(**GOOD)]),
        ({"type": "array", "items": {"type": "integer"}}, [1, 2], [1, 2]),
    ],
)
def test_a_root_that_is_no_object_is_wrapped_and_unwrapped(server, client, shape, answer, value):
    server.script({"value": answer}, json.dumps(answer))
    assert client.extract(shape) == client.extract(shape) == value


def test_a_wire_name_can_be_a_keyword(server, client):
    server.script({"from": "Oslo"})
    assert client.extract(Trip).origin == "Oslo"


@pytest.mark.parametrize(
    ("input", "options", "words"),
    [
        (" ", {}, "empty"),
        (None, {}, "history"),
        (b"bytes", {}, "not bytes"),
        ("x", {"max_attempts": 0}, "max_attempts"),
        ("x", {"history": 5}, "list of messages"),
        (
            "x",
            {"output": create_model("M", a=(int, Field(0, validation_alias=AliasPath("x", 0))))},
            "AliasPath",
        ),
        ("x", {"output": "Bill"}, "shape"),
        ("x", {"history": [{"role": "system", "content": "x"}]}, "role"),
    ],
)
def test_bad_usage_is_named_before_anything_is_sent(server, input, options, words):
    with pytest.raises(UsageError, match=words):
        Model("openai:m", base_url=server.url).run(input, **options)
    assert not server.requests


@pytest.mark.parametrize("nothing", ["", " \n", "<think>Hm.</think>", "<think>Hm"])
def test_no_text_is_no_answer(server, client, nothing):
    server.script(nothing, "Yes.")
    assert client.run("Well?").output == "Yes."


def test_a_tag_with_a_default_cannot_be_sent_as_null(server, connect):
    class Cat(BaseModel):
        kind: Literal["cat"] = "cat"

    class Dog(BaseModel):
        kind: Literal["dog"] = "dog"

    server.script({"value": {"kind": "dog"}})
    assert connect().extract(Cat | Dog) == Dog()
    assert "null" not in json.dumps(server.bodies[0]["response_format"])


def test_a_list_that_omits_bad_elements(server, connect):
    server.script([1, {}, 3])
    assert connect().extract(list[OnErrorOmit[int]]) == [1, 3]


def test_fields_may_be_named_like_schema_keywords(server, client):
    answer = dict.fromkeys(("none", "title", "properties", "type"), "x")
    server.script(answer)
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in answer}}
    assert client.extract(schema) == answer
