"""Shows each call as it will run, and asks the user about those that need it."""

import re
import sys
from typing import TYPE_CHECKING

from shapecall import ToolCall
from shapecall.agent import Change

if TYPE_CHECKING:
    from shapecall.cli.agent.view import View

# These are judged by `of_change`, once it is known what they would do to the file.
_WRITERS = ("write_file", "edit_file")
_NO_TERMINAL = "there is no terminal to ask for approval. Do not try again; say what you would do."


def has_terminal() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))


class Approvals:
    def __init__(self, view: "View", unasked: set[str]) -> None:
        self._view = view
        self._unasked = unasked

    def of_call(self, call: ToolCall) -> bool | str:
        if call.name in _WRITERS:
            return True
        return self._decide(call.name, self._view.call(call))

    def of_change(self, change: Change) -> bool | str:
        return self._decide(change.tool, self._view.change(change))

    def _decide(self, tool: str, rows: int) -> bool | str:
        verdict = tool in self._unasked or self._ask(tool, rows)
        if verdict is True:
            self._view.wait("running")
        return verdict

    def _ask(self, tool: str, rows: int) -> bool | str:
        if not has_terminal():
            how = 'set "trust" for its server' if "__" in tool else "use --yes"
            self._view.line(f"  Declined: no terminal to ask on. To allow it, {how}.")
            return _NO_TERMINAL
        import termios

        # What was typed before the call was shown is no answer to it.
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
        if rows > self._view.height - 3:
            self._view.line(f"  That is {rows} rows: scroll up to see it all.", "bold yellow")
        question = f"  Allow? [y]es, [n]o and a reason, [a]lways for {tool}: "
        self._view.line(question, "yellow", end="")
        answer = self._read_answer()
        if answer.lower() in ("a", "always"):
            self._unasked.add(tool)
        if answer.lower() in ("y", "yes", "a", "always"):
            return True
        return re.sub(r"(?i)^no?(?:[\s,.:;]+|$)", "", answer) or False

    def _read_answer(self) -> str:
        typed = b""
        try:
            typed = sys.stdin.buffer.readline()
        finally:
            if not typed.endswith(b"\n"):  # Ctrl-C and Ctrl-D leave the cursor on the question
                self._view.line("")
        return typed.decode(errors="replace").strip()
