"""Events, on every wire, sync and async."""

import asyncio
import json
import threading

import pytest
from fake_server import Raw, Say, call, sse
from fake_wires import chunk, render
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from shapecall import (
    AsyncModel,
    Item,
    Model,
    Partial,
    ProviderError,
    Result,
    Retry,
    TextDelta,
    ToolCall,
    ToolResult,
)
from shapecall.output.reading.partial import PartialReader
from shapecall.transport.sse import EventFramer


@pytest.fixture(params=["stream", "async-stream"])
def way(request):
    return request.param


class Line(BaseModel):
    sku: str
    qty: int = Field(gt=0)


LINES = [{"sku": f"é\n\U0001f600{n}", "qty": 1234 + n} for n in range(3)]


def of(kind, events):
    return [event for event in events if isinstance(event, kind)]


def standing(events):
    """The events that no `Retry` has made void."""
    retries = [at for at, event in enumerate(events) if isinstance(event, Retry)]
    return events[retries[-1] + 1 :] if retries else events


def paced(reply, keep=None, then=(), cut=False):
    """The reply's events with a pause after each, so that they arrive one by one."""

    def respond(request):
        events = render(request.path, reply)[1][:keep]
        return sse(*(part for event in events for part in (event, 0.001)), *then, cut=cut)

    return respond


def leads_to(partial, whole):
    if isinstance(partial, str):
        return isinstance(whole, str) and whole.startswith(partial)
    if isinstance(partial, dict):
        return list(partial) == list(whole)[: len(partial)] and leads_to(
            [*partial.values()], [*whole.values()]
        )
    if isinstance(partial, list):
        last = len(partial) - 1
        return last < 0 or (partial[:last] == whole[:last] and leads_to(partial[-1], whole[last]))
    return type(partial) is type(whole) and partial == whole


def test_text_then_tools_then_the_result(server, client):
    def add(a: int) -> int:
        return a + 1

    server.script(Say("Let me see.", [call("add", {"a": 1}, "c1")]), "It is two.")
    events = client.events("go", tools=[add])
    at = events.index(ToolCall("c1", "add", {"a": 1}))
    assert "".join(event.text for event in events[:at]) == "Let me see."
    assert events[at + 1] == ToolResult("c1", "add", "2", False)
    assert "".join(event.text for event in events[at + 2 : -1]) == events[-1].output == "It is two."


def test_reasoning_in_tags_is_not_text(server, client):
    server.script(paced("\n<think>Is it [1]?</think>\n\nYes <think>"))
    events = client.events("go")
    assert "".join(e.text for e in of(TextDelta, events)) == events[-1].output == "Yes <think>"


@pytest.mark.parametrize("mode", ["auto", "tool", "prompt"])
def test_partials_grow_and_items_come_as_they_close(server, connect, wire, mode):
    answer = {"auto": {"value": LINES}, "tool": call("answer", {"value": LINES}), "prompt": LINES}
    server.script(paced(answer[mode]))
    events = connect(wire, mode=mode).events("go", output=list[Line])
    partials = [event.value for event in of(Partial, events)]
    assert all(leads_to(partial, LINES) for partial in partials)
    assert partials[-1] == LINES
    assert of(Item, events) == [Item(n, Line(**line)) for n, line in enumerate(LINES)]
    assert not of(Retry, events)


def test_an_item_arrives_while_the_server_is_still_writing(server, wire):
    seen = threading.Event()

    def respond(request):
        events = render(request.path, {"value": LINES})[1]
        return sse(*events[:-12], seen, *events[-12:])

    server.script(respond)
    model = Model(f"{wire}:m", base_url=server.url_for(wire), timeout=10, transport_retries=0)
    for event in model.stream("go", output=list[Line]):
        if isinstance(event, Item):
            seen.set()
    assert len(event.output) == 3


def test_an_invalid_answer_is_voided_and_corrected(server, client):
    server.script(paced([LINES[2], {"sku": "x", "qty": 0}, LINES[1]]), LINES)
    events = client.events("go", output=list[Line])
    [retry] = of(Retry, events)
    assert "qty: must be greater than 0, got 0" in retry.reason
    assert [item.index for item in of(Item, events)] == [0, 0, 1, 2]
    assert [item.value for item in of(Item, standing(events))] == events[-1].output


@pytest.mark.parametrize(
    "text",
    [
        '```json\n[{"sku": "a", "qty": 1}, {"sku": "b", "qty": "2"},]\n```',
        "[{'sku': 'a', 'qty': 1}, {sku: 'b', qty: 2}]",
        'See [the list]: {"items": [{"sku": "a", "qty": 1}, {"sku": "b", "qty": 2}]}',
        'Maybe [{"sku": "z", "qty": 9}]</think>[{"sku": "a", "qty": 1}, {"sku": "b", "qty": 2}]',
        '{"sku": "a", "qty": 1}\n{"sku": "b", "qty": 2}',
    ],
)
def test_the_items_that_stand_are_the_answer_however_it_was_written(server, connect, text):
    server.script(paced(text))
    events = standing(connect().events("go", output=list[Line]))
    assert of(Item, events) == [Item(0, Line(sku="a", qty=1)), Item(1, Line(sku="b", qty=2))]
    assert of(Partial, events)[-1].value[0] == {"sku": "a", "qty": 1}


def test_a_reply_is_read_by_its_content_type(server, client, wire):
    server.script(lambda request: Raw(render(request.path, LINES)[0]), paced("Hello."))
    assert len(of(Item, client.events("go", output=list[Line]))) == 3
    assert Model(f"{wire}:m", base_url=server.url_for(wire)).run("go").output == "Hello."


@pytest.mark.parametrize(
    "ending",
    [
        {},
        {"cut": True},
        {"then": [2.0]},
        {"then": [b": alive\n\n", {"type": "ping"}, 0.05] * 600},
        {"then": [{"type": "error", "error": {"message": "overloaded"}}, "[DONE]"]},
        {"then": ["<html>", "[DONE]"]},
    ],
    ids=["closed", "dropped", "stalled", "only pings", "error", "garbage"],
)
def test_a_broken_stream_never_succeeds(server, connect, wire, ending):
    server.script(paced('{"sku": "a", "qty": 1}' + " " * 40, keep=-6, **ending))
    with pytest.raises(ProviderError):
        connect(wire, timeout=0.3, transport_retries=0).events("go", output=Line)


def test_a_broken_stream_is_voided_and_sent_again(server, client):
    server.script(paced("The wrong beginning, at some length", keep=-6, cut=True), "Right.")
    events = client.events("go")
    assert len(of(Retry, events)) == 1
    assert "".join(event.text for event in standing(events)[:-1]) == "Right."


def test_a_slow_reader_is_not_a_stall(server):
    server.script(paced("one two three four"))
    model = Model("openai:m", base_url=server.url, timeout=0.5, transport_retries=0)
    events = model.stream("go")
    next(events)
    threading.Event().wait(0.7)
    assert isinstance([*events][-1], Result)


ENDLESS = sse(*[chunk(content="x"), 0.01] * 3000)


def test_leaving_early_closes_the_connection(server):
    server.script(ENDLESS)
    model = Model("openai:m", base_url=server.url)
    for _ in model.stream("go"):
        break
    assert server.hung_up.wait(20)


@pytest.mark.parametrize("cancels", [False, True])
def test_leaving_or_cancelling_an_async_stream_closes_the_connection(server, cancels):
    async def read(model, started):
        async for _ in model.stream("go"):
            started.set()
            if not cancels:
                break

    async def main():
        model, started = AsyncModel("openai:m", base_url=server.url), asyncio.Event()
        task = asyncio.create_task(read(model, started))
        await started.wait()
        task.cancel()
        return await asyncio.to_thread(server.hung_up.wait, 20)

    server.script(ENDLESS)
    assert asyncio.run(main())


seeded = settings(derandomize=True, max_examples=300, deadline=None, database=None)
scalars = st.none() | st.booleans() | st.integers() | st.text()
values = st.recursive(
    scalars | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=12,
)


def pieces(text, size):
    return [text[at : at + size] for at in range(0, len(text), size)]


@seeded
@given(st.lists(values, max_size=4), st.integers(1, 9), st.booleans(), st.booleans())
def test_any_json_in_any_pieces(value, size, escapes, wraps):
    text = json.dumps(
        {"w": value} if wraps else value, ensure_ascii=escapes, indent=size % 2 or None
    )
    reader, snapshots, elements = PartialReader(("w",)), [], []
    for piece in pieces(text, size):
        if reader.feed(piece):
            snapshots.append(reader.snapshot())
        elements += reader.take_elements()
    # Built only now, and newest first, to show that later input does not change them.
    assert snapshots[-1]() == value == [json.loads(element) for element in elements]
    assert all(leads_to(snapshot(), value) for snapshot in reversed(snapshots))


@seeded
@given(st.lists(st.sampled_from([*'{}[]",:\\ 1-.eu', "true", '"w"', "\\ud83d", "\\u00"])))
def test_no_text_breaks_the_partial_reader(parts):
    whole, split = PartialReader(("w",)), PartialReader(("w",))
    whole.feed("".join(parts))
    for part in parts:
        if split.feed(part):
            json.dumps(split.snapshot()())
    assert whole.is_done == split.is_done
    assert whole.take_elements() == split.take_elements()


@seeded
@given(
    st.lists(st.lists(st.text("ab:é\u2028\x0b", min_size=1).map(lambda s: f"<{s}>"), min_size=1)),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.integers(1, 30),
    st.booleans(),
)
def test_events_are_framed_alike_however_they_are_split(events, newline, size, ends_blank):
    framed = [": note\nevent: x\n" + "".join(f"data:{line}\n" for line in e) for e in events]
    stream = ("\n".join(framed) + "\n" * ends_blank).replace("\n", newline).encode()
    framer = EventFramer()
    found = [event for piece in pieces(stream, size) for event in framer.feed(piece)]
    assert found + framer.finish() == ["\n".join(event).encode() for event in events]


def now() -> str:
    """The time."""
    return "noon"


def test_a_text_answer_streams_when_tools_are_offered_by_prompt(server):
    answer = 'It is "noon",\nas the clock says. \U0001f600'
    seen = threading.Event()

    def held_back(request):
        events = render(request.path, {"value": {"answer": answer}})[1]
        return sse(*events[:8], seen, *events[8:])

    server.script({"name": "now", "arguments": {}}, held_back)
    model, texts = Model("openai:m", base_url=server.url, tool_calling="prompt"), []
    for event in model.stream("When?", tools=[now]):
        if isinstance(event, TextDelta):
            texts.append(event.text)
            seen.set()
    assert len(texts) > 1
    assert "".join(texts) == event.output == answer


def test_text_that_only_looked_like_the_answer_is_taken_back(server, connect):
    server.script(paced('I could say {"value": {"answer": "noon"}}, but I do not know.'))
    events = connect(tool_calling="prompt").events("When?", tools=[now])
    assert of(Retry, events)
    assert "".join(event.text for event in of(TextDelta, standing(events))) == events[-1].output
