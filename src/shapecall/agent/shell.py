"""The `bash` tool. Its memory is bounded, and no command outlives the process that started it."""

import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Self

from shapecall import ToolError
from shapecall.agent.keys import environment_without_keys, masked
from shapecall.agent.sandbox import Sandbox
from shapecall.agent.text import RESULT_LIMIT

_DEFAULT_TIMEOUT = 120
_HALF = RESULT_LIMIT // 2
# Once the shell has exited, output is awaited until it pauses for this long, within a limit.
_QUIET_SECONDS = 0.5
_LATE_SECONDS = 2

# Leaves a watcher on our pipe, then becomes the command. If the pipe closes without a line, as it
# does however we die, the watcher kills the command's group and the rest of its session. Being in
# that session, it also keeps the id from being reused.
_LAUNCHER = """\
(set -m; { read -r || { kill -KILL -- -$$; exec pkill -KILL -s $$; }; } <&0 >/dev/null 2>&1 &)
exec bash -c -- "$1" </dev/null"""


class Shell:
    """`bash` for one folder. Closing it ends what commands have left running."""

    def __init__(
        self, folder: str | os.PathLike[str] = ".", *, sandbox: Sandbox | None = None
    ) -> None:
        self._folder = Path(folder).resolve()
        self._sandbox = sandbox
        self._temporary: tempfile.TemporaryDirectory[str] | None = None
        self._commands: list[_Command] = []

    def bash(self, command: str, timeout: float | None = None) -> str:
        """Run a command in a new shell, with no input. `timeout` is in seconds (default 120)."""
        seconds = _DEFAULT_TIMEOUT if timeout is None else timeout
        if not seconds > 0:
            raise ToolError("timeout must be more than 0 seconds. Leave it out for the default.")
        if not self._folder.is_dir():
            raise ToolError(f"the working folder {self._folder} is gone. Stop, and tell the user.")
        # On another thread, since Python drops a Ctrl-C that lands in its fork handlers.
        with ThreadPoolExecutor(1) as starter:
            starting = starter.submit(self._start, command)
            try:
                running = starting.result()
                code = running.wait(seconds)
            except BaseException:
                if not starting.exception():
                    starting.result().kill()
                raise
        output = (running.take_output() or "[No output.]") + self._background_output()
        if code is None:
            raise ToolError(
                f"the command timed out after {seconds:g} s and was killed. Give a longer timeout, "
                f"or run it in the background. It printed:\n{output}"
            )
        status = f"{code}" if code >= 0 else f"{128 - code} (killed by signal {-code})"
        return f"{output}\n[Exit code {status}]"

    def _start(self, command: str) -> "_Command":
        environment = environment_without_keys()
        rules = None
        if self._sandbox:
            self._temporary = self._temporary or tempfile.TemporaryDirectory(
                prefix="shapecall-", ignore_cleanup_errors=True
            )
            environment |= dict.fromkeys(("TMPDIR", "TMP", "TEMP"), self._temporary.name)
            rules = self._sandbox.rules(self._folder, self._temporary.name)
        try:
            with rules or nullcontext() as confine:
                self._commands.append(
                    started := _Command(command, self._folder, environment, confine)
                )
        except (OSError, ValueError) as error:
            raise ToolError(
                f"the command could not start ({error}). Put long or binary text in a file."
            ) from None
        return started

    def _background_output(self) -> str:
        """What children have printed since their command ended. Finished commands are let go."""
        earlier = self._commands
        self._commands = [command for command in earlier if not command.release_if_done()]
        late = "\n".join(filter(None, (command.take_output() for command in earlier)))
        return late and f"\n[From earlier commands, in the background:]\n{late[-_HALF:]}"

    def close(self) -> None:
        while self._commands:
            self._commands.pop().kill()
        if self._temporary:
            self._temporary.cleanup()
            self._temporary = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Command:
    def __init__(
        self,
        command: str,
        folder: Path,
        environment: dict[str, str],
        confine: Callable[[], None] | None,
    ) -> None:
        self._process = subprocess.Popen(
            ["bash", "-c", _LAUNCHER, "bash", command],
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            start_new_session=True,
            preexec_fn=confine,
        )
        assert self._process.stdin and self._process.stdout
        self._watcher, self._output = self._process.stdin, self._process.stdout
        self._lock = threading.Lock()
        self._head = self._tail = b""
        self._size = 0
        # It reads for as long as anything holds the pipe, so a background child never blocks.
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        with self._output:
            while chunk := self._output.read(1 << 16):
                with self._lock:
                    room = _HALF - len(self._head)
                    self._head += chunk[:room]
                    self._tail = (self._tail + chunk[room:])[-_HALF:]
                    self._size += len(chunk)

    def wait(self, seconds: float) -> int | None:
        """The shell's exit code, or None if it ran out of time and was killed."""
        try:
            code = self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            code = None
            self.kill()
        deadline, size = time.monotonic() + _LATE_SECONDS, -1
        while size != self._size and time.monotonic() < deadline:
            size = self._size
            self._reader.join(_QUIET_SECONDS)
        return code

    def take_output(self) -> str:
        with self._lock:
            left_out = self._size - len(self._head) - len(self._tail)
            gap = f"\n[… {left_out} bytes left out …]\n".encode() if left_out else b""
            output = self._head + gap + self._tail
            self._head, self._tail, self._size = b"", b"", 0
        return masked(output.decode(errors="replace")).removesuffix("\n")

    def kill(self) -> None:
        if self._watcher.closed:
            return
        try:
            # First a moment to clean up: git, for one, would leave its lock file.
            if self._signal(signal.SIGTERM):
                self._reader.join(_QUIET_SECONDS)
        finally:
            self._signal(signal.SIGKILL)
            self._watcher.close()
        self._process.wait()

    def release_if_done(self) -> bool:
        if not (self._watcher.closed or self._reader.is_alive() or self._signal(0)):
            with self._watcher, suppress(BrokenPipeError):
                self._watcher.write(b"\n")
        return self._watcher.closed

    def _signal(self, number: int) -> bool:
        try:
            os.killpg(self._process.pid, number)
        except (ProcessLookupError, PermissionError):
            return False
        return True
