"""What Ollama 0.24.0 and llama.cpp b9222 were seen to do, acted out on loopback.

The stand-ins count a word as a token.
"""

import json

import pytest
from fake_server import Raw, Say, _Handler

from shapecall import (
    ContextOverflowError,
    Image,
    Message,
    ProviderError,
    ToolCall,
    TruncatedError,
)

ROOM = 2048
PICTURE = Image(b"\x89PNG\r\n\x1a\n")


@pytest.fixture
def pages(server):
    """What a GET of each path gives."""
    answers = {}

    class Handler(_Handler):
        def do_GET(self):
            found = answers.get(self.path)
            self._send(Raw(found) if found else Raw("404 page not found", 404))

        def version_string(self):
            return answers.get("server", "")

    server.RequestHandlerClass = Handler
    return answers


class Ollama:
    def __init__(self):
        self.abilities, self.written, self.cut_to = ["completion"], 5, ROOM

    def __call__(self, request):
        if request.path == "/api/show":
            return Raw({"capabilities": self.abilities})
        sizes = [
            len(json.dumps([one["content"], one.get("tool_calls")]).split()) - 1
            for one in request.body["messages"]
        ]
        if request.path == "/api/chat":
            if sum(sizes) > ROOM and request.body["truncate"] is False:
                return Raw({"error": "the input length exceeds the context length"}, 400)
            return Raw({"message": {"role": "assistant", "content": "a"}, "done": True})
        while sum(sizes) > ROOM and len(sizes) > 1:
            del sizes[0]
        return Say("ok", usage=(sum(sizes) if sum(sizes) <= ROOM else self.cut_to, self.written))


@pytest.fixture(params=["test:latest", "a-twin:latest"])
def ollama(request, server, pages):
    """Models that share their weights are listed under the name that loaded them."""
    pages["/api/ps"] = {"models": [{"name": request.param, "context_length": ROOM}]}
    server.always(stand_in := Ollama())
    return stand_in


def words(count):
    """Text whose tokens only the server can count."""
    return "_ " * (count - 1) + "z"


def chat(*sizes):
    roles = ("user", "assistant")
    return [Message(roles[at % 2], words(size)) for at, size in enumerate(sizes)]


@pytest.mark.parametrize("sizes", [[2000], [900, 100, 1000], [30, 1, 1]])
def test_what_fits_ollama_is_answered(ollama, connect, sizes):
    assert connect("ollama").run(history=chat(*sizes)).output == "ok"


@pytest.mark.parametrize("sizes", [[2049], [60, 1, 1990], [2040, 1, 10]])
@pytest.mark.parametrize("cut_to", [ROOM, ROOM // 2 + 2])
def test_the_slightest_overflow_of_ollama_is_an_error(ollama, connect, sizes, cut_to):
    ollama.cut_to = cut_to
    with pytest.raises(ContextOverflowError, match="OLLAMA_CONTEXT_LENGTH"):
        connect("ollama").run(history=chat(*sizes))


def test_a_call_that_ollama_leaves_out_is_an_overflow(ollama, connect):
    write = ToolCall("1", "write", {"text": words(2100)})
    history = [*chat(5), Message("assistant", "", (write,)), Message("tool", "ok", call_id="1")]
    with pytest.raises(ContextOverflowError):
        connect("ollama").run(history=history)


def test_a_reply_that_pushes_the_prompt_out_is_an_overflow(ollama, connect):
    ollama.written = 1900
    with pytest.raises(ContextOverflowError):
        connect("ollama").run(words(200))


def test_a_prompt_with_room_to_spare_is_sent_once(server, pages, connect):
    pages["/api/ps"] = {"models": [{"name": "test:latest", "context_length": ROOM}]}
    server.always(Ollama())
    connect("ollama").run(words(900))
    assert [request.path for request in server.requests] == ["/v1/chat/completions"]


def test_an_image_that_ollama_ignores_is_an_error(ollama, connect):
    with pytest.raises(ProviderError, match="cannot see images"):
        connect("ollama").run(["What is this?", PICTURE])
    ollama.abilities.append("vision")
    assert connect("ollama").run(["What is this?", PICTURE]).output == "ok"


def test_ollamas_empty_message_is_asked_for_again(server, connect):
    server.script(Raw({"type": "message", "content": None, "stop_reason": "end_turn"}), "ok")
    assert len(connect("anthropic", transport_retries=0).run("Hi").attempts) == 1


def test_a_response_called_complete_at_its_limit_is_truncated(server, connect):
    server.always(Say("Once upon a time,", usage=(13, 5)))
    with pytest.raises(TruncatedError):
        connect("openai-responses", max_tokens=5).run("Tell a story.")
    assert connect("openai-responses", max_tokens=6).run("Tell a story.").output


def test_a_response_that_fills_llamacpps_context_is_truncated(server, pages, connect):
    pages["server"] = "llama.cpp"
    pages["/props?model=test"] = {"default_generation_settings": {"n_ctx": ROOM}}
    server.script(Say("Once upon", usage=(2036, 12)), Say("The end.", usage=(2036, 11)))
    with pytest.raises(TruncatedError):
        connect("openai-responses").run("Tell a story.")
    assert connect("openai-responses").run("Tell a story.").output == "The end."


def add(a: int, b: int) -> int:
    """Add."""
    return a + b


@pytest.mark.parametrize("name", ["llamacpp", "openai"])
def test_tools_that_llamacpp_leaves_out_go_in_the_prompt(server, pages, connect, name):
    pages["server"] = "llama.cpp" if name == "openai" else "a proxy"
    pages["/props?model=test"] = {"chat_template_caps": {"supports_tools": False}}
    choices = [{"name": "add", "arguments": {"a": 2, "b": 3}}, {"answer": "5"}, {"answer": "Hi"}]
    server.script("It is 23.", *({"value": one} if name == "openai" else one for one in choices))
    client = connect(name)
    result = client.run("2 + 3?", tools=[add])
    assert (result.output, result.usage.output_tokens) == ("5", 15)
    assert "It is 23" not in str(result.messages)
    assert client.run("Hi", tools=[add]).output == "Hi"
    assert ["tools" in body for body in server.bodies] == [True, False, False, False]


@pytest.mark.parametrize(("has_tools", "tool_calling"), [(True, "auto"), (False, "native")])
def test_native_tools_stay_if_they_work_or_were_chosen(
    server, pages, connect, has_tools, tool_calling
):
    pages["/props?model=test"] = {"chat_template_caps": {"supports_tools": has_tools}}
    server.script("Hello.")
    assert connect("llamacpp", tool_calling=tool_calling).run("Hi", tools=[add]).output == "Hello."
