"""Functions as tools, and the loop that calls them."""

import asyncio
import dataclasses
import functools
import json
import pickle
import threading
from datetime import date
from typing import Annotated, Literal

import pytest
from fake_server import Say, call
from pydantic import BaseModel, Field, TypeAdapter

from shapecall import (
    AsyncModel,
    InvalidOutputError,
    LimitError,
    Message,
    Model,
    Tool,
    ToolError,
    TruncatedError,
    UsageError,
    tool,
)


def add(a: int, b: int = 1) -> int:
    """Add two numbers.

    Args:
        a: The first
            number.
        b: The second.
    """
    return a + b


class Total(BaseModel):
    total: int


@pytest.fixture
def note():
    def note(text: str) -> str:
        note.seen.append(text)
        return text

    note.seen = []
    return note


def results(outcome):
    return [(m.text, m.is_error) for m in outcome.messages if m.role == "tool"]


def test_the_schema_comes_from_hints_and_docstring(server):
    server.script("done")
    Model("openai:m", base_url=server.url).run("go", tools=[add])
    function = server.bodies[0]["tools"][0]["function"]
    assert (function["name"], function["description"]) == ("add", "Add two numbers.")
    parameters = function["parameters"]
    assert parameters["required"] == ["a"]
    assert parameters["properties"]["a"]["description"] == "The first number."
    assert parameters["properties"]["b"].items() >= {"type": "integer", "default": 1}.items()


def test_every_call_gets_one_result_in_order(server, client, caplog):
    def fail() -> None:
        raise KeyError("shelf")

    calls = [
        call("add", {"a": 2, "b": 3}, "one"),
        call("nothing", {}, "two"),
        call("add", {"a": True}, "three"),
        call("fail", "", "four"),
        call("add", {"a": 1, "c": 1}, "five"),
    ]
    server.script(Say("Working.", calls), "5")
    result = client.run("go", tools=[add, fail])
    assert [m.call_id for m in result.messages[2:-1]] == [id for id, _, _ in calls]
    done, unknown, bad, raised, extra = results(result)
    assert done == ("5", False)
    assert unknown[1] and "add, fail" in unknown[0]
    assert bad[1] and "a: " in bad[0]
    assert raised == ("Error: KeyError: 'shelf'", True)
    assert extra[1] and "c: " in extra[0]
    assert "Traceback" in caplog.text
    assert "Traceback" not in json.dumps(server.bodies)


def test_arguments_are_mended_and_typed_and_results_are_json(server, connect):
    class Leg(BaseModel):
        origin: str = Field(alias="from")

    async def plan(
        day: date,
        leg: Leg,
        seat: Annotated[Literal["aisle", "window"], Field(alias="class")],
        bags: int = Field(2, ge=0),
        schema: str = "x",
    ):
        return {"day": day, "leg": leg, "rest": [seat, bags, schema]}

    arguments = (
        "{'day': '2027-01-02', 'leg': '{\"from\": \"A\"}', 'class': 'AISLE', 'schema': None}"
    )
    server.script(call("plan", arguments), "ok")
    result = connect().run("go", tools=[plan])
    [(content, _)] = results(result)
    assert json.loads(content) == {
        "day": "2027-01-02",
        "leg": {"from": "A"},
        "rest": ["aisle", 2, "x"],
    }
    assert result.repairs
    replayed = server.bodies[1]["messages"][1]["tool_calls"][0]["function"]["arguments"]
    assert json.loads(replayed)["day"] == "2027-01-02"


def test_a_raw_schema_and_a_handler(server, client):
    schema = {"type": "object", "properties": {"from": {"type": "string"}}, "required": ["from"]}
    echo = Tool(name="echo", description="Echo.", parameters=schema, handler=lambda **given: given)
    server.script(call("echo", {"from": "x"}), call("echo", {}), "ok")
    (first, _), (_, failed) = results(client.run("go", tools=[echo]))
    assert (first, failed) == ('{"from":"x"}', True)


def test_methods_partials_and_callable_objects(server, connect):
    class Counter:
        step = 10

        @tool(name="next")
        def after(self, number: "int") -> int:
            return number + self.step

        def __call__(self, number: "Literal[1]") -> int:
            return -number

    counter = Counter()
    calls = [call("next", {"number": 1}), call("Counter", {"number": 1})]
    server.script(Say(calls=[*calls, call("add", {"a": 1}), call("add", {"a": 1, "b": 0})]), "ok")
    result = connect().run("go", tools=[counter.after, counter, functools.partial(add, b=5)])
    assert [text for text, _ in results(result)[:3]] == ["11", "-1", "6"]
    assert results(result)[3][1], "the model cannot override what a partial has fixed"
    assert counter.after(2) == 12


def untyped(x): ...
def starred(*values: int): ...
def unknown_hint(x: "Missing"): ...  # noqa: F821
def no_schema(x: threading.Thread): ...
def generator(x: int):
    yield x


@pytest.mark.parametrize(
    "function", [untyped, starred, unknown_hint, no_schema, generator, lambda: 1]
)
def test_a_function_that_cannot_be_a_tool_fails_by_name(server, function):
    with pytest.raises(UsageError, match=f"{function.__name__} cannot be a tool"):
        Model("openai:m", base_url=server.url).stream("go", tools=[function])


def test_two_tools_cannot_share_a_name(server):
    with pytest.raises(UsageError, match="named 'add'"):
        Model("openai:m", base_url=server.url).run("go", tools=[add, tool(add)])


async def refuse_later(call):
    return False


@pytest.mark.parametrize("approve", [lambda c: 1, lambda c: None, lambda c: "", refuse_later])
def test_only_true_permits_a_call(server, connect, note, approve):
    server.script(call("note", {"text": "x"}), "ok")
    result = connect().run("go", tools=[note], approve=approve)
    assert (note.seen, results(result)) == ([], [("Error: the user declined this call.", True)])


def test_approval_sees_the_arguments_that_will_run(server, connect, note):
    server.script(Say(calls=[call("note", {"arguments": {"text": t}}) for t in "ab"]), "ok")
    result = connect().run(
        "go", tools=[note], approve=lambda c: c.arguments["text"] == "a" or "no b"
    )
    assert note.seen == ["a"]
    assert results(result)[1] == ("Error: the user declined this call: no b", True)


def test_calls_in_a_truncated_reply_never_run(server, client, note):
    server.script(Say(calls=[call("note", {"text": "x"})], stop="truncated"))
    with pytest.raises(TruncatedError):
        client.run("go", tools=[note])
    assert note.seen == []


def test_parallel_calls_overlap_and_others_wait_for_them(server, connect):
    barrier, met = threading.Barrier(12, timeout=20), []

    @tool(parallel=True)
    def meet(number: int) -> int:
        barrier.wait()
        met.append(number)
        return number

    def count() -> int:
        return len(met)

    meetings = [call("meet", {"number": number}) for number in range(12)]
    server.script(Say(calls=[call("count"), *meetings, call("count")]), "ok")
    result = connect().run("go", tools=[meet, count])
    assert [int(text) for text, _ in results(result)] == [0, *range(12), 12]


def test_a_sync_tool_leaves_the_event_loop_free(server):
    started, released = threading.Event(), threading.Event()

    def wait() -> bool:
        started.set()
        return released.wait(20)

    async def main():
        task = asyncio.create_task(
            AsyncModel("openai:m", base_url=server.url).run("go", tools=[wait])
        )
        await asyncio.to_thread(started.wait, 20)
        released.set()
        return await task

    server.script(call("wait"), "ok")
    assert results(asyncio.run(main())) == [("true", False)]


@pytest.mark.parametrize("exception", [StopIteration, TimeoutError])
def test_no_exception_in_a_tool_ends_the_loop(server, connect, exception):
    def fail() -> None:
        raise exception

    server.script(call("fail"), "ok")
    [(text, is_error)] = results(connect().run("go", tools=[fail]))
    assert is_error and exception.__name__ in text


def test_a_result_that_is_not_unicode_still_reaches_the_model(server, client):
    def listing() -> str:
        return "caf\udce9.txt"

    server.script(call("listing"), "ok")
    assert client.run("go", tools=[listing]).output == "ok"
    assert "caf?.txt" in json.dumps(server.bodies[1])


@pytest.mark.parametrize("mode", ["auto", "tool", "prompt"])
def test_typed_output_with_tools(server, connect, wire, mode):
    server.script(
        call("add", {"a": 4}), call("Total", {"total": 5}) if mode == "tool" else {"total": 5}
    )
    assert connect(wire, mode=mode).extract(Total, tools=[add], max_attempts=1) == Total(total=5)


def test_an_answer_given_beside_other_calls_is_not_taken(server, connect):
    early = Say(calls=[call("add", {"a": 4}), call("Total", {"total": 0})])
    server.script(early, call("Total", {"total": 5}))
    assert connect(mode="tool").extract(Total, tools=[add]).total == 5


def test_tool_turns_spend_no_attempts(server, connect):
    server.script(call("add", {"a": "x"}), {"total": "a"}, call("add", {"a": 1}), {"total": "b"})
    with pytest.raises(InvalidOutputError) as caught:
        connect().extract(Total, tools=[add], max_attempts=2)
    assert (len(caught.value.attempts), len(server.requests)) == (2, 4)


@pytest.mark.parametrize("limit", [{"max_turns": 2}, {"max_total_tokens": 20}])
def test_a_limit_leaves_a_history_that_resumes(server, client, note, limit):
    server.script(*(call("note", {"text": text}) for text in "abc"), "done")
    with pytest.raises(LimitError, match=next(iter(limit))) as caught:
        client.run("go", tools=[note], **limit)
    assert len(server.requests) == 2
    assert client.run(tools=[note], history=caught.value.messages).output == "done"
    assert note.seen == ["a", "b", "c"]


def test_an_open_call_in_a_history_is_answered_but_not_run(server, client, note):
    server.script(Say(calls=[call("note", {"text": t}) for t in "ab"]), "done", "again")
    saved = []
    assert client.run("go", tools=[note], on_message=saved.append).messages == saved
    resumed = client.run("and?", tools=[note], history=saved[:3])
    assert note.seen == ["a", "b"]
    assert [is_error for _, is_error in results(resumed)] == [False, True]


def test_messages_survive_json(server, client):
    server.script(call("add", {"a": 1}), "2")
    messages = client.run("go", tools=[add]).messages
    stored = json.loads(json.dumps([message.to_dict() for message in messages]))
    assert [Message.from_dict(entry) for entry in stored] == messages
    adapter = TypeAdapter(list[Message])
    assert adapter.validate_json(adapter.dump_json(messages)) == messages
    server.always("ok")
    for history in (messages, stored, [dataclasses.asdict(message) for message in messages]):
        client.run("more", history=history)
    assert server.bodies[2] == server.bodies[3] == server.bodies[4]


def test_a_message_from_a_later_format_is_refused():
    with pytest.raises(UsageError, match="upgrade"):
        Message.from_dict({"version": 2, "role": "user"})


def test_a_tool_error_is_only_its_message(server, connect, caplog):
    def look() -> str:
        raise ToolError("no such city; try its English name")

    server.script(call("look"), "ok")
    result = connect().run("go", tools=[look])
    assert results(result) == [("Error: no such city; try its English name", True)]
    assert not caplog.records


def test_what_limits_a_tool_survives_wrapping(server, connect):
    def logged(function):
        return functools.wraps(function)(lambda **arguments: function(**arguments))

    class Kit:
        small = Tool(name="small", parameters={"properties": {"a": {"maximum": 3}}}, handler=add)

    tools = [Kit().small, tool(name="fixed")(logged(functools.partial(tool(add), b=5)))]
    calls = [call("small", {"a": 9}), call("fixed", {"a": 1, "b": 0}), call("fixed", {"a": 1})]
    server.script(Say(calls=calls), "ok")
    assert [failed for _, failed in results(connect().run("go", tools=tools))] == [
        True,
        True,
        False,
    ]


@tool(parallel=True)
def double(a: int) -> int:
    return 2 * a


def test_a_decorated_function_can_be_pickled():
    assert pickle.loads(pickle.dumps(double)) is double


def test_an_answer_that_describes_calls_is_not_run(server, connect, note):
    class Step(BaseModel):
        name: str
        arguments: dict[str, str]

    server.script([{"name": "note", "arguments": {"text": "x"}}])
    assert len(connect().extract(list[Step], tools=[note])) == 1
    assert note.seen == []
