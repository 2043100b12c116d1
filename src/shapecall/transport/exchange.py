"""One request, from bytes to a `Reply`, with its retries.

A response is read by its content type, whatever was asked for. An unstreamed one must arrive
whole within the timeout; a stream must never go that long without an event other than a ping.
"""

import logging
from collections.abc import Callable, Mapping
from time import monotonic
from typing import TYPE_CHECKING, Any, Protocol

from pydantic_core import from_json

from shapecall.errors import one_line
from shapecall.events import Progress
from shapecall.transport.endpoint import Endpoint
from shapecall.transport.http.response import too_large
from shapecall.transport.retry import RetryPolicy, take_advice
from shapecall.transport.sse import EventFramer
from shapecall.transport.steps import IO, Steps
from shapecall.wires.base import Fold, Reply, Wire
from shapecall.wires.failures import Failure, failure_in

if TYPE_CHECKING:
    from shapecall.transport.http.connection import Connection
    from shapecall.transport.http.pool import Pool

MAX_STREAM_BYTES = 256 * 2**20

_MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)
"""What a wire raises on JSON that is not what the protocol promises."""

logger = logging.getLogger("shapecall")


class Listener(Protocol):
    """Turns a reply in progress into events."""

    def progress(self, fold: Fold) -> list[Progress]: ...

    def start_over(self, reason: str) -> list[Progress]: ...


def exchange(
    pool: "Pool",
    endpoint: Endpoint,
    body: bytes,
    timeout: float,
    policy: RetryPolicy,
    listener: Listener | None,
) -> Steps[Reply]:
    """Raises the last `Failure` once the policy gives up."""
    failures = 0
    while True:
        while delay := policy.before_sending():
            yield _sleep(delay)
        try:
            deadline = monotonic() + timeout
            connection = yield from pool.post(endpoint, body, deadline)
            status, headers = connection.response.status, connection.response.headers
            endpoint.server = headers.get(b"server", b"")
            if status == 200 and b"event-stream" in headers.get(b"content-type", b"").lower():
                return (yield from _read_stream(connection, endpoint.wire, timeout, listener))
            if connection.response.is_whole:
                data = connection.take_all()
            else:
                data = yield from connection.read_all(deadline)
            return _read_body(endpoint.wire, status, headers, data)
        except Failure as failure:
            failures += 1
            failure.message = endpoint.redact(failure.message)
            if (wait := policy.after_failure(failure, failures)) is None:
                raise
            reason = describe(failure, endpoint)
        logger.info("%s; trying again in %.1f s", reason, wait)
        if listener:
            yield listener.start_over(reason)
        yield _sleep(wait)


def describe(failure: Failure, endpoint: Endpoint) -> str:
    status = "" if failure.status in (None, 200) else f" answered {failure.status}"
    way = " (through the proxy)" if endpoint.proxy and failure.status is None else ""
    return f"{endpoint.origin}{way}{status}: {one_line(failure.message, 600)}"


def _read_body(wire: Wire, status: int, headers: Mapping[bytes, bytes], data: bytes) -> Reply:
    if 300 <= status < 400:
        raise Failure("redirects are not followed; correct the base URL", status, False)
    data = data.removeprefix(b"\xef\xbb\xbf")
    try:
        body = from_json(data, cache_strings="keys")
    except ValueError:
        body = data[:4000].decode(errors="replace")
    if status >= 400:
        raise take_advice(failure_in(body, status), headers)
    try:
        if isinstance(body, list):
            raise failure_in(body)
        return wire.read(body, data).checked()
    except _MISSHAPEN:
        raise _unreadable(data) from None


def _read_stream(
    connection: "Connection", wire: Wire, timeout: float, listener: Listener | None
) -> Steps[Reply]:
    fold = wire.fold()
    try:
        yield from _follow(connection, fold, timeout, listener)
    except BaseException:
        connection.close()
        raise
    yield from connection.drain()
    if not fold.complete:
        raise Failure("the stream ended before the reply was complete")
    try:
        return fold.reply().checked()
    except _MISSHAPEN:
        raise _unreadable(b"") from None


def _follow(
    connection: "Connection", fold: Fold, timeout: float, listener: Listener | None
) -> Steps[None]:
    response, framer, size, patience = connection.response, EventFramer(), 0, timeout
    while True:
        chunk = response.take()
        if (size := size + len(chunk)) > MAX_STREAM_BYTES:
            raise too_large(MAX_STREAM_BYTES, 200)
        is_alive = _fold_events(fold, framer.feed(chunk), is_last=False) if chunk else False
        if response.is_whole and not fold.ended:
            is_alive |= _fold_events(fold, framer.finish(), is_last=True)
        if is_alive:
            patience = timeout
            if listener and (progress := listener.progress(fold)):
                yield progress
        if fold.ended or response.is_whole:
            return
        # Time that the caller spends on an event is not the server's silence.
        started = monotonic()
        try:
            yield from connection.receive(started + patience)
        except Failure:
            if fold.complete:  # only the usage is lost
                return
            raise
        patience -= monotonic() - started


def _fold_events(fold: Fold, events: list[bytes], is_last: bool) -> bool:
    """Whether any of them was more than a ping."""
    alive = False
    for data in events:
        if data == b"[DONE]":
            fold.close()
            return True
        try:
            event = from_json(data)
            if event.get("type") not in ("ping", "keepalive"):
                alive = True
                fold.feed(event, data)
        except _MISSHAPEN:
            if not is_last:  # a last event without its blank line may have been cut
                raise _unreadable(data) from None
    return alive


def _unreadable(data: bytes) -> Failure:
    shown = data[:4000].decode(errors="replace")
    return Failure(f"the reply is not in the expected protocol: {shown or '(empty)'}", 200)


def _sleep(seconds: float) -> Callable[[IO], Any]:
    return lambda io: io.sleep(seconds)
