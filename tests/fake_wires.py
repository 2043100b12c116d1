"""One scripted reply, written out as each protocol would send it, whole and as events."""

import itertools
import json
from dataclasses import dataclass

_ids = itertools.count(1)


@dataclass
class Say:
    text: str = ""
    calls: tuple = ()
    stop: str = "done"
    """done, truncated or refused."""
    usage: tuple = (10, 5)


def call(name, arguments=None, id=None):
    """One entry of `Say.calls`. Arguments given as text are sent as they are."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    return id or f"call_{next(_ids)}", name, text


def render(path, reply):
    if isinstance(reply, tuple):
        reply = Say(calls=[reply])
    elif not isinstance(reply, Say):
        reply = Say(reply if isinstance(reply, str) else json.dumps(reply))
    wire = {"completions": _chat, "responses": _responses, "messages": _anthropic}
    return wire[path.partition("?")[0].rpartition("/")[2]](reply)


def _pieces(text):
    return [text[at : at + 4] for at in range(0, len(text), 4)]


def chunk(finish_reason=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def _chat(say):
    field = "refusal" if say.stop == "refused" else "content"
    finish = "length" if say.stop == "truncated" else "tool_calls" if say.calls else "stop"
    usage = {"prompt_tokens": say.usage[0], "completion_tokens": say.usage[1]}
    message = {"role": "assistant", field: say.text or None}
    events = [chunk(role="assistant"), *(chunk(**{field: piece}) for piece in _pieces(say.text))]
    for index, (id, name, arguments) in enumerate(say.calls):
        entry = {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
        message.setdefault("tool_calls", []).append(entry)
        events.append(chunk(tool_calls=[{**entry, "index": index, "function": {"name": name}}]))
        for piece in _pieces(arguments):
            events.append(chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}]))
    events += [chunk(finish), {"choices": [], "usage": usage}, "[DONE]"]
    return {"choices": [{"message": message, "finish_reason": finish}], "usage": usage}, events


def _responses(say):
    output, events = [], [{"type": "response.created", "response": {"output": []}}]

    def add(item, opening, kind, text):
        at = {"output_index": len(output)}
        output.append(item)
        events.append({"type": "response.output_item.added", "item": item | opening, **at})
        events.extend({"type": f"response.{kind}.delta", "delta": p, **at} for p in _pieces(text))
        events.append({"type": "response.output_item.done", "item": item, **at})

    if say.text:
        part = {"type": "output_text", "text": say.text, "annotations": []}
        if say.stop == "refused":
            part = {"type": "refusal", "refusal": say.text}
        message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
        add(message | {"content": [part]}, {"content": []}, part["type"], say.text)
    for id, name, arguments in say.calls:
        item = {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name}
        add(
            item | {"arguments": arguments}, {"arguments": ""}, "function_call_arguments", arguments
        )
    usage = {"input_tokens": say.usage[0], "output_tokens": say.usage[1]}
    body = {"status": "completed", "output": output, "usage": usage}
    if say.stop == "truncated":
        body |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    return body, [*events, {"type": f"response.{body['status']}", "response": body}]


def _anthropic(say):
    usage = {"input_tokens": say.usage[0], "output_tokens": say.usage[1]}
    start = {"content": [], "usage": usage | {"output_tokens": 1}}
    blocks, events = [], [{"type": "message_start", "message": start}, {"type": "ping"}]

    def add(written, opening, kind, key, text):
        at = {"index": len(blocks)}
        blocks.append(written)
        events.append({"type": "content_block_start", "content_block": opening, **at})
        for piece in _pieces(text):
            events.append(
                {"type": "content_block_delta", "delta": {"type": kind, key: piece}, **at}
            )
        events.append({"type": "content_block_stop", **at})

    if say.text:
        block = {"type": "text", "text": ""}
        add(json.dumps(block | {"text": say.text}), block, "text_delta", "text", say.text)
    for id, name, arguments in say.calls:
        block = {"type": "tool_use", "id": id, "name": name, "input": {}}
        written = json.dumps(block).removesuffix("{}}") + (arguments or "{}") + "}"
        add(written, block, "input_json_delta", "partial_json", arguments)
    reason = {"truncated": "max_tokens", "refused": "refusal"}.get(say.stop)
    stop = {"stop_reason": reason or ("tool_use" if say.calls else "end_turn")}
    events.append(
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": say.usage[1]}}
    )
    rest = json.dumps({"type": "message", "role": "assistant", "usage": usage, **stop})
    return f'{{"content": [{", ".join(blocks)}], {rest[1:]}', [*events, {"type": "message_stop"}]
