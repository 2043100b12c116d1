"""The library and its examples on the real embedded model."""

import runpy
import subprocess
import sys
from datetime import date
from pathlib import Path

import pytest
from conftest import Client
from pydantic import BaseModel

from shapecall import ContextOverflowError, Model, Partial, TextDelta, TruncatedError

pytest.importorskip("xllamacpp")

EXAMPLES = Path(__file__).parent.parent / "examples"
INVOICE = (EXAMPLES / "invoice.txt").read_text()


class Bill(BaseModel):
    vendor: str
    total: float
    due_date: date


def test_it_reads_a_plain_invoice(way):
    bill = Client(way, "local:tiny").extract(Bill, INVOICE)
    assert bill == Bill(vendor="Acme Tools Ltd", total=1250.5, due_date=date(2027, 3, 15))


def test_partials_lead_up_to_the_value():
    *events, result = Model("local:tiny").stream(INVOICE, output=Bill)
    partials = [event.value for event in events if isinstance(event, Partial)]
    assert len(partials) > 3
    assert Bill(**partials[-1]) == result.output


def test_the_currency_example_runs():
    command = [sys.executable, EXAMPLES / "currency.py"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "call: convert {'amount': 100, 'from': 'EUR', 'to': 'USD'}" in printed
    assert "125" in printed.splitlines()[-1]


@pytest.mark.parametrize(
    ("question", "arguments"),
    [
        ("100 EUR in USD?", [100, "EUR", "USD"]),
        ("Convert 100 USD to EUR", [100, "USD", "EUR"]),
        ("What is 40 USD in GBP?", [40, "USD", "GBP"]),
    ],
)
def test_it_calls_a_tool_though_its_template_has_none(way, question, arguments):
    convert = runpy.run_path(str(EXAMPLES / "currency.py"))["convert"]
    messages = Client(way, "local:tiny").run(question, tools=[convert]).messages
    assert [[*call.arguments.values()] for m in messages for call in m.calls] == [arguments]


def test_a_token_limit_and_a_full_context_are_told_apart():
    with pytest.raises(TruncatedError):
        Model("local:tiny", max_tokens=3).extract(Bill, INVOICE)
    with pytest.raises(ContextOverflowError):
        Model("local:tiny").run("one two three " * 4000)


@pytest.mark.parametrize("streams", [False, True])
def test_each_wire_against_the_real_server(wire, streams):
    from shapecall.transport.local import serve

    server = serve("tiny")
    url = server.base_url.removesuffix("/v1") if wire == "anthropic" else server.base_url
    model = Model(f"{wire}:tiny", base_url=url, api_key=server.api_key)
    question = "What is the capital of France?"
    *events, result = model.stream(question) if streams else [model.run(question)]
    assert "Paris" in result.output
    assert result.usage.input_tokens > 0 < result.usage.output_tokens
    if streams:
        assert "".join(e.text for e in events if isinstance(e, TextDelta)) == result.output
    # On two of the wires this server ignores the schema, so the prompt has to do it.
    assert model.extract(Bill, INVOICE).total == 1250.5
