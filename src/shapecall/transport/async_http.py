"""Async HTTP over aiohttp. It follows no redirect and retries nothing."""

import asyncio
import os
import ssl
from collections.abc import AsyncGenerator
from contextlib import suppress

import aiohttp
from yarl import URL

from shapecall.transport.endpoint import Endpoint
from shapecall.transport.steps import CONNECT_TIMEOUT, DRAIN_TIMEOUT, Head, broken, timed_out
from shapecall.transport.tls import tls_context
from shapecall.wires.failures import Failure

_Key = tuple[int, asyncio.AbstractEventLoop, str]
_Session = tuple[aiohttp.ClientSession, URL, ssl.SSLContext | bool]
_Keeper = AsyncGenerator[_Session, None]


class Pool:
    """A model's connections: a session for each process, event loop and server."""

    def __init__(self) -> None:
        self._sessions: dict[_Key, tuple[_Session, _Keeper]] = {}

    async def to(self, endpoint: Endpoint) -> _Session:
        key = (os.getpid(), asyncio.get_running_loop(), endpoint.origin)
        if key not in self._sessions:
            for old in list(self._sessions):
                if old[1].is_closed():
                    self._sessions.pop(old, None)
            keeper = _keep_session(endpoint)
            self._sessions[key] = (await anext(keeper), keeper)
        return self._sessions[key][0]

    def line(self) -> "Line":
        return Line(self)

    async def close(self) -> None:
        for key in list(self._sessions):
            if key[:2] == (os.getpid(), asyncio.get_running_loop()):
                await self._sessions.pop(key)[1].aclose()


async def _keep_session(endpoint: Endpoint) -> _Keeper:
    """A generator, because asyncio closes those when their loop ends or their owner is dropped."""
    context = tls_context() if endpoint.origin.startswith("https") else True
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT),
    ) as session:
        yield session, URL(endpoint.origin + endpoint.target), context


class Line:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._response: aiohttp.ClientResponse | None = None

    async def send(self, endpoint: Endpoint, body: bytes, timeout: float) -> Head:
        session, url, context = await self._pool.to(endpoint)
        try:
            async with asyncio.timeout(timeout):
                self._response = response = await session.post(
                    url,
                    data=body,
                    headers=endpoint.headers,
                    allow_redirects=False,
                    proxy=endpoint.proxy,
                    ssl=context,
                )
        except (aiohttp.ClientError, OSError) as error:
            raise _failure(error) from None
        return Head(response.status, response.headers)

    async def read(self, timeout: float) -> bytes:
        if self._response is None:
            return b""
        content = self._response.content
        try:
            if not (data := content.read_nowait()) and not content.at_eof():
                async with asyncio.timeout(timeout):
                    data = await content.readany()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise _failure(error) from None
        if content.at_eof():
            self._response.release()
            self._response = None
        return data

    async def drain(self) -> None:
        with suppress(Failure):
            await self.read(DRAIN_TIMEOUT)

    def close(self) -> None:
        if response := self._response:
            self._response = None
            response.close()


def _failure(error: Exception) -> Failure:
    if isinstance(error, TimeoutError):
        return timed_out()
    if isinstance(error, aiohttp.ClientResponseError):  # its text has the URL, a proxy's included
        return broken(OSError(error.message), False)
    return broken(error, isinstance(error, aiohttp.ClientConnectorCertificateError))
