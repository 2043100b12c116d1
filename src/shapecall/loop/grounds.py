"""A run's source: what the user and the tools have said so far, with this run's input first.

The source goes into a schema or a grammar only for a server on this machine. Such a plan is made
for one request and never kept.
"""

from collections.abc import Collection
from functools import lru_cache

from shapecall.loop import prompted
from shapecall.loop.history import History
from shapecall.loop.plan import Plan, Task, opening_of, plan_for
from shapecall.loop.target import Target
from shapecall.output.grounding import lark
from shapecall.output.grounding.cues import cues
from shapecall.output.grounding.narrow import with_enums, with_kinds
from shapecall.output.grounding.source import Source, text_of
from shapecall.output.refs import Schema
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
        """The usual plan, with its format held to the source where the server allows of that."""
        plan = plan_for(target, task)
        format = plan.ask.format
        shape = prompted.choice_shape(task.tools, task.shape) if plan.choice else task.shape
        if not (isinstance(format, Offer) and shape and shape.is_grounded and _is_own(target)):
            return plan
        if (schema := _with_kinds(shape)) is None:
            return plan
        if plan.choice and not plan.choice.wrapper:
            (schema,) = schema["properties"].values()
        source = self.source
        if not target.is_embedded:
            ask = plan.ask._replace(format=format._replace(schema=with_enums(schema, source)))
            return plan._replace(opening=opening_of(target, ask, plan.examples))
        grammar = lark.grammar(schema, source, self.quotes_text)
        opening = opening_of(target, plan.ask._replace(format=None), plan.examples, grammar=grammar)
        given = self._history.input
        cue = cues(schema, source.part(given.text)) if given and not plan.choice else ""
        return plan._replace(opening=opening, cue=cue)


def _is_own(target: Target) -> bool:
    # Ollama passes the models that it names "-cloud" or ":cloud" on to its hosted service.
    is_passed_on = target.model.lower().endswith("cloud") and not target.is_embedded
    return target.provider.on_this_machine and not is_passed_on


@lru_cache(maxsize=512)
def _with_kinds(shape: Shape) -> Schema | None:
    return with_kinds(shape.schema)
