"""A run's source: what the user and the tools have said so far, with this run's input first."""

from collections.abc import Collection

from shapecall.loop.history import History
from shapecall.output.grounding.source import Source, text_of
from shapecall.tools import Tool


class Grounds:
    def __init__(self, history: History, date_order: str | None) -> None:
        self._history = history
        self._date_order = date_order
        self._source = Source("", date_order)

    @property
    def source(self) -> Source:
        given = self._history.input
        others = [message for message in self._history.messages if message is not given]
        text = text_of([given, *others] if given else others)
        if text != self._source.text:
            self._source = Source(text, self._date_order)
        return self._source

    def require_text(self, tools: Collection[Tool]) -> None:
        """Fail before a request is paid for, unless a tool may yet bring some text."""
        if all(tool.spec.shape.is_grounded for tool in tools):
            self.source.require_text()
