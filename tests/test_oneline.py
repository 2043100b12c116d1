"""The one-line schema: each spelling, each error, and properties over generated text."""

import json

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shapecall.cli.oneline import parse
from shapecall.errors import UsageError

STR = {"type": "string"}
INT = {"type": "integer"}
NUMBER = {"type": "number"}
DATE = {"type": "string", "format": "date"}
CHOICE = {"type": "string", "enum": ["EUR", "USD"]}

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)


def nullable(schema):
    return {"anyOf": [schema, {"type": "null"}]}


def list_of(schema):
    return {"type": "array", "items": schema}


def object_of(properties, optional=()):
    return {
        "type": "object",
        "properties": properties,
        "required": [name for name in properties if name not in optional],
        "additionalProperties": False,
    }


def spellings(schema, *texts):
    return [(text, schema) for text in texts]


def test_fields_keep_their_order_and_are_required():
    schema = parse("vendor, total float, due_date date")
    assert schema == object_of({"vendor": STR, "total": NUMBER, "due_date": DATE})
    assert list(schema["properties"]) == ["vendor", "total", "due_date"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *spellings(STR, "x", "x str", "x String", "x text", " x ,", "x: str", "x:", '"x"'),
        *spellings(NUMBER, "x float", "x number", "x Decimal", "x: float", "x:float", "x (float)"),
        *spellings(list_of(STR), "x list", "x[]", "x [str]", "x str[]", "x list of strings"),
        *spellings(list_of(INT), "x list[int]", "x List<int>", "x: list[int]", "x array of int"),
        *spellings(list_of(CHOICE), "x list[EUR|USD]", "x (EUR|USD)[]", "x list of EUR|USD"),
        *spellings(CHOICE, "x EUR|USD", "x EUR | USD", "x: EUR|USD", "x (EUR|USD)"),
        *spellings(CHOICE, "x enum(EUR, USD)", "x enum[EUR|USD]", "x: Literal['EUR', \"USD\"]"),
        ("x list[int?]", list_of(nullable(INT))),
        ("x 1|2|-3", {"type": "integer", "enum": [1, 2, -3]}),
        ("x 01|02", {"type": "string", "enum": ["01", "02"]}),
        ("x '1'|'2'", {"type": "string", "enum": ["1", "2"]}),
        ("x in use|n/a|'a, b'", {"type": "string", "enum": ["in use", "n/a", "a, b"]}),
        ("x enum(some, none)", {"type": "string", "enum": ["some", "none"]}),
        ("x low|none", {"type": "string", "enum": ["low", "none"]}),
        ("x [{a, b int?}]", list_of(object_of({"a": STR, "b": nullable(INT)}, ["b"]))),
        ("x {a: the a}", object_of({"a": {**STR, "description": "the a"}})),
        ("x int: at 12:30", {**INT, "description": "at 12:30"}),
        ("x: int: the count", {**INT, "description": "the count"}),
        ("x: the seller's name", {**STR, "description": "the seller's name"}),
        ("x: date of birth", {**STR, "description": "date of birth"}),
        ("x: list of the things", {**STR, "description": "list of the things"}),
        ("x: a code (EUR, USD)", {**STR, "description": "a code (EUR, USD)"}),
        ('x: "seller, not buyer"', {**STR, "description": "seller, not buyer"}),
    ],
)
def test_spellings(text, expected):
    assert parse(text) == object_of({"x": expected})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *spellings(STR, "x?", "x optional", "x: optional", "x (optional)"),
        *spellings(DATE, "x date?", "x? date", "x?: date", "x optional date", "x date optional"),
        *spellings(DATE, "x Optional[date]", "x: date | None", "x date|null", "x date (optional)"),
        *spellings(CHOICE, "x EUR|USD?", "x EUR|USD|None", "x EUR|USD|null"),
        *spellings(list_of(INT), "x list[int]?", "x int[]?", "x list of ints?"),
    ],
)
def test_optional_spellings(text, expected):
    assert parse(text) == object_of({"x": nullable(expected)}, optional=["x"])


def test_one_field_to_a_line_allows_commas_in_descriptions():
    assert parse("\n  vendor: seller, not buyer\r\n\n  größe int,\n") == object_of(
        {"vendor": {**STR, "description": "seller, not buyer"}, "größe": INT}
    )


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        ("date", "2027-03-15", "2027-02-30"),
        ("time", "09:30", "25:00"),
        ("datetime", "2027-03-15T09:30:00Z", "2027-03-15"),
        ("email", "billing@example.com", "billing"),
        ("url", "https://example.com/a", "not a url"),
        ("bool", True, 1),
    ],
)
def test_types_hold_values_to_their_meaning(kind, good, bad):
    validator = jsonschema_rs.validator_for(parse(f"x {kind}"), validate_formats=True)
    assert validator.is_valid({"x": good})
    assert not validator.is_valid({"x": bad})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a field name, found the end"),
        ("a,,b", "expected a field name, found ',b'"),
        ("a, total flaot", "at 'total flaot': unknown type 'flaot'. Did you mean float?"),
        ("first name, age int", "quotes around a name with spaces"),
        ("vendor: seller, not the buyer", "description with commas"),
        ("a, a int", "'a' is given twice"),
        ("a; b", "expected a type or a choice, found '; b'"),
        ("a list[int", "expected ']', found the end"),
        ("a: list[itn]", "unknown type 'itn'"),
        ("a {b, c", "expected a comma or '}'"),
        ("a {}", "expected a field name"),
        ("a x|", "expected a type or a choice"),
        ("a int|str", "For choices write enum(int, str)"),
        ("a " + "[" * 5000, "nested more than 16 deep"),
        ("a int" + "[]" * 5000, "nested more than 16 deep"),
    ],
    ids=lambda text: text[:30],
)
def test_errors_give_the_place_and_the_cause(text, message):
    with pytest.raises(UsageError) as caught:
        parse(text)
    assert message in str(caught.value)


@st.composite
def written_fields(draw, depth=0):
    """A line in random spellings, with the schema that it means."""
    names = st.sampled_from(["a", "due_date", "list", "optional", "date", "größe", "e-mail"])
    parts, properties, optional = [], {}, []
    for name in draw(st.lists(names, min_size=1, max_size=3, unique=True)):
        simple = st.sampled_from([("str", STR), ("INT", INT), ("(EUR|USD)", CHOICE)])
        nested = written_fields(depth + 1).map(lambda pair: (f"{{{pair[0]}}}", pair[1]))
        text, schema = draw(simple | nested if depth < 2 else simple)
        if draw(st.booleans()):
            text = draw(st.sampled_from(["[{}]", "list[{}]", "{}[]"])).format(text)
            schema = list_of(schema)
        if draw(st.booleans()):
            text = draw(st.sampled_from(["{}?", "optional[{}]", "{} | None"])).format(text)
            schema = nullable(schema)
            optional.append(name)
        if description := draw(st.text("ab ,:|?'{}[]()", max_size=8)):
            text += f': "{description}"'
            schema = {**schema, "description": description}
        parts.append(name + draw(st.sampled_from([" ", "  ", ": "])) + text)
        properties[name] = schema
    return draw(st.sampled_from([",", " , ", "\n"])).join(parts), object_of(properties, optional)


@seeded
@given(written_fields())
def test_what_is_written_is_what_is_read(case):
    text, schema = case
    assert parse(text) == schema


PIECES = [*",:?|[](){}<>'\" \n\x1b", "a", "b ", " int", " list", " of ", "optional", "enum", "none"]


@seeded
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join) | st.text(max_size=20))
def test_any_text_gives_a_schema_or_one_printable_line(text):
    try:
        schema = parse("x " + text)
    except UsageError as error:
        assert str(error).isprintable()
    else:
        assert jsonschema_rs.meta.is_valid(json.loads(json.dumps(schema)))
