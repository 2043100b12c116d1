"""The libraries of the `documents` extra, each loaded when a file first needs it."""

from importlib import import_module
from typing import Any

from shapecall import UsageError


def require(module: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise UsageError(
            f'{purpose} needs the "documents" extra. In your clone of Shapecall, run'
            ' uv sync --inexact --extra documents, or pip install ".[documents]".'
        ) from None
