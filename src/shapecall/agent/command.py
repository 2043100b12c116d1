"""One running command. Its memory is bounded, and it never outlives the process that started it."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from shapecall.agent.keys import masked
from shapecall.agent.text import RESULT_LIMIT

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


class Command:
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
