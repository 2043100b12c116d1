"""Gets one reply: plans the request, sends it, and adapts to a server that rejects it."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from shapecall.errors import ContextOverflowError
from shapecall.loop import fallback
from shapecall.loop.history import History
from shapecall.loop.plan import Plan, Task
from shapecall.loop.target import Target
from shapecall.loop.thinking import without_thinking
from shapecall.patterns import pattern
from shapecall.transport.exchange import describe, exchange
from shapecall.transport.retry import RetryPolicy
from shapecall.transport.steps import Steps
from shapecall.usage import Usage
from shapecall.wires.base import Reply
from shapecall.wires.failures import Failure

if TYPE_CHECKING:
    from shapecall.loop.narrator import Narrator

# Tokenizers split text at least this finely: words, digit groups, and marks that end a word.
_TOKEN_AT_MOST = pattern(r"[\u3040-\ud7af]{1,4}|[^\W\d_]{1,16}|\d{1,3}|[^\w\s](?=\s)")
_SMALLEST_CONTEXT = 512
_SIXTEEN_DIGITS = pattern(r"\d{16}(?=\s*[,}\]])(?<!\d{17})")


class Asker(NamedTuple):
    target: Target
    history: History
    policy: RetryPolicy
    narrator: "Narrator | None"
    plan_for: Callable[[Target, Task], Plan]

    def ask(self, task: Task) -> Steps[tuple[Plan, Reply]]:
        plan, reply = yield from self._until_accepted(task)
        provider = self.target.provider
        if provider.drops_overflow:
            _check_nothing_dropped(plan, self.history, reply.usage.input_tokens)
        if plan.ask.format and not provider.shows_schema and _cuts_a_number(reply, self.history):
            if self.narrator:
                yield self.narrator.start_over("the server's grammar cut a long number short")
            spent = reply.usage
            plan, reply = yield from self._until_accepted(task._replace(unconstrained=True))
            reply.usage += spent
        return plan, reply

    def _until_accepted(self, task: Task) -> Steps[tuple[Plan, Reply]]:
        target, history, policy, narrator, plan_for = self
        plan, before, complaints = plan_for(target, task), target.provider, []
        while True:
            endpoint, body = target.endpoint, history.request(target, plan)
            if narrator:
                narrator.begin(plan)
            try:
                timeout = target.settings.timeout
                return plan, (yield from exchange(endpoint, body, timeout, policy, narrator))
            except Failure as failure:
                if failure.generation is not None and (plan.ask.tools or plan.ask.format):
                    return plan, _rejected_output(failure.generation, failure.message)
                reason, rejected = describe(failure, endpoint), plan
                if fallback.adapt(target, task, plan, failure):
                    plan = plan_for(target, task)
                changed = plan.opening != rejected.opening
                if not (changed or (fallback.rejects_replay(failure) and history.stop_replaying())):
                    if reason in complaints:  # giving things up did not help, so they were fine
                        target.provider = before
                    raise failure.as_error(reason) from None
                complaints.append(reason)
                if narrator:
                    yield narrator.start_over(reason)


def _rejected_output(text: str, complaint: str) -> Reply:
    """Groq validates the model's output itself, and answers 400 if it is invalid or cut off."""
    is_cut = text.startswith("max completion tokens reached")
    return Reply(text, [], Usage(), "truncated" if is_cut else "malformed", complaint)


def _cuts_a_number(reply: Reply, history: History) -> bool:
    """llama.cpp's JSON grammar ends a number at 16 digits, whatever the model was copying."""
    if not (runs := set(_SIXTEEN_DIGITS.findall(reply.text))):
        return False
    given = " ".join(message.text for message in history.messages)
    longer = re.findall(r"\d{17,}", re.sub(r"(?<=\d)[,_' ](?=\d{3}\b)", "", given))
    return any(digits[:16] in runs for digits in longer)


def _check_nothing_dropped(plan: Plan, history: History, read: int) -> None:
    texts = [plan.ask.system, *(without_thinking(message.text) for message in history.messages)]
    least = sum(len(_TOKEN_AT_MOST.findall(text)) for text in texts) * 95 // 100
    if 0 < read < least and least > _SMALLEST_CONTEXT:
        raise ContextOverflowError(
            f"The server read {read} tokens of a prompt of {least} or more, and dropped the rest."
            " Raise its context length (OLLAMA_CONTEXT_LENGTH), or send less.",
            200,
        )
