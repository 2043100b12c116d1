"""Shows the agent at work, on stderr. Whatever came from a model or a tool is escaped here."""

import json
import re
import sys
from collections.abc import Generator
from contextlib import closing
from typing import Any

from shapecall import Result, Retry, TextDelta, ToolCall, ToolResult, Usage
from shapecall.agent import Change, Summarizing
from shapecall.agent.keys import masked
from shapecall.cli import terminal
from shapecall.cli.agent.diff import diff

_RESULT_LINES = 8
_RESULT_WIDTH = 200
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


class View:
    """Without `streams_text`, the model's words are shown only once they prove not the answer."""

    def __init__(self, streams_text: bool) -> None:
        self._screen = None
        if sys.stderr and sys.stderr.isatty():
            from shapecall.cli.agent.screen import Screen

            self._screen = Screen()
        self._streams_text = streams_text
        self._held: list[str] = []
        self._unshown: ToolCall | None = None

    @property
    def height(self) -> int:
        return self._screen.console.height if self._screen else sys.maxsize

    def follow(self, events: Generator[Any, None, None]) -> Result[Any]:
        """Show a run's events, and return its result."""
        try:
            self.wait("thinking")
            with closing(events):
                for event in events:
                    self._show(event)
        finally:
            self._held.clear()
            self.settle()
        result: Result[Any] = event
        return result

    def _show(self, event: object) -> None:
        match event:
            case TextDelta(text):
                self.say(text)
            case ToolCall():
                if said := "".join(self._held).strip():
                    self.line(terminal.escape(said))
                self._held.clear()
                self._unshown = event
            case ToolResult():
                self._result(event)
                self.wait("thinking")
            case Retry(reason):
                self._start_over(f"Asking again: {reason[:_RESULT_WIDTH]}")
            case Summarizing():
                self._start_over("The context is full. Going on from a summary.")

    def _start_over(self, reason: str) -> None:
        self._held.clear()
        self.line(reason, "yellow")
        self.wait("thinking")

    def say(self, markdown: str) -> None:
        if self._screen and self._streams_text:
            self._screen.feed(markdown)
        else:
            self._held.append(markdown)

    def wait(self, label: str) -> None:
        if self._screen:
            self._screen.wait(label)

    def settle(self) -> None:
        if self._screen:
            self._screen.settle()

    def line(self, text: str, style: str = "", end: str = "\n") -> None:
        self._print([(text, style)], end)

    def call(self, call: ToolCall) -> int:
        """Show a call in full. Returns the rows that took."""
        arguments = dict(call.arguments)
        main = {"bash": "command", "read_file": "path"}.get(call.name)
        lines = str(arguments.pop(main, "")).split("\n") if main else [""]
        pairs = [f"{key}={json.dumps(each, ensure_ascii=False)}" for key, each in arguments.items()]
        if len(lines) > 1:
            return self._block([call.name, *pairs], [(line, "") for line in lines])
        prompt = "$" * (call.name == "bash")
        return self._block([call.name, prompt, lines[0], *(f"({pair})" for pair in pairs)], [])

    def change(self, change: Change) -> int:
        """Show a write in full, as a diff. Returns the rows that took."""
        title = [change.tool, str(change.path), "(new file)" * (change.before is None)]
        lines = map(masked, diff(change.before or "", change.after))
        return self._block(title, [(line, _DIFF_STYLES.get(line[0], "")) for line in lines])

    def _block(self, title: list[str], body: list[tuple[str, str]]) -> int:
        self._unshown = None
        # The bar marks each line as the call's own, so that none can pass for a question of ours.
        lines = [("● " + " ".join(filter(None, title)).replace("\n", "\\n"), "bold")]
        lines += [(f"  │ {text}", style) for text, style in body]
        self._print(lines)
        return self._screen.rows([_visible(text) for text, _ in lines]) if self._screen else 0

    def _result(self, result: ToolResult) -> None:
        if call := self._unshown:  # it failed before it came to be approved
            self._block([call.name, str(call.arguments.get("path", ""))[:_RESULT_WIDTH]], [])
        lines = re.split(r"\r?\n", result.content)
        if result.name == "read_file" and not result.is_error:
            count = sum(line[:1].isdigit() for line in lines)
            lines = [f"{count} line{'s' * (count != 1)}"]
        elif len(lines) > _RESULT_LINES + 1:
            lines[2 : 2 - _RESULT_LINES] = [f"… {len(lines) - _RESULT_LINES} more lines"]
        clipped = (line[:_RESULT_WIDTH] + "…" * (len(line) > _RESULT_WIDTH) for line in lines)
        self._print([(f"    {line}", "red" if result.is_error else "dim") for line in clipped])

    def tokens(self, usage: Usage) -> None:
        if usage.total_tokens:
            cached = f" ({usage.cache_read_tokens:,} cached)" * bool(usage.cache_read_tokens)
            self.line(
                f"tokens: {usage.input_tokens:,} in{cached}, {usage.output_tokens:,} out", "dim"
            )

    def _print(self, lines: list[tuple[str, str]], end: str = "\n") -> None:
        lines = [(_visible(text), style) for text, style in lines]
        if self._screen:
            self._screen.print(lines, end)
        else:
            terminal.note("\n".join(text for text, _ in lines))


def _visible(text: str) -> str:
    """Stricter than `terminal.escape`: what is approved may hide no zero-width character either."""
    return re.sub(
        r"[^\t\n -~]",
        lambda found: found[0] if found[0].isprintable() else ascii(found[0])[1:-1],
        text,
    )
