"""The library's loop, saved as it goes and carried past a full context."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from typing import Any

from shapecall import (
    ContextOverflowError,
    LimitError,
    Message,
    Model,
    ToolCall,
    TruncatedError,
    Usage,
)
from shapecall.agent import summary
from shapecall.agent.conversation import Conversation

# The providers' words for a reply that ran into the end of the context, not into `max_tokens`.
_CONTEXT_FILLED = ("model_context_window_exceeded", "model_length")
# Most servers have one word for both.
_EITHER_LIMIT = ("length", "max_output_tokens")
_FEWEST_TOKENS_TO_SUMMARIZE = 1000


@dataclass(frozen=True, slots=True)
class Summarizing:
    """The context is full. The reply in progress is void, and the work goes on from a summary."""


class Agent:
    """Works on one conversation. `usage` is the cost of all that it has done."""

    def __init__(
        self,
        model: Model,
        conversation: Conversation,
        *,
        tools: Iterable[Callable[..., Any]],
        instructions: str | None = None,
        approve: Callable[[ToolCall], bool | str] | None = None,
        max_turns: int = 100,
    ) -> None:
        self.conversation = conversation
        self.usage = Usage()
        self._model = model
        self._tools = list(tools)
        self._instructions = instructions
        self._approve = approve
        self._max_turns = max_turns

    def stream(self, task: str | None = None, *, output: Any = str) -> Generator[Any, None, None]:
        """The events of `Model.stream`, and `Summarizing`. With no task, it carries on."""
        turns = 0
        # The first is being tried. It is saved only once it has a reply, so that a model with
        # no room for any of them costs the conversation nothing.
        restarts: list[Message] = []

        def save(message: Message) -> None:
            nonlocal task, turns
            if restarts:
                self.conversation.add(restarts[0], "summary")
                restarts.clear()
            if task is not None and message.role == "user":
                self.conversation.add(message, "task")
                task = None
                return
            self.conversation.add(message)
            if message.role == "assistant":
                self.usage += message.usage or Usage()
                turns += 1

        while True:
            earlier = self.usage
            try:
                yield from self._model.stream(
                    task,
                    output=output,
                    tools=self._tools,
                    instructions=self._instructions,
                    history=restarts[:1] or self.conversation.messages(),
                    approve=self._approve,
                    on_message=save,
                    max_turns=self._max_turns - turns,
                )
                return
            except LimitError as error:
                error.args = (f"Stopped at the limit of {self._max_turns} turns.",)
                raise
            except (ContextOverflowError, TruncatedError) as error:
                saved, self.usage = self.usage, earlier + error.usage
                # A guess is worth one summary, but not the earlier tasks.
                if not self._is_full(error, saved, may_guess=not restarts):
                    raise
                if restarts:
                    del restarts[0]
                elif len(error.messages) > 1:
                    yield Summarizing()
                    restarts += self._restarts(error.messages)
                if not restarts:
                    raise

    def _is_full(self, error: Exception, saved: Usage, may_guess: bool) -> bool:
        """Whether a summary may help. `saved` is the usage without the reply that failed."""
        if not isinstance(error, TruncatedError) or error.reason in _CONTEXT_FILLED:
            return True
        if not (may_guess and error.reason in _EITHER_LIMIT):
            return False
        read = self.usage.input_tokens - saved.input_tokens
        written = self.usage.output_tokens - saved.output_tokens
        if self._model.max_tokens and written >= self._model.max_tokens:
            return False
        return read > max(written, _FEWEST_TOKENS_TO_SUMMARIZE)

    def compact(self) -> None:
        """Replace the history with a summary now."""
        if messages := self.conversation.messages():
            self.conversation.add(self._restarts(messages)[0], "summary")

    def _restarts(self, messages: list[Message]) -> list[Message]:
        text, cost = summary.summarize(self._model, messages)
        self.usage += cost
        return summary.restarts(self.conversation.tasks(), text)
