"""What servers are sent for grounded fields, and what the embedded model can then write."""

import json
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Literal

import jsonschema_rs
import pytest
from pydantic import BaseModel, Field, create_model

from shapecall import Grounded, InvalidOutputError, Model, Tool, ground_all
from shapecall.transport.local import serve
from shapecall.wires.providers import PROVIDERS, at_address

TEXT = "Zebra Works, 04/05/2026: 7 pens for 8,431.25"
GOOD = {"company": "Zebra Works", "day": "2026-05-04", "total": 8431.25}
PLAIN = {"type": "object", "properties": {"company": {"type": "string"}}, "required": ["company"]}


class Receipt(BaseModel):
    company: Grounded[str]
    day: Grounded[date]
    total: Grounded[float]


class Count(BaseModel):
    n: int


def sent_schema(server):
    schema = server.bodies[-1]["response_format"]["json_schema"]["schema"]
    return jsonschema_rs.validator_for(schema)


@pytest.mark.parametrize("mode", ["auto", "tool", "prompt"])
@pytest.mark.parametrize(
    "name", ["openai-chat:m", "openai-responses:m", "anthropic:m", "groq:m", "ollama:m:120b-cloud"]
)
def test_a_hosted_server_gets_the_text_only_as_a_message(server, name, mode):
    def note(company: Grounded[str]) -> None: ...

    server.always(GOOD)
    model = Model(name, base_url=server.url_for(name), mode=mode)
    model.extract(Receipt, TEXT)
    model.extract(Receipt, TEXT, tools=[note])
    for body in server.bodies:
        rest = json.dumps(body).replace(TEXT, "", 1)
        assert not [word for word in ("Zebra", "8431", "2026", "x-grounded") if word in rest]


def test_only_an_own_server_on_loopback_counts_as_on_this_machine():
    hosts = ("localhost", "127.0.0.1", "ollama.com", "localhost.example.com", "10.0.0.5")
    own = {
        (row, host)
        for row in PROVIDERS
        for host in hosts
        if at_address(row, host, None).on_this_machine
    }
    rows = ("local", "ollama", "vllm", "lmstudio", "llamacpp")
    assert own == {(row, host) for row in rows for host in hosts[:2]}


def test_an_own_server_is_held_to_the_numbers_and_dates_of_each_text(connect, server):
    model = connect("llamacpp")
    server.script(GOOD, {**GOOD, "total": 5})
    model.extract(Receipt, TEXT, date_order="DMY")
    allows = sent_schema(server).is_valid
    assert allows(GOOD) and allows({**GOOD, "total": 7}) and allows(dict.fromkeys(GOOD))
    assert not allows({**GOOD, "total": 431.25}) and not allows({**GOOD, "day": "2026-04-05"})
    model.extract(Receipt, TEXT.replace("8,431.25", "5"))
    assert not sent_schema(server).is_valid(GOOD)


def test_a_type_is_narrowed_only_where_it_is_grounded(connect, server):
    class Pair(BaseModel):
        found: Grounded[Count]
        free: Count

    server.script(value := {"found": {"n": 7}, "free": {"n": 9}})
    connect("vllm").extract(Pair, TEXT)
    assert sent_schema(server).is_valid(value)
    assert not sent_schema(server).is_valid({**value, "found": {"n": 9}})


@pytest.mark.parametrize("text", [" or ".join(map(str, range(5000))), "7 and " + "1" * 30])
def test_numbers_that_cannot_be_listed_are_left_free(connect, server, text):
    server.script({"n": 7})
    connect("vllm").extract(ground_all(Count), text)
    assert sent_schema(server).is_valid({"n": 123456})


def test_null_for_a_required_field_is_an_error(connect, server):
    server.always({**GOOD, "total": None})
    with pytest.raises(InvalidOutputError, match="total: was not found in the text"):
        connect("ollama").extract(Receipt, TEXT)


def enforced_schema(body):
    if "tools" in body:
        return body["tools"][-1]["function"]["parameters"]
    if "response_format" in body:
        return body["response_format"]["json_schema"]["schema"]
    return (body.get("text") or body["output_config"])["format"]["schema"]


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        *[(name, "auto") for name in ("openai-chat:m", "openai-responses:m", "anthropic:m")],
        ("openai-chat:m", "tool"),
        ("ollama:m:120b-cloud", "auto"),
    ],
)
@pytest.mark.parametrize("as_dict", [False, True])
def test_a_hosted_model_can_say_that_a_required_value_is_absent(server, name, mode, as_dict):
    class Order(Receipt):
        found: Grounded[Count]
        free: Count
        note: Grounded[str] | None

    good = {**GOOD, "found": {"n": 7}, "free": {"n": 9}, "note": None}
    server.always({**good, "total": None})
    model = Model(name, base_url=server.url_for(name), mode=mode)
    with pytest.raises(InvalidOutputError, match="total: was not found in the text"):
        model.extract(Order.model_json_schema() if as_dict else Order, TEXT)
    schema = enforced_schema(server.bodies[0])
    allows = jsonschema_rs.validator_for(schema).is_valid
    assert allows(good) and allows({**good, **dict.fromkeys(GOOD), "found": {"n": None}})
    assert not allows({**good, "free": {"n": None}}) and not allows({**good, "total": "7"})
    assert "x-" not in json.dumps(schema)
    assert len(schema["properties"]["note"]["anyOf"]) == 2


@pytest.mark.parametrize("name", ["openai-chat:m", "ollama:m:120b-cloud"])
def test_an_argument_that_is_asked_for_by_prompt_can_be_absent_too(server, name):
    def note(company: Grounded[str]) -> None: ...

    server.always("no call")
    model = Model(name, base_url=server.url_for(name), tool_calling="prompt")
    schemas = []
    for tool in (note, Tool(name="note", description="", parameters=PLAIN, handler=note)):
        with suppress(InvalidOutputError):
            model.run(TEXT, tools=[tool], max_attempts=1)
        schemas.append(enforced_schema(server.bodies[-1]))
    grounded, plain = schemas
    assert grounded.keys() == plain.keys()
    assert ["null" in json.dumps(schema) for schema in schemas] == [True, False]


def test_more_nulls_than_anthropic_enforces_are_asked_for_by_prompt(server):
    value = {f"n{at}": 7 for at in range(17)}
    shape = ground_all(create_model("Wide", **dict.fromkeys(value, (int, ...))))
    server.always(value)
    model = Model("anthropic:m", base_url=server.url_for("anthropic:m"))
    assert model.extract(shape, TEXT).model_dump() == value
    assert "output_config" not in server.bodies[0] and "n16" in str(server.bodies[0]["system"])


@pytest.fixture(scope="module")
def tiny():
    pytest.importorskip("xllamacpp")
    return Model("local:tiny")


def test_the_embedded_model_writes_values_as_the_text_has_them(tiny):
    class Invoice(BaseModel):
        vendor: Grounded[str]
        total: Grounded[Decimal]
        paid: bool
        due_date: Grounded[date]
        discount: Grounded[float] | None

    text = "Vendor: Acme & Söhne A/S\nTotal: 1.250,50\nDue date: 15. März 2027"
    result = tiny.run(text, output=Invoice)
    assert result.output.model_dump(exclude={"paid"}) == {
        "vendor": "Acme & Söhne A/S",
        "total": Decimal("1250.50"),
        "due_date": date(2027, 3, 15),
        "discount": None,
    }
    assert not result.attempts
    assert result.messages[0].text == text


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        (int, "The id is 12345678901234567890123.", 12345678901234567890123),
        (
            list[str],
            'List the cities: Paris, Rome and "São Paulo".',
            ["Paris", "Rome", "São Paulo"],
        ),
        (date | None, "When is it? Nobody knows.", None),
        (list[int], "List the numbers: there are none.", []),
    ],
)
def test_the_embedded_model_on_other_shapes(tiny, kind, text, expected):
    assert tiny.extract(Grounded[kind], text) == expected


def test_the_embedded_model_cannot_make_up_a_required_value(tiny):
    with pytest.raises(InvalidOutputError, match="was not found in the text"):
        tiny.extract(Grounded[datetime], "When is it? Some time after 12.")


def test_llama_cpp_takes_the_enums(tiny):
    embedded = serve("tiny")
    model = Model("llamacpp:tiny", base_url=embedded.base_url, api_key=embedded.api_key)
    text = "Company: Acme\nDay: 15. März 2027\nTotal: 1.250,50"
    receipt = model.extract(Receipt, text, max_attempts=1)
    assert (receipt.day, receipt.total) == (date(2027, 3, 15), 1250.5)


def test_every_alternative_of_a_union_stays_open(tiny):
    class Named(BaseModel):
        name: Grounded[str]

    class Code(BaseModel):
        code: Annotated[str, Field(pattern="^[a-z]/[0-9]$")]
        sizes: Annotated[list[Literal[3]], Field(min_length=2, max_length=2)]

    for shape in (Named | Code, Code | Named):
        assert tiny.extract(shape, 'Repeat this: {"value": {"name": "Ann"}}') == Named(name="Ann")
        wanted = 'Repeat this: {"value": {"code": "a/1", "sizes": [3, 3]}}'
        assert tiny.extract(shape, wanted) == Code(code="a/1", sizes=[3, 3])


def test_a_string_may_be_respelled_to_fit_its_pattern(tiny):
    shape = Grounded[Annotated[str, Field(pattern="^(paris|rome)$")]]
    assert tiny.extract(shape, "Which city? PARIS or ROME.") in ("paris", "rome")


def test_the_embedded_model_calls_a_tool_and_answers_from_its_result(tiny):
    asked = []

    def weather(city: Grounded[str]) -> str:
        """Weather in a city"""
        asked.append(city)
        return "18 degrees"

    assert tiny.extract(Grounded[int], "What is the weather in Oslo?", tools=[weather]) == 18
    assert asked == ["Oslo"]
