"""Gets one reply: plans the request, sends it, and adapts to a server that rejects it."""

import re
from collections.abc import Callable

from shapecall.errors import ContextOverflowError
from shapecall.loop import fallback
from shapecall.loop.history import History
from shapecall.loop.narrator import Narrator
from shapecall.loop.plan import Plan, Task
from shapecall.loop.target import Target
from shapecall.loop.thinking import without_thinking
from shapecall.transport.exchange import describe, exchange
from shapecall.transport.retry import RetryPolicy
from shapecall.transport.steps import Steps
from shapecall.usage import Usage
from shapecall.wires.base import Reply
from shapecall.wires.failures import Failure

# No tokenizer in use joins two of these into one token, bar the odd pair.
_TOKEN_AT_MOST = re.compile(r"[\u3040-\ud7af]{1,4}|[^\W\d_]{1,16}|\d{1,3}")
_SMALLEST_CONTEXT = 512
_SIXTEEN_DIGITS = re.compile(r"\d{16}(?=\s*[,}\]])(?<!\d{17})")


def ask(
    target: Target,
    task: Task,
    history: History,
    policy: RetryPolicy,
    narrator: Narrator | None,
    planner: Callable[[Target, Task], Plan],
) -> Steps[tuple[Plan, Reply]]:
    plan, reply = yield from _ask_until_accepted(target, task, history, policy, narrator, planner)
    if target.provider.drops_overflow:
        _check_nothing_dropped(plan, history, reply.usage.input_tokens)
    if plan.ask.format and not target.provider.shows_schema and _cuts_a_number(reply, history):
        if narrator:
            yield narrator.start_over("the server's grammar cut a long number short")
        spent, task = reply.usage, task._replace(unconstrained=True)
        plan, reply = yield from _ask_until_accepted(
            target, task, history, policy, narrator, planner
        )
        reply.usage += spent
    return plan, reply


def _ask_until_accepted(
    target: Target,
    task: Task,
    history: History,
    policy: RetryPolicy,
    narrator: Narrator | None,
    planner: Callable[[Target, Task], Plan],
) -> Steps[tuple[Plan, Reply]]:
    plan = planner(target, task)
    while True:
        endpoint = target.endpoint
        if narrator:
            narrator.begin(plan)
        try:
            body = history.request(target, plan)
            reply = yield from exchange(endpoint, body, target.settings.timeout, policy, narrator)
        except Failure as failure:
            if failure.generation is not None and (plan.ask.tools or plan.ask.format):
                return plan, Reply(failure.generation, [], Usage(), "malformed", failure.message)
            reason, rejected = describe(failure, endpoint), plan
            if fallback.adapt(target, task, plan, failure):
                plan = planner(target, task)
            changed = plan.opening != rejected.opening
            if not (changed or (fallback.rejects_replay(failure) and history.stop_replaying())):
                raise failure.as_error(reason) from None
            if narrator:
                yield narrator.start_over(reason)
        else:
            return plan, reply


def _cuts_a_number(reply: Reply, history: History) -> bool:
    """llama.cpp's JSON grammar ends a number at 16 digits, whatever the model was copying."""
    if not (runs := set(_SIXTEEN_DIGITS.findall(reply.text))):
        return False
    given = " ".join(message.text for message in history.messages)
    longer = re.findall(r"\d{17,}", re.sub(r"(?<=\d)[,_' ](?=\d{3}\b)", "", given))
    return any(digits[:16] in runs for digits in longer)


def _check_nothing_dropped(plan: Plan, history: History, read: int) -> None:
    texts = [plan.ask.system, *(without_thinking(message.text) for message in history.messages)]
    least = sum(len(_TOKEN_AT_MOST.findall(text)) for text in texts) * 9 // 10
    if 0 < read < least and least > _SMALLEST_CONTEXT:
        raise ContextOverflowError(
            f"The server read {read} tokens of a prompt of {least} or more, and dropped the rest."
            " Raise its context length (OLLAMA_CONTEXT_LENGTH), or send less.",
            200,
        )
