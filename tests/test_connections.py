"""Connections: their reuse and their end, proxies, certificates, threads and forks."""

import asyncio
import gc
import multiprocessing
import signal
import socket
import ssl
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme
from fake_server import Exact, FakeServer, Raw, error, sse
from fake_wires import chunk

from shapecall import (
    AsyncModel,
    Model,
    ProviderError,
)
from shapecall.transport.http import connection, pool

KEY = "sk-test-0123456789"
ANSWER = (
    b'HTTP/1.1 200 OK\r\nContent-Length: 44\r\n\r\n{"choices": [{"message": {"content": "a"}}]}'
)


def test_a_dead_server_is_named(connect):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(ProviderError, match=f"{address}: connection failed.*refused") as caught:
            connect(base_url=f"http://{address}", transport_retries=0).run("hi")
    assert caught.value.status is None


def test_connections_are_used_again(server, client):
    server.script("a", error(500, headers={"retry-after": "0"}), "b")
    assert [client.run("hi").output for _ in range(2)] == ["a", "b"]
    assert len({request.port for request in server.requests}) == 1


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


def secure_server(tmp_path, name="127.0.0.1"):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(context)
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
def test_a_forked_child_opens_its_own_connection(server, connect):
    def in_child():
        result = client.model.run("child")
        asyncio.run(result) if client.is_async else None

    server.always(echo)
    client = connect()
    client.run("before")
    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start(), child.join(20)
    assert (child.exitcode, client.run("after").output) == (0, "after")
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


def test_a_connection_that_the_server_has_closed_is_not_used(server, connect):
    server.script(Exact([ANSWER], closes=True), "b")
    client = connect(transport_retries=0)
    assert client.run("hi").output == "a"
    assert server.closed.wait(20)
    assert client.run("hi").output == "b"


def test_a_connection_that_has_idled_too_long_is_not_used(server, connect, monkeypatch):
    monkeypatch.setattr(connection, "IDLE_SECONDS", -1)
    server.always("ok")
    client = connect()
    client.run("a"), client.run("b")
    assert server.requests[0].port != server.requests[1].port


def test_closing_a_model_closes_its_connections(server, connect):
    server.always("ok")
    client = connect()
    client.run("hi")
    client.close()
    assert server.closed.wait(20)
    assert client.run("hi").output == "ok"


def test_a_name_is_looked_up_once_for_calls_that_start_together(server, monkeypatch):
    def look_up(host, port, **options):
        asked.append(host)
        with socket.create_server(("127.0.0.1", 0)) as unused:  # the first address is dead
            return [real("127.0.0.1", p, **options)[0] for p in (unused.getsockname()[1], port)]

    async def main():
        model = AsyncModel("openai:m", base_url=server.url.replace("127.0.0.1", "localhost"))
        return await asyncio.gather(*(model.run("hi") for _ in range(20)))

    asked, real = [], socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    server.always("ok")
    assert [result.output for result in asyncio.run(main())] == ["ok"] * 20
    assert asked == ["localhost"]


def test_an_address_that_never_answers_gives_way_to_the_next(connect, monkeypatch, tmp_path):
    def look_up(host, port, *arguments, **options):
        return [real(host, p, *arguments, **options)[0] for p in (full.getsockname()[1], port)]

    real = socket.getaddrinfo
    with (
        secure_server(tmp_path) as secure,
        socket.create_server(("127.0.0.1", 0), backlog=0) as full,
        socket.create_connection(full.getsockname()),
    ):
        secure.always("ok")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        monkeypatch.setattr(socket, "getaddrinfo", look_up)
        monkeypatch.setattr(pool, "CONNECT_TIMEOUT", 1.5)
        assert connect(base_url=secure.url, transport_retries=0).run("hi").output == "ok"


def test_a_slow_async_reader_holds_the_server_back(server):
    sent = threading.Event()
    server.script(sse(*[chunk(content="x" * 100_000)] * 400, chunk("stop"), sent.set))

    async def main():
        events = AsyncModel("openai:m", base_url=server.url).stream("hi")
        await anext(events)
        await asyncio.sleep(0.5)
        assert not sent.is_set()
        return [event async for event in events][-1]

    assert len(asyncio.run(main()).output) == 40_000_000


def test_a_certificate_for_another_name_is_refused(connect, monkeypatch, tmp_path):
    with secure_server(tmp_path) as secure:
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        with pytest.raises(ProviderError, match="not valid for 'localhost'"):
            connect(base_url=secure.url.replace("127.0.0.1", "localhost")).run("hi")
    assert not secure.requests


def test_large_messages_go_both_ways_on_one_secure_connection(connect, monkeypatch, tmp_path):
    with secure_server(tmp_path) as secure:
        secure.always(echo)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        client, texts = connect(base_url=secure.url), ["a" * 100_000, "b"]
        assert [client.run(text).output for text in texts] == texts
    assert len({request.port for request in secure.requests}) == 1


def test_a_secure_stream_that_ends_with_its_connection_waits_for_a_slow_reader(
    monkeypatch, tmp_path
):
    events = sse(*[chunk(content="x" * 10_000)] * 90, chunk("stop")).body
    head = b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n"

    async def main():
        async for event in AsyncModel("openai:m", base_url=secure.url).stream("hi"):  # noqa: B007
            await asyncio.sleep(0.05)
        return event.output

    with secure_server(tmp_path) as secure:
        secure.script(Exact([head, *events], closes=True))
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert len(asyncio.run(main())) == 900_000


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_server_that_accepts_and_says_nothing_times_out(connect, scheme):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"{scheme}://127.0.0.1:{listener.getsockname()[1]}"
        with pytest.raises(ProviderError, match="timed out"):
            connect(base_url=url, timeout=0.2, transport_retries=0).run("x" * 20_000_000)


def test_a_proxys_refusal_is_named_and_final(server, connect, monkeypatch):
    server.script(Raw("Who are you?", 407))
    monkeypatch.setenv("https_proxy", server.origin)
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(ProviderError, match=r"proxy refused it \(407\)"):
        connect(base_url=server.url.replace("http", "https")).run("hi")
    assert len(server.requests) == 1


@pytest.mark.parametrize("exempt", ["127.0.0.0/8", "example.invalid, 127.0.0.1", "*"])
def test_the_forms_of_no_proxy(server, connect, monkeypatch, exempt):
    with FakeServer() as proxy:
        server.always("direct")
        monkeypatch.setenv("http_proxy", proxy.origin.upper())
        monkeypatch.setenv("no_proxy", exempt)
        assert connect().run("hi").output == "direct"


def test_a_dead_proxy_is_named(server, connect, monkeypatch):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"HTTP://127.0.0.1:{unused.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        with pytest.raises(ProviderError, match="through the proxy"):
            connect(transport_retries=0).run("hi")


def test_a_name_that_takes_long_to_look_up_times_out(connect, monkeypatch):
    def look_up(*arguments, **options):
        done.wait(30)
        raise socket.gaierror

    done = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    with pytest.raises(ProviderError, match="timed out"):
        connect(timeout=0.1, transport_retries=0).run("hi")
    done.set()


@pytest.mark.parametrize(
    ("name", "host"), [("example.test.", "example.test."), ("bücher.test", "xn--bcher-kva.test")]
)
def test_names_as_people_write_them(connect, monkeypatch, tmp_path, name, host):
    real = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, **k: real("127.0.0.1", *a, **k))
    monkeypatch.setenv("no_proxy", "*")
    with secure_server(tmp_path, name.rstrip(".")) as secure:
        secure.always("ok")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert connect(base_url=secure.url.replace("127.0.0.1", name)).run("hi").output == "ok"
    assert secure.requests[0].headers["host"] == f"{host}:{secure.server_port}"


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::RuntimeWarning")
def test_loops_that_are_dropped_unclosed_are_not_kept(server):
    server.always("ok")
    model, loops = AsyncModel("openai:m", base_url=server.url), weakref.WeakSet()
    for _ in range(5):
        loops.add(loop := asyncio.new_event_loop())
        loop.run_until_complete(model.run("hi"))
    gc.collect()
    assert list(loops) == [loop]
    loop.run_until_complete(loop.shutdown_asyncgens())
    loop.close()
