"""What every contender is asked, and the answers that it must give."""

from datetime import date

from pydantic import BaseModel

WIRES = ("openai-chat", "openai-responses", "anthropic")
PROMPT = "Invoice from Acme Tools Ltd. Total 1,250.50 EUR, due on 15 March 2027."
TURNS = 8
FINAL_TEXT = "All done."


class Invoice(BaseModel):
    vendor: str
    total: float
    currency: str
    due_date: date


class Line(BaseModel):
    sku: str
    name: str
    quantity: int
    price: float
    in_stock: bool


class Order(BaseModel):
    lines: list[Line]


INVOICE = Invoice(vendor="Acme Tools Ltd", total=1250.5, currency="EUR", due_date=date(2027, 3, 15))


def order(count):
    """About 95 characters a line."""
    return Order(
        lines=[
            Line(
                sku=f"SKU-{n:05}",
                name=f"Brass hinge, size {n}",
                quantity=n,
                price=9.5,
                in_stock=True,
            )
            for n in range(count)
        ]
    )


calls = []


def convert(amount: float, source: str, target: str) -> str:
    """Convert an amount between two currencies."""
    calls.append(amount)
    return f"{amount * 1.25} {target}"
