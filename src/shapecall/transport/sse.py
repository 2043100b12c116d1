"""Server-sent event framing. The events are the same however the bytes are split."""


class EventFramer:
    """Gives each event's data. An error event's is wrapped, so that it reads as an error body."""

    def __init__(self) -> None:
        self._unfinished: list[bytes] = []
        self._data: list[bytes] = []
        self._is_error = False
        self._after_return = False

    def feed(self, chunk: bytes) -> list[bytes]:
        if self._after_return and chunk.startswith(b"\n"):
            chunk = chunk[1:]
        self._after_return = chunk.endswith(b"\r")
        lines = chunk.splitlines()
        tail = lines.pop() if lines and not chunk.endswith((b"\n", b"\r")) else b""
        if lines and self._unfinished:
            lines[0] = b"".join((*self._unfinished, lines[0]))
            self._unfinished.clear()
        if tail:
            self._unfinished.append(tail)

        events, data = [], self._data
        for line in lines:
            if line.startswith(b"data:"):
                data.append(line[5:])
            elif not line:
                if event := b"\n".join(data).strip():
                    events.append(b'{"error":%b}' % event if self._is_error else event)
                data.clear()
                self._is_error = False
            else:
                name, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
                if name == b"event":
                    self._is_error = value.strip() == b"error"
                elif name in (b"data", b"error"):  # llama.cpp has used `error` as a field
                    self._is_error |= name == b"error"
                    data.append(value)
        return events

    def finish(self) -> list[bytes]:
        """The last event, if the stream ended without a blank line after it."""
        return self.feed(b"\r\r")
