"""Anthropic Messages. Thinking blocks go back exactly as they came, and in their places."""

from collections.abc import Sequence

from shapecall import jsontext
from shapecall.files import Image
from shapecall.messages import Message, Part
from shapecall.usage import Usage
from shapecall.wires import base
from shapecall.wires.base import Ask, Json, Offer, RawCall, Reply, Stop
from shapecall.wires.failures import Failure, failure_in
from shapecall.wires.providers import Provider

API_VERSION = "2026-10-21"
"""This version refuses every sampling field."""
DEFAULT_MAX_TOKENS = 16_000

_STOPS: dict[str, Stop] = {
    "end_turn": "done",
    "tool_use": "done",
    "stop_sequence": "done",
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "pause_turn": "paused",
    "refusal": "refused",
    "schema_enforcement_failed": "discarded",
}
_DELTA_FIELDS = {
    "text_delta": "text",
    "input_json_delta": "partial_json",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
}


def envelope(ask: Ask, provider: Provider) -> Json:
    body: Json = {
        "model": ask.model,
        "max_tokens": ask.max_tokens or DEFAULT_MAX_TOKENS,
        "system": ask.system or None,
        "messages": [],
        "stream": ask.stream or None,
        "tools": [tool.fields("input_schema") for tool in ask.tools] or None,
    }
    if len(ask.tools) > ask.must_call:  # a loop, in which each turn resends the one before
        body["cache_control"] = {"type": "ephemeral"}
    if ask.must_call:
        named = {"type": "tool", "name": ask.tools[0].name}
        body["tool_choice"] = named if len(ask.tools) == 1 else {"type": "any"}
    if isinstance(ask.format, Offer):
        body["output_config"] = {"format": {"type": "json_schema", "schema": ask.format.schema}}
    return base.without_unset(body)


def items(messages: Sequence[Message], provider: Provider) -> list[Json]:
    """Results, and any text after them, share one user turn."""
    turns: list[Json] = []
    for message in messages:
        if message.role == "assistant":
            turns.append({"role": "assistant", "content": _assistant(message, provider)})
            continue
        if not turns or turns[-1]["role"] != "user":
            turns.append({"role": "user", "content": []})
        if message.role == "tool":
            result = {
                "type": "tool_result",
                "tool_use_id": base.wire_id(message.call_id, provider),
                "content": message.text,
                "is_error": message.is_error,
            }
            turns[-1]["content"].append(result)
        else:
            content = message.content
            turns[-1]["content"] += map(_part, [content] if isinstance(content, str) else content)
    return turns


def _part(part: Part) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part if part.strip() else base.EMPTY}
    source = {"type": "url", "url": part.url}
    if not part.is_remote:
        media_type, _, data = part.url.removeprefix("data:").partition(";base64,")
        source = {"type": "base64", "media_type": media_type, "data": data}
    return {"type": "image" if isinstance(part, Image) else "document", "source": source}


def _assistant(message: Message, provider: Provider) -> list[Json]:
    calls = [
        {
            "type": "tool_use",
            "id": base.wire_id(call.id, provider),
            "name": base.wire_name(call.name),
            "input": call.arguments,
        }
        for call in message.calls
    ]
    if own := base.own_parts(message, provider):
        return base.with_calls(own, calls)
    return calls if calls and not message.text.strip() else [_part(message.text), *calls]


def read(body: Json, data: bytes) -> Reply:
    if body.get("error") or body.get("type") == "error":
        raise failure_in(body)
    body["content"] = body["content"] or []  # Ollama's empty reply has null
    calls, verbatim = [], base.Verbatim(data, "input")
    for block in body["content"]:
        if block["type"] == "tool_use":
            arguments = verbatim.text_of(block.get("input"))
            calls.append(RawCall(block.get("id") or "", block["name"], [arguments]))
    return _reply(body, calls)


def _reply(body: Json, calls: list[RawCall]) -> Reply:
    blocks, reason = body["content"], body.get("stop_reason")
    if reason not in _STOPS:  # nothing says that such a reply is whole
        raise Failure(f"the reply has an unknown stop reason: {reason}", 200, reason is None)
    texts = [block["text"] for block in blocks if block["type"] == "text"]
    has_opaque_parts = len(blocks) > len(texts) + len(calls)
    reply = Reply("".join(texts), calls, _usage(body.get("usage") or {}), _STOPS[reason])
    if reply.stop != "done":
        details = body.get("stop_details") or {}
        reply.reason = str(details.get("explanation") or details.get("category") or reason)
    if reply.stop == "discarded":
        reply.calls = []
    if has_opaque_parts:
        reply.native = [
            block for block in blocks if block["type"] != "text" or block["text"].strip()
        ]
    return reply


def _usage(usage: Json) -> Usage:
    read = int(usage.get("cache_read_input_tokens") or 0)
    written = int(usage.get("cache_creation_input_tokens") or 0)
    fresh = int(usage.get("input_tokens") or 0)
    return Usage(fresh + read + written, int(usage.get("output_tokens") or 0), read, written)


class Fold(base.Fold):
    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {"usage": {}}
        self._blocks: dict[int, tuple[Json, dict[str, list[str]]]] = {}

    def feed(self, event: Json, data: bytes) -> None:
        kind = event.get("type")
        if kind == "content_block_delta":
            delta = event["delta"]
            block, fields = self._blocks[event["index"]]
            if field := _DELTA_FIELDS.get(delta["type"]):
                fields.setdefault(field, []).append(piece := base.text(delta[field]))
                if field == "text":
                    self.text.append(piece)
            elif delta["type"] == "citations_delta":
                block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        elif kind == "content_block_start":
            self._open(event["index"], event["content_block"], data)
        elif kind in ("message_start", "message_delta"):
            news = event["message" if kind == "message_start" else "delta"]
            usage = news.pop("usage", None) or event.get("usage") or {}
            self._message |= base.without_unset(news)
            self._message["usage"] |= base.without_unset(usage)
        elif kind == "message_stop":
            self.complete = self.ended = True
        elif kind == "error" or event.get("error"):
            raise failure_in(event)

    def _open(self, index: int, block: Json, data: bytes) -> None:
        pieces: list[str] = []
        self._blocks[index] = (block, {"partial_json": pieces})
        if block["type"] == "tool_use":
            if block.get("input"):  # from a server that sends the call whole
                pieces.append(base.Verbatim(data, "input").text_of(block["input"]))
            self.calls.append(RawCall(block.get("id") or "", block["name"], pieces))
        elif block["type"] == "text" and block.get("text"):
            self.text.append(base.text(block["text"]))

    def reply(self) -> Reply:
        for block, fields in self._blocks.values():
            if arguments := "".join(fields.pop("partial_json")):
                block["input"] = jsontext.load_object(arguments) or {}
            for field, pieces in fields.items():
                block[field] = (block.get(field) or "") + "".join(pieces)
        self._message["content"] = [block for block, _ in self._blocks.values()]
        return _reply(self._message, self.calls)


WIRE = base.Wire(
    "/v1/messages", {"anthropic-version": API_VERSION}, "messages", envelope, items, read, Fold
)
