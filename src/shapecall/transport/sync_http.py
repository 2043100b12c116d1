"""Blocking HTTP over urllib3. It follows no redirect and retries nothing."""

import http.client
import os
import re
import ssl
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import urllib3
from urllib3.exceptions import HTTPError, NewConnectionError, TimeoutError

from shapecall.transport.endpoint import Endpoint, basic_auth
from shapecall.transport.steps import CONNECT_TIMEOUT, DRAIN_TIMEOUT, Head, broken, timed_out
from shapecall.transport.tls import tls_context
from shapecall.wires.failures import Failure

_READ_SIZE = 2**20
_KEPT_CONNECTIONS = 256
_CHUNK_HEAD = re.compile(rb"([0-9a-fA-F]+)\r\n")


class _Response(http.client.HTTPResponse):
    """Reads every whole chunk that has arrived. One chunk a read would triple a stream's cost."""

    def read1(self, n: int = -1) -> bytes:
        if not self.chunked or self.chunk_left or self.fp is None:
            return super().read1(n)
        if self.chunk_left == 0:  # the line end of a chunk that was read the ordinary way
            self.fp.read(2)
            self.chunk_left = None
        waiting, used, chunks = self.fp.peek(), 0, []
        while head := _CHUNK_HEAD.match(waiting, used):
            start = head.end()
            end = start + int(head[1], 16)
            if end == start or end + 2 > len(waiting) or 0 <= n < end:
                break
            chunks.append(waiting[start:end])
            used = end + 2
        self.fp.read(used)
        return b"".join(chunks) or super().read1(n)


class Pool:
    """A model's connections, shared by its threads but never with a forked child."""

    def __init__(self) -> None:
        self._pools: dict[tuple[int, str], urllib3.HTTPConnectionPool] = {}

    def to(self, endpoint: Endpoint) -> urllib3.HTTPConnectionPool:
        key = (os.getpid(), endpoint.origin)
        return self._pools.get(key) or self._pools.setdefault(key, _open(endpoint))

    def line(self) -> "Line":
        return Line(self)

    def close(self) -> None:
        while self._pools:
            self._pools.popitem()[1].close()


def _open(endpoint: Endpoint) -> urllib3.HTTPConnectionPool:
    options: dict[str, Any] = {"maxsize": _KEPT_CONNECTIONS}
    if endpoint.origin.startswith("https"):
        options["ssl_context"] = tls_context()
    if endpoint.proxy:
        proxy = urlsplit(endpoint.proxy)
        if proxy.username:
            options["proxy_headers"] = {"proxy-authorization": basic_auth(proxy)}
        if proxy.scheme == "https":
            options["proxy_ssl_context"] = tls_context()
        address = f"{proxy.scheme}://{proxy.netloc.rpartition('@')[2]}"
        manager: urllib3.PoolManager = urllib3.ProxyManager(address, **options)
    else:
        manager = urllib3.PoolManager(**options)
    pool = manager.connection_from_url(endpoint.origin)
    pool.ConnectionCls = type("Connection", (pool.ConnectionCls,), {"response_class": _Response})
    return pool


class Line:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._response: urllib3.BaseHTTPResponse | None = None

    def send(self, endpoint: Endpoint, body: bytes, timeout: float) -> Head:
        forwarded = endpoint.proxy and endpoint.origin.startswith("http:")
        try:
            self._response = response = self._pool.to(endpoint).urlopen(
                "POST",
                endpoint.origin + endpoint.target if forwarded else endpoint.target,
                body,
                endpoint.headers,
                retries=False,
                redirect=False,
                assert_same_host=False,
                timeout=urllib3.Timeout(connect=min(timeout, CONNECT_TIMEOUT), read=timeout),
                preload_content=False,
            )
        except HTTPError as error:
            raise _failure(error) from None
        return Head(response.status, response.headers)

    def read(self, timeout: float) -> bytes:
        if (response := self._response) is None:
            return b""
        try:
            if sock := getattr(response.connection, "sock", None):
                sock.settimeout(timeout)
            data = response.read1(_READ_SIZE)
        except HTTPError as error:
            raise _failure(error) from None
        if not data or (response.connection is None and "content-encoding" not in response.headers):
            self._response = None
        return data

    def drain(self) -> None:
        if self._response and getattr(self._response.connection, "sock", None):
            with suppress(Failure):
                self.read(DRAIN_TIMEOUT)

    def close(self) -> None:
        if response := self._response:
            self._response = None
            response.close()
            response.release_conn()


def _failure(error: HTTPError) -> Failure:
    if isinstance(error, TimeoutError) and not isinstance(error, NewConnectionError):
        return timed_out()
    causes = (error.__cause__, *error.args, error)
    cause = next(cause for cause in causes if isinstance(cause, Exception))
    return broken(cause, isinstance(cause, ssl.SSLCertVerificationError))
