"""asyncio sockets. Each process and event loop has its own, and they are closed when it ends."""

import asyncio
import os
import socket
import threading
from collections.abc import AsyncGenerator, Awaitable
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, cast

from aiohappyeyeballs import start_connection

from shapecall.transport.async_driver import on_thread
from shapecall.transport.http.pool import Idle, Pool, close_all, soon
from shapecall.transport.threads import Outcome, unpack

if TYPE_CHECKING:
    from ssl import SSLContext

_Owner = tuple[int, asyncio.AbstractEventLoop]
_NEXT_ADDRESS_SECONDS = 0.25
_MOST_UNREAD = 2**20


class _Landing(threading.local):
    """What a thread's sockets read into. A new buffer for each read is a quarter of a call."""

    def __init__(self) -> None:
        # More than asyncio's TLS can hold: at a connection's end it gives one bufferful only.
        self.buffer = memoryview(bytearray(2**20))


_landing = _Landing()


class EventedSocket(asyncio.BufferedProtocol):
    _transport: asyncio.Transport

    def __init__(self, raw: socket.socket) -> None:
        self.raw = raw
        self._loop = asyncio.get_running_loop()
        self._unread = bytearray()
        self._is_lost = False
        self._error: Exception | None = None
        self._waiter: asyncio.Future[None] | None = None

    @property
    def is_settled(self) -> bool:
        return not (self._is_lost or self._unread or self._transport.get_write_buffer_size())

    async def secure(self, context: "SSLContext", name: str, deadline: float) -> None:
        async with asyncio.timeout(deadline - monotonic()):
            secured = await self._loop.start_tls(
                self._transport, self, context, server_hostname=name
            )
        if secured is None:
            raise ConnectionResetError("the server closed the connection")
        self._transport = secured

    def ask(self, request: bytes, deadline: float) -> Awaitable[bytes]:
        if not self._is_lost:
            self._transport.write(request)
        return self.read(deadline)

    async def read(self, deadline: float) -> bytes:
        if not (self._unread or self._is_lost):
            self._waiter = waiter = self._loop.create_future()
            timer = self._loop.call_later(deadline - monotonic(), self._wake)
            try:
                await waiter
            finally:
                timer.cancel()
                self._waiter = None
        if self._unread:
            data = bytes(self._unread)
            self._unread.clear()
            if not self._is_lost:
                self._transport.resume_reading()
            return data
        if self._error or not self._is_lost:
            raise self._error or TimeoutError
        return b""

    def close(self) -> None:
        if not (self._is_lost or self._loop.is_closed()):
            self._is_lost = True
            self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def get_buffer(self, sizehint: int) -> memoryview:
        return _landing.buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._unread += _landing.buffer[:nbytes]
        if len(self._unread) > _MOST_UNREAD:  # the server must wait for a slow reader
            self._transport.pause_reading()
        self._wake()

    def connection_lost(self, error: Exception | None) -> None:
        self._is_lost, self._error = True, error
        self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)


class EventedPool(Pool):
    def __init__(self) -> None:
        super().__init__()
        self._closers: dict[_Owner, AsyncGenerator[None, None]] = {}
        self._lookups: dict[tuple[_Owner, tuple[str, int]], asyncio.Future[Outcome]] = {}

    def owner(self) -> _Owner:
        return os.getpid(), asyncio.get_running_loop()

    async def connect(self, address: tuple[str, int], deadline: float) -> EventedSocket:
        _, loop = owner = self.owner()
        if owner not in self._closers:
            await self._welcome(owner)
        async with asyncio.timeout(soon(deadline) - monotonic()):
            found = unpack(await asyncio.shield(self._look_up(owner, address)))
            raw = await start_connection(found, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS)
            return (await loop.create_connection(partial(EventedSocket, raw), sock=raw))[1]

    async def _welcome(self, owner: _Owner) -> None:
        for old in list(self._closers):
            # A loop that is dropped but never closed would be kept, with its sockets, for good.
            if old[0] == owner[0] and not old[1].is_running():
                self._closers.pop(old, None)
                self._idle.pop(old, None)
        self._closers[owner] = closer = _close_at_the_end(self._idle.setdefault(owner, Idle()))
        await anext(closer)

    def _look_up(self, owner: _Owner, address: tuple[str, int]) -> asyncio.Future[Outcome]:
        """Calls that start together share one look-up of the name."""
        key = (owner, address)
        if (lookup := self._lookups.get(key)) is None:
            job = partial(socket.getaddrinfo, *address, type=socket.SOCK_STREAM)
            lookup = self._lookups[key] = on_thread(job)
            lookup.add_done_callback(lambda done: self._lookups.pop(key))
        return lookup


async def _close_at_the_end(idle: Idle) -> AsyncGenerator[None, None]:
    """A generator, because asyncio closes those when their loop ends or their owner is dropped."""
    try:
        yield
    finally:
        close_all(idle)
