"""Schema translation, judged by checkers that share no code with it."""

import copy
import json
import os
import random
import re
from pathlib import Path
from typing import Literal

import jsonschema_rs
import pytest
from pydantic import BaseModel, Field

from shapecall.output.problems import Invalid
from shapecall.output.refs import inline_refs, walk
from shapecall.output.shape import shape_of
from shapecall.output.strict import form_of

DIALECTS = ["openai", "anthropic", "grammar", "loose"]
FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
COMMON = {"type", "properties", "required", "additionalProperties", "items", "anyOf", "enum"}
COMMON |= {"const", "$ref", "$defs", "title", "description", "format", "pattern", "minItems"}
OPENAI = COMMON | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
OPENAI |= {"minLength", "maxLength", "maxItems"}


def below(node):
    items = [node["items"]] if "items" in node else []
    return [*node.get("properties", {}).values(), *node.get("anyOf", []), *items]


def nodes_of(root):
    nodes = [root, *root.get("$defs", {}).values()]
    for node in nodes:
        nodes.extend(below(node))
    return nodes


def target_of(root, node):
    return root["$defs"][node["$ref"].removeprefix("#/$defs/")]


def check_common(root, keywords, formats):
    assert root["type"] == "object"
    for node in nodes_of(root):
        assert node.keys() <= keywords
        assert len(node.keys() & {"type", "anyOf", "$ref"}) == 1
        assert node.get("format", "date") in formats
        assert not re.search(r"\(\?<?[=!]|\\[1-9]", node.get("pattern", ""))
        assert not any(isinstance(value, dict | list) for value in node.get("enum", []))
        assert "$defs" not in node or node is root
        if "$ref" in node:
            assert target_of(root, node)
        if node.get("type") == "object":
            assert node["additionalProperties"] is False
        if node.get("type") == "array":
            assert node["items"]


def check_openai(root):
    check_common(root, OPENAI, FORMATS)
    nodes = nodes_of(root)
    for node in nodes:
        assert node.get("required", []) == list(node.get("properties", []))
        assert "$ref" not in node or len(node) == 1

    def depth(node):
        return ("properties" in node) + max(map(depth, below(node)), default=0)

    assert max(map(depth, nodes)) <= 10
    assert sum(len(node.get("properties", [])) for node in nodes) <= 5000
    assert sum(len(node.get("enum", [])) for node in nodes) <= 1000


def check_anthropic(root):
    check_common(root, COMMON, FORMATS | {"uri"})
    nodes = nodes_of(root)
    fields = [(n, name, s) for n in nodes for name, s in n.get("properties", {}).items()]
    assert sum(name not in node["required"] for node, name, _ in fields) <= 24
    assert sum("anyOf" in schema for _, _, schema in fields) <= 16
    assert all(node.get("minItems", 0) in (0, 1) for node in nodes)
    assert not any(re.search(r"\\[bB]", node.get("pattern", "")) for node in nodes)

    def descend(node, path):
        if "$ref" in node:
            assert node["$ref"] not in path
            descend(target_of(root, node), [*path, node["$ref"]])
        for child in below(node):
            descend(child, path)

    descend(root, [])


CHECKERS = {"openai": check_openai, "anthropic": check_anthropic}


def accepts(schema, value):
    return jsonschema_rs.validator_for(schema, validate_formats=False).is_valid(value)


def size(value):
    members = (
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    )
    return (value is not None) + sum(map(size, members))


def as_written(root, node, value):
    """The value as a model held to `node` would write it: no unlisted keys, and null fillers."""
    if "$ref" in node:
        return as_written(root, target_of(root, node), value)
    if "anyOf" in node:
        defs = {"$defs": root.get("$defs", {})}
        tries = [(branch, as_written(root, branch, value)) for branch in node["anyOf"]]
        fitting = (written for branch, written in tries if accepts(branch | defs, written))
        # The branch that keeps the most, and then the one with the fewest fillers.
        return max(fitting, key=lambda each: (size(each), -len(repr(each))), default=value)
    if isinstance(value, list) and "items" in node:
        return [as_written(root, node["items"], each) for each in value]
    if isinstance(value, dict) and node.get("type") == "object":
        listed, others = node.get("properties", {}), node["additionalProperties"]
        written = dict.fromkeys(node.get("required", []))
        for name, each in value.items():
            if name in listed or others is not False:
                schema = listed.get(name, {} if others is True else others)
                written[name] = as_written(root, schema, each)
        return written
    return value


def sent_value(form, value, dialect):
    value = {form.wrapper: value} if form.wrapper else value
    if dialect == "grammar" or form.strict:
        return as_written(form.schema, form.schema, value)
    return value


def kept(value, written):
    """The value without the undeclared keys that `written` lacks."""
    if isinstance(value, list):
        return list(map(kept, value, written))
    if isinstance(value, dict):
        return {key: kept(value[key], written[key]) for key in value if key in written}
    return value


def translate(schema, dialect):
    before = copy.deepcopy(schema)
    form = form_of(schema, dialect)
    assert json.dumps(schema) == json.dumps(before)
    assert form.schema["type"] == "object"
    if form.strict:
        CHECKERS[dialect](form.schema)
    return form


@pytest.fixture(scope="module")
def corpus():
    if not (folder := os.environ.get("SHAPECALL_CORPORA")):
        pytest.skip("SHAPECALL_CORPORA is not set")
    with Path(folder, "schemas.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_real_schemas_keep_their_valid_values(corpus, dialect):
    misfits = []
    for case in corpus:
        if case["id"] == "Github_easy---o24467":  # Lists properties for what is really an array.
            continue
        form = translate(case["schema"], dialect)
        for value in case["valid"]:
            if not accepts(form.schema, sent_value(form, value, dialect)):
                misfits.append(case["id"])
    assert misfits == []


@pytest.mark.parametrize("dialect", DIALECTS)
def test_answers_to_real_schemas_map_back(corpus, dialect):
    changed = []
    for case in corpus:
        # A nullable field defaults to true; a model would write that, and `as_written` cannot.
        if (case["id"], dialect) == ("Github_medium---o53109", "grammar"):
            continue
        form = form_of(case["schema"], dialect)
        for value in case["valid"]:
            written = sent_value(form, value, dialect)
            expected = kept(value, written[form.wrapper] if form.wrapper else written)
            fields = case["schema"].get("properties")
            if expected == {} != value or (
                fields and isinstance(value, dict) and not fields.keys() & value
            ):
                continue  # An object with no declared key is no answer.
            try:
                got = shape_of(case["schema"]).decode(json.dumps(written), form).value
            except Invalid as error:
                got = error
            if got != expected:
                changed.append((case["id"], str(got)[:100], expected))
    assert changed == [], str(changed)


def test_most_real_schemas_go_strict(corpus):
    for dialect in CHECKERS:
        strict = sum(form_of(case["schema"], dialect).strict for case in corpus)
        assert strict >= 0.7 * len(corpus)


def test_inlining_and_wrapping_change_no_verdict_on_real_schemas(corpus):
    for case in corpus:
        inlined, loose = inline_refs(case["schema"]), form_of(case["schema"], "loose")
        for value in case["valid"] + case["invalid"]:
            verdict = accepts(case["schema"], value)
            assert accepts(inlined, value) == verdict, case["id"]
            assert accepts(loose.schema, sent_value(loose, value, "loose")) == verdict, case["id"]


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


TEXT, NUMBER = {"type": "string"}, {"type": "number"}
TEXT_OR_NULL = {"type": ["string", "null"]}


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"]
    toys: list[str] = Field(default_factory=list)


class Owner(BaseModel):
    name: str = Field(min_length=2, description="As on the passport.")
    pet: Cat | Dog = Field(discriminator="kind", description="The oldest.")
    age: int = Field(30, gt=0)
    nickname: str | None = None
    country: str | None = "NZ"
    home: tuple[float, float] = (0.0, 0.0)


class Tree(BaseModel):
    label: str
    children: list["Tree"] = Field(default_factory=list)


def test_openai_optional_fields_are_required_and_keep_their_order():
    form = translate(Owner.model_json_schema(), "openai")
    assert (form.strict, form.wrapper, form.null_is_absent) == (True, None, True)
    assert form.schema["required"] == list(Owner.model_fields)
    assert form.schema["properties"]["age"] == {
        "anyOf": [{"type": "integer", "exclusiveMinimum": 0}, {"type": "null"}],
        "description": "(default: 30)",
    }


def test_where_null_is_a_value_the_default_is_shown():
    country = translate(Owner.model_json_schema(), "openai").schema["properties"]["country"]
    assert country == {"anyOf": [TEXT, {"type": "null"}], "description": '(default: "NZ")'}


def test_where_absent_and_null_differ_openai_is_not_strict():
    patch = record(note=TEXT_OR_NULL)
    assert not translate(patch, "openai").strict
    assert translate(patch, "anthropic").strict
    assert translate(record(["note"], note=TEXT_OR_NULL), "openai").strict


def test_a_grammar_gets_no_optional_field_before_a_required_one():
    form = translate(record(["b"], a=TEXT, b=TEXT, c=TEXT), "grammar")
    assert (form.schema["required"], form.null_is_absent) == (["a", "b"], True)
    assert accepts(form.schema, {"a": None, "b": "x"})


def test_anthropic_is_told_what_it_cannot_enforce():
    form = translate(Owner.model_json_schema(), "anthropic")
    assert (form.strict, form.null_is_absent) == (True, False)
    assert form.schema["required"] == ["name", "pet"]
    assert form.schema["properties"]["name"]["description"] == "As on the passport. (minLength: 2)"


@pytest.mark.parametrize("dialect", CHECKERS)
@pytest.mark.parametrize(
    "field",
    [
        {},
        True,
        {"type": "object"},
        {"type": "object", "additionalProperties": NUMBER},
        {"type": "array"},
        {"type": "array", "prefixItems": [TEXT]},
        {"enum": [[1], [2]]},
        {"$ref": "elsewhere.json"},
        record(a=TEXT) | {"additionalProperties": True},
        record(a=TEXT) | {"patternProperties": {"^x": TEXT}, "additionalProperties": False},
        record(["b"], a=TEXT),
        record(a=TEXT) | {"if": record(["a"]), "then": record(b=TEXT)},
        record(a=TEXT) | {"dependentRequired": {"a": ["b"]}},
        record(a=TEXT) | {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
    ],
    ids=json.dumps,
)
def test_what_would_lose_values_is_sent_as_it_is(field, dialect):
    schema = record(["field"], field=field)
    form = translate(schema, dialect)
    assert (form.schema, form.strict, form.null_is_absent) == (schema, False, False)


def nested(levels):
    schema = TEXT
    for _ in range(levels):
        schema = record(["a"], a=schema)
    return schema


def fields(count, schema, required):
    properties = {f"f{number}": schema for number in range(count)}
    return record(properties if required else (), **properties)


def choices(count, width):
    return record(["a"], a={"enum": [f"{number:0{width}}" for number in range(count)]})


@pytest.mark.parametrize(
    ("dialect", "fits", "too_large"),
    [
        ("openai", nested(10), nested(11)),
        ("openai", fields(5000, TEXT, True), fields(5001, TEXT, True)),
        ("openai", choices(1000, 3), choices(1001, 3)),
        ("openai", choices(250, 100), choices(251, 100)),
        ("openai", choices(119, 1000), choices(121, 1000)),
        ("anthropic", fields(24, TEXT, False), fields(25, TEXT, False)),
        ("anthropic", fields(16, TEXT_OR_NULL, True), fields(17, TEXT_OR_NULL, True)),
    ],
)
def test_limits(dialect, fits, too_large):
    assert translate(fits, dialect).strict
    assert not translate(too_large, dialect).strict


def test_recursion_is_strict_only_on_openai():
    forms = {dialect: translate(Tree.model_json_schema(), dialect) for dialect in DIALECTS}
    assert [dialect for dialect, form in forms.items() if form.strict] == ["openai"]
    for form in forms.values():
        assert list(form.schema["properties"]) == ["label", "children"]


def nest_of(reference):
    return {"type": "array", "items": {"anyOf": [NUMBER, reference]}}


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    "schema",
    [
        nest_of({"$ref": "#"}),
        nest_of({"$ref": "#/$defs/a~1b%20c"}) | {"$defs": {"a/b c": {"$ref": "#"}}},
        nest_of({"$ref": "#top"}) | {"$anchor": "top"},
        nest_of({"$dynamicRef": "#top"}) | {"$dynamicAnchor": "top"},
        nest_of({"$ref": "urn:example:nest"}) | {"$id": "urn:example:nest"},
        nest_of({"type": "array", "items": {"$ref": "#/items"}}),
        {"$ref": "urn:a:b", "$defs": {"inner": nest_of({"$ref": "#"}) | {"$id": "urn:a:b"}}},
    ],
    ids=json.dumps,
)
def test_references_survive_wrapping(schema, dialect):
    form = translate(schema, dialect)
    assert accepts(form.schema, {form.wrapper: [1, [2, [3]]]})
    assert not accepts(form.schema, {form.wrapper: [1, {form.wrapper: [2]}]})
    assert not accepts(form.schema, {form.wrapper: [1, ["two"]]})


@pytest.mark.parametrize("dialect", CHECKERS)
def test_keywords_are_told_from_names_and_data(dialect):
    names = {"x-id": TEXT | {"x-hint": 1}, "$ref": TEXT, "default": TEXT, "properties": TEXT}
    schema = record(names, **names) | {"x-owner": "me", "default": {"$ref": "#/nowhere"}}
    form = translate(schema, dialect)
    assert form.strict
    assert form.schema["properties"] == dict.fromkeys(names, TEXT)


def doubling(levels, key):
    def level(below):
        reference = {"$ref": f"#/$defs/d{below}"}
        return record(a=reference, b=reference) if key == "properties" else {key: [reference] * 2}

    definitions = {f"d{number + 1}": level(number) for number in range(levels)}
    return record(a={"$ref": f"#/$defs/d{levels}"}) | {"$defs": {"d0": TEXT, **definitions}}


@pytest.mark.parametrize(
    "schema",
    [
        *(doubling(60, key) for key in ("properties", "allOf", "anyOf")),
        {"allOf": [{"anyOf": [record(**{f"{x}{n}": TEXT}) for x in "ab"]} for n in range(40)]},
        {"$ref": "#"},
        {"$ref": "#/$defs/a", "$defs": {"a": {"$ref": "#/$defs/b"}, "b": {"$ref": "#/$defs/a"}}},
        nested(2000),
    ],
)
def test_explosive_schemas_give_small_results(schema):
    results = [inline_refs(schema), *(form_of(schema, dialect).schema for dialect in DIALECTS)]
    assert all(sum(1 for _ in walk(result)) < 10_000 for result in results)


def test_inlining_keeps_only_recursive_definitions():
    class Garden(BaseModel):
        tree: Tree
        cat: Cat = Field(description="Ours.")

    inlined = inline_refs(Garden.model_json_schema())
    assert inlined["properties"]["cat"] == Cat.model_json_schema() | {"description": "Ours."}
    assert inlined["properties"]["tree"] == {"$ref": "#/$defs/Tree"}
    assert list(inlined["$defs"]) == ["Tree"]


def random_schema(rng, depth):
    """Objects are closed or explicitly open, so that no valid value has an undeclared key."""
    leaves = [TEXT, NUMBER, TEXT_OR_NULL, {"enum": ["a", 1, None]}, {"const": True}, False]
    leaves += [{"type": "integer", "minimum": 1}, {"$ref": "#/$defs/d"}, TEXT | {"minLength": 1}]
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(leaves)
    first, second = random_schema(rng, depth - 1), random_schema(rng, depth - 1)
    closed = {"additionalProperties": rng.choice([False, False, False, NUMBER])}
    return rng.choice(
        [
            record(rng.sample("ab", rng.randrange(3)), a=first, b=second) | closed,
            record(rng.sample("a", rng.randrange(2)), a=first) | closed,
            {"type": "array", "items": first},
            {"type": "array", "prefixItems": [first], "items": second},
            {rng.choice(["anyOf", "oneOf", "allOf"]): [first, second]},
            {"anyOf": [first, NUMBER], "oneOf": [second, TEXT]},
            {"allOf": [first], "not": second},
        ]
    )


def random_value(rng, depth):
    kind = rng.randrange(4) if depth else 0
    if kind == 1:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(3))]
    if kind == 2:
        return {key: random_value(rng, depth - 1) for key in rng.sample("ab", rng.randrange(3))}
    return rng.choice(["a", "", 0, 1, 1.5, True, None])


@pytest.mark.parametrize("dialect", DIALECTS)
def test_no_valid_value_is_ruled_out(dialect):
    rng = random.Random(1)
    values = [random_value(rng, 2) for _ in range(150)]
    checked = 0
    for _ in range(300):
        schema = {"allOf": [random_schema(rng, 3)], "$defs": {"d": rng.choice([TEXT, False])}}
        form = translate(schema, dialect)
        is_valid = jsonschema_rs.validator_for(schema).is_valid
        for value in list(filter(is_valid, values))[:12]:
            checked += 1
            wrapped = {form.wrapper: value} if form.wrapper else value
            sent = sent_value(form, value, dialect) if dialect in ("openai", "grammar") else wrapped
            assert accepts(form.schema, sent), (schema, value)
    assert checked > 1000
