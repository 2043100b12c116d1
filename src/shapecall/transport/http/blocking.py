"""Blocking sockets, shared by a model's threads but never with a forked child."""

import math
import os
import socket
import weakref
from collections.abc import Hashable, Mapping
from queue import Empty, SimpleQueue
from time import monotonic
from typing import TYPE_CHECKING

from shapecall.transport.http.pool import Idle, Pool, close_all, soon
from shapecall.transport.threads import Outcome, in_thread, unpack

if TYPE_CHECKING:
    from ssl import SSLContext

_READ_SIZE = 2**15
_SLACK = 0.005
"""Seconds by which a timeout may be off, to spare setting it again for each call."""


class BlockingSocket:
    is_settled = True

    def __init__(self, raw: socket.socket) -> None:
        self.raw, self._timeout = raw, math.inf
        # `recv` makes a large block and shrinks it, which fragments the heap of many threads.
        self._buffer = memoryview(bytearray(_READ_SIZE))

    def secure(self, context: "SSLContext", name: str, deadline: float) -> None:
        self._arm(deadline)
        self.raw = context.wrap_socket(
            self.raw, server_hostname=name, do_handshake_on_connect=False
        )
        self.raw.do_handshake()

    def ask(self, request: bytes, deadline: float) -> bytes:
        self._arm(deadline)
        try:
            self.raw.sendall(request)
        except TimeoutError:
            raise
        except OSError:
            pass  # A server may refuse a request, and say why, before it has read all of it.
        return self.read(deadline)

    def read(self, deadline: float) -> bytes:
        self._arm(deadline)
        return self._buffer[: self.raw.recv_into(self._buffer)].tobytes()

    def close(self) -> None:
        self.raw.close()

    def _arm(self, deadline: float) -> None:
        """A socket's timeout starts again with every call, so each is given what is left."""
        if abs(deadline - monotonic() - self._timeout) > _SLACK:
            self._timeout = _left(deadline)
            self.raw.settimeout(self._timeout)


class BlockingPool(Pool):
    owner = staticmethod(os.getpid)

    def __init__(self) -> None:
        super().__init__()
        weakref.finalize(self, _close_everyones, self._idle)

    def connect(self, address: tuple[str, int], deadline: float) -> BlockingSocket:
        # On a thread, since looking up a name heeds neither a timeout nor Ctrl-C.
        done: SimpleQueue[Outcome] = SimpleQueue()
        for_each_address = _left(soon(deadline))
        in_thread(lambda: socket.create_connection(address, for_each_address), done.put)
        try:
            return BlockingSocket(unpack(done.get(timeout=_left(deadline))))
        except Empty:
            raise TimeoutError from None


def _left(deadline: float) -> float:
    if (seconds := deadline - monotonic()) <= 0:
        raise TimeoutError
    return seconds


def _close_everyones(idle: Mapping[Hashable, Idle]) -> None:
    for connections in idle.values():
        close_all(connections)
