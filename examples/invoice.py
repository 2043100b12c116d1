"""An invoice as a shape. A reply that breaks one of its rules goes back to the model.

A `Grounded` value must also occur in the document.

shapecall extract examples/invoice.txt --schema examples/invoice.py:Invoice -m local:tiny
"""

from datetime import date
from typing import Literal

from pydantic import BaseModel, Field, field_validator

from shapecall import Grounded


class Invoice(BaseModel):
    vendor: Grounded[str]
    total: Grounded[float] = Field(gt=0)
    currency: Literal["USD", "EUR", "GBP"]
    due_date: Grounded[date]

    @field_validator("vendor")
    @classmethod
    def not_blank(cls, vendor: str) -> str:
        if not vendor.strip():
            raise ValueError("must not be blank")
        return vendor.strip()
