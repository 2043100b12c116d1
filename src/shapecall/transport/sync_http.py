"""Blocking HTTP over the standard library's client. It follows no redirect and retries nothing."""

import http.client
import io
import os
import selectors
import socket
import ssl
import weakref
import zlib
from contextlib import closing, suppress
from functools import lru_cache
from time import monotonic
from typing import Any, cast
from urllib.parse import urlsplit

from shapecall.patterns import pattern
from shapecall.transport.endpoint import Endpoint, basic_auth
from shapecall.transport.steps import CONNECT_TIMEOUT, DRAIN_TIMEOUT, Head, broken, timed_out
from shapecall.transport.tls import tls_context
from shapecall.wires.failures import Failure

_READ_SIZE = 2**16
_CHUNK_HEAD = pattern(rb"([0-9a-fA-F]+)\r\n")
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class _TimedReader(io.RawIOBase):
    """A socket's own timeout starts again with every byte; this one is a deadline."""

    def __init__(self, sock: socket.socket, deadline: float) -> None:
        self._socket, self.deadline = sock, deadline

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if (remaining := self.deadline - monotonic()) <= 0:
            raise TimeoutError
        self._socket.settimeout(remaining)
        return self._socket.recv_into(buffer)

    def makefile(self, mode: str) -> io.BufferedReader:
        """All that a response asks of its socket."""
        return io.BufferedReader(self, _READ_SIZE)


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, deadline: float) -> None:
        self.reader = _TimedReader(sock, deadline)
        super().__init__(cast(socket.socket, self.reader), method="POST")

    def begin(self) -> None:
        super().begin()
        while self.status < 200:  # left unread, the real response would answer the next request
            self.headers = None  # type: ignore[assignment]
            super().begin()

    def read1(self, n: int = _READ_SIZE) -> bytes:
        """Every whole chunk that has arrived. One chunk a read would triple a stream's cost."""
        if not self.chunked or self.chunk_left or self.fp is None:
            return super().read1(n)
        if self.chunk_left == 0:  # the line end of a chunk that was read the ordinary way
            self.fp.read(2)
            self.chunk_left = None
        waiting, used, chunks = self.fp.peek(), 0, []
        while head := _CHUNK_HEAD.match(waiting, used):
            start = head.end()
            end = start + int(head[1], 16)
            if end == start or end + 2 > len(waiting):
                break
            chunks.append(waiting[start:end])
            used = end + 2
        self.fp.read(used)
        return b"".join(chunks) or super().read1(n)


class Pool:
    """A model's idle connections, shared by its threads but never with a forked child."""

    def __init__(self) -> None:
        self._idle: dict[tuple[int, str], list[socket.socket]] = {}
        weakref.finalize(self, _close_all, self._idle)

    def idle(self, endpoint: Endpoint) -> list[socket.socket]:
        return self._idle.setdefault((os.getpid(), endpoint.origin), [])

    def line(self) -> "Line":
        return Line(self)

    def close(self) -> None:
        _close_all(self._idle)


class Line:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._socket: socket.socket | None = None
        self._response: _Response | None = None

    def send(self, endpoint: Endpoint, body: bytes, timeout: float) -> Head:
        self._idle, deadline = self._pool.idle(endpoint), monotonic() + timeout
        try:
            self._socket = sock = _reusable(self._idle) or _connect(endpoint, timeout)
            sock.settimeout(timeout)
            # A server may refuse a request, and say why, before it has read all of it.
            with suppress(BrokenPipeError, ConnectionResetError):
                sock.sendall(b"%b%d\r\n\r\n%b" % (_request_head(endpoint), len(body), body))
            self._response = response = _Response(sock, deadline)
            response.begin()
        except (OSError, http.client.HTTPException, UnicodeError) as error:
            raise _failure(error) from None
        received = {name.lower(): value for name, value in response.headers.raw_items()}
        is_packed = received.get("content-encoding") in ("gzip", "deflate")
        self._unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32) if is_packed else None
        return Head(response.status, received)

    def read(self, timeout: float) -> bytes:
        data = b""
        try:
            while not data and (response := self._response):
                response.reader.deadline = monotonic() + timeout
                data = response.read1()
                if not data and response.length:
                    raise ConnectionError("the reply was cut short")
                if not data or response.length == 0:
                    self._release(response)
                if self._unpacker:
                    data = self._unpacker.decompress(data)
        except (OSError, http.client.HTTPException, zlib.error) as error:
            raise _failure(error) from None
        return data

    def drain(self) -> None:
        with suppress(Failure):
            self.read(DRAIN_TIMEOUT)

    def close(self) -> None:
        for held in (self._response, self._socket):
            if held:
                held.close()
        self._response = self._socket = None

    def _release(self, response: _Response) -> None:
        if self._socket and not response.will_close:
            self._idle.append(self._socket)
            self._socket = None
        self.close()


def _reusable(idle: list[socket.socket]) -> socket.socket | None:
    try:
        while True:
            sock = idle.pop()
            watch = _Selector()
            watch.register(sock, selectors.EVENT_READ)
            if not watch.select(0):
                return sock
            sock.close()  # an idle socket is readable only once the server has left
    except IndexError:
        return None


def _connect(endpoint: Endpoint, timeout: float) -> socket.socket:
    url, patience = urlsplit(endpoint.origin), min(timeout, CONNECT_TIMEOUT)
    proxy = urlsplit(endpoint.proxy) if endpoint.proxy else None
    host, port = (proxy.hostname or "", proxy.port or 80) if proxy else (url.netloc, None)
    if url.scheme == "http":
        connection = http.client.HTTPConnection(host, port, timeout=patience)
    else:
        context = tls_context()
        connection = http.client.HTTPSConnection(host, port, timeout=patience, context=context)
        if endpoint.proxy:
            connection.set_tunnel(url.netloc, headers=_proxy_headers(endpoint.proxy))
    with closing(connection):
        connection.connect()
        sock: socket.socket = connection.sock
        connection.sock = None
    return sock


@lru_cache(maxsize=64)
def _request_head(endpoint: Endpoint) -> bytes:
    """Up to the body's length. The endpoint has checked every part, once and not for each call."""
    host = endpoint.origin.partition("://")[2]
    target = endpoint.target
    headers = {"host": host if host.isascii() else host.encode("idna").decode()}
    headers |= {"accept-encoding": "identity", **endpoint.headers}
    if endpoint.proxy and endpoint.origin.startswith("http:"):
        target, headers = (
            f"http://{headers['host']}{target}",
            headers | _proxy_headers(endpoint.proxy),
        )
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST {target} HTTP/1.1\r\n{lines}content-length: ".encode()


def _proxy_headers(proxy: str) -> dict[str, str]:
    url = urlsplit(proxy)
    return {"proxy-authorization": basic_auth(url)} if url.username else {}


def _close_all(idle: dict[tuple[int, str], list[socket.socket]]) -> None:
    for connections in list(idle.values()):
        with suppress(IndexError):
            while True:
                connections.pop().close()


def _failure(error: Exception) -> Failure:
    if isinstance(error, TimeoutError):
        return timed_out()
    return broken(error, isinstance(error, ssl.SSLCertVerificationError | UnicodeError))
