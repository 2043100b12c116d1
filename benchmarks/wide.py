"""Unusual sizes, each at two scales, to find what is slow or grows faster than its input.

uv run --extra local python benchmarks/wide.py
"""

import asyncio
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.util import find_spec

import standin
import workload
from pydantic import create_model
from trial import repeated

from shapecall import AsyncModel, Message, Model, Partial, Tool


@cache
def model(route, kind=Model):
    return kind("openai-chat:test", base_url=standin.url(ORIGIN, "openai-chat", route))


def many_fields(count, as_dict=False):
    shape = create_model("Wide", **{f"field_{n}": (int, ...) for n in range(count)})
    answer, echo = {f"field_{n}": n for n in range(count)}, model("echo")
    shape, text = shape.model_json_schema() if as_dict else shape, json.dumps(answer)
    return lambda: dict(echo.extract(shape, text)) == answer


def many_tools(count):
    def make(number):
        def look_up(city: str, days: int = 1) -> str:
            """Look something up."""

        look_up.__name__ = f"look_up_{number}"
        return look_up

    tools, loop = [workload.convert, *map(make, range(count - 1))], model("loop-2")
    return lambda: loop.run("go", tools=tools).output == workload.FINAL_TEXT


def long_history(turns):
    history = [Message(role, "word " * 40) for _ in range(turns) for role in ("user", "assistant")]
    invoice = model("invoice")
    return lambda: invoice.extract(workload.Invoice, "go", history=history) == workload.INVOICE


def long_loop(turns):
    loop, tools = model(f"loop-{turns}"), [Tool(handler=workload.convert)]
    return lambda: len(loop.run("go", tools=tools, max_turns=turns).messages) == 2 * turns


def messy_reply(kilobytes):
    order, echo = workload.order(kilobytes * 10), model("echo")
    text = f"Here it is:\n```python\n{order.model_dump()!r}\n```\nAnything else?"
    return lambda: echo.extract(workload.Order, text) == order


def read_all(events):
    for event in events:
        if isinstance(event, Partial):
            assert event.value is not None
    return event.output


def long_string(kilobytes):
    answer, echo = {"value": ["word " * 200 * kilobytes]}, model("echo")
    text = json.dumps(answer)
    return lambda: read_all(echo.stream(text, output=list[str])) == answer["value"]


def paced_stream(lines):
    order, paced = workload.order(lines), model(f"paced-{lines}")
    return lambda: read_all(paced.stream("go", output=workload.Order)) == order


def async_stream(lines):
    order, source = workload.order(lines), model(f"order-{lines}", AsyncModel)

    async def call():
        return read_all([event async for event in source.stream("go", output=workload.Order)])

    return lambda: RUNNER.run(call()) == order


def async_loops(count):
    loop = model("loop-8", AsyncModel)

    async def call():
        return [(await loop.run("go", tools=[workload.convert])).output for _ in range(count)]

    return lambda: RUNNER.run(call()) == [workload.FINAL_TEXT] * count


def threads(calls):
    invoice, pool = model("invoice"), ThreadPoolExecutor(32)
    shapes, expected = [workload.Invoice] * calls, [workload.INVOICE] * calls
    return lambda: list(pool.map(invoice.extract, shapes, ["go"] * calls)) == expected


CASES = [
    ("Fields in a model", many_fields, 20),
    ("Fields in a JSON Schema dict", lambda count: many_fields(count, as_dict=True), 20),
    ("Tools offered, over two turns", many_tools, 10),
    ("Turns of history", long_history, 20),
    ("Turns in one tool loop", long_loop, 20),
    ("kB of messy reply", messy_reply, 100),
    ("kB in one streamed string", long_string, 50),
    ("Items streamed at 1 ms an event", paced_stream, 10),
    ("Items streamed, async", async_stream, 600),
    ("8-turn loops, async, with a sync tool", async_loops, 1),
    ("Calls from 32 threads", threads, 100),
]


def is_true(outcome):
    assert outcome is True


def command(*arguments, input=None):
    def once():
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "shapecall", *arguments], input=input, **quiet)
        return time.perf_counter() - start

    quiet = {"capture_output": True, "check": True, "text": True}
    return f"{min(once() for _ in range(5)) * 1000:,.0f} ms"


def main():
    print("| Input | Size | CPU | At ten times the size | Growth |\n|---|---|---|---|---|")
    for name, make, size in CASES:
        spent = []
        for call in (make(size), make(size * 10)):
            is_true(call())
            spent.append(repeated(call, is_true)[0] * 1000)
        small, large = spent
        print(f"| {name} | {size} | {small:,.2f} ms | {large:,.2f} ms | {large / small:.1f}x |")

    def remote(route):
        return "-m", "openai-chat:test", "--base-url", standin.url(ORIGIN, "openai-chat", route)

    extract = ("extract", "--schema", "vendor, total float, currency, due_date date")
    print("\n| Command | Wall time |\n|---|---|")
    print(f"| `shapecall --help` | {command('--help')} |")
    print(f"| `shapecall extract` | {command(*extract, *remote('invoice'), input='go')} |")
    print(f"| `shapecall agent TASK` | {command('agent', 'go', *remote('loop-1'), input='')} |")
    if find_spec("xllamacpp"):
        spent = command(*extract, "-m", "local:tiny", input=workload.PROMPT)
        print(f"| `shapecall extract -m local:tiny`, cached | {spent} |")


if __name__ == "__main__":
    with standin.running() as ORIGIN, asyncio.Runner() as RUNNER:
        main()
