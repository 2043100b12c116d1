"""Keeps the reasoning that some models put first, in `<think>` tags, out of their text."""

_OPEN, _CLOSE = "<think>", "</think>"


class ThinkFilter:
    """The same text comes out however it is split on the way in."""

    def __init__(self) -> None:
        self._held = ""
        self._state = "start"

    def feed(self, text: str) -> str:
        if self._state == "text":
            return text
        text, self._held = self._held + text, ""
        if self._state == "start":
            start = text.lstrip()
            if start.startswith(_OPEN):
                self._state = "thinking"
            elif _OPEN.startswith(start) and len(text) < 256:
                self._held = text
                return ""
        if self._state == "thinking":
            _, closed, rest = text.partition(_CLOSE)
            if not closed:
                self._held = text[-len(_CLOSE) :]
                return ""
            self._state, text = "after", rest
        if self._state == "after" and not (text := text.lstrip()):
            return ""
        self._state = "text"
        return text

    def finish(self) -> str:
        return "" if self._state == "thinking" else self._held


def without_thinking(text: str) -> str:
    if _OPEN not in text:
        return text
    think_filter = ThinkFilter()
    return think_filter.feed(text) + think_filter.finish()
