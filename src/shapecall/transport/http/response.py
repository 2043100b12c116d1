"""Reads responses from bytes, one after another. Free of I/O."""

import zlib

from httptools import (
    HttpParserCallbackError,
    HttpParserError,
    HttpParserUpgrade,
    HttpResponseParser,
)

from shapecall.wires.failures import Failure

MAX_FRAMING_BYTES = 2**20
"""For headers, and all else that arrives between two pieces of the body."""
MAX_BODY_BYTES = 64 * 2**20


class _Surplus(Exception):
    """More came after the response, which must not be taken for a part of it."""


def too_large(limit: int, status: int) -> Failure:
    return Failure(f"the reply is over {limit >> 20} MB", status, retryable=False)


class Response:
    """The latest response on one connection. `feed` and `take` raise `Failure`."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []
        self._fields: dict[bytes, bytes] = {}
        # The parser calls these for every chunk and header, so they are no Python functions.
        self.on_body, self.on_header = self._pieces.append, self._fields.__setitem__
        self._parser = HttpResponseParser(self)
        # What browsers and other clients put up with, since small servers send it.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_chunked_length=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )
        self.expect()

    def expect(self) -> None:
        """Make ready for the answer to a new request."""
        self.status = 0
        """0 until the head has arrived."""
        self.headers: dict[bytes, bytes] = {}
        """By lower-case name."""
        self.is_whole = self.keeps_alive = False
        self._pieces.clear()
        self._framing = 0
        self._unpacker: zlib._Decompress | None = None

    def feed(self, data: bytes) -> None:
        """Take in what has arrived; empty means that the server has closed the connection."""
        if not data:
            return self._end()
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade) as error:
            cause = error.__context__ if isinstance(error, HttpParserCallbackError) else None
            if cause and not isinstance(cause, _Surplus):
                raise cause from None  # the parser has caught a Ctrl-C
            self.keeps_alive = False
            if not self.is_whole:
                raise Failure(f"the reply is not HTTP ({error})") from None
        self._framing = 0 if self._pieces else self._framing + len(data)
        if self._framing > MAX_FRAMING_BYTES:
            raise Failure(f"the reply's headers are over {MAX_FRAMING_BYTES >> 20} MB")

    def take(self) -> bytes:
        """The part of the body that has arrived since the last call."""
        data = b"".join(self._pieces)
        self._pieces.clear()
        if not self._unpacker:
            return data
        try:
            data = self._unpacker.decompress(data, MAX_BODY_BYTES)
        except zlib.error as error:
            raise Failure(f"the reply cannot be decompressed ({error})") from None
        if len(data) == MAX_BODY_BYTES:
            raise too_large(MAX_BODY_BYTES, self.status)
        return data

    def close(self) -> None:
        """The parser refers back to this, which would keep both until a garbage collection."""
        vars(self).pop("_parser", None)

    def _end(self) -> None:
        if not self.status:
            raise Failure("the server closed the connection without a reply")
        if b"content-length" in self.headers or b"transfer-encoding" in self.headers:
            raise Failure("the reply was cut short")
        self.is_whole = True

    def on_message_begin(self) -> None:
        if self.is_whole:
            raise _Surplus
        self._fields.clear()

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) < 200:  # the real response follows
            return
        self.status = status
        for name, value in self._fields.items():
            self.headers[name.lower()] = value
        if self.headers.get(b"content-encoding", b"").lower() in (b"gzip", b"deflate"):
            self._unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)

    def on_message_complete(self) -> None:
        if self.status:
            self.is_whole, self.keeps_alive = True, self._parser.should_keep_alive()
