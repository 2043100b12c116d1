"""Runs `shapecall agent` as a real process, in pipes or in a terminal."""

import json
import os
import subprocess
import sys
import time

import pytest

posix_only = pytest.mark.skipif(os.name != "posix", reason="the agent needs a POSIX system")


def has_sandbox():
    import landlockpy

    return sys.platform == "linux" and landlockpy.abi_version() >= 4


needs_sandbox = pytest.mark.skipif(not has_sandbox(), reason="needs Landlock")
UNASKED = ["--yes"] if has_sandbox() else ["--yes", "--no-sandbox"]


def until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def pid_in(path):
    return int(until(lambda: path.exists() and path.read_text().strip()))


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


class Project:
    """A scratch repository, with a state folder of its own and a scripted model."""

    def __init__(self, tmp_path, server):
        self.server, self.wire = server, "openai-chat"
        self.folder, self.home = tmp_path.resolve() / "project", tmp_path / "home"
        (self.folder / ".git").mkdir(parents=True)
        state = {"HOME": str(self.home), "XDG_STATE_HOME": str(self.home / "state")}
        self.env = {**os.environ, **state, "PYTHONIOENCODING": "utf-8", "TERM": "xterm-256color"}
        self.env.pop("NO_COLOR", None)

    def command(self, *arguments):
        model = ["-m", f"{self.wire}:test", "--base-url", self.server.url_for(self.wire)]
        return [sys.executable, "-m", "shapecall", "agent", *model, *map(str, arguments)]

    def start(self, *arguments, stdin=subprocess.DEVNULL):
        pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = self.command(*arguments)
        return subprocess.Popen(command, cwd=self.folder, env=self.env, text=True, **pipes)

    def run(self, *arguments, code=0, input=""):
        process = self.start(*arguments, stdin=subprocess.PIPE)
        stdout, stderr = process.communicate(input, timeout=60)
        assert process.returncode == code, stderr
        assert "\nTraceback" not in f"\n{stderr}"
        return subprocess.CompletedProcess(arguments, code, stdout, stderr)

    def saved(self):
        return sorted(self.home.rglob("*.jsonl"))

    def sent(self, index=-1):
        return json.dumps(self.server.bodies[index], ensure_ascii=False)

    def results(self):
        """The tool results in the last request, on the chat wire."""
        messages = self.server.bodies[-1]["messages"]
        return [message["content"] for message in messages if message["role"] == "tool"]


class Terminal:
    """The agent on a pseudo-terminal, with an emulator to say what a user would see."""

    def __init__(self, project, *arguments):
        import pexpect
        import pyte

        program, *rest = project.command(*arguments)
        size = {"dimensions": (30, 100), "encoding": "utf-8"}
        self.child = pexpect.spawn(program, rest, cwd=project.folder, env=project.env, **size)
        self.screen = pyte.HistoryScreen(100, 30, history=10_000)
        self.screen.write_process_input = self.child.send
        self._stream = pyte.Stream(self.screen)
        self.raw = ""

    @property
    def text(self):
        gone = ("".join(row[x].data for x in range(100)) for row in self.screen.history.top)
        return "\n".join(line.rstrip() for line in (*gone, *self.screen.display)).rstrip()

    def read(self):
        import pexpect

        try:
            while True:
                data = self.child.read_nonblocking(1 << 16, 0.02)
                self.raw += data
                self._stream.feed(data)
        except (pexpect.TIMEOUT, pexpect.EOF):
            return self.text

    def see(self, words, count=1):
        try:
            until(lambda: self.read().count(words) >= count)
        except AssertionError:
            raise AssertionError(f"{words!r} is not in:\n{self.text}") from None

    def enter(self, keys):
        """Type at the main prompt, once it is there."""
        until(lambda: self.read().endswith("\n>"))
        self.child.send(keys + "\r")
        until(lambda: keys[-1:] in self.read())

    def leave(self):
        until(lambda: self.read().endswith("\n>"))
        self.child.sendeof()
        return self.exit_code()

    def exit_code(self):
        until(lambda: self.read() and not self.child.isalive())
        return self.child.exitstatus

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.child.close(force=True)
