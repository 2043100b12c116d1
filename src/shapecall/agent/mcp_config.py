"""Reads the `mcpServers` file that MCP clients share."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, StrictBool, TypeAdapter, ValidationError

from shapecall import UsageError

Config = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Server:
    command: str
    args: list[str] = field(default_factory=list, repr=False)
    env: dict[str, str] = field(default_factory=dict, repr=False)
    cwd: str | None = None
    trust: StrictBool = False
    disabled: StrictBool = False
    timeout: Annotated[float, Field(gt=0, le=10**6)] = 120
    """Seconds for a call."""


def read_config(config: Config) -> dict[str, Server]:
    name = "The MCP config" if isinstance(config, Mapping) else os.fspath(config)
    try:
        data = config if isinstance(config, Mapping) else json.loads(Path(config).read_bytes())
    except OSError as error:
        raise UsageError(f"Cannot read {name}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{name} is not valid JSON: {error}.") from None
    entries = data.get("mcpServers", data.get("servers")) if isinstance(data, Mapping) else None
    if entries is None:
        raise UsageError(f'{name} has no "mcpServers" object.')
    try:
        servers = TypeAdapter(dict[str, Server]).validate_python(entries)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, ("mcpServers", *first["loc"])))
        hint = " (only stdio servers are supported)" * (first["type"] == "missing")
        raise UsageError(f"{name}: {place}: {first['msg']}{hint}.") from None
    return {name: server for name, server in servers.items() if not server.disabled}


def expand(text: str) -> str:
    """With the value of each `${VARIABLE}`, so that a secret need not be written in the file."""
    try:
        return re.sub(r"\$\{(\w+)\}", lambda found: os.environ[found[1]], text)
    except KeyError as error:
        raise UsageError(f"The MCP config needs the variable {error}, which is not set.") from None
