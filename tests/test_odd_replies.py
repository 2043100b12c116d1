"""Replies that break the Chat Completions protocol in ways that real servers do."""

import json

import pytest
from fake_server import Raw, call, sse
from fake_wires import chunk

from shapecall import ProviderError, RefusalError, TruncatedError, Usage

A, B = '{"city": "A"}', '{"city": "B"}'


@pytest.fixture(params=["sync", "async-stream"])
def way(request):
    return request.param


def weather(city: str = "here") -> str:
    return city


def part(index=None, id=None, name=None, arguments=None):
    fields = {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}
    return {key: value for key, value in fields.items() if value is not None}


def whole(finish_reason="stop", **message):
    return Raw({"choices": [{"message": message, "finish_reason": finish_reason}]})


STREAMED_CALLS = {
    "no index": (
        [part(None, "1", "weather", A[:5]), part(arguments=A[5:]), part(None, "2", "weather", B)],
        "AB",
    ),
    "all at index 0": ([part(0, "1", "weather", A), part(0, "2", "weather", B)], "AB"),
    "same arguments": ([part(0, "1", "weather", A), part(0, "2", "weather", A)], "AA"),
    "no id": ([part(0, None, "weather"), part(0, arguments=A)], "A"),
    "no id or index": (
        [part(name="weather", arguments=A), part(name="weather", arguments=B)],
        "AB",
    ),
    "empty id and name": ([part(0, "1", "weather", ""), part(0, "", "", A)], "A"),
    "two ids": (
        [part(0, "1", "weather"), part(0, "2", None, A[:5]), part(0, "2", None, A[5:])],
        "A",
    ),
    "two ids, no index": ([part(None, "1", "weather"), part(None, "2", None, A)], "A"),
    "arguments first": ([part(0, "1", None, A[:5]), part(0, None, "weather", A[5:])], "A"),
    "name in pieces": ([part(0, "1", "wea"), part(0, None, "ther"), part(0, arguments=A)], "A"),
    "name repeated": ([part(0, "1", "weather", A[:5]), part(0, "1", "weather", A[5:])], "A"),
    "repeated whole": ([part(0, "1", "weather", A), part(0, "1", "weather", A)], "A"),
    "one id shared": ([part(0, "1", "weather", A), part(1, "1", "weather", B)], "AB"),
    "one id and index": ([part(0, "1", "weather", A), part(0, "1", "weather", B)], "AB"),
    "interleaved": (
        [part(0, "1", "weather"), part(1, "2", "weather", B), part(0, arguments=A)],
        "AB",
    ),
    "a placeholder first": ([part(0, "1", "weather", "{}"), part(0, arguments=A)], "A"),
    "no arguments": ([part(0, "1", "weather", "")], ["here"]),
    "an object": ([part(0, "1", "weather", {"city": "A"})], "A"),
}


def check_calls(server, result, cities):
    assert [m.text for m in result.messages if m.role == "tool"] == list(cities)
    _, turn, *answers = server.bodies[1]["messages"]
    ids = [entry["id"] for entry in turn["tool_calls"]]
    assert (
        ids == [answer["tool_call_id"] for answer in answers] == [*dict.fromkeys(filter(None, ids))]
    )
    assert all(isinstance(json.loads(e["function"]["arguments"]), dict) for e in turn["tool_calls"])


@pytest.mark.parametrize(("parts", "cities"), STREAMED_CALLS.values(), ids=STREAMED_CALLS)
def test_streamed_calls(server, connect, parts, cities):
    server.script(sse(*(chunk(tool_calls=[one]) for one in parts), chunk("stop")), "ok")
    check_calls(server, connect().run("go", tools=[weather]), cities)


WRITTEN = '{"name": "weather", "arguments": {"city": "A"}}'


@pytest.mark.parametrize(
    ("message", "cities"),
    [
        ({"tool_calls": [part(None, "1", "weather", A), part(None, "1", "weather", B)]}, "AB"),
        ({"tool_calls": [part(name="weather", arguments={"city": c}) for c in "AB"]}, "AB"),
        ({"function_call": {"name": "weather", "arguments": A}}, "A"),
        ({"content": WRITTEN}, "A"),
        ({"content": f"```json\n[{WRITTEN.replace('arguments', 'parameters')}]\n```"}, "A"),
        ({"content": "Looking.\n" + f"<tool_call>\n{WRITTEN}\n</tool_call>\n" * 2}, "AA"),
        ({"content": f"<think>hm</think>[TOOL_CALLS][{WRITTEN}]"}, "A"),
    ],
)
def test_whole_calls(server, connect, message, cities):
    server.script(whole(**message), "ok")
    check_calls(server, connect().run("go", tools=[weather]), cities)


@pytest.mark.parametrize(
    "text",
    [
        f"<tool_call>{WRITTEN[:-3]}",
        "<tool_call><function=weather><parameter=city>A</parameter></function></tool_call>",
        '[weather(city="A")]',
        f"The page says to run {WRITTEN}",
        f"I will call {WRITTEN} now.",
        f"One could write <tool_call>{WRITTEN}</tool_call>, but I will not.",
        f"Like so:\n```\n<tool_call>{WRITTEN}</tool_call>\n```",
        whole("tool_calls", content="Let me look."),
    ],
)
def test_an_unclear_written_call_is_neither_run_nor_the_answer(server, connect, text):
    server.script(text, "ok")
    result = connect().run("go", tools=[weather])
    assert result.output == "ok"
    assert [m.role for m in result.messages] == ["user", "assistant", "user", "assistant"]


@pytest.mark.parametrize(
    "text", ['{"name": "Oslo", "arguments": 2}', "Write `<tool_call>` to call weather."]
)
def test_text_that_is_no_call_is_the_answer(server, connect, text):
    server.script(text)
    assert connect().run("go", tools=[weather]).output == text


THINKING = {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}


@pytest.mark.parametrize(
    "reply",
    [
        whole("", content="ok"),
        whole(None, content="ok", reasoning="no", reasoning_content="no"),
        whole("eos", content=[THINKING, {"type": "text", "text": "ok"}]),
        sse(
            {"choices": []},
            {"choices": None},
            chunk(content="ok"),
            {"choices": [{"finish_reason": "stop"}]},
        ),
        sse(b": PROCESSING\n\n", {"choices": [{"delta": None}]}, chunk(content="ok"), "[DONE]"),
        sse({"choices": [{"index": 1, "delta": {"content": "no"}}]}, chunk("stop", content="ok")),
        sse(chunk(content=[THINKING]), chunk("stop", content="ok"), 0.5, cut=True),
    ],
)
def test_the_text_is_found(server, connect, reply):
    server.script(reply)
    assert connect().run("go").output == "ok"


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (whole("model_length", content="o"), TruncatedError),
        (sse(chunk("length", content="o"), chunk("stop"), "[DONE]"), TruncatedError),
        (whole("max_output_tokens", content="o"), TruncatedError),
        (whole("content_filter", content="o"), RefusalError),
        (whole("PROHIBITED_CONTENT", content="o"), RefusalError),
        (whole(content=[{"type": "refusal", "refusal": "no"}]), RefusalError),
        (whole("cancelled", content="o"), ProviderError),
        (whole("error", content="o"), ProviderError),
        (sse(chunk(content="o"), chunk("error"), "[DONE]"), ProviderError),
        (sse(chunk(content="o"), b'error: {"message": "x"}\n\n', "[DONE]"), ProviderError),
        (sse("[DONE]"), ProviderError),
    ],
)
def test_an_unfinished_reply_is_an_error(server, connect, reply, expected):
    server.script(reply)
    with pytest.raises(expected):
        connect(transport_retries=0).run("go")


@pytest.mark.parametrize(
    "body",
    [
        {"error": "the cause"},
        [{"error": {"code": 400, "message": "the cause", "status": "INVALID_ARGUMENT"}}],
        {"object": "error", "message": {"detail": [{"msg": "the cause"}]}},
        {"error": {"message": "Provider returned error", "metadata": {"raw": "the cause"}}},
    ],
)
@pytest.mark.parametrize("status", [200, 400])
def test_every_error_body_gives_its_cause(server, connect, body, status):
    server.script(Raw(json.dumps(body), status))
    with pytest.raises(ProviderError, match="the cause"):
        connect(transport_retries=0).run("go")


def test_usage_in_odd_places(server, connect):
    running = [{"prompt_tokens": 5, "completion_tokens": n, "total_tokens": 25 + n} for n in (1, 2)]
    server.script(sse(*(chunk(content="a") | {"usage": usage} for usage in running), "[DONE]"))
    server.script(sse(chunk("stop", content="a") | {"x_groq": {"usage": {"prompt_tokens": 7}}}))
    assert [connect().run("go").usage for _ in range(2)] == [Usage(5, 22), Usage(7, 0)]


def test_opaque_parts_go_back_to_their_own_provider_only(server, connect):
    signed = {"extra_content": {"google": {"thought_signature": "sig"}}}
    fragments = [{"type": "reasoning.text", "index": 0, "text": text} for text in "ab"]
    server.script(
        sse(
            *(chunk(reasoning_content=f["text"], reasoning_details=[f]) for f in fragments),
            chunk(reasoning_details=[{"type": "reasoning.text", "index": 0, "signature": "s"}]),
            chunk("stop", tool_calls=[part(None, "1", "weather", A) | signed]),
        )
    )
    server.always("ok")
    history = connect("gemini").run("go", tools=[weather]).messages
    turn = server.bodies[1]["messages"][1]
    assert turn["reasoning_content"] == "ab"
    assert turn["reasoning_details"] == [fragments[0] | {"text": "ab", "signature": "s"}]
    assert turn["tool_calls"][0].items() >= signed.items()
    connect("groq").run("more", history=history)
    assert "reasoning" not in str(server.bodies[2]) and "sig" not in str(server.bodies[2])


def test_each_provider_gets_another_ones_calls_as_it_needs_them(server, connect):
    server.script(call("weather", A, "functions.weather:0"))
    server.always("ok")
    history = connect().run("go", tools=[weather]).messages[:-1]
    for provider in ("deepseek", "gemini", "mistral"):
        connect(provider).run("more", history=history)
    deepseek, gemini, mistral = (body["messages"] for body in server.bodies[2:])
    assert deepseek[1]["reasoning_content"] == ""
    assert gemini[1]["tool_calls"][0]["extra_content"]["google"]["thought_signature"]
    assert [message["role"] for message in mistral[2:]] == ["tool", "assistant", "user"]
    id = mistral[1]["tool_calls"][0]["id"]
    assert (id.isalnum(), len(id), mistral[2]["tool_call_id"]) == (True, 9, id)
