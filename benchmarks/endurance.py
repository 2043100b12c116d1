"""Calls to a server that fails one in five. Each must give its own value or a typed error.

uv run --with-requirements benchmarks/requirements.txt benchmarks/endurance.py [CALLS]
"""

import asyncio
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import standin
from pydantic import BaseModel
from workload import WIRES

from shapecall import AsyncModel, Model, ShapecallError

AT_ONCE, TIMEOUT, PATIENCE = 200, 1.0, 30


class Ticket(BaseModel):
    number: int


class Tally:
    """Calls go round the three wires, and every other one is streamed."""

    def __init__(self, kind, origin, calls):
        urls = {wire: standin.url(origin, wire, "echo") for wire in WIRES}
        self.models = [kind(f"{w}:test", base_url=url, timeout=TIMEOUT) for w, url in urls.items()]
        self.calls, self.numbers = calls, iter(range(calls))
        self.outcomes, self.samples, self.longest, self.lock = Counter(), [], 0, threading.Lock()

    def work(self):
        for number in self.numbers:
            if number in (self.calls // 10, self.calls // 2, self.calls - 1):
                process = psutil.Process()
                memory = process.memory_info().rss >> 20
                self.samples.append((memory, process.num_fds(), process.num_threads()))
            start = time.monotonic()
            yield number, self.models[number % 3], f'{{"number": {number}}}'
            self.longest = max(self.longest, time.monotonic() - start)

    def record(self, number, outcome):
        is_error = isinstance(outcome, ShapecallError)
        assert is_error or outcome.output == Ticket(number=number)
        with self.lock:
            self.outcomes[type(outcome).__name__] += 1

    def report(self, name):
        assert self.outcomes.total() == self.calls and self.longest < PATIENCE
        series = (" → ".join(map(str, column)) for column in zip(*self.samples, strict=True))
        print(f"| {name} | {dict(self.outcomes)} | {self.longest:.1f} s | {' | '.join(series)} |")


def blocking(tally):
    for number, model, text in tally.work():
        try:
            call = model.stream if number % 2 else lambda *a, m=model, **k: [m.run(*a, **k)]
            *_, outcome = call(text, output=Ticket)
        except ShapecallError as error:
            outcome = error
        tally.record(number, outcome)


async def awaiting(tally):
    for number, model, text in tally.work():
        try:
            if number % 2:
                *_, outcome = [event async for event in model.stream(text, output=Ticket)]
            else:
                outcome = await model.run(text, output=Ticket)
        except ShapecallError as error:
            outcome = error
        tally.record(number, outcome)


async def all_awaiting(tally):
    await asyncio.gather(*(awaiting(tally) for _ in range(AT_ONCE)))


def main(calls=100_000):
    print("| | Outcomes | Longest call | MB | Open files | Threads |\n|---|---|---|---|---|---|")
    with standin.running(Path(__file__).with_name("flaky.py")) as origin:
        tally = Tally(Model, origin, int(calls))
        with ThreadPoolExecutor(AT_ONCE) as pool:
            list(pool.map(blocking, [tally] * AT_ONCE))
        tally.report("Sync")
        tally = Tally(AsyncModel, origin, int(calls))
        asyncio.run(all_awaiting(tally))
        tally.report("Async")


if __name__ == "__main__":
    main(*sys.argv[1:])
