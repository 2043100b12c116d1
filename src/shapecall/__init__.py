"""Typed structured output and tool calling: a complete, valid value or a typed error."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shapecall.errors import (
        Attempt,
        ContextOverflowError,
        InvalidOutputError,
        LimitError,
        ProviderError,
        RefusalError,
        ShapecallError,
        ToolError,
        TruncatedError,
        UnavailableError,
        UsageError,
    )
    from shapecall.events import Item, Partial, Result, Retry, TextDelta, ToolResult
    from shapecall.files import PDF, Image
    from shapecall.messages import Message, ToolCall
    from shapecall.model import AsyncModel, Model
    from shapecall.output.decode import decode
    from shapecall.output.grounding.mark import Grounded, ground_all
    from shapecall.tools import Tool, tool
    from shapecall.usage import Usage

__all__ = [
    "PDF",
    "AsyncModel",
    "Attempt",
    "ContextOverflowError",
    "Grounded",
    "Image",
    "InvalidOutputError",
    "Item",
    "LimitError",
    "Message",
    "Model",
    "Partial",
    "ProviderError",
    "RefusalError",
    "Result",
    "Retry",
    "ShapecallError",
    "TextDelta",
    "Tool",
    "ToolCall",
    "ToolError",
    "ToolResult",
    "TruncatedError",
    "UnavailableError",
    "Usage",
    "UsageError",
    "decode",
    "ground_all",
    "tool",
]

# Searched in order: a name is imported on first use, so `shapecall --help` loads none of this.
_MODULES = (
    "errors",
    "messages",
    "events",
    "output.decode",
    "tools",
    "model",
    "output.grounding.mark",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in __all__:
            for module in _MODULES:
                if found := getattr(import_module(f"shapecall.{module}"), name, None):
                    globals()[name] = found
                    return found
        raise AttributeError(f"module 'shapecall' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
