"""The scripted model that users test their own programs with."""

import asyncio
import pickle

import pytest
from pydantic import BaseModel, computed_field

from shapecall import Item, ProviderError, RefusalError, TruncatedError
from shapecall.testing import AsyncScriptedModel, Call, Reply, ScriptedModel


class Total(BaseModel):
    total: int


def double(number: int) -> int:
    return 2 * number


def test_it_runs_the_real_loop_and_records_what_was_asked():
    script = [Call("double", {"number": 4}), {"total": "many"}, Total(total=8)]
    with ScriptedModel(script) as model:
        assert model.extract(Total, "go", tools=[double]) == Total(total=8)
    first, second, third = model.requests
    assert (first.last, first.tools, second.last) == ("go", ["double"], "8")
    assert "total: " in third.last


def test_it_streams_and_awaits():
    async def main():
        async with AsyncScriptedModel([[1, 2], lambda request: request.last.upper()]) as model:
            events = [event async for event in model.stream("go", output=list[int])]
            return events, await model.run("echo")

    events, result = asyncio.run(main())
    assert [event.value for event in events if isinstance(event, Item)] == [1, 2]
    assert result.output == "ECHO"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ([Reply("cut", truncated=True)], TruncatedError),
        ([Reply(refused=True)], RefusalError),
        ([ProviderError("down", 503)], ProviderError),
        ([], AssertionError),
    ],
)
def test_failures_can_be_scripted(script, expected):
    with pytest.raises(expected):
        pickle.loads(pickle.dumps(ScriptedModel(script))).run("go")


async def answer_later(request):
    return {"total": 8}


@pytest.mark.parametrize("reply", [{"total": 8}, Total(total=8), '{"total": 8}', answer_later])
def test_one_reply_needs_no_list(reply):
    assert ScriptedModel(reply).extract(Total, "go").total == 8
    assert asyncio.run(AsyncScriptedModel(reply).extract(Total, "go")).total == 8


def test_a_scripted_value_is_sent_without_its_computed_fields():
    class Taxed(Total, extra="forbid"):
        @computed_field
        def tax(self) -> float:
            return self.total / 5

    assert ScriptedModel([Taxed(total=5)]).extract(Taxed, "go") == Taxed(total=5)


def test_many_inputs_take_the_script_in_their_order():
    def script():
        for total in range(8):
            yield from (Call("double", {"number": 1}), Total(total=total))

    async def main():
        outcomes = AsyncScriptedModel(script()).extract_many(Total, ["go"] * 8, tools=[double])
        return [outcome.output.total async for outcome in outcomes]

    assert asyncio.run(main()) == list(range(8))
