"""A tool over a fixed rate table. Run: python examples/currency.py [MODEL]"""

import sys
from enum import StrEnum
from typing import Annotated

from pydantic import Field

from shapecall import Model


class Currency(StrEnum):
    USD = "USD"
    EUR = "EUR"
    GBP = "GBP"
    JPY = "JPY"


PER_DOLLAR = {Currency.USD: 1.0, Currency.EUR: 0.8, Currency.GBP: 0.75, Currency.JPY: 150.0}


def convert(
    amount: Annotated[float, Field(gt=0)],
    source: Annotated[Currency, Field(alias="from")],
    to: Currency,
) -> str:
    """Convert an amount of money from one currency to another."""
    return f"{amount:g} {source} is {amount / PER_DOLLAR[source] * PER_DOLLAR[to]:.2f} {to}"


if __name__ == "__main__":
    model = Model(sys.argv[1] if len(sys.argv) > 1 else "local:tiny")
    result = model.run("Convert 100 EUR to USD.", tools=[convert])
    for message in result.messages:
        for call in message.calls:
            print(f"call: {call.name} {call.arguments}")
        if message.text:
            print(f"{message.role}: {message.text}")
