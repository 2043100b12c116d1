"""Gets one reply: plans the request, sends it, and adapts to a server that rejects it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from shapecall.loop import fallback, quirks
from shapecall.loop.history import History
from shapecall.loop.plan import Plan, Task
from shapecall.loop.target import Target
from shapecall.transport.exchange import describe, exchange
from shapecall.transport.retry import RetryPolicy
from shapecall.transport.steps import Steps
from shapecall.usage import Usage
from shapecall.wires.base import Reply
from shapecall.wires.failures import Failure

if TYPE_CHECKING:
    from shapecall.loop.narrator import Narrator

_NO_TOOLS = "the model's chat template has no tools"
_CUT_NUMBER = "the server's grammar cut a long number short"


class Asker(NamedTuple):
    target: Target
    history: History
    policy: RetryPolicy
    narrator: "Narrator | None"
    plan_for: Callable[[Target, Task], Plan]

    def ask(self, task: Task) -> Steps[tuple[Plan, Reply]]:
        target, history, policy, narrator, plan_for = self
        plan, before, complaints = plan_for(target, task), target.provider, []
        while True:
            endpoint, body = target.endpoint, history.request(target, plan)
            if narrator:
                narrator.begin(plan)
            try:
                pool, timeout = target.pool, target.settings.timeout
                reply = yield from exchange(pool, endpoint, body, timeout, policy, narrator)
                break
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

        provider = target.provider
        if provider.drops_overflow:
            from shapecall.loop.ollama import require_whole_prompt

            yield from require_whole_prompt(target, plan, history, reply.usage)
        if provider.hides_truncation:
            yield from quirks.mark_if_truncated(target, reply)
        if plan.ask.tools and not reply.calls and (yield from quirks.drops_tools(target)):
            fallback.give_up_native_tools(target, _NO_TOOLS)
            return (yield from self._again(task, reply, _NO_TOOLS))
        if plan.ask.format and not provider.shows_schema and quirks.cuts_a_number(reply, history):
            return (yield from self._again(task._replace(unconstrained=True), reply, _CUT_NUMBER))
        return plan, reply

    def _again(self, task: Task, void: Reply, reason: str) -> Steps[tuple[Plan, Reply]]:
        """Each cause comes up once: the new plan has no native tools, or no format."""
        if self.narrator:
            yield self.narrator.start_over(reason)
        plan, reply = yield from self.ask(task)
        reply.usage += void.usage
        return plan, reply


def _rejected_output(text: str, complaint: str) -> Reply:
    """Groq validates the model's output itself, and answers 400 if it is invalid or cut off."""
    is_cut = text.startswith("max completion tokens reached")
    return Reply(text, [], Usage(), "truncated" if is_cut else "malformed", complaint)
