"""A model's connections. Any number may be in use, and the idle ones are used again."""

from collections import deque
from collections.abc import Hashable
from contextlib import suppress
from time import monotonic
from typing import Any

from shapecall.transport.endpoint import Endpoint
from shapecall.transport.http.connection import Connection, failure_from
from shapecall.transport.http.route import Route
from shapecall.transport.steps import Steps
from shapecall.wires.failures import Failure

CONNECT_TIMEOUT = 10.0

Idle = deque[Connection]
"""Oldest first. Threads share it, with no lock, through `append` and the two pops."""


class Pool:
    """A subclass brings the kind of socket."""

    def __init__(self) -> None:
        self._idle: dict[Hashable, Idle] = {}

    def owner(self) -> Hashable:
        """Who is calling. A connection is used only by the owner that made it."""
        raise NotImplementedError

    def connect(self, address: tuple[str, int], deadline: float) -> Any:
        """A step that gives a `Socket`."""
        raise NotImplementedError

    def post(self, endpoint: Endpoint, body: bytes, deadline: float) -> Steps[Connection]:
        """The connection, once the head of its response has arrived."""
        if connection := self._take(endpoint):
            return connection.post(endpoint, body, deadline)
        return self._post_anew(endpoint, body, deadline)

    def close(self) -> None:
        """Close the caller's idle connections."""
        close_all(self._idle.get(self.owner(), Idle()))

    def _take(self, endpoint: Endpoint) -> Connection | None:
        idle = self._idle.get(self.owner())
        try:
            while idle:
                if idle[0].expiry < monotonic():
                    idle.popleft().close()
                elif (connection := idle.pop()).can_serve(endpoint):
                    return connection
                else:
                    connection.close()
        except IndexError:  # another thread took the last one
            pass
        return None

    def _post_anew(self, endpoint: Endpoint, body: bytes, deadline: float) -> Steps[Connection]:
        try:
            connection = yield from self._open(endpoint, deadline)
        except (OSError, UnicodeError) as error:
            raise failure_from(error) from None
        return (yield from connection.post(endpoint, body, deadline))

    def _open(self, endpoint: Endpoint, deadline: float) -> Steps[Connection]:
        route, idle = Route(endpoint), self._idle.setdefault(self.owner(), Idle())
        sock = yield lambda io: self.connect(route.address, deadline)
        try:
            if route.tunnel:
                yield from _open_tunnel(Connection(sock, route, idle), soon(deadline))
            if route.tls_name:
                from shapecall.transport.http.tls import tls_context

                yield lambda io: sock.secure(tls_context(), route.tls_name, soon(deadline))
            return Connection(sock, route, idle)
        except BaseException:
            sock.close()
            raise


def close_all(idle: Idle) -> None:
    with suppress(IndexError):
        while True:
            idle.pop().close()


def soon(deadline: float) -> float:
    """The deadline for one stage of connecting."""
    return min(deadline, monotonic() + CONNECT_TIMEOUT)


def _open_tunnel(connection: Connection, deadline: float) -> Steps[None]:
    yield from connection.ask(connection.route.tunnel, deadline)
    if not 200 <= (status := connection.response.status) < 300:
        raise Failure(f"connection failed: the proxy refused it ({status})", None, status >= 500)
