"""Servers that reject, ignore or mishandle what they are asked."""

import json

import pytest
from fake_server import Raw, Say, call, error
from pydantic import BaseModel

from shapecall import ContextOverflowError, InvalidOutputError, Item, ProviderError, TruncatedError


class Total(BaseModel):
    total: int


class Other(BaseModel):
    total: int


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def mode_of(body):
    format = body.get("response_format") or body.get("text", {}).get("format")
    format = format or body.get("output_config", {}).get("format")
    return format["type"] if format else "tool" if "tool_choice" in body else "prompt"


def modes(server):
    return [mode_of(body) for body in server.bodies]


def test_it_steps_down_once_and_remembers(server, connect, wire, caplog):
    rejections = {
        "json_schema": error(400, "This response_format type is unavailable now"),
        "tool": error(400, 'tool_choice: type "tool" is not supported for this model.'),
        "json_object": Raw(
            {"error": "'response_format.type' must be 'json_schema' or 'text'"}, 400
        ),
    }
    server.always(lambda request: rejections.get(mode_of(request.body), {"total": 1}))
    caplog.set_level("INFO", "shapecall")
    client = connect(wire)
    assert client.extract(Total, max_attempts=1, max_turns=1).total == 1
    assert client.extract(Other).total == 1
    ladder = [mode for mode in rejections if (wire, mode) != ("anthropic", "json_object")]
    assert modes(server) == [*ladder, "prompt", "prompt"]
    assert len(caplog.records) == len(ladder)


@pytest.mark.parametrize(
    "rejection",
    [
        error(400, "Invalid parameter", param="response_format"),
        error(400, "This model does not support response format `json_schema`"),
        error(404, "No endpoints found that can handle the requested parameters."),
        Raw({"detail": [{"loc": ["body", "response_format"], "msg": "Extra inputs"}]}, 422),
        Raw('[{"error": {"code": 400, "message": "Unknown name response_schema"}}]', 400),
    ],
)
def test_rejections_as_servers_word_them(server, connect, rejection):
    server.script(rejection, call("Total", {"total": 1}))
    assert connect().extract(Total).total == 1
    assert modes(server) == ["json_schema", "tool"]


def test_one_refused_schema_does_not_cost_the_others_their_mode(server, connect):
    server.script(error(400, "Invalid schema for response_format 'Total'"))
    server.always({"total": 1})
    client = connect()
    client.extract(Total), client.extract(Total), client.extract(Other)
    assert modes(server) == ["json_schema", "tool", "tool", "json_schema"]


@pytest.mark.parametrize(
    "unrelated",
    [
        error(400, "Unsupported value: 'temperature' does not support 0.2", param="temperature"),
        error(400, "Messages with role 'tool' must follow a message with 'tool_calls'."),
        error(400, "Invalid schema for function 'add': unknown type in tools[0]"),
        error(400, "Unknown parameter: 'messages[1].tool_calls[0].x'"),
        error(400, "Unknown tool call id: c0"),
        error(400, "Image content is not supported in tool calls"),
        error(400, "The request body must be a JSON object"),
        error(404, "The model acme/grammar-fixer does not exist"),
        error(400, "We could not parse the JSON body of your request."),
        error(400, "maximum context length is 8 tokens, with the response_format and tools"),
        Raw({"detail": [{"loc": ["seed"], "msg": "no", "input": {"response_format": 1}}]}, 422),
    ],
)
@pytest.mark.parametrize("tools", [[], [add]])
def test_an_unrelated_400_triggers_nothing(server, connect, unrelated, tools):
    server.script(unrelated, {"total": 1})
    client = connect()
    with pytest.raises(ProviderError):
        client.extract(Total, tools=tools)
    client.extract(Total, tools=tools)
    assert server.bodies[0] == server.bodies[1]


@pytest.mark.parametrize("mode", ["json_schema", "tool", "json_object"])
def test_an_explicit_mode_is_obeyed(server, connect, mode):
    server.always(error(400, "response_format, tool_choice and tools are not supported"))
    with pytest.raises(ProviderError):
        connect(mode=mode).extract(Total)
    assert modes(server) == [mode]


def test_an_open_map_is_not_strict_and_on_anthropic_goes_by_prompt(server, connect, wire):
    server.script({"a": 1})
    assert connect(wire).extract(dict[str, int]) == {"a": 1}
    assert modes(server) == ["prompt" if wire == "anthropic" else "json_schema"]
    assert '"strict": true' not in json.dumps(server.bodies)


def test_fields_that_a_server_does_not_know_are_changed(server, connect):
    def respond(request):
        if "stream_options" in request.body:
            return error(400, "Unknown parameter: stream_options")
        if "max_tokens" in request.body:
            return error(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
        return str(request.body["max_completion_tokens"])

    server.always(respond)
    assert connect(max_tokens=9).run("hi").output == "9"


@pytest.mark.parametrize(
    "words",
    [
        "library/gemma:latest does not support tools",
        '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set',
        "No endpoints found that support tool use.",
        "Unsupported parameter: 'tools'",
        "This model does not support function calling.",
        "`tool calling` is not supported with this model",
        "Function calling is not enabled for this model",
        "Function tools with reasoning_effort are not supported",
    ],
)
def test_without_native_tools_they_go_in_the_prompt(server, connect, words):
    choice = {"value": {"name": "add", "arguments": {"a": 1, "b": 2}}}
    server.script(error(400, words), choice, {"value": {"answer": "Three."}})
    result = connect().run("1 + 2?", tools=[add])
    assert [m.text for m in result.messages] == [
        "1 + 2?",
        "",
        "3",
        '{"value": {"answer": "Three."}}',
    ]
    assert result.output == "Three."
    last = server.bodies[-1]
    assert "tools" not in last
    assert "Add two numbers." in last["messages"][0]["content"]
    assert [m["role"] for m in last["messages"]] == ["system", "user", "assistant", "user"]


def test_tools_in_the_prompt_by_option_with_a_typed_answer(server, connect, wire):
    server.script(
        {"name": "add", "arguments": {"a": 1}},
        {"name": "add", "arguments": {"a": 1, "b": 2}},
        {"answer": [{"total": "x"}]},
        {"value": {"answer": [{"total": 3}]}},
    )
    events = connect(wire, tool_calling="prompt").events("go", tools=[add], output=list[Total])
    assert [m.is_error for m in events[-1].messages if m.role == "tool"] == [True, False]
    assert [event for event in events if isinstance(event, Item)] == [Item(0, Total(total=3))]
    assert not any("tools" in body for body in server.bodies)


def test_a_format_that_would_suppress_tools_waits_for_them(server, connect):
    def respond(request):
        last = request.body["messages"][-1]
        if "response_format" in request.body:
            return {"total": 3 if len(request.body["messages"]) > 2 else -1}
        return "It is three." if last["role"] == "tool" else call("add", {"a": 1, "b": 2})

    server.always(respond)
    assert connect("vllm").extract(Total, tools=[add], max_attempts=1).total == 3
    assert [("tools" in b, "response_format" in b) for b in server.bodies] == [
        (True, False),
        (True, False),
        (False, True),
    ]


def test_a_model_that_only_talks_runs_out_of_attempts(server, connect):
    server.always("I would rather not.")
    with pytest.raises(InvalidOutputError):
        connect().extract(Total, tools=[add])


def test_ollama_takes_the_address_that_it_prints(server, connect):
    server.script("ok")
    assert connect("ollama", base_url=server.origin).run("Hi").output == "ok"
    assert server.requests[0].path == "/v1/chat/completions"


def test_ollama_dropping_the_start_of_a_prompt_is_an_overflow(server, connect):
    server.script(Say("ok", usage=(4096, 1)), Say("ok", usage=(7000, 1)), Say("ok", usage=(9, 1)))
    client, document = connect("ollama"), "many short words " * 2000
    with pytest.raises(ContextOverflowError, match="4096"):
        client.run(document)
    assert client.run(document).output == client.run("=" * 9000 + " " * 9000).output == "ok"


def test_a_number_that_a_grammar_cut_short_is_asked_for_again(server, connect):
    server.script({"total": 1111111111222222}, {"total": 111111111122222222223})
    server.script({"total": 1111111111222222})
    client = connect("llamacpp")
    result = client.run("Total 111,111,111,122,222,222,223.", output=Total, max_attempts=1)
    assert (result.output.total, result.usage.output_tokens) == (111111111122222222223, 10)
    assert client.extract(Total, "Total 1111111111222222").total == 1111111111222222
    assert modes(server) == ["json_schema", "prompt", "json_schema"]


@pytest.mark.parametrize(
    ("code", "tools"), [("json_validate_failed", []), ("tool_use_failed", [add])]
)
def test_output_that_the_server_itself_rejects_is_corrected(server, connect, code, tools):
    server.script(error(400, code=code, failed_generation='{"total": "many"}'), {"total": 1})
    result = connect("groq").run("go", output=Total, tools=tools)
    assert [attempt.reply for attempt in result.attempts] == ['{"total": "many"}']
    assert ("tools" in server.bodies[1]) == bool(tools)


def test_output_that_the_server_cut_off_is_not(server, connect):
    cut = "max completion tokens reached before generating a valid document"
    server.script(error(400, code="json_validate_failed", failed_generation=cut))
    with pytest.raises(TruncatedError):
        connect("groq").extract(Total)


def test_nothing_is_given_up_if_that_did_not_help(server, connect):
    server.script(*[error(400, "No structured outputs on a Monday")] * 2, {"total": 1})
    client = connect()
    with pytest.raises(ProviderError):
        client.extract(Total)
    client.extract(Total)
    assert modes(server) == ["json_schema", "tool", "json_schema"]


def test_a_model_that_copies_the_schema_gets_a_form_instead(server, connect):
    server.script(Total.model_json_schema(), Total.model_json_schema(), {"total": 1})
    assert len(connect().run("go", output=Total).messages) == 6
    system, _ = server.bodies[2]["messages"]
    assert system["content"].endswith('{"total": <integer>}')
