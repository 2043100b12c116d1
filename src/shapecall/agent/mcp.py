"""MCP servers' tools as ordinary tools. No server can hang a caller or write to its terminal.

The `mcp` package is asynchronous, so the connections live on an event loop in another thread.
"""

import hashlib
import json
import logging
import re
import tempfile
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self, TextIO

from shapecall import Tool, ToolError, UsageError
from shapecall.agent.keys import masked
from shapecall.agent.text import RESULT_LIMIT, clip

if TYPE_CHECKING:
    from mcp import Client, types

    from shapecall.agent.mcp_config import Config, Server

    Ready = Future[tuple[Client, list[types.Tool]]]

_START_SECONDS = 30

logger = logging.getLogger("shapecall")


class McpServers:
    """Runs the servers of a config (a file or a dict) for the length of a `with` block.

    `tools` are named `server__tool`. `trusted` names those whose server the config trusts.
    """

    def __init__(self, config: "Config") -> None:
        from shapecall.agent.mcp_config import read_config

        self._servers = read_config(config)
        if not find_spec("mcp"):
            raise UsageError('MCP needs the extra mcp: in a clone, pip install ".[mcp]".')
        self.tools: list[Tool] = []
        self.trusted: set[str] = set()

    def __enter__(self) -> Self:
        from anyio.from_thread import start_blocking_portal

        self.tools, self.trusted = [], set()
        with ExitStack() as stack:
            self._portal = stack.enter_context(start_blocking_portal())
            starting = []
            for name, server in self._servers.items():
                log = stack.enter_context(tempfile.TemporaryFile("a+", errors="replace"))
                ready: Ready = Future()
                serving = self._portal.start_task_soon(_serve, server, log, ready)
                stack.callback(serving.cancel)
                starting.append((name, server, log, ready, serving))
            for name, server, log, ready, serving in starting:
                either: list[Future[Any]] = [ready, serving]
                wait(either, _START_SECONDS, FIRST_COMPLETED)
                if not ready.done():
                    raise UsageError(f"MCP server {name!r} did not start: {_why(serving, log)}")
                client, offered = ready.result()
                for tool in offered:
                    self._add(name, server, client, tool)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def _add(self, label: str, server: "Server", client: "Client", tool: "types.Tool") -> None:
        def call(**arguments: Any) -> str:
            pending = self._portal.start_task_soon(client.call_tool, tool.name, arguments)
            try:
                result = pending.result(server.timeout)
            except TimeoutError:
                raise ToolError(
                    f"MCP server {label!r} gave no answer in {server.timeout:g} s. "
                    "The call may have taken effect: check before you repeat it."
                ) from None
            except Exception as error:
                raise ToolError(
                    f"MCP server {label!r} failed: {_cause(error)}. Try another way."
                ) from None
            finally:
                pending.cancel()
            if result.is_error:
                raise ToolError(_text(result))
            return _text(result)

        name = _free_name(f"{label}__{tool.name}", {made.name for made in self.tools})
        about, schema = tool.description or tool.name, tool.input_schema
        try:
            self.tools.append(Tool(name=name, description=about, parameters=schema, handler=call))
        except UsageError as error:
            logger.warning("A tool of MCP server %r is left out: %s", label, error)
        else:
            if server.trust:
                self.trusted.add(name)


async def _serve(server: "Server", log: TextIO, ready: "Ready") -> None:
    import anyio
    from mcp import Client, StdioServerParameters, stdio_client

    from shapecall.agent.mcp_config import expand

    # To `env` the package adds only HOME, PATH and the like, so no key is inherited.
    env = {name: expand(value) for name, value in server.env.items()}
    launch = StdioServerParameters(
        command=server.command, args=server.args, env=env, cwd=server.cwd
    )
    async with Client(stdio_client(launch, log)) as client:
        page = await client.list_tools()
        tools = list(page.tools)
        while page.next_cursor:
            page = await client.list_tools(cursor=page.next_cursor)
            tools += page.tools
        ready.set_result((client, tools))
        await anyio.sleep_forever()


def _free_name(wanted: str, taken: set[str]) -> str:
    """A name that every provider accepts, and that no other tool has."""
    plain = re.sub(r"[^a-zA-Z0-9_-]|^(?=[\d-])", "_", wanted)
    name = plain
    while len(name) > 64 or name in taken:
        wanted = hashlib.sha256(wanted.encode(errors="replace")).hexdigest()
        name = f"{plain[:57]}_{wanted[:6]}"
    return name


def _text(result: "types.CallToolResult") -> str:
    parts = [
        getattr(getattr(block, "resource", block), "text", None)
        or f"[{block.type} {getattr(block, 'uri', 'content, not shown')}]"
        for block in result.content
        if block.type != "text" or block.text
    ]
    if not parts and result.structured_content is not None:
        parts = [json.dumps(result.structured_content, ensure_ascii=False)]
    return clip(masked("\n".join(parts)), RESULT_LIMIT) or "[No output.]"


def _why(serving: Future[None], log: TextIO) -> str:
    error = serving.exception() if serving.done() else None
    log.seek(0)
    last_words = masked(log.read(1 << 20)).strip().rpartition("\n")[2][-300:]
    reason = _cause(error) if error else "it gave no answer in time"
    return f"{reason}. It said: {last_words}" if last_words else f"{reason}."


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return clip(masked(str(error)), 1000).rstrip(".") or type(error).__name__
