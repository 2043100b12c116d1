"""The loop: ask, run the calls or judge the answer, and go round until done or out of bounds."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypedDict

from shapecall import jsontext
from shapecall.errors import (
    Attempt,
    InvalidOutputError,
    LimitError,
    RefusalError,
    ShapecallError,
    TruncatedError,
    UsageError,
    one_line,
)
from shapecall.events import Result, Retry
from shapecall.loop import wording
from shapecall.loop.asking import Asker
from shapecall.loop.calls import Caller
from shapecall.loop.history import History, Input, Stored
from shapecall.loop.plan import Plan, Task, plan_for
from shapecall.loop.target import Target, require_count
from shapecall.loop.thinking import without_thinking
from shapecall.loop.written_calls import describes_calls, lift_calls, read_choice
from shapecall.messages import Message, Native, ToolCall
from shapecall.output.decode import DateOrder, require_date_order
from shapecall.output.problems import Invalid
from shapecall.output.shape import Decoded, shape_of
from shapecall.patterns import pattern
from shapecall.tools import toolbox
from shapecall.transport.retry import RetryPolicy
from shapecall.transport.steps import Steps
from shapecall.usage import Usage, total
from shapecall.wires.base import Reply, origin_of

_SCHEMA_WORDS = pattern(r'"type"\s*:\s*"(object|string|number|integer)"')


class Options(TypedDict, total=False):
    """What `run`, `extract` and `stream` all take. `Run` has the defaults."""

    tools: Iterable[Callable[..., Any]] | None
    instructions: str | None
    history: Iterable[Stored] | None
    check: Callable[[Any], object] | None
    approve: Callable[[ToolCall], bool | str | Awaitable[bool | str]] | None
    on_message: Callable[[Message], object] | None
    max_attempts: int
    max_turns: int
    max_total_tokens: int | None
    date_order: DateOrder | None


class Run:
    def __init__(
        self,
        target: Target,
        input: Input | None,
        output: Any,
        stream: bool,
        policy: RetryPolicy,
        /,
        *,
        tools: Iterable[Callable[..., Any]] | None = None,
        instructions: str | None = None,
        history: Iterable[Stored] | None = None,
        check: Callable[[Any], object] | None = None,
        approve: Callable[[ToolCall], Any] | None = None,
        on_message: Callable[[Message], object] | None = None,
        max_attempts: int = 3,
        max_turns: int | None = None,
        max_total_tokens: int | None = None,
        date_order: DateOrder | None = None,
    ) -> None:
        require_date_order(date_order)
        require_count("max_attempts", max_attempts)
        if max_turns is not None:
            require_count("max_turns", max_turns)
        if max_total_tokens is not None:
            require_count("max_total_tokens", max_total_tokens)
        if not isinstance(instructions, str | None):
            raise UsageError(f"instructions must be text, not {type(instructions).__name__}.")
        for option, given in (("check", check), ("approve", approve), ("on_message", on_message)):
            if not (given is None or callable(given)):
                raise UsageError(f"{option} must be a function, not {type(given).__name__}.")
        self._target, self._check = target, check
        self._max_attempts, self._max_tokens = max_attempts, max_total_tokens
        self._max_turns = max_turns or max(8, max_attempts)
        self._shape = shape = None if output is str else shape_of(output)
        self._tools = toolbox(tools) if tools else {}
        specs = tuple([tool.spec for tool in self._tools.values()])
        self._task = Task(shape, specs, instructions or "", stream)
        self._history = History(history or (), on_message)
        self._opening = self._history.opening(input)
        self._grounds = None
        if (shape and shape.is_grounded) or (specs and any(s.shape.is_grounded for s in specs)):
            from shapecall.loop.grounds import Grounds

            self._grounds = Grounds(self._history, date_order)
            self._grounds.require_text(self._tools.values())
        self._caller = Caller(self._tools, approve, self._history, self._grounds, stream)
        self._narrator = None
        if stream:
            from shapecall.loop.narrator import Narrator

            self._narrator = Narrator(shape, self._grounds)
        planner = self._grounds.plan_for if self._grounds else plan_for
        self._asker = Asker(target, self._history, policy, self._narrator, planner)
        self._attempts: list[Attempt] = []
        self._spent: list[Usage] = []

    def steps(self) -> Steps[Result[Any]]:
        try:
            for message in self._opening:
                yield from self._history.add(message)
            if self._target.is_embedded:
                yield lambda io: io.work(self._target.start_embedded)
            task, used = self._task, 0
            for _ in range(self._max_turns):
                plan, reply = yield from self._asker.ask(task)
                self._spent.append(reply.usage)
                outcome = yield from self._take_turn(task, plan, reply)
                if isinstance(outcome, Result):
                    return outcome
                if (most := self._max_tokens) and (used := used + reply.usage.total_tokens) >= most:
                    raise LimitError(f"Used {used} tokens; max_total_tokens is {most}.")
                task = outcome
            raise LimitError(f"No answer within {self._max_turns} turns (max_turns).")
        except ShapecallError as error:
            error.messages, error.usage = self._history.messages, total(self._spent)
            raise

    def _take_turn(self, task: Task, plan: Plan, reply: Reply) -> Steps[Result[Any] | Task]:
        """Gives the result, or the task for the next turn."""
        if reply.stop == "refused":
            raise RefusalError(f"The model refused: {one_line(reply.reason, 400)}")
        if reply.stop == "truncated":
            raise TruncatedError(
                f"The reply was cut off by a token limit ({one_line(reply.reason, 60)});"
                " raise max_tokens, or ask for less.",
                reply.text,
                reply.reason,
            )
        text = reply.text if reply.calls else self._read_text(plan, reply)
        calls = self._caller.identify(reply.calls) if reply.calls else ()
        if self._narrator:
            yield self._narrator.replied(reply, text)
        if reply.stop != "discarded":
            provider = self._target.provider
            native = Native(origin_of(provider), reply.native) if reply.native else None
            turn = Message("assistant", reply.text, calls, native=native, usage=reply.usage)
            yield from self._history.add(turn)

        tool = plan.answer_tool
        has_work = any(call.name != tool for call in calls) if tool else bool(calls)
        if has_work or reply.stop == "paused":
            if self._narrator:
                yield self._narrator.not_the_answer()
            yield from self._caller.run(calls, tool)
            return self._task
        # Several answers side by side: the decoder accepts them only if they agree.
        text = "\n".join([call.raw for call in calls]) if calls else text
        try:
            decoded = self._decode(plan, reply, text)
        except Invalid as invalid:
            is_attempt = invalid.attempted or not plan.holds_format
            yield from self._correct(reply, text, calls, invalid.problems, is_attempt)
            return self._after_invalid(task, plan, reply)
        if self._check and (problem := (yield from _objection(self._check, decoded.value))):
            yield from self._correct(reply, text, calls, (problem,), True)
            return self._task
        return (yield from self._accept(decoded, calls))

    def _after_invalid(self, task: Task, plan: Plan, reply: Reply) -> Task:
        if plan.holds_format and reply.stop == "done":
            return task._replace(tools=())  # they make way for the format
        if [bool(_SCHEMA_WORDS.search(one.reply)) for one in self._attempts] == [True, True]:
            # A small model copies a schema, and then its own copy, so both are taken away.
            exchanges = self._history.messages[-4:]
            if [(one.is_note, one.calls) for one in exchanges] == [(False, ()), (True, ())] * 2:
                self._history.stop_sending(len(exchanges))
                return task._replace(sketched=True)
        return task

    def _read_text(self, plan: Plan, reply: Reply) -> str:
        """The text that may be the answer, once any calls written in it are moved out."""
        if not self._tools or reply.stop != "done":
            return reply.text
        if plan.choice:
            return read_choice(reply, self._tools, plan, self._shape is not None)
        lift_calls(reply, self._tools, may_be_bare=not describes_calls(self._shape))
        return reply.text

    def _decode(self, plan: Plan, reply: Reply, text: str) -> Decoded:
        # With no tools in play, our decoder says more than the server about what was wrong.
        if reply.stop == "discarded" or (reply.stop == "malformed" and self._tools):
            raise Invalid(one_line(reply.reason, 600))
        if self._shape:
            grounds = self._grounds.source if self._grounds else None
            return self._shape.decode(text, plan.form, grounds=grounds)
        if not (answer := without_thinking(text)) or answer.isspace():
            raise Invalid("the reply holds no answer")
        return Decoded(answer, (), jsontext.dump(answer).decode(), {})

    def _correct(
        self,
        reply: Reply,
        text: str,
        calls: Sequence[ToolCall],
        problems: tuple[str, ...],
        is_attempt: bool,
    ) -> Steps[None]:
        note = wording.NOW_AS_JSON
        if is_attempt:
            self._attempts.append(Attempt(text, problems))
            note = wording.correction(problems)
        for call in calls:
            yield from self._caller.answer(call, note, True)
        if len(self._attempts) == self._max_attempts:
            raise InvalidOutputError(self._shape.name if self._shape else "answer", self._attempts)
        if self._grounds and len(self._attempts) == self._max_attempts - 1:
            self._grounds.quotes_text = False  # a validator may want another case or spacing
        if not calls and reply.stop != "discarded":
            yield from self._history.add(Message("user", note, is_note=True))
        if self._narrator:
            yield [Retry("; ".join(problems))]

    def _accept(self, decoded: Decoded, calls: Sequence[ToolCall]) -> Steps[Result[Any]]:
        for call in calls:
            yield from self._caller.answer(call, "Accepted.", False)
        if self._narrator:
            yield self._narrator.accepted(decoded)
        return Result(
            output=decoded.value,
            messages=self._history.messages,
            usage=total(self._spent),
            repairs=[*self._caller.repairs, *decoded.repairs],
            attempts=self._attempts,
            json=decoded.json,
            spans=decoded.spans,
            source=self._grounds.source.text if self._grounds else "",
        )


def _objection(check: Callable[[Any], object], value: Any) -> Steps[str | None]:
    try:
        verdict = yield lambda io: io.call(partial(check, value))
    except UsageError:
        raise
    except (ValueError, AssertionError) as error:
        return str(error) or "it failed a check"
    # Text may be meant as an objection, unless it is only a part of the answer, as from `strip`.
    if isinstance(verdict, str) and verdict.casefold() not in str(value).casefold():
        raise UsageError("check returned text; raise ValueError to object, or return a bool.")
    # Not `is False`: numpy has a False of its own, and an empty match list means no.
    return None if verdict is None or verdict else "it failed a check"
