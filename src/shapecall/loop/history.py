"""A run's conversation. It only grows, and each message is encoded for the wire once."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from shapecall import jsontext
from shapecall.errors import UsageError
from shapecall.files import File
from shapecall.loop import prompted
from shapecall.loop.plan import Plan
from shapecall.loop.target import Target
from shapecall.messages import Message, Part
from shapecall.transport.steps import Steps

Input = Part | Sequence[Part]
Stored = Message | Mapping[str, Any]

_INTERRUPTED = "Error: this call was interrupted. It may or may not have taken effect."


class History:
    def __init__(self, earlier: Iterable[Stored], on_message: Callable[[Message], Any] | None):
        self.messages = _whole(earlier) if earlier else []
        self.input: Message | None = None
        self._on_message = on_message
        self._sent = self.messages.copy()
        """The messages as the server gets them, which may be less."""
        self._encoded: list[bytes] = []
        self._encoded_count = 0
        self._style: object = None

    def opening(self, input: Input | None) -> list[Message]:
        """What must be added before the model is asked."""
        added = _unanswered(self.messages)
        if input is not None:
            self.input = Message("user", _content(input))
            added.append(self.input)
        elif not self.messages:
            raise UsageError("Give an input, or a history to continue.")
        elif not added and self.messages[-1].role == "assistant":
            # Left last, an assistant turn is refused or taken as the start of the reply.
            added.append(Message("user", "Go on, and give your answer.", is_note=True))
        return added

    def add(self, message: Message) -> Steps[None] | tuple[()]:
        """Gives the steps that report it, if anyone listens."""
        self.messages.append(message)
        self._sent.append(message)
        return _report(self._on_message, message) if self._on_message else ()

    def stop_replaying(self) -> bool:
        """Leave the opaque parts of the turns so far out of requests; False if there are none."""
        if not any(message.native for message in self._sent):
            return False
        self._sent = [replace(one, native=None) if one.native else one for one in self._sent]
        self._style = None
        return True

    def stop_sending(self, count: int) -> None:
        """Leave the last messages out of requests."""
        del self._sent[-count:]
        self._style = None

    def request(self, target: Target, plan: Plan) -> bytes:
        style = (plan.choice, plan.cue)
        if style != self._style:
            self._style, self._encoded, self._encoded_count = style, [], 0
        if fresh := self._sent[self._encoded_count :]:
            if plan.cue:
                fresh = [_cued(one, plan.cue) if one is self.input else one for one in fresh]
            if plan.choice:
                fresh = prompted.as_text(fresh, plan.choice.wrapper)
            items = target.endpoint.wire.items(fresh, target.provider)
            self._encoded.append(jsontext.dump_finite(items)[1:-1])
            self._encoded_count = len(self._sent)
        return b"%b%b]}" % (plan.opening, b",".join(self._encoded))


def _report(on_message: Callable[[Message], Any], message: Message) -> Steps[None]:
    yield lambda io: io.call(lambda: on_message(message))


def _cued(message: Message, cue: str) -> Message:
    content = message.content
    return replace(message, content=content + cue if isinstance(content, str) else (*content, cue))


def _content(input: Input) -> str | tuple[Part, ...]:
    if isinstance(input, str):
        if not input or input.isspace():
            raise UsageError("The input is empty.")
        return input
    parts = tuple(input) if isinstance(input, list | tuple) else (input,)
    for part in parts:
        if not isinstance(part, str | File):
            raise UsageError(
                f"An input is text, Image, PDF or a list of them, not {type(part).__name__}."
            )
    return tuple(part for part in parts if isinstance(part, File) or part.strip()) or _content("")


def _whole(earlier: Iterable[Stored]) -> list[Message]:
    """A given history, checked, in which no call but the last turn's lacks its result."""
    if not isinstance(earlier, Iterable):
        raise UsageError(f"history is a list of messages, not {type(earlier).__name__}.")
    messages: list[Message] = []
    waiting: set[str] = set()
    for entry in earlier:
        if not isinstance(entry, Message | Mapping):
            raise UsageError(f"history holds messages, not {type(entry).__name__}.")
        message = entry if isinstance(entry, Message) else Message.from_dict(entry)
        if message.role == "tool":
            if message.call_id not in waiting:
                raise UsageError(f"history has a result for {message.call_id!r} but no open call.")
            waiting.remove(message.call_id)
        elif waiting or message.calls:
            messages += _unanswered(messages) if waiting else ()
            waiting = {call.id for call in message.calls}
        messages.append(message)
    return messages


def _unanswered(messages: list[Message]) -> list[Message]:
    """Results for the last turn's open calls. They are never run: they may have run already."""
    answered = set()
    for message in reversed(messages):
        if message.role != "tool":
            ids = [call.id for call in message.calls if call.id not in answered]
            return [Message("tool", _INTERRUPTED, call_id=id, is_error=True) for id in ids]
        answered.add(message.call_id)
    return []
