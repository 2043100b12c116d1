"""The `bash` tool and its sandbox, on real processes."""

import os
import shutil
import sys
import tracemalloc

import pytest
from agent_support import is_running, needs_sandbox, pid_in, posix_only, until

from shapecall import ToolError, UsageError
from shapecall.agent import Sandbox, Shell
from shapecall.wires.providers import PROVIDERS

pytestmark = posix_only


@pytest.fixture
def shell(tmp_path):
    with Shell(tmp_path) as opened:
        yield opened


def test_it_gives_both_streams_and_the_exit_code_and_has_no_input(shell):
    assert shell.bash("cat; echo a; echo b >&2; wait; exit 3") == "a\nb\n[Exit code 3]"
    assert shell.bash(r"printf '\xff'; kill 0") == "\ufffd\n[Exit code 143 (killed by signal 15)]"


@pytest.mark.parametrize(
    ("command", "timeout"),
    [("a\0b", 1), ("#" * 3_000_000, 1), ("true", 0)],
    ids=["NUL", "long", "no time"],
)
def test_a_command_that_cannot_start_says_so(shell, command, timeout):
    with pytest.raises(ToolError, match=r"could not start|more than 0"):
        shell.bash(command, timeout)


def test_long_output_keeps_its_head_and_tail(shell):
    output = shell.bash("seq 1000000")
    assert output.startswith("1\n2\n")
    assert output.endswith("\n1000000\n[Exit code 0]")
    assert "bytes left out" in output
    assert len(output) < 31_000


def test_endless_output_takes_constant_memory(shell):
    tracemalloc.start()
    try:
        with pytest.raises(ToolError, match=r"(?s)timed out after 0.5 s.*y\ny\n"):
            shell.bash("yes", 0.5)
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


def test_a_background_child_holds_nothing_up_and_loses_no_output(shell, tmp_path):
    child = "echo soon; until [ -e go ]; do sleep 0.05; done; echo later; touch said; sleep 60"
    assert shell.bash(f"(sleep 0.05; {child}) & echo $! > pid") == "soon\n[Exit code 0]"
    assert "later" in shell.bash("touch go; until [ -e said ]; do sleep 0.05; done; sleep 0.1")
    pid = pid_in(tmp_path / "pid")
    assert is_running(pid)
    shell.close()
    until(lambda: not is_running(pid))


def test_a_timeout_kills_the_whole_group(shell, tmp_path):
    with pytest.raises(ToolError, match=r"(?s)timed out.*so far"):
        shell.bash("trap '' TERM; sleep 60 & echo $! > pid; echo so far; wait", 0.5)
    until(lambda: not is_running(pid_in(tmp_path / "pid")))


@pytest.mark.skipif(not shutil.which("pkill"), reason="needs pkill")
def test_a_timeout_kills_a_child_with_a_group_of_its_own(shell, tmp_path):
    with pytest.raises(ToolError, match="timed out"):
        shell.bash("set -m; sleep 60 & echo $! > pid; wait", 0.5)
    until(lambda: not is_running(pid_in(tmp_path / "pid")))


def test_finished_commands_keep_no_files_open(shell):
    shell.bash("true")
    before = len(os.listdir("/dev/fd"))
    for _ in range(30):
        shell.bash("true")
    assert len(os.listdir("/dev/fd")) <= before + 1


def test_no_key_is_in_the_environment(shell, monkeypatch):
    for name in {name for row in PROVIDERS.values() for name in row.key_variables}:
        monkeypatch.setenv(name, "hush")
    monkeypatch.setenv("SHAPECALL_API_KEY", "hush-0123456789")
    monkeypatch.setenv("COPY", "Bearer hush-0123456789")
    monkeypatch.setenv("ORDINARY", "kept")
    output = shell.bash("env")
    assert "hush" not in output
    assert "ORDINARY=kept" in output


@needs_sandbox
def test_the_sandbox_confines_writes(tmp_path):
    (tmp_path / "work").mkdir()
    (outside := tmp_path / "outside").write_text("mine")
    with Shell(tmp_path / "work", sandbox=Sandbox()) as shell:
        allowed = "mkdir a && echo x > a/f && mv a/f $TMPDIR && mv $TMPDIR/f . && echo > /dev/null"
        temporary, status = shell.bash(f"{allowed} && echo $TMPDIR > /dev/stderr").split("\n")
        assert (status, os.stat(temporary).st_mode & 0o777) == ("[Exit code 0]", 0o700)
        for command in (
            "echo x > ../new",
            "echo x >> ../outside",
            "rm ../outside",
            "mv ../outside .",
            "ln ../outside hard",
            "ln -s ../outside soft; echo x > soft",
            f"{sys.executable} -c \"import os; os.truncate('../outside', 0)\"",
        ):
            assert "[Exit code 1]" in shell.bash(command), command
    assert not os.path.exists(temporary)
    assert (sorted(os.listdir(tmp_path)), outside.read_text()) == (["outside", "work"], "mine")
    outside.write_text("this process is not confined")


@needs_sandbox
@pytest.mark.parametrize("network", [False, True])
def test_the_sandbox_allows_tcp_only_when_asked(tmp_path, server, network):
    with Shell(tmp_path, sandbox=Sandbox(network=network)) as shell:
        output = shell.bash(f"exec 3<>/dev/tcp/127.0.0.1/{server.server_port}")
    assert ("[Exit code 0]" if network else "Permission denied") in output


@needs_sandbox
@pytest.mark.parametrize(
    "use",
    [
        "socket(proto=262).connect(address)",  # Multipath TCP, which some Pythons have no name for
        "socket().sendto(bytes(1), MSG_FASTOPEN, address)",
        "socket().listen()",
    ],
)
def test_other_kinds_of_tcp_are_denied_too(tmp_path, server, use):
    program = f"from socket import *; address = {server.server_address}; {use}"
    with Shell(tmp_path, sandbox=Sandbox()) as shell:
        assert "PermissionError" in shell.bash(f'{sys.executable} -c "{program}"')
        assert "[Exit code 0]" in shell.bash(f"{sys.executable} -m asyncio")


@pytest.mark.parametrize("version", [0, 3])
def test_half_a_sandbox_is_refused(monkeypatch, capsys, version):
    from shapecall.cli import main

    monkeypatch.setattr("landlockpy.abi_version", lambda: version)
    with pytest.raises(UsageError, match="no sandbox"):
        Sandbox()
    assert main(["agent", "--yes", "task"]) == 2
    assert "--no-sandbox" in capsys.readouterr().err
