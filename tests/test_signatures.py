"""What a model is told about a handler, and which of its parameters the model can set."""

import enum
import functools
import math
import sys
from typing import Annotated

import pytest
from pydantic import Field

from shapecall import Tool, UsageError, tool
from shapecall.testing import Call, ScriptedModel

WARNING = "Never call this on a Sunday."
LISTED = {"properties": {"order": {"type": "integer"}}}


def offered(function):
    model = ScriptedModel("ok")
    model.run("go", tools=[function])
    return model.requests[0].body["tools"][0]["function"]


def results(function, *arguments):
    model = ScriptedModel([[Call(function.name, one) for one in arguments], "ok"])
    messages = model.run("go", tools=[function]).messages
    return [None if one.is_error else one.text for one in messages if one.role == "tool"]


@pytest.mark.parametrize(
    "sections",
    [
        f"Args:\n    a: A side,\n        in metres.\n\n    b: The other.\n\n{WARNING}",
        f"Args:\n    a (int): A side, in metres.\nNote:\n    {WARNING}",
        f"Args:\n    a: A side, in metres.\n\nReturns:\n    Nothing. {WARNING}",
        f"Parameters\n----------\nb, a : int\n    A side, in metres.\n\nNotes\n-----\n{WARNING}",
        f":param a: A side,\n    in metres.\n:type a: int\n:returns: Nothing. {WARNING}",
    ],
)
def test_no_part_of_a_docstring_is_lost_or_repeated(sections):
    def area(a: int, b: int): ...

    area.__doc__ = f"The area.\n\n{sections}"
    told = offered(area)
    assert told["description"].startswith("The area.\n\n")
    assert told["description"].endswith(WARNING)
    assert "metres" not in told["description"]
    assert told["parameters"]["properties"]["a"]["description"] == "A side, in metres."


def test_a_hints_own_words_are_kept():
    def area(a: Annotated[int, "A side."], b: Annotated[int, Field(description="Other.", gt=0)]):
        """The area.

        Args:
            b: In metres.
        """

    a, b = offered(area)["parameters"]["properties"].values()
    assert (a["description"], b["description"]) == ("A side.", "Other. In metres.")
    assert b["exclusiveMinimum"] == 0


def test_a_default_is_shown_if_json_can_say_it():
    Order = enum.Enum("Order", {"NEWEST": "newest", "OLDEST": "oldest"})

    def search(order: Order = Order.NEWEST, most: float = math.inf): ...

    order, most = offered(search)["parameters"]["properties"].values()
    assert (order["default"], "default" in most) == ("newest", False)


def test_options_survive_a_partial_and_a_second_decorator():
    @tool(name="find", description="Find it.", parallel=True)
    def search(database: object, q: str): ...

    again = tool(description="Find it fast.")(functools.partial(search, None))
    assert (again.name, again.parallel) == ("find", True)
    assert offered(again)["description"] == "Find it fast."
    assert offered(functools.partial(search, None))["description"] == "Find it."


def refund(order, user="ann"):
    """Refund an order."""
    return user


def open_ended(**arguments):
    return arguments["user"]


@pytest.mark.parametrize(
    ("handler", "schema"),
    [
        (refund, LISTED),
        (functools.partial(open_ended, user="ann"), LISTED),
        (functools.partial(open_ended, user="ann"), {"allOf": [LISTED]}),
        (functools.partial(open_ended, user="ann"), {"properties": {}, "required": ["order"]}),
        (functools.partial(open_ended, user="ann"), {**LISTED, "additionalProperties": True}),
    ],
)
def test_a_raw_schema_gives_no_way_to_a_parameter_that_it_leaves_out(handler, schema):
    made = Tool(name="refund", parameters=schema, handler=handler)
    assert results(made, {"order": 1}, {"order": 1, "user": "bob"}) == ["ann", None]


def test_a_raw_schema_is_otherwise_sent_as_it_is_with_the_docstring():
    schema = {"type": "object", "properties": {"order": {}, "user": {}}}
    told = offered(Tool(parameters=schema, handler=refund))
    assert told == {"name": "refund", "description": "Refund an order.", "parameters": schema}


@pytest.mark.skipif(sys.version_info < (3, 14), reason="hints are evaluated at once before 3.14")
def test_only_the_hints_that_the_model_needs_must_be_defined():
    def search(database: Database, q: str) -> Rows: ...  # noqa: F821

    assert offered(functools.partial(search, None))["parameters"]["required"] == ["q"]
    with pytest.raises(UsageError, match="Database"):
        offered(search)
