"""One request, from bytes to a `Reply`, with its retries. Free of I/O.

A response is read by its content type, whatever was asked for. An unstreamed one must arrive
whole within the timeout; a stream must never go that long without an event other than a ping.
"""

import logging
from collections.abc import Callable
from time import monotonic
from typing import Any, Protocol

from pydantic_core import from_json

from shapecall.errors import one_line
from shapecall.events import Progress
from shapecall.transport.endpoint import Endpoint
from shapecall.transport.retry import RetryPolicy, take_advice
from shapecall.transport.sse import EventFramer
from shapecall.transport.steps import IO, Head, Steps, timed_out
from shapecall.wires.base import Fold, Reply
from shapecall.wires.failures import Failure, failure_in

MAX_BODY_BYTES = 64 * 2**20
MAX_STREAM_BYTES = 256 * 2**20

_MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)
"""What a wire raises on JSON that is not what the protocol promises."""

logger = logging.getLogger("shapecall")


class Listener(Protocol):
    """Turns a reply in progress into events."""

    def progress(self, fold: Fold) -> list[Progress]: ...

    def start_over(self, reason: str) -> list[Progress]: ...


def exchange(
    endpoint: Endpoint, body: bytes, timeout: float, policy: RetryPolicy, listener: Listener | None
) -> Steps[Reply]:
    """Raises the last `Failure` once the policy gives up."""
    failures = 0
    while True:
        while delay := policy.before_sending():
            yield _sleep(delay)
        try:
            deadline = monotonic() + timeout
            head: Head = yield lambda io: io.line.send(endpoint, body, timeout)
            content_type = head.headers.get("content-type", "").lower()
            if head.status == 200 and "event-stream" in content_type:
                return (yield from _read_stream(endpoint.wire.fold(), timeout, listener))
            return (yield from _read_body(endpoint, head, deadline))
        except Failure as failure:
            yield _hang_up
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
    return f"{endpoint.origin}{status}: {one_line(failure.message, 600)}"


def _read_body(endpoint: Endpoint, head: Head, deadline: float) -> Steps[Reply]:
    data = bytearray()
    while chunk := (yield _read_by(deadline)):
        data += chunk
        if len(data) > MAX_BODY_BYTES:
            raise Failure(f"the reply is over {MAX_BODY_BYTES >> 20} MB", head.status, False)
    if 300 <= head.status < 400:
        raise Failure("redirects are not followed; correct the base URL", head.status, False)
    raw = bytes(data).removeprefix(b"\xef\xbb\xbf")
    try:
        body = from_json(raw)
    except ValueError:
        body = raw[:4000].decode(errors="replace")
    if not 200 <= head.status < 300:
        raise take_advice(failure_in(body, head.status), head.headers)
    try:
        if isinstance(body, list):
            raise failure_in(body)
        return endpoint.wire.read(body, raw).checked()
    except _MISSHAPEN:
        raise _unreadable(raw) from None


def _read_stream(fold: Fold, timeout: float, listener: Listener | None) -> Steps[Reply]:
    framer, size, patience = EventFramer(), 0, timeout
    while not fold.ended:
        started = monotonic()
        try:
            chunk: bytes = yield _read_by(started + patience)
        except Failure:
            if fold.complete:  # only the usage is lost
                break
            raise
        # Time that the caller spends on an event is not the server's silence.
        patience -= monotonic() - started
        if (size := size + len(chunk)) > MAX_STREAM_BYTES:
            raise Failure(f"the stream is over {MAX_STREAM_BYTES >> 20} MB", 200, False)
        events = framer.feed(chunk) if chunk else framer.finish()
        if _fold_events(fold, events, is_last=not chunk):
            patience = timeout
            if listener and (progress := listener.progress(fold)):
                yield progress
        if not chunk:
            break
    yield lambda io: io.line.drain()
    yield _hang_up
    if not fold.complete:
        raise Failure("the stream ended before the reply was complete")
    try:
        return fold.reply().checked()
    except _MISSHAPEN:
        raise _unreadable(b"") from None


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


def _read_by(deadline: float) -> Callable[[IO], Any]:
    if (remaining := deadline - monotonic()) <= 0:
        raise timed_out()
    return lambda io: io.line.read(remaining)


def _sleep(seconds: float) -> Callable[[IO], Any]:
    return lambda io: io.sleep(seconds)


def _hang_up(io: IO) -> Any:
    return io.call(io.line.close)
