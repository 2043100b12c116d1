"""What tools and callbacks return, raise and await."""

import asyncio
import contextvars
import json
from types import MappingProxyType

import pytest
from fake_server import Say, call
from pydantic import BaseModel

from shapecall import Image, Model, UsageError, tool
from shapecall.testing import Call, ScriptedModel


def results(run):
    return [(one.text, one.is_error) for one in run.messages if one.role == "tool"]


class Range(BaseModel):
    name: str
    most: float = float("inf")


@pytest.mark.parametrize(("shape", "reply"), [(Range, {"name": "a"}), (str, "a")])
def test_a_check_that_returns_its_objection_does_not_pass(server, connect, shape, reply):
    server.always(reply)
    with pytest.raises(UsageError, match="raise ValueError"):
        connect().extract(shape, check=lambda value: "too short")


def test_a_check_may_return_a_part_of_the_answer(server, connect):
    server.script({"name": ""}, {"name": "Ann"})
    assert connect().extract(Range, check=lambda value: value.name).name == "Ann"


@pytest.mark.parametrize("option", ["check", "approve", "on_message"])
def test_a_callback_that_is_no_function_costs_no_call(server, connect, option):
    with pytest.raises(UsageError, match=option):
        connect().run("hi", **{option: True})
    assert not server.requests


@pytest.mark.parametrize(
    ("value", "text"),
    [({"a": 1}.keys(), '["a"]'), (range(2), "[0,1]"), (MappingProxyType({"a": 1}), '{"a":1}')],
)
def test_any_collection_is_a_result(server, connect, value, text):
    server.script(call("get"), "ok")
    assert results(connect().run("hi", tools=[tool(name="get")(lambda: value)])) == [(text, False)]


def test_an_image_is_not_sent_as_text(server, connect):
    server.script(call("get"), "ok")
    get = tool(name="get")(lambda: Image(b"\x89PNG\r\n\x1a\n"))
    [(text, is_error)] = results(connect().run("hi", tools=[get]))
    assert is_error and "cannot be an image" in text


def test_a_tool_whose_own_task_is_cancelled_gives_an_error_result(server, connect):
    async def fetch() -> str:
        (task := asyncio.create_task(asyncio.sleep(9))).cancel()
        return await task

    server.script(call("fetch"), "ok")
    [(text, is_error)] = results(connect().run("hi", tools=[fetch]))
    assert is_error and "cancelled" in text


def test_async_tools_of_a_blocking_model_share_a_loop_and_see_the_callers_context(server):
    loops, user = set(), contextvars.ContextVar("user")

    @tool(parallel=True)
    async def who() -> str:
        loops.add(asyncio.get_running_loop())
        return user.get()

    model = Model("openai:m", base_url=server.url)
    for name in ("Ann", "Bo"):
        user.set(name)
        server.script(Say(calls=[call("who"), call("who")]), "ok")
        assert results(model.run("hi", tools=[who])) == [(name, False)] * 2
    assert len(loops) == 1


def test_an_async_tool_may_make_a_blocking_call_that_has_async_tools():
    async def inner() -> str:
        return "deep"

    async def outer() -> str:
        return results(ScriptedModel([Call("inner"), "ok"]).run("hi", tools=[inner]))[0][0]

    assert results(ScriptedModel([Call("outer"), "ok"]).run("hi", tools=[outer])) == [
        ("deep", False)
    ]


def test_an_async_tool_that_exits_leaves_the_loop_for_the_next():
    async def leave(code: int) -> str:
        if code:
            raise SystemExit(code)
        return "stayed"

    model = ScriptedModel([Call("leave", {"code": 3}), Call("leave", {"code": 0}), "ok"])
    with pytest.raises(SystemExit):
        model.run("hi", tools=[leave])
    assert results(model.run("hi", tools=[leave])) == [("stayed", False)]


def test_what_is_replayed_is_acceptable_whatever_the_model_wrote(server, client):
    def add(a: float) -> float:
        return a

    server.script(call("functions.add", '{"a": 1e999}'), {"name": "a"})
    client.run("hi", tools=[add], output=Range)
    sent = json.dumps(server.bodies[-1], allow_nan=False)
    assert '"name": "functions_add"' in sent
