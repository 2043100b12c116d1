"""One contender on one job, in a process of its own. Prints CPU and wall seconds for each call."""

import sys
import time
from importlib import import_module

import workload

CALLS, IN_FLIGHT = 3000, 500


def repeated(call, check, seconds=1.0):
    """The best of several batches, after a warm-up; a slow call is timed just once."""
    best, batch, end = None, 1, time.perf_counter() + seconds
    while best is None or time.perf_counter() < end:
        cpu, wall = time.process_time(), time.perf_counter()
        values = [call() for _ in range(batch)]
        spent = (time.process_time() - cpu) / batch, (time.perf_counter() - wall) / batch
        for value in values:
            check(value)
        best, batch = min(best or spent, spent), max(1, int(0.1 / spent[1]))
    return best


def check_invoice(value):
    assert dict(value) == dict(workload.INVOICE), value


def check_loop(text):
    expected = list(range(workload.TURNS - 1))
    assert (text, workload.calls[: len(expected)]) == (workload.FINAL_TEXT, expected)
    del workload.calls[: len(expected)]


async def under_load(make):
    import asyncio

    call, left = make(), iter(range(CALLS))

    async def worker():
        return [await call() for _ in left]

    check_invoice(await call())
    cpu, wall = time.process_time(), time.perf_counter()
    batches = await asyncio.gather(*(worker() for _ in range(IN_FLIGHT)))
    spent = (time.process_time() - cpu) / CALLS, (time.perf_counter() - wall) / CALLS
    for batch in batches:
        for value in batch:
            check_invoice(value)
    return spent


def main(module, variant, job, wire, url):
    contender = import_module(f"contenders.{module}")
    if job == "start":
        check_invoice(contender.typed(wire, url, variant)())
        return time.process_time(), 0
    if not (make := getattr(contender, job, None)):
        return ()
    if job == "concurrent":
        import asyncio

        return asyncio.run(under_load(lambda: make(wire, url, variant)))
    if not (call := make(wire, url, variant)):
        return ()
    if job != "stream":
        check = check_invoice if job == "typed" else check_loop
        check(call())
        return repeated(call, check)
    count = int(url.partition("order-")[2].partition("/")[0])
    make(wire, url.replace(f"order-{count}", "order-2"), variant)()
    expected = workload.order(count).model_dump()

    def check_order(value):
        assert value.model_dump() == expected

    return repeated(call, check_order, seconds=2)


if __name__ == "__main__":
    print(*main(*sys.argv[1:]))
