"""Scripted models for testing programs that use Shapecall. They need no network and no key.

Only the connection is replaced: decoding, correction, tools and streaming all run for real.
"""

import json
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

from shapecall.many import ManyOptions
from shapecall.model import AsyncModel, Model, _Base
from shapecall.transport.endpoint import Endpoint
from shapecall.transport.http.connection import Connection
from shapecall.transport.http.pool import Pool
from shapecall.transport.http.response import Response
from shapecall.transport.steps import Steps

__all__ = ["AsyncScriptedModel", "Call", "Reply", "Request", "ScriptedModel"]

_PIECE_LENGTH = 8


@dataclass(frozen=True)
class Call:
    """A tool call for the model to make."""

    name: str
    arguments: Mapping[str, Any] | str = field(default_factory=dict)


@dataclass(frozen=True)
class Reply:
    """A turn that is more than one text, value or call."""

    text: str = ""
    calls: Iterable[Call] = ()
    truncated: bool = False
    refused: bool = False


@dataclass(frozen=True)
class Request:
    """What the model was asked, in the terms of Chat Completions."""

    body: dict[str, Any]

    @property
    def messages(self) -> list[dict[str, Any]]:
        return list(self.body["messages"])

    @property
    def last(self) -> Any:
        """The content of the newest message."""
        return self.messages[-1]["content"]

    @property
    def tools(self) -> list[str]:
        return [tool["function"]["name"] for tool in self.body.get("tools", ())]


class _Scripted(_Base):
    def __init__(self, replies: Any, **settings: Any) -> None:
        """A list of replies, or just one. Each is text, a value (sent as JSON), a `Call` or a list
        of them, a `Reply`, an exception to raise, or a function from the `Request` to one of those.
        """
        is_one = isinstance(replies, str | Mapping | BaseModel) or not isinstance(replies, Iterable)
        self.replies: deque[Any] = deque([replies] if is_one else replies)
        self.requests: list[Request] = []
        super().__init__("openai-chat:scripted", base_url="http://scripted.invalid", **settings)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (list(self.replies),), self.__getstate__()

    def _open(self) -> Pool:
        super()._open()
        return _ScriptedPool(self._respond)

    def _many(self, shape: Any, inputs: Any, ordered: bool, options: ManyOptions) -> Any:
        # Inputs that raced for the script would get each other's replies.
        return super()._many(shape, inputs, ordered, options | {"concurrency": 1})  # type: ignore[misc]

    def _respond(self, body: bytes) -> Steps[list[bytes]]:
        self.requests.append(request := Request(json.loads(body)))
        if not self.replies:
            raise AssertionError(f"The script has no reply for request {len(self.requests)}.")
        reply = self.replies.popleft()
        if callable(write := reply):
            reply = yield lambda io: io.call(lambda: write(request))
        if isinstance(reply, BaseException):
            raise reply
        return _events(_as_reply(reply), len(body))


class ScriptedModel(_Scripted, Model):
    """A `Model` that gives the scripted replies in turn, and keeps its `requests`."""


class AsyncScriptedModel(_Scripted, AsyncModel):
    """The same as an `AsyncModel`."""


class _ScriptedPool(Pool):
    def __init__(self, respond: Callable[[bytes], Steps[list[bytes]]]) -> None:
        self._respond = respond

    def post(self, endpoint: Endpoint, body: bytes, deadline: float) -> Steps[Connection]:
        return _Playback((yield from self._respond(body)))

    def close(self) -> None:
        pass


class _Playback(Connection):
    def __init__(self, events: list[bytes]) -> None:
        self._events = iter(events)
        self.response = Response()
        self.response.feed(b"HTTP/1.0 200 OK\r\ncontent-type: text/event-stream\r\n\r\n")

    def receive(self, deadline: float) -> Steps[None]:
        yield from ()
        self.response.feed(next(self._events, b""))

    def close(self) -> None:
        pass


def _as_reply(entry: Any) -> Reply:
    parts = entry if isinstance(entry, list | tuple) else [entry]
    if parts and all(isinstance(part, Call) for part in parts):
        return Reply(calls=parts)
    return entry if isinstance(entry, Reply) else Reply(_text(entry))


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return to_json(value, by_alias=True, round_trip=True).decode()


def _events(reply: Reply, request_size: int) -> list[bytes]:
    text, key = reply.text, "refusal" if reply.refused else "content"
    deltas: list[dict[str, Any]] = [
        {key: text[at : at + _PIECE_LENGTH]} for at in range(0, len(text), _PIECE_LENGTH)
    ]
    for index, call in enumerate(reply.calls):
        function = {"name": call.name, "arguments": _text(call.arguments)}
        deltas.append({"tool_calls": [{"index": index, "function": function}]})
    finish = "length" if reply.truncated else "content_filter" if reply.refused else "stop"
    usage = {"prompt_tokens": request_size // 4, "completion_tokens": len(deltas)}
    chunks = [
        *({"choices": [{"delta": delta}]} for delta in deltas),
        {"choices": [{"finish_reason": finish}], "usage": usage},
    ]
    return [b"data: %b\n\n" % to_json(chunk) for chunk in chunks]
