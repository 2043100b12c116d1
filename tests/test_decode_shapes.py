"""Shapes as the loop uses them: forms, tool arguments, elements, the cache, and limits."""

import json
import socket
import subprocess
import sys
from collections.abc import Iterable
from decimal import Decimal
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, Field, RootModel

from shapecall import InvalidOutputError, UsageError, decode
from shapecall.output.form import Form
from shapecall.output.problems import Invalid
from shapecall.output.reading.reader import read_json
from shapecall.output.shape import shape_of
from shapecall.output.values import write_json


class Search(BaseModel):
    limit: int = 10
    language: str | None = "en"


class Boxed(BaseModel):
    value: int


def refusal(shape, text, *args, **options):
    with pytest.raises(Invalid) as caught:
        shape_of(shape).decode(text, *args, **options)
    return caught.value


def test_clean_json_has_no_repairs():
    decoded = shape_of(Search).decode(' {"limit": 3}\n')
    assert (decoded.value, decoded.repairs, decoded.json) == (Search(limit=3), (), '{"limit": 3}')


def test_repairs_are_listed():
    decoded = shape_of(Search).decode("<think>x</think>```json\n{'result': {limit: '3',}}\n```")
    assert decoded.json == '{"limit":3}'
    assert decoded.repairs == (
        "skipped the reasoning",
        "removed the code fence around the JSON",
        "read single quotes",
        "quoted bare keys",
        "removed a trailing comma",
        'took the answer out of "result"',
        "limit: read JSON that was sent as a string",
    )


@pytest.mark.parametrize("text", ['{"rows": [1]}', "[1]"])
def test_the_forms_wrapper_comes_off_silently(text):
    decoded = shape_of(list[int]).decode(text, Form({}, wrapper="rows"))
    assert (decoded.value, decoded.repairs) == ([1], ())


def test_a_field_may_be_named_like_the_wrapper():
    shape, form = shape_of(Boxed | None), Form({}, wrapper="value")
    assert shape.decode('{"value": {"value": 1}}', form).value == Boxed(value=1)
    assert shape.decode('{"value": 1}', form).value == Boxed(value=1)
    assert shape.decode('```json\n{"value": null}\n```', form).value is None


def test_null_stands_for_absent_only_where_it_is_no_value():
    text = '{"limit": null, "language": null}'
    decoded = shape_of(Search).decode(text, Form({}, null_is_absent=True))
    assert (decoded.value, decoded.repairs) == (Search(limit=10, language=None), ())
    assert shape_of(Search).decode(text).repairs == ("limit: took null as left out",)
    assert refusal(Boxed, '{"value": null}', Form({}, null_is_absent=True))


@pytest.mark.parametrize("text", ["", " ", "{}", "null", "```json\n{}\n```"])
def test_arguments_may_be_empty(text):
    assert shape_of(Search).decode(text, arguments=True).value == Search()
    assert refusal(Search, text)
    assert refusal(Boxed, text, arguments=True).problems == ("value: is required",)


@pytest.mark.parametrize(
    ("text", "attempted"),
    [
        ("Let me look that up [1].", False),
        ("", False),
        ("<think>{}</think>Hello", False),
        ("Use {braces} here.", False),
        ('{"value": ', True),
        ('Here: {"value": "x"}', True),
        ('```json\n{"other": 1}\n```', True),
    ],
)
def test_prose_is_no_attempt(text, attempted):
    assert refusal(Boxed, text).attempted is attempted


@pytest.mark.parametrize(
    "spec",
    [
        list[Boxed],
        tuple[Boxed, ...],
        Annotated[list[Boxed], Field(min_length=1)],
        RootModel[list[Boxed]],
    ],
)
def test_item_of_a_type(spec):
    assert shape_of(spec).item.decode('{"value": 1}').value == Boxed(value=1)


def test_item_of_a_schema_keeps_its_references():
    listed = {"type": "array", "items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"type": "integer"}}}
    assert shape_of(listed).item.decode('"4"').value == 4
    nested = {"type": "array", "items": {"anyOf": [{"type": "integer"}, {"$ref": "#"}]}}
    assert shape_of(nested).item.decode("[1, [2]]").value == [1, [2]]
    assert refusal(shape_of(nested).item, '[1, ["x"]]')


@pytest.mark.parametrize("spec", [Boxed, tuple[int, str], list[int] | None, {"type": "object"}])
def test_no_item(spec):
    assert shape_of(spec).item is None


def test_names():
    specs = [Boxed, list[int], {"title": "My bill!"}, {"title": "é"}, {"title": "x" * 99}]
    names = ["Boxed", "answer", "My_bill", "answer", "x" * 64]
    assert [shape_of(spec).name for spec in specs] == names


def test_the_cache_tells_equal_types_apart():
    assert shape_of(list[Boxed]) is shape_of(list[Boxed])
    assert shape_of(list[int | str]).schema != shape_of(list[str | int]).schema
    assert decode(list[Literal[1]], "[1]")[0] is not True
    assert decode(list[Literal[True]], "[true]")[0] is True
    assert decode(Annotated[int, ["unhashable"]], "1") == 1


def test_a_schema_may_be_changed_between_calls():
    schema = {"type": "integer"}
    assert decode(schema, "5") == 5
    schema["maximum"] = 1
    assert refusal(schema, "5").problems == ("the answer: must be at most 1, got 5",)


class Opaque:
    pass


class Unfinished(BaseModel):
    part: "Undefined"  # noqa: F821


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (Opaque, "Opaque"),
        (Unfinished, "Undefined"),
        (Iterable[int], "use a list"),
        ("name, total", "a type or a JSON Schema"),
        (Boxed(value=1), "Boxed"),
        ({"type": "text"}, "text"),
        ({"name": str}, "plain JSON"),
        ({"$ref": "#/$defs/gone"}, "gone"),
        ({"pattern": "("}, "pattern"),
        ({"name": "bill", "schema": {"type": "object"}}, 'only what is under "schema"'),
        ({"name": "string", "age": "integer"}, 'make "name" a field'),
        ({"description": "string", "age": {"type": "integer"}}, 'make "age" a field'),
    ],
)
def test_a_bad_shape_names_its_cause(spec, cause):
    with pytest.raises(UsageError, match=cause):
        decode(spec, "1")


def test_a_schema_that_lists_properties_means_an_object():
    schema = {"properties": {"a": {"type": "integer"}}}
    assert decode(schema, '[{"a": "1"}]') == {"a": 1}
    assert all(refusal(schema, text) for text in ('"Sorry"', "null", '[{"a": "x"}]'))


@pytest.mark.parametrize("reference", ["#it", "urn:shape#/$defs/it"])
def test_guards_follow_anchors_and_ids(reference):
    fields = {"$anchor": "it", "type": "object", "properties": {"a": {"type": "integer"}}}
    schema = {"$id": "urn:shape", "$ref": reference, "$defs": {"it": fields}}
    assert decode(schema, '{"a": "1"}') == {"a": 1}
    assert refusal(schema, '{"message": "none"}')


def test_references_are_never_fetched(tmp_path):
    (tmp_path / "n.json").write_text('{"type": "integer"}')
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/n.json"
        for reference in (url, (tmp_path / "n.json").as_uri()):
            with pytest.raises(UsageError, match="only point inside"):
                decode({"$ref": reference}, "1")
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("spec", [Any, {}])
@pytest.mark.parametrize("frame", ["{}", "Here: {}"])
def test_limits(spec, frame):
    assert decode(spec, frame.format("[" * 100 + "]" * 100))
    for depth in (101, 900, 100_000):
        with pytest.raises(InvalidOutputError, match="100 levels"):
            decode(spec, frame.format("[" * depth + "]" * depth))
    with pytest.raises(InvalidOutputError, match="4300 digits"):
        decode(spec, frame.format(f"[{'1' * 4301}]"))
    with pytest.raises(InvalidOutputError, match="10,000,000 characters"):
        decode(spec, frame.format(json.dumps(["x" * 10_000_000])))


class Sum(BaseModel):
    op: Literal["+"]
    of: "Sum | Product | int"


class Product(BaseModel):
    op: Literal["*"]
    of: "Sum | Product | int"


def test_nested_unions_end_quickly():
    def nested(depth, leaf):
        return '{"op": "+", "of": ' * depth + leaf + "}" * depth

    assert decode(Sum, nested(8, '"1"'))
    assert "nested alternatives" in str(refusal(Sum, nested(14, '"x"')))
    assert "discriminator" in str(refusal(Sum, nested(60, "1")))
    assert decode(Sum.model_json_schema(), nested(60, '"1"'))
    assert refusal(Sum.model_json_schema(), nested(60, '"x"'))


def test_read_json_keeps_numbers_exact():
    value = read_json("```json\n{'a': [0.12345678901234567890, 1e2, 10, None,]}\n```")
    assert value == {"a": [Decimal("0.12345678901234567890"), 100, 10, None]}
    assert write_json(value) == '{"a":[0.12345678901234567890,1E+2,10,null]}'


@pytest.mark.parametrize("text", ["", "So: {}", "{} {}", '{"a": 1', '{"a": 1, "a": 2}', "[" * 999])
def test_read_json_takes_exactly_one_value(text):
    with pytest.raises(Invalid):
        read_json(text)


def test_types_need_no_schema_library():
    code = (
        "import sys, shapecall; shapecall.decode(int, '1'); "
        "assert not {'jsonschema_rs', 'httptools', 'asyncio'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
