"""The requests of all three wires, checked against the official SDKs' types, and their replay."""

import json
from collections.abc import Iterator

import pytest
from anthropic.types import message_create_params as anthropic_params
from conftest import Client
from fake_server import WIRES, Raw, Say, call, error, sse
from openai.types.chat import completion_create_params as chat_params
from openai.types.responses import response_create_params as responses_params
from pydantic import BaseModel, TypeAdapter

from shapecall import (
    PDF,
    Image,
    Message,
    Model,
    ProviderError,
    RefusalError,
    TruncatedError,
    Usage,
    UsageError,
)

PNG, DOCUMENT = b"\x89PNG\r\n\x1a\n...", b"%PDF-1.7 ..."


class Total(BaseModel):
    total: int


def add(a: int, b: int = 0) -> int:
    """Add two numbers."""
    return a + b


@pytest.fixture(scope="module")
def sdk_types():
    kinds = (
        chat_params.CompletionCreateParams,
        responses_params.ResponseCreateParams,
        anthropic_params.MessageCreateParams,
    )
    return {wire: TypeAdapter(kind) for wire, kind in zip(WIRES, kinds, strict=True)}


def settled(value):
    """The SDKs type lists as iterables, which pydantic checks only as they are read."""
    if isinstance(value, dict):
        return {key: settled(each) for key, each in value.items()}
    return [settled(each) for each in value] if isinstance(value, list | Iterator) else value


@pytest.mark.parametrize("mode", ["json_schema", "tool", "json_object", "prompt"])
@pytest.mark.parametrize("way", ["sync", "stream"])
def test_requests_fit_the_sdks_types(server, connect, wire, mode, sdk_types):
    calls = [call("add", {"a": 1}), call("add", {})]
    server.script(Say("Adding.", calls), {"total": "x"}, {"total": 1}, {"total": 1})
    client = connect(wire, mode=mode, max_tokens=50, temperature=0.5)
    input = ["Sum:", Image(PNG), PDF(DOCUMENT), Image("https://example.com/a.png")]
    history = client.run(input, output=Total, tools=[add], instructions="Be brief.").messages
    client.run("Again.", output=Total, history=history)
    for body in server.bodies:
        # An unknown key would be dropped by validation, so equality also checks for those.
        assert settled(sdk_types[wire].validate_python(body)) == body


@pytest.mark.parametrize("second", WIRES)
def test_a_history_continues_on_another_wire(server, wire, second, sdk_types):
    server.script(Say(calls=[call("add", {"a": 41, "b": 1}, "odd id:1")]), "", "ok", "ok")
    first = Client("sync", f"{wire}:m", base_url=server.url_for(wire))
    stored = json.dumps([m.to_dict() for m in first.run(["Go", Image(PNG)], tools=[add]).messages])
    model = Model(f"{second}:m", base_url=server.url_for(second))
    model.run("More", history=[Message.from_dict(entry) for entry in json.loads(stored)])
    body = server.bodies[-1]
    assert settled(sdk_types[second].validate_python(body)) == body
    assert '"42"' in json.dumps(body) and "iVBOR" in json.dumps(body)
    assert '"odd id' not in json.dumps(body)


def test_a_plain_string_is_never_opened(server, client, tmp_path):
    (path := tmp_path / "a.png").write_bytes(PNG)
    server.always("ok")
    client.run([str(path)]), client.run(Image(path))
    assert ["iVBOR" in json.dumps(body) for body in server.bodies] == [False, True]


@pytest.mark.parametrize(
    ("kind", "origin", "words"),
    [(Image, DOCUMENT, "not a PNG"), (PDF, PNG, "not a PDF"), (PDF, "missing.pdf", "missing.pdf")],
)
def test_a_wrong_file_is_named(kind, origin, words):
    with pytest.raises(UsageError, match=words):
        kind(origin)


@pytest.mark.parametrize(
    ("name", "base_url", "address"),
    [
        ("openai:m", None, "https://api.openai.com/v1/responses"),
        ("openai:m", "https://eu.api.openai.com/v1", "https://eu.api.openai.com/v1/responses"),
        (
            "openai:m",
            "https://notopenai.com/v1?v=1",
            "https://notopenai.com/v1/chat/completions?v=1",
        ),
        (
            "azure:m",
            "https://r.openai.azure.com/",
            "https://r.openai.azure.com/openai/v1/responses",
        ),
        ("anthropic:m", None, "https://api.anthropic.com/v1/messages"),
        ("ollama:qwen:4b", None, "http://localhost:11434/v1/chat/completions"),
    ],
)
def test_a_name_picks_the_wire_and_address(name, base_url, address):
    endpoint = Model(name, base_url=base_url, api_key="key")._target.endpoint  # nothing is sent
    assert endpoint.origin + endpoint.target == address


THINKING = {"type": "thinking", "thinking": "Let me add.", "signature": "c2ln"}
REDACTED = {"type": "redacted_thinking", "data": "xyz"}
USE = {"type": "tool_use", "id": "toolu_1", "name": "add", "input": {"a": 1}}


def message(*content, stop_reason="end_turn", **rest):
    return Raw({"type": "message", "content": content, "stop_reason": stop_reason, **rest})


def text(words):
    return {"type": "text", "text": words}


def test_anthropic_requests(server, connect):
    server.script(Say(calls=[call("add", {"a": 1}), call("add")]), {"total": "x"}, {"total": 1})
    connect("anthropic", api_key="key", temperature=0).extract(Total, tools=[add])
    first, second, third = server.bodies
    assert server.requests[0].headers["anthropic-version"] == "2026-10-21"
    assert first.keys() & {"temperature", "tool_choice"} == set()
    assert (first["max_tokens"], first["cache_control"]) == (16_000, {"type": "ephemeral"})
    assert [block["is_error"] for block in second["messages"][2]["content"]] == [False, True]
    # Thinking is bound to all that came before it, so each request extends the last.
    assert third | {"messages": third["messages"][:3]} == second


def test_thinking_is_replayed_exactly_streamed_or_not(server, connect):
    def delta(index, **fields):
        return {"type": "content_block_delta", "index": index, "delta": fields}

    def start(index, block):
        return {"type": "content_block_start", "index": index, "content_block": block}

    usage = {"input_tokens": 1, "cache_read_input_tokens": 10, "cache_creation_input_tokens": 100}
    streamed = sse(
        {"type": "message_start", "message": {"usage": usage}},
        start(0, {"type": "thinking", "thinking": ""}),
        delta(0, type="thinking_delta", thinking="Let me "),
        delta(0, type="thinking_delta", thinking="add."),
        delta(0, type="signature_delta", signature="c2ln"),
        start(1, REDACTED),
        start(2, text("")),
        start(3, USE | {"input": {}}),
        delta(3, type="input_json_delta", partial_json='{"a": 1}'),
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use"},
            "usage": {"input_tokens": None, "output_tokens": 7},
        },
        {"type": "message_stop"},
    )
    server.script(message(THINKING, REDACTED, USE, stop_reason="tool_use"), streamed, "ok")
    result = connect("anthropic").run("go", tools=[add])
    turns = server.bodies[2]["messages"]
    assert turns[1]["content"] == [*turns[3]["content"][:2], USE] == [THINKING, REDACTED, USE]
    assert turns[3]["content"][2]["id"] == turns[4]["content"][0]["tool_use_id"] != "toolu_1"
    assert result.messages[3].usage == Usage(111, 7, 10, 100)


def test_thinking_bound_to_another_prompt_is_left_out(server, connect):
    client = connect("anthropic")
    server.script(message(THINKING, text("Hi.")))
    history = client.run("go").messages
    later = THINKING | {"signature": "bmV3"}
    server.script(error(400, "This thinking block is bound to a different conversation."))
    server.script(message(later, USE, stop_reason="tool_use"), "ok")
    result = client.run("more", tools=[add], history=history)
    assert result.messages[:2] == history
    assert "c2ln" not in json.dumps(server.bodies[-1]) and "bmV3" in json.dumps(server.bodies[-1])


def test_a_paused_turn_goes_on_and_a_discarded_one_is_asked_again(server, connect):
    server.script(
        message(THINKING, text("Wait."), stop_reason="pause_turn"),
        message(USE, stop_reason="schema_enforcement_failed"),
        message(text('{"total": 1}'), stop_reason="stop_sequence"),
    )
    result = connect("anthropic").run("go", output=Total, tools=[add])
    assert [message.role for message in result.messages] == ["user", "assistant", "assistant"]
    assert server.bodies[1] == server.bodies[2]
    assert server.bodies[1]["messages"][-1]["content"] == [THINKING, text("Wait.")]


@pytest.mark.parametrize(
    ("reason", "expected", "words"),
    [
        ("model_context_window_exceeded", TruncatedError, "cut off"),
        ("refusal", RefusalError, "not that"),
        ("something_new", ProviderError, "something_new"),
    ],
)
def test_anthropic_stop_reasons(server, connect, reason, expected, words):
    server.script(message(text("a"), stop_reason=reason, stop_details={"explanation": "not that"}))
    with pytest.raises(expected, match=words):
        connect("anthropic").run("go")


REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "abc"}
FUNCTION = {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "add", "arguments": "{}"}


def said(words, phase):
    content = [{"type": "output_text", "text": words, "annotations": []}]
    return {"type": "message", "id": "msg", "role": "assistant", "phase": phase, "content": content}


def test_responses_replays_its_items_and_decodes_only_the_final_answer(server, connect):
    output = [REASONING, said("Adding.", "commentary"), FUNCTION]
    final = [said('Like {"total": 0}', "commentary"), said('{"total": 1}', "final_answer")]
    server.script(Raw({"output": output}), Raw({"output": final[:1]}), Raw({"output": final}))
    assert connect("openai-responses").extract(Total, tools=[add]).total == 1
    body = server.bodies[1]
    assert (body["store"], body["tools"][0]["strict"], body["input"][2:5]) == (False, False, output)
    assert body["input"][5]["call_id"] == "c"


def test_reasoning_that_the_server_did_not_keep_is_not_replayed(server, connect):
    server.script(Raw({"output": [REASONING | {"encrypted_content": None}, FUNCTION]}), "ok")
    connect("openai-responses").run("go", tools=[add])
    assert "rs_1" not in json.dumps(server.bodies[1]) and "fc_1" not in json.dumps(server.bodies[1])


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (
            {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}},
            RefusalError,
        ),
        ({"status": "incomplete", "incomplete_details": {"reason": "steered"}}, TruncatedError),
        ({"status": "failed", "error": {"code": "server_error", "message": "x"}}, ProviderError),
        ({"status": "cancelled"}, ProviderError),
    ],
)
def test_responses_statuses(server, connect, fields, expected):
    server.script(Raw({"output": [said("a", "final_answer")], **fields}))
    with pytest.raises(expected):
        connect("openai-responses", transport_retries=0).run("go")
