"""Retries, keys and settings."""

import asyncio
import pickle
import time
import traceback
from email.utils import formatdate

import pytest
from fake_server import FakeServer, Raw, error

from shapecall import (
    ContextOverflowError,
    Model,
    ProviderError,
    RefusalError,
    UsageError,
)

KEY = "sk-test-0123456789"
NOW = {"retry-after": "0"}


@pytest.fixture
def waits(monkeypatch):
    """The pauses that the client asks for, which are skipped."""
    asked = []

    async def skip(seconds):
        asked.append(seconds)

    monkeypatch.setattr(time, "sleep", asked.append)
    monkeypatch.setattr(asyncio, "sleep", skip)
    return asked


@pytest.mark.parametrize(
    "failure",
    [
        *(error(status) for status in (408, 409, 429, 500, 529)),
        error(400, headers={"x-should-retry": "true"}),
        Raw("<html>Bad gateway</html>", 502, content_type="text/html"),
        Raw("<html>Welcome</html>", content_type="text/html"),
        Raw(b'{"choices": [', cut=True),
        Raw({"choices": None}),
        Raw({"choices": [{"message": {"content": 5}}]}),
        Raw({"error": {"code": 502, "message": "upstream"}}),
        Raw(b"\xff\x00"),
        Raw(b""),
    ],
)
def test_a_passing_failure_is_retried_with_backoff(server, connect, waits, failure):
    server.script(failure, failure, "ok", failure, failure, failure)
    client = connect()
    assert client.run("hi").output == "ok"
    assert 0.375 <= waits[0] <= 0.5 < waits[1] <= 1
    with pytest.raises(ProviderError):
        client.run("hi")
    assert len(server.requests) == 6


@pytest.mark.parametrize(
    ("failure", "expected"),
    [
        *((error(status), ProviderError) for status in (400, 401, 402, 404)),
        (error(429, type="insufficient_quota"), ProviderError),
        (error(429, details={"error_code": "enforced_spend_limit_reached"}), ProviderError),
        (error(429, headers={"retry-after": "3600"}), ProviderError),
        (error(500, headers={"x-should-retry": "false"}), ProviderError),
        (error(400, code="context_length_exceeded"), ContextOverflowError),
        (error(400, "prompt is too long: 9 tokens"), ContextOverflowError),
        (error(500, type="exceed_context_size_error"), ContextOverflowError),
        (error(400, code="content_filter"), RefusalError),
    ],
)
def test_a_lasting_failure_is_not(server, connect, failure, expected):
    server.script(failure, "ok")
    with pytest.raises(expected) as caught:
        connect().run("hi")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy)) == (expected, str(caught.value))
    assert getattr(copy, "status", failure.status) == failure.status
    assert [message.text for message in copy.messages] == ["hi"]


def test_the_servers_advice_sets_the_wait(server, connect, waits):
    advice = [
        {"retry-after": "2.5"},
        {"retry-after-ms": "30", "retry-after": "9"},
        {"retry-after": formatdate(time.time() + 100, usegmt=True)},
        {"retry-after": "nan"},
    ]
    server.script(*(error(429, headers=headers) for headers in advice), "ok")
    connect(transport_retries=4).run("hi")
    assert waits == [2.5, 0.03, pytest.approx(90, abs=10), pytest.approx(3.5, abs=0.5)]


def test_a_providers_key_goes_only_to_its_own_address(server, monkeypatch):
    server.always("ok")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("GROQ_API_KEY", KEY)
    Model("openai:m", base_url=server.url).run("hi")
    Model("groq:m", base_url=server.url).run("hi")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    Model("openai:m", base_url=server.origin + "/other").run("hi")
    Model("openai:m").run("hi")
    Model("openai:m", base_url=server.url + "/").run("hi")
    sent = [request.headers.get("authorization") for request in server.requests]
    assert sent == [None, None, None, f"Bearer {KEY}", f"Bearer {KEY}"]


def test_no_redirect_is_followed(server, connect):
    with FakeServer() as other, pytest.raises(ProviderError, match="redirect"):
        server.script(Raw(status=307, headers={"location": f"{other.url}/chat/completions"}))
        connect(api_key=KEY).run("hi")
    assert not other.requests


def test_a_key_reaches_no_error_log_or_repr(server, connect, caplog):
    caplog.set_level("DEBUG")
    server.script(error(500, KEY, NOW), error(401, f"Incorrect key {KEY}", code=KEY))
    client = connect(api_key=KEY)
    with pytest.raises(ProviderError, match="Incorrect key") as caught:
        client.run("hi")
    failure = caught.value
    shown = (traceback.format_exception(failure), pickle.dumps(failure), failure.__context__)
    assert KEY not in repr((*shown, caplog.text, client.model, vars(client.model)))


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("gpt", {}, "provider:model"),
        ("nobody:m", {}, "ollama"),
        ("openai:m", {}, "OPENAI_API_KEY"),
        ("azure:m", {}, "AZURE_OPENAI_ENDPOINT"),
        ("openai:m", {"base_url": "localhost:80"}, "base URL"),
        ("openai:m", {"api_key": f"{KEY}\nx"}, "API key has characters"),
        ("ollama:m", {"headers": {"x": "a\r\nb: c"}}, "header 'x'"),
        ("ollama:m", {"api_key": KEY.encode()}, "api_key must be a str"),
        ("ollama:m", {"mode": "xml"}, "mode must be"),
        ("ollama:m", {"timeout": None}, "timeout"),
        ("ollama:m", {"temperature": float("nan")}, "temperature"),
        ("ollama:m", {"temperature": "0.5"}, "temperature"),
        ("ollama:m", {"extra_body": {"top_p": float("inf")}}, "extra_body"),
    ],
)
def test_bad_settings_are_named(name, settings, words):
    with pytest.raises(UsageError, match=words) as caught:
        Model(name, **settings)
    assert KEY not in str(caught.value)


def test_options_are_sent_when_set(server, connect):
    server.script({"value": 1})
    extra = {"seed": 3, "response_format": {"x": 1}}
    connect(max_tokens=9, temperature=0, headers={"X-Team": "a"}, extra_body=extra).extract(int)
    [request] = server.requests
    assert request.body.items() >= {"max_tokens": 9, "temperature": 0, "seed": 3}.items()
    assert request.body["response_format"].keys() == {"type", "json_schema", "x"}
    assert request.headers["x-team"] == "a"


def test_a_pickle_reads_the_environments_key_again(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    pickled = pickle.dumps(Model("openai:m"))
    monkeypatch.setenv("OPENAI_API_KEY", "another-key")
    server.script("ok")
    pickle.loads(pickled).run("hi")
    assert KEY.encode() not in pickled
    assert server.requests[0].headers["authorization"] == "Bearer another-key"


def test_a_key_in_the_url_is_not_repeated(server, connect):
    server.script(lambda request: error(404, f"No route {request.path}"))
    with pytest.raises(ProviderError, match=r"No route .*key=\[redacted\]"):
        connect(base_url=f"{server.url}?key={KEY}").run("hi")
