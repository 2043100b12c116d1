"""`extract_many` and `extract_as_completed`, sync and async, against a scripted server."""

import asyncio
import itertools
import pickle
import socket
import threading
import time
from contextlib import aclosing, closing

import pytest
from bulk_support import echo, number_in
from fake_server import Say, call, error
from pydantic import BaseModel, field_validator

from shapecall import (
    AsyncModel,
    InvalidOutputError,
    Model,
    ProviderError,
    ShapecallError,
    UnavailableError,
    UsageError,
    decode,
)
from shapecall.many import READ_AHEAD


class Number(BaseModel):
    n: int

    @field_validator("n")
    @classmethod
    def has_a_bug(cls, n):
        return {}["missing"] if n == 666 else n


def texts(count=None):
    return (f"document {n}" for n in itertools.islice(itertools.count(), count))


@pytest.fixture(params=["sync", "async", "async-inputs"])
def many(request, server):
    server.always(echo)

    def run(inputs, method="extract_many", take=None, url=server.url, into=None, **options):
        got = [] if into is None else into
        if request.param == "sync":
            model = Model("openai-chat:test", base_url=url)
            with closing(getattr(model, method)(Number, inputs, **options)) as outcomes:
                got.extend(itertools.islice(outcomes, take))
            return got

        async def awaited():
            for input in inputs:
                yield input

        async def collect():
            source = inputs if request.param == "async" else awaited()
            model = AsyncModel("openai-chat:test", base_url=url)
            async with aclosing(getattr(model, method)(Number, source, **options)) as outcomes:
                async for outcome in outcomes:
                    got.append(outcome)
                    if len(got) == take:
                        break
            return got

        return asyncio.run(collect())

    return run


def test_each_input_has_its_result_or_its_error_in_order(server, many):
    replies = {1: "no", 2: error(400), 3: error(401)}
    server.always(lambda request: replies.get(number_in(request)) or echo(request))
    good, invalid, rejected, denied, *bad, crashed, last = many(
        [*texts(4), "", None, 5, "document 666", "document 7"]
    )
    assert (good.output, last.output) == (Number(n=0), Number(n=7))
    assert decode(Number, last.json) == last.output
    assert (type(invalid), invalid.usage.total_tokens) == (InvalidOutputError, 45)
    assert (type(rejected), type(denied)) == (ProviderError, UnavailableError)
    assert pickle.loads(pickle.dumps(denied)).status == 401
    assert [type(one) for one in bad] == [UsageError] * 3
    assert (type(crashed), type(crashed.__cause__)) == (ShapecallError, KeyError)
    assert crashed.usage.total_tokens == 15


def test_an_endless_source_is_read_only_so_far_past_a_slow_input(server, many):
    server.always(lambda request: time.sleep(0.5 * (not number_in(request))) or echo(request))
    source = texts()
    assert many(source, take=1, concurrency=2)[0].output.n == 0
    assert 2 < int(next(source).split()[1]) <= 2 * READ_AHEAD + 4


def test_as_completed_is_not_held_up_by_a_slow_input(server, many):
    got = []

    def reply(request):
        while number_in(request) == 0 and len(got) < 99:
            time.sleep(0.01)
        return echo(request)

    server.always(reply)
    many(texts(100), "extract_as_completed", into=got, concurrency=2)
    assert [(index, result.output.n) for index, result in got] == [
        (n, n) for n in [*range(1, 100), 0]
    ]


def test_concurrency_is_reached_and_not_passed(server, many):
    barrier, active, seen = threading.Barrier(5, timeout=20), set(), []

    def reply(request):
        active.add(number_in(request))
        barrier.wait()
        seen.append(len(active))
        active.remove(number_in(request))
        return echo(request)

    server.always(reply)
    assert [result.output.n for result in many(texts(20), concurrency=5)] == [*range(20)]
    assert max(seen) == 5


def test_rpm_counts_corrections_too(server, many):
    server.script("no", "no")
    started = time.monotonic()
    many(texts(4), rpm=1200)
    assert len(server.requests) == 6
    assert time.monotonic() - started >= 5 * 0.05


def test_a_long_rate_limit_fails_nothing(server, many):
    server.script(*[error(429, headers={"retry-after-ms": "1"})] * 12, error(500))
    assert [result.output.n for result in many(texts(3), concurrency=2)] == [0, 1, 2]


def test_one_rate_limit_holds_back_every_call(server, many):
    arrivals = []

    def reply(request):
        arrivals.append(time.monotonic())
        if request is server.requests[0]:
            return error(429, headers={"retry-after": "0.6"})
        time.sleep(0.2)
        return echo(request)

    server.always(reply)
    many(texts(4), concurrency=2)
    assert min(arrivals[2:]) - arrivals[0] >= 0.6


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (error(429, headers={"retry-after": "86400"}), UnavailableError),
        (error(429, code="insufficient_quota"), UnavailableError),
        (error(400, "API key not valid."), UnavailableError),
        (error(429, "Request too large for it", {"retry-after-ms": "1"}), ProviderError),
        (error(403, "Your input was flagged"), ProviderError),
    ],
)
def test_what_waiting_cannot_mend(server, many, reply, kind):
    server.always(reply)
    assert [type(outcome) for outcome in many(texts(2))] == [kind] * 2


def test_a_dead_server_is_unavailable(many):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        [outcome] = many(texts(1), url=f"http://127.0.0.1:{reserved.getsockname()[1]}/v1")
    assert isinstance(outcome, UnavailableError)


def test_nothing_is_sent_after_the_caller_leaves(server, many):
    many(texts(), take=1, rpm=200)
    time.sleep(0.5)
    assert len(server.requests) == 1


def test_a_source_that_raises_loses_no_answer(many):
    def source():
        yield from texts(3)
        raise OSError("gone")

    got = []
    with pytest.raises(OSError, match="gone"):
        many(source(), into=got)
    assert [result.output.n for result in got] == [0, 1, 2]


def test_an_async_source_may_wait_for_an_outcome(server):
    server.always(Say('{"n": 1}'))

    async def converse():
        answered = asyncio.Event()

        async def source():
            yield "first"
            await answered.wait()
            yield "second"

        model = AsyncModel("openai-chat:test", base_url=server.url)
        return [answered.set() async for _ in model.extract_many(Number, source())]

    assert len(asyncio.run(converse())) == 2


@pytest.mark.parametrize("kind", [Model, AsyncModel])
@pytest.mark.parametrize(
    "wrong",
    [{"inputs": "text"}, {"inputs": 5}, {"shape": 5}, {"concurrency": 0}, {"rpm": 0}, {"rmp": 1}],
)
def test_a_mistake_is_raised_by_the_call_itself(server, kind, wrong):
    model = kind("openai-chat:test", base_url=server.url)
    with pytest.raises(TypeError):
        model.extract_many(**{"shape": Number, "inputs": ["a"], **wrong})


def test_a_table_is_not_read_as_its_headings(server):
    class Frame(list):
        columns = ("subject", "body")

    with pytest.raises(UsageError, match="one column"):
        Model("openai-chat:test", base_url=server.url).extract_many(Number, Frame())


def test_no_tool_runs_after_the_caller_leaves(server, many):
    asked, left, ran = threading.Event(), threading.Event(), threading.Event()

    def pay() -> None:
        ran.set()

    def reply(request):
        if number_in(request) == 0:
            asked.wait(20)
            return echo(request)
        asked.set()
        left.wait(20)
        return call("pay")

    server.always(reply)
    many(texts(2), take=1, tools=[pay])
    left.set()
    assert not ran.wait(0.3)
