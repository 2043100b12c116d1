"""One connection: a socket of either kind, and the response that is arriving on it."""

import os
import select
import socket
import sys
from collections import deque
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any, Protocol, Self

from shapecall.transport.endpoint import Endpoint
from shapecall.transport.http.response import MAX_BODY_BYTES, Response, too_large
from shapecall.transport.http.route import Route
from shapecall.transport.steps import Steps
from shapecall.wires.failures import Failure

if TYPE_CHECKING:
    from ssl import SSLContext

IDLE_SECONDS = 60.0
"""Gateways forget a quiet connection without a word, and a request on it would hang."""

_DRAIN_SECONDS = 0.05
_PROBE_SECONDS = 60


class Socket(Protocol):
    """The methods that take a deadline are steps, and raise `OSError`."""

    @property
    def raw(self) -> socket.socket: ...

    @property
    def is_settled(self) -> bool:
        """It is open, and holds nothing that is unsent or unread."""

    def secure(self, context: "SSLContext", name: str, deadline: float) -> Any: ...

    def ask(self, request: bytes, deadline: float) -> Any:
        """Send, then `read`."""

    def read(self, deadline: float) -> Any:
        """The bytes that have arrived, waiting only if there are none; empty at the end."""

    def close(self) -> None: ...


class Connection:
    """Each request ends with a whole body, `drain` or `close`; then it is not the caller's."""

    def __init__(self, sock: Socket, route: Route, idle: "deque[Connection]") -> None:
        self.socket, self.route, self._idle = sock, route, idle
        self.response = Response()
        self.expiry = 0.0
        self._is_readable = _watch(sock.raw.fileno())
        _tune(sock.raw)

    def post(self, endpoint: Endpoint, body: bytes, deadline: float) -> Steps[Self]:
        if self.route.endpoint is not endpoint:  # another path on the same server
            self.route = Route(endpoint)
        return self.ask(self.route.request(body), deadline)

    def ask(self, request: bytes, deadline: float) -> Steps[Self]:
        """Send a request, and wait for the head of its response. A failure ends the request."""
        response = self.response
        response.expect()
        try:
            response.feed((yield lambda io: self.socket.ask(request, deadline)))
            while not response.status:
                yield from self.receive(deadline)
        except BaseException as error:
            self.close()
            if isinstance(error, OSError):
                raise failure_from(error) from None
            raise
        return self

    def receive(self, deadline: float) -> Steps[None]:
        """Wait for more of the response."""
        try:
            if deadline <= monotonic():  # or a server that never pauses would never time out
                raise TimeoutError
            self.response.feed((yield lambda io: self.socket.read(deadline)))
        except OSError as error:
            raise failure_from(error) from None

    def take_all(self) -> bytes:
        """The body of a response that is whole. This ends the request."""
        try:
            return self.response.take()
        finally:
            self._release()

    def read_all(self, deadline: float) -> Steps[bytes]:
        """`take_all`, for a response that may still be arriving."""
        response, gathered = self.response, bytearray()
        try:
            while True:
                gathered += response.take()
                if len(gathered) > MAX_BODY_BYTES:
                    raise too_large(MAX_BODY_BYTES, response.status)
                if response.is_whole:
                    return bytes(gathered)
                yield from self.receive(deadline)
        finally:
            self._release()

    def drain(self) -> Steps[None]:
        """Give a stream a moment to end, so that the connection can be used again."""
        try:
            if not self.response.is_whole:
                yield from self.receive(monotonic() + _DRAIN_SECONDS)
        except Failure:
            pass
        finally:
            self._release()

    def can_serve(self, endpoint: Endpoint) -> bool:
        is_fit = self.route.endpoint.origin == endpoint.origin and self.socket.is_settled
        return is_fit and not self._is_readable()  # which it is once the server has left

    def close(self) -> None:
        self.socket.close()
        self.response.close()

    def _release(self) -> None:
        if not self.response.keeps_alive:
            return self.close()
        self.expiry = monotonic() + IDLE_SECONDS
        self._idle.append(self)


def failure_from(error: OSError | UnicodeError) -> Failure:
    if isinstance(error, TimeoutError):
        return Failure("timed out")
    words = str(error) or type(error).__name__
    if (type(error) is OSError or isinstance(error, ConnectionError)) and error.errno:
        words = os.strerror(error.errno)  # asyncio's own words do not name the cause
    # The ValueErrors are a bad host name and a bad certificate, and neither will pass.
    return Failure(f"connection failed: {words}", retryable=not isinstance(error, ValueError))


def _watch(descriptor: int) -> Callable[[], object]:
    if sys.platform == "win32":
        return lambda: select.select([descriptor], [], [], 0)[0]
    poll = select.poll()
    poll.register(descriptor, select.POLLIN)
    return partial(poll.poll, 0)


def _tune(sock: socket.socket) -> None:
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    # Probes keep gateways from forgetting a connection while the model thinks for minutes.
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
    if quiet_time := getattr(socket, "TCP_KEEPIDLE", getattr(socket, "TCP_KEEPALIVE", None)):
        sock.setsockopt(socket.IPPROTO_TCP, quiet_time, _PROBE_SECONDS)
