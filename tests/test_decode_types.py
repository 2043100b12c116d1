"""The decoder on pydantic's types: exact values, guards, and the notes that name a problem."""

import dataclasses
from collections import deque
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, IntEnum, StrEnum
from fractions import Fraction
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from uuid import UUID

import pytest
from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    HttpUrl,
    IPvAnyAddress,
    RootModel,
    TypeAdapter,
    create_model,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel

from shapecall import InvalidOutputError, decode


class Rank(IntEnum):
    FIRST = 1


class Colour(Enum):
    RED = "red"
    DARK_BLUE = "dark blue"


class Size(StrEnum):
    BIG = "big"


class Route(BaseModel):
    source: str = Field(alias="from")
    stops: int = Field(0, validation_alias=AliasChoices("stops", "halts"))


@dataclasses.dataclass
class Point:
    x: float
    y: float = 1.0


class Pair(NamedTuple):
    left: Decimal
    day: date


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(le=9)


class Text(BaseModel):
    kind: Literal["text"]
    text: str
    bold: bool = False


class Address(BaseModel):
    city: str | None = None
    zip_code: str | None = None


class Person(BaseModel):
    name: str
    address: Address = Address()
    age: int = 30


class Short(BaseModel):
    name: str


class Member(Short):
    email: str = Field(pattern="@")
    tier: Literal["gold", "silver"] = "silver"


@dataclasses.dataclass
class Ball(Point):
    radius: Annotated[float, Field(gt=0)] = 1.0


class Open(BaseModel, extra="allow"):
    who: Member | Short


class Camel(BaseModel, alias_generator=to_camel, validate_by_name=True):
    first_name: str
    last_name: str = ""
    kind: str = Field("", alias="type")


class Prices(RootModel[list[Decimal]]):
    pass


class Node(BaseModel):
    next: "Node | Short | None" = None


class Tidied(BaseModel):
    """A validator that sees raw input turns off pydantic's own strictness."""

    day: date = date(2020, 1, 1)
    at: datetime | None = None
    wait: timedelta | None = None
    size: tuple[int, int] = (0, 0)
    colour: Colour = Colour.RED
    count: int = 0
    ratio: float = 0
    done: bool = False
    price: Decimal = Decimal(0)

    @model_validator(mode="before")
    @classmethod
    def keep(cls, data):
        return data


class Invoice(BaseModel):
    model_config = ConfigDict(extra="forbid")
    vendor: str
    total: float = Field(gt=0)
    due: date | None = None

    @field_validator("vendor")
    @classmethod
    def not_blank(cls, vendor):
        if not vendor.strip():
            raise ValueError("must not be blank")
        return vendor


Block = Annotated[Cat | Text, Field(discriminator="kind")]
Money = Annotated[float, BeforeValidator(lambda given: str(given).removeprefix("$"))]
German = Annotated[float, BeforeValidator(lambda given: given.replace(".", "").replace(",", "."))]
DIGITS = "0.12345678901234567890123"
AT = Member(name="A", email="@")

VALUES = [
    (list[int], "[1,234,567]", [1, 234, 567]),
    (list[int], "[1,2, 3,4]", [1, 2, 3, 4]),
    (list[str], '["x = [1,234, 56]"]', ["x = [1,234, 56]"]),
    (list[IPvAnyAddress], '["::1"]', [ip_address("::1")]),
    (Decimal, DIGITS, Decimal(DIGITS)),
    (Decimal, "1.10", Decimal("1.10")),
    (Decimal, '"1.10"', Decimal("1.10")),
    (Decimal, "123456789012345678901234567890", Decimal("123456789012345678901234567890")),
    (Decimal | None, DIGITS, Decimal(DIGITS)),
    (dict[str, list[Decimal]], f"{{a: [{DIGITS},]}}", {"a": [Decimal(DIGITS)]}),
    (Prices, f"[{DIGITS}]", Prices([Decimal(DIGITS)])),
    (Pair, f'[{DIGITS}, "2024-01-02"]', Pair(Decimal(DIGITS), date(2024, 1, 2))),
    (Fraction, "0.1", Fraction(1, 10)),
    (int, "1e22", 10**22),
    (int, "1e23", 10**23),
    (int, "12345678901234567890.0", 12345678901234567890),
    (int, "9" * 1000, int("9" * 1000)),
    (float, "1", 1.0),
    (float, '"1.000001"', 1.000001),
    (int | str, '"12"', "12"),
    (int | float, "2.0", 2.0),
    (int | bool, "true", True),
    (bool | Literal[1], "true", True),
    (Literal[1, True], "true", True),
    (int | Literal[True], "1", 1),
    (Rank | bool, "true", True),
    (str | datetime, '"2024"', "2024"),
    (date | str, '"2024"', "2024"),
    (date | int, "0", 0),
    (Rank, '"1"', Rank.FIRST),
    (Colour, "DARK_BLUE", Colour.DARK_BLUE),
    (Literal[Size.BIG], '"BIG"', Size.BIG),
    (Cat | Address, '{"kind": "cat", "lives": 1}', Cat(kind="cat", lives=1)),
    (date, "2024-01-02", date(2024, 1, 2)),
    (time, '"10:30:00"', time(10, 30)),
    (UUID, f'"{UUID(int=5)}"', UUID(int=5)),
    (Path, '"a/b"', Path("a/b")),
    (HttpUrl, '"https://example.com/"', HttpUrl("https://example.com/")),
    (deque[Decimal], f"[{DIGITS}]", deque([Decimal(DIGITS)])),
    (tuple[int, str], '["1", "2"]', (1, "2")),
    (tuple[int, ...], "(1, 2)", (1, 2)),
    (set[Colour], '["RED"]', {Colour.RED}),
    (dict[int, bool], '{"1": "true"}', {1: True}),
    (dict[int, str], "{1: 'a', 2: 'b'}", {1: "a", 2: "b"}),
    (dict[Colour, int], '{"Red": 1}', {Colour.RED: 1}),
    (dict[str, Any], '{"a": 1.5e1, "b": [true],}', {"a": 15.0, "b": [True]}),
    (Route, '{"from": "A", "halts": "2"}', Route(**{"from": "A", "stops": 2})),
    (Route, '{"from_": "A"}', Route(**{"from": "A"})),
    (Point, '{"x": "2", "y": null}', Point(2.0)),
    (Block, '{"kind": "CAT", "lives": "3"}', Cat(kind="cat", lives=3)),
    (Cat | Text, '{"result": {"kind": "text", "text": "1"}}', Text(kind="text", text="1")),
    (Short | Person, '{"name": "A", "age": "4"}', Person(name="A", age=4)),
    (Person, '{"name": "A", "Age": 4}', Person(name="A", age=4)),
    (Person, '{"name": "A", "address": {}}', Person(name="A")),
    (Address, '{"zipCode": "1"}', Address(zip_code="1")),
    (Node, '{"next": {"next": {"name": "z"}}}', Node(next=Node(next=Short(name="z")))),
    (Member | Short, '{"name": "A", "email": "a@b", "x": 1}', Member(name="A", email="a@b")),
    (Short | Member, '{"name": "A", "x": 1}', Short(name="A")),
    (list[Point | Ball], '[{"x": 1, "radius": 2, "z": 0}]', [Ball(1.0, radius=2.0)]),
    (Open, '{"who": {"name": "A", "email": "@"}, "x": 1}', Open(who=AT, x=1)),
    (Camel, '{"FirstName": "A", "Last Name": "B"}', Camel(first_name="A", last_name="B")),
    (Route, '{"source": "A", "Halts": 2}', Route(**{"from": "A", "stops": 2})),
    (Person, '{"name": "A", "age": 4, "pet": {"age": 2}}', Person(name="A", age=4)),
    (German, '"1.500"', 1500.0),
    (Money, '"$2.5"', 2.5),
    (
        Tidied,
        f'{{"day": "2024-01-02", "size": [1, 2], "colour": "dark blue", "price": {DIGITS}}}',
        Tidied(day=date(2024, 1, 2), size=(1, 2), colour="dark blue", price=DIGITS),
    ),
]

REFUSED = [
    (create_model("Flag", x=(Literal[True] | float, ...)), '{"x": 1}'),
    (create_model("Size", x=(float, ...)), f'{{"x": {10**400}}}'),
    (create_model("Size", x=(float, ...)), '{"x": true}'),
    (list[int], "[1,234, 5,678]"),
    (dict[str, list[float]], "Here: {'totals': [12, 1,234.5]}"),
    (list[IPvAnyAddress], "[1]"),
    (list[IPvAnyAddress], "[true]"),
    (dict[float, int], '{"1": 1, "1.0": 2}'),
    *((shape, "true") for shape in (int, float, Decimal, Rank, Literal[1], Literal[1, "a"], date)),
    *((shape, "1") for shape in (bool, Literal[True], str, timedelta, time)),
    *((shape, text) for shape in (date, datetime) for text in ("0", '"0"', '"1704153600"', "0.0")),
    *((float, text) for text in ("1e999", "-1e999", "1" + "0" * 400, '"NaN"', '"inf"')),
    *((Decimal, text) for text in ('"NaN"', '"1,234"', "1e99999999999999999999999")),
    (Literal[1] | bool, "true"),
    (Literal[True] | int, "1"),
    (datetime | str, '"2024"'),
    (date | str, '"0"'),
    (Any, '{"a": [NaN]}'),
    (Any, '{"a": [1e999]}'),
    (list[date | None], '["0"]'),
    (Pair, '[1, "0"]'),
    (dict[date, int], '{"0": 1}'),
    (dict[int, int], '{"1": 1, "01": 2}'),
    (dict[int, int], '{"1": 1, "1.0": 2}'),
    (dict[Colour, int], '{"red": 1, "RED": 2}'),
    (dict[str, Any], '{"additionalProperties": true, "type": "object"}'),
    (Route, '{"from": "A", "stops": 1, "halts": 2}'),
    (Person, '{"name": "A", "address": {"town": "B"}}'),
    (Person, '{"name": "A", "address": {"result": {"city": "B"}}}'),
    (Person, '{"name": "A", "age": 4, "Age": 5}'),
    (Address, '{"city": null, "error": "no address found"}'),
    (Short | Person, '{"name": "A", "age": true}'),
    (Cat | Address, '{"kind": "cat", "lives": 10}'),
    (Cat | Address, '{"kind": "cat"}'),
    (Cat | Address, "{}"),
    (Point | Ball, '{"x": 1, "radius": -1}'),
    (Person, '{"name": "A", "details": {"age": 4}}'),
    (Address, '{"city": null, "result": {"city": "B"}}'),
    *((Address, f'{{"city": null, {sign}}}') for sign in ('"Error": "x"', '"success": false')),
    *(
        (Tidied, f'{{"{key}": {text}}}')
        for key, texts in {
            "day": ("0", '"0"', "86400.0"),
            "at": ("1704153600", '"2024"', '"2024-01-02"'),
            "wait": ("5", "true"),
            "count": ("true", '"1_0"', '"1.000"', "2.0000000000000000001"),
            "ratio": ("true", '"nan"', '"1e999"'),
            "done": ("1", '"0"', "0.0"),
            "price": ("true",),
        }.items()
        for text in texts
    ),
]


@pytest.mark.parametrize(("shape", "reply", "expected"), VALUES, ids=lambda x: ascii(x)[:60])
def test_value(shape, reply, expected):
    assert repr(decode(shape, reply)) == repr(expected)


@pytest.mark.parametrize(("shape", "reply"), REFUSED, ids=lambda x: ascii(x)[:60])
def test_refused(shape, reply):
    with pytest.raises(InvalidOutputError):
        decode(shape, reply)


def problems(shape, reply):
    with pytest.raises(InvalidOutputError) as caught:
        decode(shape, reply)
    (attempt,) = caught.value.attempts
    assert attempt.reply == reply
    return attempt.problems


def test_notes_name_the_field_the_rule_and_the_value():
    assert set(problems(Invoice, '{"vendor": " ", "total": -1, "tax": 2}')) == {
        'vendor: must not be blank, got " "',
        "total: must be greater than 0, got -1",
        "tax: is not a known field",
    }
    assert problems(Invoice, '{"total": true, "due": 0}') == (
        "total: must be a number, got true",
        "due: must be a date in ISO 8601 form or null, got 0",
        "vendor: is required",
    )


def test_a_schema_gives_the_same_notes():
    schema = TypeAdapter(list[Invoice]).json_schema()
    assert set(problems(schema, '[{"total": -1, "tax": 2, "due": "soon"}]')) == {
        "[0].tax: is not a known field",
        "[0].vendor: is required",
        "[0].total: must be greater than 0, got -1",
        '[0].due: must be a valid date or null, got "soon"',
    }


@pytest.mark.parametrize("shape", [Block, Cat | Text, TypeAdapter(Block).json_schema()])
def test_a_union_reports_the_alternative_that_was_meant(shape):
    (note,) = problems(shape, '{"kind": "cat", "lives": 10}')
    assert note.startswith("lives: must be ") and note.endswith(" 9, got 10")
    assert problems(shape, '{"kind": "text"}') == ("text: is required",)
    (note,) = problems(shape, '{"kind": "text", "text": []}')
    assert note.startswith("text: must be a ")


@pytest.mark.parametrize("shape", [Member | Short, Short | Member])
@pytest.mark.parametrize("other", ["", ', "x": 1'])
def test_a_union_never_falls_back_on_a_class_that_drops_the_bad_field(shape, other):
    (note,) = problems(shape, f'{{"name": "A", "email": "nope"{other}}}')
    assert note == "email: must match pattern '@', got \"nope\""
    (note,) = problems(shape, f'{{"name": "A", "email": "@", "tier": "tin"{other}}}')
    assert note.startswith("tier: must be ")


def test_notes_are_few_short_and_printable():
    notes = problems(list[int], "[" + ",".join(['"\\u001b' + "x" * 999 + '"'] * 500) + "]")
    assert len(notes) == 12
    assert all(len(note) < 200 and note.isprintable() for note in notes)


def test_validators_run_once():
    seen = []

    class Counted(BaseModel):
        count: int

        @model_validator(mode="before")
        @classmethod
        def record(cls, data):
            seen.append(data)
            return data

    decode(Counted, 'See [1]. {"result": {"count": "2"}} or, plainly: {"count": 2}')
    assert seen == [{"count": 2}]
