"""Recorded exchanges with real providers, replayed through the public API."""

import random
import re

import pytest
from conftest import Client
from fake_server import Raw, Say, call

from shapecall import Image, LimitError, ProviderError, TruncatedError


def outcome_of(client):
    """With no tools given, a turn of calls ends the run at its limit, and shows in the history."""
    try:
        return {"outcome": "ok", "text": client.run("go", max_turns=1).output, "calls": []}
    except LimitError as stopped:
        turn = stopped.messages[1]
        calls = [[call.name, call.arguments] for call in turn.calls]
        return {"outcome": "ok", "text": turn.text, "calls": calls}
    except TruncatedError as cut:
        return {"outcome": "truncated", "text": cut.reply, "calls": []}
    except ProviderError:
        return {"outcome": "error"}


def split(data, seed):
    cuts = sorted(random.Random(seed).sample(range(len(data)), min(len(data), 200)))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]


def test_every_exchange_is_read_rightly(server, connect, wire, corpus):
    client = connect(wire, transport_retries=0)
    exchanges = [exchange for exchange in corpus("traffic") if exchange["wire"] == wire]
    assert len(exchanges) > 100
    for exchange in exchanges:
        data, expected = exchange["body"].encode(), exchange["expect"]
        if expected["outcome"] == "ok":
            expected["text"] = re.sub(r"(?s)^<think>.*?</think>\s*", "", expected["text"])
        kind = "text/event-stream" if exchange["streamed"] else "application/json"
        for body in (data, split(data, exchange["id"])) if exchange["streamed"] else (data,):
            server.script(Raw(body, exchange["status"], content_type=kind))
            assert outcome_of(client) == expected, exchange["id"]


def paths(value, path=""):
    """Where a request has something, leaving out the user's own schemas and arguments."""
    if path.endswith(("schema", "parameters", "content.input")):
        return {path}
    if isinstance(value, dict):
        return {path}.union(*(paths(each, f"{path}.{key}") for key, each in value.items()))
    return (
        {path}.union(*(paths(each, path) for each in value)) if isinstance(value, list) else {path}
    )


@pytest.mark.parametrize("mode", ["json_schema", "tool"])
def test_requests_use_only_fields_that_providers_accepted(server, wire, mode, corpus):
    def add(a: int) -> int:
        """Add one."""
        return a + 1

    recorded = [e for e in corpus("traffic") if e["wire"] == wire and e["status"] == 200]
    accepted = set().union(*(paths(exchange["request"]) for exchange in recorded))
    server.script(Say("Adding.", [call("add", {"a": 1})]), {"value": "x"}, {"value": 2})
    client = Client("stream", f"{wire}:m", base_url=server.url_for(wire), mode=mode)
    client.run(["go", Image(b"\x89PNG")], output=int, tools=[add], instructions="Be brief.")
    assert set().union(*map(paths, server.bodies)) - accepted == set()
