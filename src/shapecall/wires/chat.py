"""OpenAI Chat Completions, and the many servers that imitate it."""

import re
from collections.abc import Sequence
from typing import Any

from shapecall.errors import UsageError
from shapecall.files import Image
from shapecall.messages import Message, Part
from shapecall.usage import Usage
from shapecall.wires import base
from shapecall.wires.base import Ask, Json, Offer, RawCall, Reply, Stop
from shapecall.wires.chat_calls import CallAssembler
from shapecall.wires.failures import Failure, failure_in
from shapecall.wires.providers import Provider

# Each server has its own words, so a finish reason is known by a part.
_STOPS: dict[Stop, str] = {
    "truncated": r"length|max_|limit|exceeded",
    "refused": r"filter|refus|safety|sensitive|recitation|prohibited|block|guardrail",
    "malformed": r"malformed",
}
_BROKEN_OFF = r"error|abort|cancel|interrupt|timeout|insufficient"
_REPLAYED = ("reasoning_content", "reasoning_details", "extra_content")


def envelope(ask: Ask, provider: Provider) -> Json:
    body: Json = {
        "model": ask.model,
        "messages": [{"role": "system", "content": ask.system}] if ask.system else [],
        provider.limit_field: ask.max_tokens,
        "temperature": ask.temperature,
    }
    if ask.tools:
        body["tools"] = [
            {"type": "function", "function": _offer(tool, "parameters")} for tool in ask.tools
        ]
    if ask.must_call:
        named = {"type": "function", "function": {"name": ask.tools[0].name}}
        only = len(ask.tools) == 1 and provider.names_forced_tool
        body["tool_choice"] = named if only else "required"
    if isinstance(ask.format, Offer):
        schema = _offer(ask.format, "schema")
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    elif ask.format:
        body["response_format"] = {"type": "json_object"}
    if ask.stream and (provider.streams_formats or not ask.format):
        body["stream"] = True
        body["stream_options"] = {"include_usage": True} if provider.stream_usage else None
    return base.without_unset(body)


def _offer(offer: Offer, schema_field: str) -> Json:
    return offer.fields(schema_field) | ({"strict": True} if offer.strict else {})


def items(messages: Sequence[Message], provider: Provider) -> list[Json]:
    sent: list[Json] = []
    for message in messages:
        content = message.content
        if message.role == "assistant":
            sent.append(_assistant(message, provider))
        elif message.role == "tool":
            call_id = base.wire_id(message.call_id, provider)
            sent.append({"role": "tool", "tool_call_id": call_id, "content": message.text})
        else:
            if not provider.user_after_tool and sent and sent[-1]["role"] == "tool":
                sent.append({"role": "assistant", "content": "OK."})
            parts = content if isinstance(content, str) else [_part(part) for part in content]
            sent.append({"role": "user", "content": parts})
    return sent


def _part(part: Part) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if isinstance(part, Image):
        return {"type": "image_url", "image_url": {"url": part.url}}
    if part.is_remote:
        raise UsageError("Chat Completions takes no PDF by URL; pass the file or its bytes.")
    return {"type": "file", "file": {"filename": part.name or "file.pdf", "file_data": part.url}}


def _assistant(message: Message, provider: Provider) -> Json:
    own = base.own_parts(message, provider) or {}
    item: Json = {"role": "assistant", "content": message.text or base.EMPTY}
    if message.calls:
        calls: list[Json] = [
            {
                "id": base.wire_id(call.id, provider),
                "type": "function",
                "function": {
                    "name": base.wire_name(call.name),
                    "arguments": base.arguments_text(call),
                },
            }
            for call in message.calls
        ]
        item.update(content=message.text or None, tool_calls=calls)
        if provider.replays_reasoning:
            item["reasoning_content"] = ""
        if provider.call_signature:
            calls[0]["extra_content"] = {"google": {"thought_signature": provider.call_signature}}
        for call, extra in zip(calls, own.get("call_extras", ()), strict=False):
            if extra:
                call["extra_content"] = extra
    if own:
        item.update((key, own[key]) for key in _REPLAYED if key in own)
    return item


def read(body: Json, data: bytes) -> Reply:
    if body.get("error") or body.get("object") == "error":
        raise failure_in(body)
    if not body.get("choices"):
        raise Failure("the reply has no choices", 200)
    choice = body["choices"][0]
    if choice.get("error"):
        raise failure_in(choice)
    message = choice["message"]
    calls: list[RawCall] = []
    own = {key: message[key] for key in _REPLAYED if message.get(key)}
    if entries := message.get("tool_calls") or _legacy_call(message):
        written = base.Verbatim(data, "arguments").text_of
        for entry in entries:
            function = entry["function"]
            arguments = written(function.get("arguments"))
            calls.append(RawCall(entry.get("id") or "", function.get("name") or "", [arguments]))
        if any(extras := [entry.get("extra_content") for entry in entries]):
            own["call_extras"] = extras
    content = message.get("content")
    refusal = message.get("refusal") or (isinstance(content, list) and _text(content, "refusal"))
    reply = Reply(_text(content), calls, _usage(body), native=own)
    return _stopped(reply, choice.get("finish_reason"), refusal or None)


def _legacy_call(message: Json) -> list[Json]:
    function = message.get("function_call")
    return [{"function": function}] if function and any(function.values()) else []


def _text(content: Any, kind: str = "text") -> str:
    if isinstance(content, str):
        return content
    parts = () if content is None else content
    return "".join(part[kind] for part in parts if part.get("type", "text") == kind)


def _usage(body: Json) -> Usage:
    usage = body.get("usage") or {}
    details = usage.get("prompt_tokens_details")
    read = base.count(usage, "prompt_tokens")
    # Gemini counts thinking in the total alone.
    wrote = max(base.count(usage, "completion_tokens"), base.count(usage, "total_tokens") - read)
    if not details:
        return Usage(read, wrote)
    cached = base.count(details, "cached_tokens")
    return Usage(read, wrote, cached, base.count(details, "cache_write_tokens"))


def _stopped(reply: Reply, finish_reason: str | None, refusal: str | None) -> Reply:
    reason = (finish_reason or "stop").lower()
    if refusal:
        reply.stop, reply.reason = "refused", str(refusal)
    elif reason in ("tool_calls", "function_call"):
        if not reply.calls:
            reply.stop, reply.reason = "malformed", "the tool call did not arrive; make it again"
    elif reason != "stop":
        if re.search(_BROKEN_OFF, reason):
            raise Failure(f"the server broke off its reply ({reason})", 200)
        for stop, words in _STOPS.items():
            if re.search(words, reason):
                reply.stop, reply.reason = stop, reason
    return reply


class Fold(base.Fold):
    def __init__(self) -> None:
        super().__init__()
        self._finish_reason = ""
        self._usage: Json = {}
        self._refusal: list[str] = []
        self._reasoning: list[str] = []
        self._details: list[Json] = []
        self._own: Json = {}
        self._assembler = CallAssembler(self.calls)

    def feed(self, event: Json, data: bytes) -> None:
        if event.get("error") or event.get("object") == "error":
            raise failure_in(event)
        if event.get("usage"):
            self._usage = event
        elif "x_groq" in event and (event["x_groq"] or {}).get("usage"):
            self._usage = event["x_groq"]
        if not (choices := event.get("choices")):
            return
        choice = choices[0]
        if choice.get("index"):
            return
        if choice.get("error"):
            raise failure_in(choice)
        if delta := choice.get("delta"):
            if content := delta.get("content"):
                self.text.append(_text(content))
            if not content or len(delta) > 1:
                self._feed_rest(delta, data)
        if reason := choice.get("finish_reason"):
            # A later "stop", sent with the usage, must not hide an earlier "length".
            if not self.complete or reason != "stop":
                self._finish_reason = reason
            self.complete = True

    def _feed_rest(self, delta: Json, data: bytes) -> None:
        if entries := delta.get("tool_calls") or _legacy_call(delta):
            written = base.Verbatim(data, "arguments").text_of
            for entry in entries:
                function = entry.get("function") or {}
                arguments = written(function.get("arguments"))
                self._assembler.feed(entry, function.get("name") or "", arguments)
        if refusal := delta.get("refusal"):
            self._refusal.append(refusal)
        if reasoning := delta.get("reasoning_content"):
            self._reasoning.append(reasoning)
        if details := delta.get("reasoning_details"):
            self._details += details
        if extra := delta.get("extra_content"):
            self._own["extra_content"] = extra

    def close(self) -> None:
        super().close()
        self.complete = self.complete or bool(self.text or self.calls or self._refusal)

    def reply(self) -> Reply:
        own = self._own
        if self._reasoning:
            own["reasoning_content"] = "".join(self._reasoning)
        if self._details:
            own["reasoning_details"] = _joined_details(self._details)
        if extras := self._assembler.extras:
            own["call_extras"] = [extras.get(at) for at in range(len(self.calls))]
        reply = Reply("".join(self.text), self.calls, _usage(self._usage), native=own)
        return _stopped(reply, self._finish_reason, "".join(self._refusal))


def _joined_details(fragments: list[Json]) -> list[Json]:
    """OpenRouter streams each reasoning block in fragments, but takes it back whole."""
    blocks: list[tuple[Json, list[str]]] = []
    for fragment in fragments:
        same = blocks and all(blocks[-1][0].get(k) == fragment.get(k) for k in ("type", "index"))
        if not same or "data" in fragment:
            blocks.append(({}, []))
        block, pieces = blocks[-1]
        block.update((key, value) for key, value in fragment.items() if value or key not in block)
        pieces.append(fragment.get("text") or fragment.get("summary") or "")
    for block, pieces in blocks:
        block.update((key, "".join(pieces)) for key in ("text", "summary") if key in block)
    return [block for block, _ in blocks]


WIRE = base.Wire("/chat/completions", {}, "messages", envelope, items, read, Fold)
