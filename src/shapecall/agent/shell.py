"""The `bash` tool. A command gets no API key, and whatever it leaves running ends at `close`."""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import Self

from shapecall import ToolError
from shapecall.agent.command import Command
from shapecall.agent.keys import environment_without_keys
from shapecall.agent.sandbox import Sandbox
from shapecall.agent.text import RESULT_LIMIT

_DEFAULT_TIMEOUT = 120
_LATE_LIMIT = RESULT_LIMIT // 2


class Shell:
    """`bash` for one folder. Closing it ends what commands have left running."""

    def __init__(
        self, folder: str | os.PathLike[str] = ".", *, sandbox: Sandbox | None = None
    ) -> None:
        self._folder = Path(folder).resolve()
        self._sandbox = sandbox
        self._temporary: tempfile.TemporaryDirectory[str] | None = None
        self._commands: list[Command] = []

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

    def _start(self, command: str) -> Command:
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
                started = Command(command, self._folder, environment, confine)
                self._commands.append(started)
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
        return late and f"\n[From earlier commands, in the background:]\n{late[-_LATE_LIMIT:]}"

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
