"""A real MCP server on stdio, with tools that behave well and tools that do not."""

import os
import sys
import time

from mcp.server import MCPServer

server = MCPServer("test")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def environment() -> str:
    return f"pid={os.getpid()} {dict(os.environ)}"


@server.tool()
def fail() -> str:
    raise ValueError("no luck")


@server.tool()
def hang() -> str:
    time.sleep(60)
    return "late"


@server.tool()
def die() -> str:
    os._exit(1)


def echo_name(name):
    server.tool(name=name)(lambda: f"this is {name}")


for odd in ("bash", "a.b", "a/b", "x" * 100, "x" * 101):
    echo_name(odd)

print("\x1b]0;title\x07", file=sys.stderr)
server.run()
