"""A loopback stand-in for a provider, on all three wires. Run as a process; it prints its port.

The first part of a request's path picks the reply:
    /invoice  /slow (after 200 ms)  /loop-N (N turns)  /order-N (N lines)  /paced-N (1 ms an event)
    /echo (the input itself)
"""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import contextmanager
from functools import lru_cache

import workload

USAGE = {"input_tokens": 60, "output_tokens": 30}


@contextmanager
def running(script=__file__):
    # Whatever is timed from here on may cache its bytecode, as an installed package does.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


def url(origin, wire, route):
    return f"{origin}/{route}" + "/v1" * (wire != "anthropic")


def pieces(text):
    return [text[at : at + 4] for at in range(0, len(text), 4)]


def chat(text, tool, id, streamed):
    shell = {"id": "chatcmpl-1", "created": 1800000000, "model": "test"}
    usage = {"prompt_tokens": 60, "completion_tokens": 30, "total_tokens": 90}
    finish = "tool_calls" if tool else "stop"
    call = {"id": id, "type": "function", "function": {"name": tool, "arguments": text}}
    if not streamed:
        said = {"content": None, "tool_calls": [call]} if tool else {"content": text}
        choice = {"index": 0, "message": {"role": "assistant", **said}, "finish_reason": finish}
        return {**shell, "object": "chat.completion", "choices": [choice], "usage": usage}

    def chunk(delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {**shell, "object": "chat.completion.chunk", "choices": [choice]}

    def delta(piece):
        entry = {"index": 0, "function": {"arguments": piece}}
        return {"tool_calls": [entry]} if tool else {"content": piece}

    opening = {"tool_calls": [call | {"index": 0, "function": {"name": tool, "arguments": ""}}]}
    return [
        chunk({"role": "assistant", **(opening if tool else {"content": ""})}),
        *(chunk(delta(piece)) for piece in pieces(text)),
        chunk({}, finish),
        chunk({}) | {"choices": [], "usage": usage},
        "[DONE]",
    ]


def responses(text, tool, id, streamed):
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {"type": "message", "role": "assistant", "content": [part]}
    if tool:
        item = {"type": "function_call", "call_id": id, "name": tool, "arguments": text}
    item |= {"id": f"item_{id}", "status": "completed"}
    details = {
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    body = {"id": "resp_1", "object": "response", "created_at": 1800000000, "model": "test"}
    body |= {
        "status": "completed",
        "output": [item],
        "usage": USAGE | details | {"total_tokens": 90},
    }
    body |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    if not streamed:
        return body
    at = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    kind = "function_call_arguments" if tool else "output_text"
    empty = {"arguments": ""} if tool else {"content": []}
    events = [
        ("created", {"response": body | {"status": "in_progress", "output": [], "usage": None}}),
        ("output_item.added", {"output_index": 0, "item": item | empty}),
        *([] if tool else [("content_part.added", at | {"part": part | {"text": ""}})]),
        *((f"{kind}.delta", at | {"delta": piece, "logprobs": []}) for piece in pieces(text)),
        ("output_item.done", {"output_index": 0, "item": item}),
        ("completed", {"response": body}),
    ]
    return [{"type": f"response.{k}", "sequence_number": n, **e} for n, (k, e) in enumerate(events)]


def messages(text, tool, id, streamed):
    block = {"type": "text", "text": text}
    if tool:
        block = {"type": "tool_use", "id": id, "name": tool, "input": json.loads(text)}
    stop = {"stop_reason": "tool_use" if tool else "end_turn", "stop_sequence": None}
    body = {"id": "msg_1", "type": "message", "role": "assistant", "model": "test", "usage": USAGE}
    if not streamed:
        return body | {"content": [block], **stop}
    kind, key = ("input_json_delta", "partial_json") if tool else ("text_delta", "text")
    opening = block | ({"input": {}} if tool else {"text": ""})
    return [
        {"type": "message_start", "message": body | {"content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": opening},
        *(
            {"type": "content_block_delta", "index": 0, "delta": {"type": kind, key: piece}}
            for piece in pieces(text)
        ),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 30}},
        {"type": "message_stop"},
    ]


def head(status, content_type, framing):
    return f"HTTP/1.1 {status} OK\r\ncontent-type: {content_type}\r\n{framing}\r\n\r\n".encode()


def whole(body, status=200, content_type="application/json", extra=""):
    return head(status, content_type, f"{extra}content-length: {len(body)}") + body


@lru_cache(maxsize=256)
def render(endpoint, text, tool, id, streamed):
    """The response as the pieces in which it is written; each event is one HTTP chunk."""
    reply = {"completions": chat, "responses": responses, "messages": messages}[endpoint](
        text, tool, id, streamed
    )
    if not streamed:
        return [whole(json.dumps(reply).encode())]
    chunks = [head(200, "text/event-stream", "transfer-encoding: chunked")]
    for event in reply:
        name = f"event: {event['type']}\n" if "type" in event else ""
        data = event if isinstance(event, str) else json.dumps(event, separators=(",", ":"))
        frame = f"{name}data: {data}\n\n".encode()
        chunks.append(b"%x\r\n%b\r\n" % (len(frame), frame))
    return [*chunks, b"0\r\n\r\n"]


@lru_cache
def answer(route, size):
    return (workload.order(int(size)) if size else workload.INVOICE).model_dump_json()


def respond(path, body):
    route, _, size = path.split("/")[1].partition("-")
    endpoint = path.partition("?")[0].rpartition("/")[2]
    request = json.loads(body)
    tools = [tool.get("function", tool)["name"] for tool in request.get("tools") or ()]
    tool, id = (tools[0] if tools else None), "call_0"
    if route == "loop":
        done = body.count(b" USD")
        id = f"call_{done}"
        text = json.dumps({"amount": done, "source": "EUR", "target": "USD"})
        if done == int(size) - 1:
            text, tool = workload.FINAL_TEXT, None
    elif route == "echo":
        content = request.get("messages", request.get("input"))
        content = next(item["content"] for item in content if item["role"] == "user")
        text = content if isinstance(content, str) else content[0]["text"]
    else:
        text = answer(route, size)
    return route, render(endpoint, text, tool, id, bool(request.get("stream")))


async def serve(reply):
    async def connection(reader, writer):
        try:
            while True:
                lines = (await reader.readuntil(b"\r\n\r\n")).decode().lower().split("\r\n")
                length = next(int(h[15:]) for h in lines if h.startswith("content-length:"))
                await reply(lines[0].split()[1], await reader.readexactly(length), reader, writer)
        except (OSError, asyncio.IncompleteReadError):
            writer.close()

    server = await asyncio.start_server(connection, "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


async def reply(path, body, reader, writer):
    route, chunks = respond(path, body)
    if route == "slow":
        await asyncio.sleep(0.2)
    if route != "paced":
        return writer.write(b"".join(chunks))
    for chunk in chunks:
        writer.write(chunk)
        await asyncio.sleep(0.001)


if __name__ == "__main__":
    asyncio.run(serve(reply))
