"""A bare socket, the HTTP parser and pydantic, with a request that was built in advance."""

import socket

from httptools import HttpResponseParser
from pydantic_core import from_json, to_json
from workload import PROMPT, Invoice

PATHS = {"openai-chat": "/chat/completions", "openai-responses": "/responses"}
BODY = to_json({"model": "test", "messages": [{"role": "user", "content": PROMPT}]})


def prepare(wire, url):
    _, _, address, path = (url + PATHS.get(wire, "/v1/messages")).split("/", 3)
    head = f"POST /{path} HTTP/1.1\r\nhost: {address}\r\ncontent-length: {len(BODY)}\r\n\r\n"
    return address.split(":"), head.encode() + BODY


class Reader:
    """The stand-in's small replies arrive in one piece."""

    def __init__(self):
        self.bodies = []
        self.on_body = self.bodies.append
        self.parser = HttpResponseParser(self)

    def read(self, data):
        self.parser.feed_data(data)
        body = from_json(self.bodies.pop())
        if choices := body.get("choices"):
            return Invoice.model_validate_json(choices[0]["message"]["content"])
        message = body.get("output", [body])[0]
        return Invoice.model_validate_json(message["content"][0]["text"])


def typed(wire, url, variant):
    address, request = prepare(wire, url)
    connection, reader = socket.create_connection(address), Reader()

    def call():
        connection.sendall(request)
        return reader.read(connection.recv(2**16))

    return call


def concurrent(wire, url, variant):
    import asyncio

    (address, request), loop = prepare(wire, url), asyncio.get_running_loop()
    reader, idle = Reader(), []

    async def call():
        if not (connection := idle and idle.pop()):
            connection = socket.socket()
            connection.setblocking(False)
            await loop.sock_connect(connection, (address[0], int(address[1])))
        await loop.sock_sendall(connection, request)
        data = await loop.sock_recv(connection, 2**16)
        idle.append(connection)
        return reader.read(data)

    return call
