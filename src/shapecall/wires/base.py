"""What every wire is given and gives back, and the few things that they all do alike."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from shapecall import jsontext
from shapecall.messages import Message, ToolCall
from shapecall.patterns import pattern
from shapecall.usage import Usage
from shapecall.wires.providers import Provider

Json = dict[str, Any]
Stop = Literal["done", "truncated", "refused", "paused", "malformed", "discarded"]
"""The last two mean that the server found the output invalid; a discarded turn is not replayed."""

EMPTY = "(empty)"
"""Sent for a turn with no content, which some providers refuse."""


class Offer(NamedTuple):
    """A named schema: a tool, or a response format."""

    name: str
    schema: Json
    description: str = ""
    strict: bool = False

    def fields(self, schema_field: str) -> Json:
        about = {"description": self.description} if self.description else {}
        return {"name": self.name, **about, schema_field: self.schema}


class Ask(NamedTuple):
    """Everything in a request but the conversation."""

    model: str
    system: str
    tools: Sequence[Offer]
    must_call: bool
    format: Offer | Literal["json_object"] | None
    stream: bool
    max_tokens: int | None
    temperature: float | None


@dataclass(slots=True, eq=False, repr=False)
class RawCall:
    """A call as it comes off the wire: the id may be missing or taken, the arguments anything."""

    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)


@dataclass(slots=True, eq=False, repr=False)
class Reply:
    """One turn of the model, whichever wire it came on."""

    text: str
    calls: list[RawCall]
    usage: Usage
    stop: Stop = "done"
    reason: str = ""
    """The provider's words for a stop other than `done`."""
    native: Any = None

    def checked(self) -> "Reply":
        for call in self.calls:
            call.id, call.name = str(call.id), text(call.name)
        return self


class Fold:
    """Gathers a stream's events into the reply that the same request would give unstreamed."""

    def __init__(self) -> None:
        self.text: list[str] = []
        self.calls: list[RawCall] = []
        self.complete = False
        """The model has said all it will, though usage may follow."""
        self.ended = False
        """No more events will follow."""

    def feed(self, event: Json, data: bytes) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """Take note of the `[DONE]` marker."""
        self.ended = True

    def reply(self) -> Reply:
        raise NotImplementedError


class Wire(NamedTuple):
    path: str
    headers: dict[str, str]
    conversation_field: str
    envelope: Callable[[Ask, Provider], Json]
    """The request without the conversation; its field holds any items that lead it."""
    items: Callable[[Sequence[Message], Provider], list[Json]]
    read: Callable[[Json, bytes], Reply]
    fold: Callable[[], Fold]


def origin_of(provider: Provider) -> str:
    return f"{provider.name}/{provider.wire}"


def own_parts(message: Message, provider: Provider) -> Any:
    """The turn's opaque parts, if it was this provider that made them."""
    native = message.native
    return native.data if native and native.origin == origin_of(provider) else None


def with_calls(own: list[Json], calls: list[Json]) -> list[Json]:
    """A turn's own parts, with its calls as the history has them: ids may have been mended."""
    remaining = iter(calls)
    kind = calls[0]["type"] if calls else None
    return [part | next(remaining, {}) if part["type"] == kind else part for part in own]


def arguments_text(call: ToolCall) -> str:
    """Arguments to replay: always a valid object, since some servers parse them."""
    if jsontext.load_object(call.raw) is not None:
        return call.raw
    return jsontext.dump(call.arguments).decode()


def wire_id(call_id: str, provider: Provider) -> str:
    """A call id that this provider accepts, whichever provider made it."""
    if (_SHORT_ID if provider.short_call_ids else _PLAIN_ID).fullmatch(call_id):
        return call_id
    from hashlib import sha256

    return sha256(call_id.encode()).hexdigest()[:9]


@lru_cache(maxsize=1024)
def wire_name(name: str) -> str:
    """A made-up name such as `functions.add` is refused when the call is replayed."""
    return _NOT_IN_A_NAME.sub("_", name)[:64]


_NOT_IN_A_NAME = pattern(r"[^a-zA-Z0-9_-]")
_SHORT_ID = pattern(r"[a-zA-Z0-9]{9}")
_PLAIN_ID = pattern(r"[a-zA-Z0-9_-]{1,40}")


class Verbatim:
    """Looks up how calls' arguments were written in a body. They must be asked for in order.

    Parsing arguments with the body would round their decimals and hide duplicate keys.
    """

    def __init__(self, data: bytes, key: str) -> None:
        self._data, self._key, self._text, self._end = data, _KEYS[key], "", 0

    def text_of(self, arguments: Any) -> str:
        if isinstance(arguments, str) or arguments is None:
            return arguments or ""
        text = self._text = self._text or self._data.decode()
        while match := self._key.search(text, self._end):
            parsed, self._end = _scan(text, match.end())
            if parsed == arguments:
                return text[match.end() : self._end]
        self._end = len(text)
        return jsontext.dump(arguments).decode()


_KEYS = {key: pattern(rf'"{key}"\s*:\s*(?=\{{)') for key in ("arguments", "input")}
_scan = json.JSONDecoder().raw_decode


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError("expected text")
    return value


def count(usage: Json | None, key: str) -> int:
    return int(usage.get(key) or 0) if usage else 0


def without_unset(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
