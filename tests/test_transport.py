"""Retries, timeouts, keys, proxies, certificates, threads and forks."""

import asyncio
import gzip
import json
import multiprocessing
import pickle
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest
import trustme
from fake_server import FakeServer, Raw, error

from shapecall import (
    AsyncModel,
    ContextOverflowError,
    Model,
    ProviderError,
    RefusalError,
    UsageError,
)

KEY = "sk-test-0123456789"
EARLY = b"HTTP/1.1 103 Early Hints\r\n\r\n"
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


def test_a_dead_server_is_named(connect):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(ProviderError, match=f"{address}: connection failed") as caught:
            connect(base_url=f"http://{address}", transport_retries=0).run("hi")
    assert caught.value.status is None


@pytest.mark.parametrize(
    "reply", [lambda request: time.sleep(2), Raw([b" ", 0.05] * 600), Raw(prelude=[EARLY] * 600)]
)
def test_a_silent_or_dripping_server_times_out(server, connect, reply):
    server.script(reply)
    with pytest.raises(ProviderError, match="timed out"):
        connect(timeout=0.2, transport_retries=0).run("hi")


def test_a_compressed_reply_is_read(server, connect):
    text = "".join(map(str, range(400_000)))
    body = json.dumps({"choices": [{"message": {"content": text}}]}).encode()
    server.script(Raw(gzip.compress(body), headers={"content-encoding": "gzip"}))
    assert connect().run("hi").output == text


def test_connections_are_used_again(server, wire):
    server.always("ok")
    model = Model(f"{wire}:m", base_url=server.url_for(wire))
    model.run("a"), list(model.stream("b")), model.run("c")
    assert len({request.port for request in server.requests}) == 1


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


def test_proxy_variables(server, connect, monkeypatch):
    with FakeServer() as proxy:
        proxy.always("by proxy"), server.always("direct")
        monkeypatch.setenv("http_proxy", proxy.origin.replace("//", "//user:secret@"))
        monkeypatch.setenv("no_proxy", "")
        assert connect().run("hi").output == "by proxy"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert connect().run("hi").output == "direct"
    assert proxy.requests[0].path == f"{server.url}/chat/completions"
    assert proxy.requests[0].headers["proxy-authorization"] == "Basic dXNlcjpzZWNyZXQ="


def secure_server(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return FakeServer(tls=context)


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_certificates_are_checked_against_the_named_bundle(
    connect, monkeypatch, tmp_path, variable
):
    with secure_server(tmp_path) as secure:
        secure.always("ok")
        with pytest.raises(ProviderError, match="certificate"):
            connect(base_url=secure.url).run("hi")
        monkeypatch.setenv(variable, str(tmp_path / "ca.pem"))
        assert connect(base_url=secure.url).run("hi").output == "ok"


def echo(request):
    return request.body["messages"][-1]["content"]


def test_threads_share_one_model(server):
    server.always(echo)
    model, inputs = Model("openai:m", base_url=server.url), [str(n) for n in range(300)]
    with ThreadPoolExecutor(32) as pool:
        assert [result.output for result in pool.map(model.run, inputs)] == inputs


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_opens_its_own_connection(server):
    server.always(echo)
    model = Model("openai:m", base_url=server.url)
    model.run("before")
    child = multiprocessing.get_context("fork").Process(target=model.run, args=("child",))
    child.start(), child.join(20)
    assert (child.exitcode, model.run("after").output) == (0, "after")
    before, during, after = (request.port for request in server.requests)
    assert before == after != during


def test_many_async_calls_are_in_flight_at_once(server):
    barrier = threading.Barrier(150, timeout=30)
    server.always(lambda request: str(barrier.wait()))

    async def main():
        async with AsyncModel("openai:m", base_url=server.url) as model:
            return await asyncio.gather(*(model.run("hi") for _ in range(150)))

    assert len({result.output for result in asyncio.run(main())}) == 150


def python(code, url):
    start = f"import asyncio; from shapecall import *; options = dict(base_url={url!r})\n"
    command = [sys.executable, "-X", "dev", "-c", start + code]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def test_an_async_model_that_is_never_closed_leaves_no_warning(server):
    server.always("ok")
    code = """
model = AsyncModel("openai:m", **options)
asyncio.run(model.run("a")), asyncio.run(model.run("b"))
asyncio.run(AsyncModel("openai:m", **options).run("c"))
"""
    assert python(code, server.url).communicate(timeout=60)[1] == ""


@pytest.mark.parametrize(
    "code",
    [
        "Model('openai:m', **options).run('hi')",
        "asyncio.run(AsyncModel('openai:m', **options).run('hi'))",
    ],
)
def test_ctrl_c_ends_a_blocked_call(server, code):
    asked, never = threading.Event(), threading.Event()
    server.always(lambda request: asked.set() or never.wait(120))
    process = python(code, server.url)
    assert asked.wait(60)
    process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in process.communicate(timeout=30)[1]
    never.set()


def test_a_connection_that_the_server_has_closed_is_not_used(server):
    server.script(Raw([b'{"choices": [{"message": {"content": "a"}}]}'], closes=True), "b")
    model = Model("openai:m", base_url=server.url, transport_retries=0)
    assert model.run("hi").output == "a"
    assert server.closed.wait(20)
    assert model.run("hi").output == "b"


def test_https_is_tunnelled_through_a_proxy(connect, monkeypatch, tmp_path):
    with secure_server(tmp_path) as secure, FakeServer() as proxy:
        secure.always("ok")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        monkeypatch.setenv("https_proxy", proxy.origin.replace("//", "//user:secret@"))
        monkeypatch.setenv("no_proxy", "")
        assert connect(base_url=secure.url, api_key=KEY).run("hi").output == "ok"
    [tunnel] = proxy.requests
    assert (tunnel.path, KEY in repr(tunnel)) == (secure.origin.removeprefix("https://"), False)
    assert "proxy-authorization" in tunnel.headers.keys() - secure.requests[0].headers.keys()


def test_an_interim_response_is_not_the_reply(server, connect):
    server.script(Raw({"choices": [{"message": {"content": "a"}}]}, prelude=[EARLY] * 2), "b")
    client = connect(transport_retries=0)
    assert [client.run("hi").output for _ in range(2)] == ["a", "b"]


def test_a_key_in_the_url_is_not_repeated(server, connect):
    server.script(lambda request: error(404, f"No route {request.path}"))
    with pytest.raises(ProviderError, match=r"No route .*key=\[redacted\]"):
        connect(base_url=f"{server.url}?key={KEY}").run("hi")
