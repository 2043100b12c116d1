import asyncio
import json
import logging
import os
from pathlib import Path

import pytest
from fake_server import WIRES, FakeServer

import shapecall


@pytest.fixture(autouse=True)
def _no_real_accounts(monkeypatch):
    endings = ("_API_KEY", "_AUTH_TOKEN", "_BASE_URL", "OPENAI_ENDPOINT", "SHAPECALL_MODEL")
    for name in list(os.environ):
        if name.endswith(endings):
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def _plain_logger():
    """The CLI takes the logger over, and some tests run it in this process."""
    logger = logging.getLogger("shapecall")
    logger.handlers, logger.propagate = [], True
    logger.setLevel(logging.NOTSET)


@pytest.fixture
def server():
    with FakeServer() as running:
        yield running


class Client:
    """One of the four ways to call a model, behind one blocking interface."""

    def __init__(self, way, name, wait=asyncio.run, **settings):
        self._wait = wait if "async" in way else lambda value: value
        self.is_async, self.streams = "async" in way, "stream" in way
        self.model = (shapecall.AsyncModel if self.is_async else shapecall.Model)(name, **settings)

    def events(self, *args, **options):
        async def collect():
            return [event async for event in self.model.stream(*args, **options)]

        return self._wait(collect()) if self.is_async else [*self.model.stream(*args, **options)]

    def run(self, *args, **options):
        if self.streams:
            return self.events(*args, **options)[-1]
        return self._wait(self.model.run(*args, **options))

    def close(self):
        self._wait(self.model.close())

    def extract(self, shape, input="some text", **options):
        return self.run(input, output=shape, **options).output


@pytest.fixture(params=["sync", "async", "stream", "async-stream"])
def way(request):
    return request.param


@pytest.fixture(params=WIRES)
def wire(request):
    return request.param


@pytest.fixture
def connect(server, way):
    """Makes a `Client` of the scripted server; the test runs once for each way."""

    def make(provider="openai-chat", **settings):
        settings.setdefault("base_url", server.url_for(provider))
        return Client(way, f"{provider}:test", runner.run, **settings)

    runner = asyncio.Runner()  # one loop for the test, so that connections are kept
    yield make
    runner.close()


@pytest.fixture
def client(connect, wire):
    """Runs the test in each way on each wire."""
    return connect(wire)


@pytest.fixture(scope="session")
def corpus():
    """Reads one of the outside data sets, or skips the test."""

    def read(name):
        if not (folder := os.environ.get("SHAPECALL_CORPORA")):
            pytest.skip("SHAPECALL_CORPORA is not set")
        with Path(folder, f"{name}.jsonl").open(encoding="utf-8") as lines:
            return [json.loads(line) for line in lines]

    return read
