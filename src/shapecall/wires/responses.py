"""OpenAI Responses. Nothing is stored on the server, so reasoning is replayed from the history."""

from collections.abc import Sequence

from shapecall.files import Image
from shapecall.messages import Message, Part
from shapecall.usage import Usage
from shapecall.wires import base
from shapecall.wires.base import Ask, Json, Offer, RawCall, Reply
from shapecall.wires.failures import Failure, failure_in
from shapecall.wires.providers import Provider

_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.done")


def envelope(ask: Ask, provider: Provider) -> Json:
    body: Json = {
        "model": ask.model,
        # Not `instructions`: some models put those last and never cache them.
        "input": [{"role": "system", "content": ask.system}] if ask.system else [],
        "store": False,
        "max_output_tokens": ask.max_tokens,
        "temperature": ask.temperature,
        "stream": ask.stream or None,
        "tools": [_offer(tool, "function", "parameters") for tool in ask.tools] or None,
    }
    if ask.must_call:
        named = {"type": "function", "name": ask.tools[0].name}
        body["tool_choice"] = named if len(ask.tools) == 1 else "required"
    if isinstance(ask.format, Offer):
        body["text"] = {"format": _offer(ask.format, "json_schema", "schema")}
    elif ask.format:
        body["text"] = {"format": {"type": "json_object"}}
    return base.without_unset(body)


def _offer(offer: Offer, kind: str, schema_field: str) -> Json:
    # Without `strict` the server would make optional fields required on its own.
    return {"type": kind, **offer.fields(schema_field), "strict": offer.strict}


def items(messages: Sequence[Message], provider: Provider) -> list[Json]:
    sent: list[Json] = []
    for message in messages:
        content = message.content
        if message.role == "assistant":
            sent += _assistant(message, provider)
        elif message.role == "tool":
            call_id = base.wire_id(message.call_id, provider)
            sent.append(
                {"type": "function_call_output", "call_id": call_id, "output": message.text}
            )
        else:
            parts = content if isinstance(content, str) else [_part(part) for part in content]
            sent.append({"role": "user", "content": parts})
    return sent


def _part(part: Part) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if isinstance(part, Image):
        return {"type": "input_image", "image_url": part.url, "detail": "auto"}
    if part.is_remote:
        return {"type": "input_file", "file_url": part.url}
    return {"type": "input_file", "filename": part.name or "file.pdf", "file_data": part.url}


def _assistant(message: Message, provider: Provider) -> list[Json]:
    calls = [
        {
            "type": "function_call",
            "call_id": base.wire_id(call.id, provider),
            "name": base.wire_name(call.name),
            "arguments": base.arguments_text(call),
        }
        for call in message.calls
    ]
    if own := base.own_parts(message, provider):
        return base.with_calls(own, calls)
    if calls and not message.text:
        return calls
    return [{"type": "message", "role": "assistant", "content": message.text or base.EMPTY}, *calls]


def read(body: Json, data: bytes) -> Reply:
    if body.get("error"):
        raise failure_in(body)
    status = body.get("status") or "completed"
    if status not in ("completed", "incomplete"):
        raise Failure(f"the response is {status}", 200)
    answer: list[str] = []
    commentary: list[str] = []
    refusal: list[str] = []
    calls: list[RawCall] = []
    written = base.Verbatim(data, "arguments").text_of
    for item in body["output"]:
        if item["type"] == "function_call":
            arguments = written(item.get("arguments"))
            calls.append(RawCall(item.get("call_id") or "", item["name"], [arguments]))
        elif item["type"] == "message":
            for part in item["content"]:
                if part["type"] == "refusal":
                    refusal.append(part["refusal"])
                elif part["type"] in ("output_text", "text"):
                    (commentary if item.get("phase") == "commentary" else answer).append(
                        part["text"]
                    )
        if item.get("status") == "incomplete" and item["type"] != "reasoning":
            status = "incomplete"

    reply = Reply("".join(answer or commentary), calls, _usage(body.get("usage") or {}))
    reply.native = _replayable(body["output"])
    if refusal:
        reply.stop, reply.reason = "refused", "".join(refusal)
    elif status == "incomplete":
        reply.reason = str((body.get("incomplete_details") or {}).get("reason") or status)
        reply.stop = "refused" if reply.reason == "content_filter" else "truncated"
    elif commentary and not answer and not calls:
        reply.stop = "paused"  # remarks along the way are not the answer
    return reply


def _replayable(output: list[Json]) -> list[Json]:
    """The items, less any reasoning that the server would have to look up, or would refuse."""
    kept = [
        item
        for item in output
        if item["type"] != "reasoning" or item.get("encrypted_content") or item.get("content")
    ]
    while kept and kept[-1]["type"] == "reasoning":
        kept.pop()
    if len(kept) == len(output):
        return output
    # An id ties an item to the reasoning before it.
    tied = ("message", "function_call")
    return [
        base.without_unset(item | {"id": None}) if item["type"] in tied else item for item in kept
    ]


def _usage(usage: Json) -> Usage:
    details = usage.get("input_tokens_details")
    return Usage(
        base.count(usage, "input_tokens"),
        base.count(usage, "output_tokens"),
        base.count(details, "cached_tokens"),
        base.count(details, "cache_write_tokens"),
    )


class Fold(base.Fold):
    """Deltas are only previews: the last event holds the whole response."""

    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []
        self._calls: dict[int | None, RawCall] = {}
        self._is_commentary = False
        self._response: tuple[Json, bytes] = ({}, b"")

    def feed(self, event: Json, data: bytes) -> None:
        kind = event.get("type")
        if kind == "response.output_text.delta":
            if not self._is_commentary:
                self.text.append(base.text(event["delta"]))
        elif kind == "response.function_call_arguments.delta":
            if call := self._calls.get(event.get("output_index")):
                call.pieces.append(base.text(event["delta"]))
        elif kind == "response.output_item.added":
            item = event["item"]
            self._is_commentary = item.get("phase") == "commentary"
            if item["type"] == "function_call":
                self.calls.append(RawCall(name=item.get("name") or ""))
                self._calls[event.get("output_index")] = self.calls[-1]
        elif kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in _ENDINGS:
            response = event["response"]
            if kind in ("response.incomplete", "response.failed"):
                response["status"] = kind.removeprefix("response.")
            if len(self._items) >= len(response.get("output") or ()):
                response["output"] = self._items
            self._response = (response, data)
            self.complete = self.ended = True
        elif kind == "error" or event.get("error"):
            raise failure_in(event)

    def reply(self) -> Reply:
        reply = read(*self._response)
        reply.text = reply.text or "".join(self.text)  # some servers do not repeat it
        return reply


WIRE = base.Wire("/responses", {}, "input", envelope, items, read, Fold)
