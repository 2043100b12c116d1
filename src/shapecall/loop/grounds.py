"""A run's source: what the user and the tools have said so far, with this run's input first.

The source goes into a schema or a grammar only for a server on this machine. Such a plan is made
for one request and never kept.
"""

from collections.abc import Collection
from functools import lru_cache
from typing import Any

from shapecall.loop import prompted
from shapecall.loop.history import History
from shapecall.loop.plan import Plan, Task, opening_of, plan_for
from shapecall.loop.target import Target
from shapecall.output.form import Dialect, Form
from shapecall.output.grounding import lark
from shapecall.output.grounding.cues import cues
from shapecall.output.grounding.narrow import with_enums, with_kinds, with_nulls
from shapecall.output.grounding.source import Source, text_of
from shapecall.output.refs import Schema, inline_refs
from shapecall.output.shape import Shape
from shapecall.tools import Tool
from shapecall.wires.base import Offer


class Grounds:
    def __init__(self, history: History, date_order: str | None) -> None:
        self._history = history
        self._date_order = date_order
        self._source = Source("", date_order)
        self.quotes_text = True
        """Whether a grammar may hold strings to the text's own spelling."""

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

    def plan_for(self, target: Target, task: Task) -> Plan:
        """The usual plan, but what a server enforces lets the model say "not in the text"."""
        plan = plan_for(target, task)
        shape = prompted.choice_shape(task.tools, task.shape) if plan.choice else task.shape
        if not (shape and shape.is_grounded):
            return plan
        if isinstance(plan.ask.format, Offer) and _is_own(target):
            return self._held_to_source(target, plan, plan.ask.format, shape)
        key = (task, plan.opening)
        opened: Plan = target.plans.get(key) or _open_to_null(target, task, plan, shape)
        target.plans[key] = opened
        return opened

    def _held_to_source(self, target: Target, plan: Plan, format: Offer, shape: Shape) -> Plan:
        if (schema := _with_kinds(shape)) is None:
            return plan
        schema, source = _as_planned(schema, plan), self.source
        if not target.is_embedded:
            return _asking(target, plan, format=format._replace(schema=with_enums(schema, source)))
        grammar = lark.grammar(schema, source, self.quotes_text)
        opening = opening_of(target, plan.ask._replace(format=None), plan.examples, grammar=grammar)
        given = self._history.input
        cue = cues(schema, source.part(given.text)) if given and not plan.choice else ""
        return plan._replace(opening=opening, cue=cue)


def _open_to_null(target: Target, task: Task, plan: Plan, shape: Shape) -> Plan:
    """Held to a required field's type, a model would have to pick some value from the text."""
    format, tools = plan.ask.format, plan.ask.tools
    has_strict_tool = plan.answer_tool and tools[-1].strict
    if not (has_strict_tool or isinstance(format, Offer)):
        return plan
    if (form := _with_nulls(shape, target.provider.dialect)) is None:
        return plan
    if not form.strict and target.provider.dialect == "anthropic":  # past its limit on unions
        return plan_for(target, task._replace(unconstrained=True))
    if isinstance(format, Offer):
        format = format._replace(schema=_as_planned(form.schema, plan), strict=form.strict)
        return _asking(target, plan, format=format)
    answer = tools[-1]._replace(schema=inline_refs(form.schema), strict=form.strict)
    return _asking(target, plan, tools=[*tools[:-1], answer])


def _as_planned(schema: Schema, plan: Plan) -> Schema:
    """Without its wrapper, if the plan did without."""
    if plan.choice and not plan.choice.wrapper:
        (schema,) = schema["properties"].values()
    return schema


def _asking(target: Target, plan: Plan, **changes: Any) -> Plan:
    return plan._replace(opening=opening_of(target, plan.ask._replace(**changes), plan.examples))


def _is_own(target: Target) -> bool:
    return target.provider.on_this_machine and not target.is_passed_on


@lru_cache(maxsize=512)
def _with_kinds(shape: Shape) -> Schema | None:
    return with_kinds(shape.schema)


@lru_cache(maxsize=512)
def _with_nulls(shape: Shape, dialect: Dialect) -> Form | None:
    return with_nulls(shape.schema, dialect)
