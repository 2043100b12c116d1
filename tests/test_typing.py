"""What a type checker infers from the public API."""

import subprocess
import sys

PROGRAM = """
from typing import Any, Literal, assert_type

from pydantic import BaseModel

from shapecall import AsyncModel, Model, Result, Tool, decode, tool

class Bill(BaseModel):
    total: float

@tool(parallel=True)
def add(a: int) -> int:
    return a

model, schema = Model("local"), {"type": "integer"}
assert_type(model.extract(Bill, "x"), Bill)
assert_type(model.extract(list[Bill], "x"), list[Bill])
assert_type(model.extract(Bill | None, "x"), Bill | None)
assert_type(model.extract(Literal["a", "b"], "x"), Literal["a", "b"])
assert_type(model.extract(schema, "x"), Any)
assert_type(model.run("x", tools=[add, len, Tool(handler=len)]), Result[str])
assert_type(model.run("x", output=Bill).output, Bill)
assert_type(decode(Bill, "x"), Bill)
assert_type(add(1), int)
model.run("x", max_turn=1)  # type: ignore[call-overload]

for event in model.stream("x", output=Bill):
    if isinstance(event, Result):
        assert_type(event.output, Bill)

async def main() -> None:
    async with AsyncModel("local") as model:
        assert_type(await model.extract(Bill, "x"), Bill)
"""


def test_results_have_the_type_that_was_asked_for(tmp_path):
    command = [sys.executable, "-m", "mypy", "--strict", "-c", PROGRAM]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
