"""A scripted model server on a real loopback socket. It speaks whichever wire it is asked in.

`server.script(...)` takes, for each request in turn: text, a dict or list (sent as JSON text), a
`Say`, a `Raw`, an `Exact`, or a function from the `Request` to one of those.
"""

import json
import select
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fake_wires
from fake_wires import Say, call

__all__ = ["Exact", "FakeServer", "Raw", "Request", "Say", "call", "error", "sse"]

WIRES = ("openai-chat", "openai-responses", "anthropic")


@dataclass
class Request:
    path: str
    headers: dict
    body: dict
    port: int
    """The client's, which tells connections apart."""


@dataclass
class Raw:
    """Exact bytes. A list is sent in chunks; in it a number sleeps, an Event waits and a
    function is called."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    content_type: str = "application/json"
    cut: bool = False
    """Drop the connection where the body should have ended."""


@dataclass
class Exact:
    """A response with no framing added. In `pieces` a number sleeps and an Event waits."""

    pieces: list
    closes: bool = False


def error(status, message="failed", headers=None, **fields):
    return Raw({"error": {"message": message, **fields}}, status, headers or {})


def sse(*events, cut=False):
    """A stream of events; bytes, numbers and Events go into the body as they are."""

    def frame(event):
        if isinstance(event, dict):
            name = f"event: {event['type']}\n" if "type" in event else ""
            return f"{name}data: {json.dumps(event)}\n\n".encode()
        return f"data: {event}\n\n".encode() if isinstance(event, str) else event

    return Raw([frame(event) for event in events], content_type="text/event-stream", cut=cut)


class FakeServer(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/v1"
        self.requests = []
        self.replies = deque()
        self.default = error(418, "the script has run out")
        self.closed = threading.Event()
        self.hung_up = threading.Event()
        """Set when a client leaves in the middle of a reply."""

    def script(self, *replies):
        self.replies.extend(replies)

    def always(self, reply):
        self.default = reply

    def url_for(self, name):
        return self.origin if name.startswith("anthropic") else self.url

    @property
    def bodies(self):
        return [request.body for request in self.requests]

    def close_request(self, request):
        super().close_request(request)
        self.closed.set()

    def handle_error(self, request, client_address):
        pass

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _record(self, body):
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.path, headers, body, self.client_address[1])
        self.server.requests.append(request)
        return request

    def do_CONNECT(self):
        """Act as a proxy, to loopback ports only."""
        self._record({})
        if self.server.replies:
            return self._send(self.server.replies.popleft())
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.connection, self.connection: far}
            while ready := select.select(list(other), [], [], 5)[0]:
                if not (data := ready[0].recv(65536)):
                    break
                other[ready[0]].sendall(data)
        self.close_connection = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        request = self._record(body)
        reply = self.server.default
        with suppress(IndexError):
            reply = self.server.replies.popleft()
        if callable(reply):
            reply = reply(request)
        if not isinstance(reply, Raw | Exact):
            whole, events = fake_wires.render(self.path, reply)
            reply = sse(*events) if body.get("stream") else Raw(whole)
        try:
            self._send(reply)
        except OSError:
            self.server.hung_up.set()
            self.close_connection = True

    def _send(self, reply):
        if isinstance(reply, Exact):
            self.close_connection = reply.closes
            return self._write(reply.pieces, lambda piece: piece)
        self.send_response(reply.status)
        for name, value in {"content-type": reply.content_type, **reply.headers}.items():
            self.send_header(name, value)
        body, self.close_connection = reply.body, reply.cut
        if not isinstance(body, list):
            body = json.dumps(body) if isinstance(body, dict) else body
            body = body.encode() if isinstance(body, str) else body
            self.send_header("content-length", len(body) + reply.cut)
            self.end_headers()
            self.wfile.write(body)
            return
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        self._write(body, lambda piece: b"%x\r\n%b\r\n" % (len(piece), piece))
        if not reply.cut:
            self.wfile.write(b"0\r\n\r\n")

    def _write(self, pieces, frame):
        for piece in pieces:
            if isinstance(piece, threading.Event):
                piece.wait(30)
            elif callable(piece):
                piece()
            elif not isinstance(piece, bytes):
                time.sleep(piece)
            elif piece:
                self.wfile.write(frame(piece))

    def log_message(self, *arguments):
        pass
