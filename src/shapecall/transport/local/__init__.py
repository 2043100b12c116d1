"""The embedded model: llama.cpp's server on loopback, one for each model and process.

The server runs in a child process, so its logs, signal handlers and crashes stay out of the
caller's. It holds one end of a pipe and ends when the other end closes. A forked copy of the
caller inherits that end, and with it the use of the server.
"""

import atexit
import json
import os
import queue
import secrets
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from shapecall.errors import ProviderError, one_line
from shapecall.transport.local import machine, weights

_START_TIMEOUT = 300


@dataclass(frozen=True, slots=True)
class LocalServer:
    base_url: str
    api_key: str = field(repr=False)
    has_tools: bool
    """Whether the model's chat template can show it tools."""


def serve(name: str) -> LocalServer:
    """The running server for `local:NAME`. Cheap, unless it has to be started (again)."""
    name = weights.canonical(name)
    with _locks.setdefault(name, threading.Lock()):
        if name in _running and not _running[name].is_alive():
            _running.pop(name).release()
        if name not in _running:
            weights.require("xllamacpp")
            _running[name] = _Child(name)
        return _running[name].server


def _sizes(tiny: bool) -> dict[str, Any]:
    cores = machine.cores()
    return {
        "prompt_threads": cores,
        # The tiny model's steps are too short to share: more threads mostly wait for each other.
        "reply_threads": min(4, max(1, cores // 2)) if tiny else cores,
        "context_size": 8192 if tiny else 16384,
        "reply_limit": 512 if tiny else 4096,
        # Fitting a model to the free memory takes a trial load, and the tiny one fits anywhere.
        "fit_to_memory": not tiny,
    }


class _Child:
    def __init__(self, name: str) -> None:
        api_key = secrets.token_hex(24)
        path = str(weights.locate(name))
        settings = _sizes(tiny=name == "tiny") | {
            "path": path,
            "api_key": api_key,
            "import_path": [str(entry) for entry in sys.path],
        }
        self._parent = os.getpid()
        try:
            with tempfile.TemporaryFile() as log:
                self._spawn(log)
                self.server = LocalServer(api_key=api_key, **self._handshake(settings, log))
        except OSError as error:
            raise ProviderError(f"Could not start {one_line(path, 200)}: {error}") from None

    def _spawn(self, log: IO[bytes]) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("child.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            bufsize=0,
            env=machine.environment(),
            # Out of the terminal's group: a Ctrl-C is for the caller, who may carry on after it.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout

    def _handshake(self, settings: dict[str, Any], log: IO[bytes]) -> dict[str, Any]:
        lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        # A thread, because Windows cannot wait on a pipe with a timeout.
        reader = threading.Thread(target=lambda: lines.put(self._output.readline()), daemon=True)
        reader.start()
        try:
            with suppress(BrokenPipeError):
                self._input.write(json.dumps(settings).encode() + b"\n")
            try:
                line = lines.get(timeout=_START_TIMEOUT)
            except queue.Empty:
                raise TimeoutError(f"it did not load in {_START_TIMEOUT} s") from None
            if not line:
                raise ChildProcessError(self._cause_of_death(log))
        except BaseException:
            self._process.kill()
            reader.join(5)
            self.release()
            raise
        reader.join(5)
        facts: dict[str, Any] = json.loads(line)
        return facts

    def _cause_of_death(self, log: IO[bytes]) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        log.seek(0)
        lines = log.read(100_000).decode(errors="replace").strip().splitlines()
        # llama.cpp names the cause first, and Python last.
        causes = [line.partition(" E ")[2] for line in lines if " E " in line] or lines[-1:]
        return one_line(causes[0], 240) if causes else f"exit code {self._process.returncode}"

    def is_alive(self) -> bool:
        if os.getpid() == self._parent:
            return self._process.poll() is None
        # Only a parent can poll. After a fork, the end of the output tells instead.
        os.set_blocking(self._output.fileno(), False)
        return self._output.read(1) is None

    def release(self) -> None:
        """Let go of the server. It ends now, unless a forked process still uses it."""
        self._input.close()
        self._output.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0.5)


_running: dict[str, _Child] = {}
_locks: dict[str, threading.Lock] = {}


@atexit.register
def _release_all() -> None:
    while _running:
        _running.popitem()[1].release()


if hasattr(os, "register_at_fork"):
    # The thread that held a lock does not exist in the forked process.
    os.register_at_fork(after_in_child=_locks.clear)
