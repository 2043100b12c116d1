"""Responses as servers really frame them, and as they break them."""

import gzip
import json
import random
import socket
import sys
import threading
import time

import pytest
from fake_server import Exact, Raw

from shapecall import (
    ProviderError,
)

EARLY = b"HTTP/1.1 103 Early Hints\r\n\r\n"
BODY = b'{"choices": [{"message": {"content": "a"}}]}'
OK = b"HTTP/1.1 200 OK\r\n"
SIZED = b"Content-Length: %d\r\n\r\n%b" % (len(BODY), BODY)
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
CHUNKS = b"%x\r\n%b\r\n0\r\n\r\n" % (len(BODY), BODY)
WHOLE = [
    OK + SIZED,
    CHUNKED + CHUNKS,
    EARLY * 2 + OK + SIZED,
    b"HTTP/1.1 100 Continue\r\nContent-Encoding: gzip\r\n\r\n" + OK + SIZED,
    b"HTTP/1.1 200\r\nX-Empty:\r\nX-Name: caf\xe9\r\n" + SIZED,
    (OK + SIZED).replace(b"\r\n", b"\n"),
    CHUNKED
    + b"2 \r\n%b\r\n%X;a=b\r\n%b\r\n0\r\nX-T: 1\r\n\r\n" % (BODY[:2], len(BODY) - 2, BODY[2:]),
]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("response", WHOLE)
def test_a_response_is_read_however_it_is_split(server, connect, response, seed):
    cuts = sorted(random.Random(seed).sample(range(1, len(response)), 20 * seed))
    pieces = [response[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    server.script(Exact([part for piece in pieces for part in (0.001, piece)]), "b")
    client = connect(transport_retries=0)
    assert [client.run("hi").output for _ in range(2)] == ["a", "b"]


@pytest.mark.parametrize(
    "response",
    [
        b"HTTP/1.0 200 OK\r\n\r\n" + BODY,
        OK + b"\r\n" + BODY,
        OK + b"Connection: close\r\n" + SIZED,
    ],
)
def test_a_response_may_end_with_its_connection(server, connect, response):
    server.script(Exact([response], closes=True), "b")
    client = connect(transport_retries=0)
    assert [client.run("hi").output for _ in range(2)] == ["a", "b"]


@pytest.mark.parametrize("surplus", [OK + SIZED, OK, b"junk", b"\r\n"])
def test_what_follows_a_response_does_not_answer_the_next_request(server, connect, surplus):
    server.script(Exact([OK + SIZED + surplus]), "b")
    client = connect(transport_retries=0)
    assert [client.run("hi").output for _ in range(2)] == ["a", "b"]


@pytest.mark.parametrize(
    ("response", "words"),
    [
        (b"", "without a reply"),
        (OK, "without a reply"),
        (b"SSH-2.0-OpenSSH\r\n", "not HTTP"),
        (b"HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n", "not HTTP"),
        (OK + b"Content-Length: -1\r\n\r\n", "not HTTP"),
        (OK + b"Content-Length: 999\r\n\r\n" + BODY, "cut short"),
        (CHUNKED + CHUNKS[:-5], "cut short"),
        (CHUNKED + b"zz\r\n", "not HTTP"),
        (OK + b"Content-Encoding: gzip\r\n" + SIZED, "decompressed"),
        pytest.param(OK + b"X: " + b"a" * 2**21, "headers are over 1 MB", id="long header"),
    ],
)
def test_a_broken_response_is_a_provider_error(server, connect, response, words):
    server.script(Exact([response], closes=True))
    with pytest.raises(ProviderError, match=words):
        connect(transport_retries=0).run("hi")


@pytest.mark.parametrize("is_packed", [False, True])
def test_a_huge_reply_is_refused_and_not_asked_for_again(server, connect, is_packed):
    body, packing = b" " * 65 * 2**20, {"content-encoding": "gzip"}
    server.always(Raw(gzip.compress(body, 1), headers=packing) if is_packed else Raw(body))
    with pytest.raises(ProviderError, match="over 64 MB"):
        connect().run("hi")
    assert len(server.requests) == 1


def test_a_refusal_is_read_though_the_request_was_not(connect):
    def refuse():
        with listener.accept()[0] as peer:
            peer.recv(100)
            peer.sendall(b"HTTP/1.1 413 Too Large\r\nContent-Length: 7\r\n\r\ntoo big")
            time.sleep(0.1)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=refuse).start()
        client = connect(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}")
        with pytest.raises(ProviderError, match="413: too big"):
            client.run("x" * 30_000_000)


def test_an_interrupt_during_parsing_is_not_taken_for_a_bad_reply(server, connect):
    def interrupt(frame, event, argument):
        if frame.f_code.co_name == "on_headers_complete":
            raise KeyboardInterrupt

    server.always("ok")
    client, tracer = connect(), sys.gettrace()
    sys.settrace(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            client.run("hi")
    finally:
        sys.settrace(tracer)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "reply", [lambda request: time.sleep(2), Raw([b" ", 0.05] * 600), Exact([EARLY, 0.05] * 600)]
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
