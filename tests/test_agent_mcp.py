"""MCP tools, from a real server on stdio."""

import json
import re
import sys
from pathlib import Path

import pytest
from agent_support import UNASKED, Project, is_running, posix_only
from fake_server import Say, call

from shapecall import Model, ToolError, UsageError
from shapecall.agent import McpServers

pytest.importorskip("mcp")
pytestmark = posix_only

SERVER = {"command": sys.executable, "args": [str(Path(__file__).with_name("agent_mcp_server.py"))]}


def test_the_tools_work_from_the_library_whatever_their_names(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "hush")
    monkeypatch.setenv("WANTED", "given")
    with McpServers({"mcpServers": {"my server": SERVER | {"env": {"X": "${WANTED}"}}}}) as servers:
        tools = {tool.name.removeprefix("my_server__"): tool for tool in servers.tools}
        server.script(call("my_server__add", {"a": 40, "b": 2}), "Done.")
        result = Model("openai-chat:test", base_url=server.url).run("add", tools=servers.tools)
        assert result.messages[2].text == "42"
        odd = [tool() for tool in servers.tools[5:]]
        assert odd == [f"this is {name}" for name in ("bash", "a.b", "a/b", "x" * 100, "x" * 101)]
        with pytest.raises(ToolError, match="fail"):
            tools["fail"]()
        environment = tools["environment"]()
    assert "hush" not in environment
    assert "'X': 'given'" in environment
    assert not is_running(int(re.search(r"pid=(\d+)", environment)[1]))


def test_a_server_that_hangs_or_dies_gives_errors():
    with McpServers({"mcpServers": {"s": SERVER | {"timeout": 1}}}) as servers:
        tools = {tool.name: tool for tool in servers.tools}
        with pytest.raises(ToolError, match="no answer in 1 s"):
            tools["s__hang"]()
        for name in ("s__die", "s__environment"):
            with pytest.raises(ToolError, match="'s' failed"):
                tools[name]()


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ({"command": "no-such-program"}, "did not start.*No such file"),
        ({"command": "sh", "args": ["-c", "echo bad token >&2"]}, "did not start.*bad token"),
        ({"command": "sleep", "args": ["60"]}, "no answer in time"),
        ({"command": "true", "env": {"A": "${UNSET_VARIABLE}"}}, "UNSET_VARIABLE"),
        ({"command": "true", "trust": "false"}, "mcpServers.s.trust"),
        ({"url": "http://127.0.0.1"}, "only stdio"),
    ],
)
def test_a_server_that_cannot_start_is_named(monkeypatch, entry, reason):
    monkeypatch.setattr("shapecall.agent.mcp._START_SECONDS", 2)
    with pytest.raises(UsageError, match=reason), McpServers({"mcpServers": {"s": entry}}):
        pass


def test_yes_runs_only_a_trusted_servers_calls(tmp_path, server):
    project = Project(tmp_path, server)
    config = tmp_path / "mcp.json"
    config.write_text(json.dumps({"mcpServers": {"a": SERVER | {"trust": True}, "b": SERVER}}))
    server.script(Say(calls=[call(f"{name}__add", {"a": 1, "b": 2}) for name in "ab"]), "Done.")
    done = project.run(*UNASKED, "--mcp", config, "task")
    assert project.results()[0] == "3"
    assert "declined" in project.results()[1]
    assert "b__add (a=1) (b=2)" in done.stderr
    assert "\x1b" not in done.stderr
