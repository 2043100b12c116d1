"""Decides how a task is put to a server. A plan is made once and serves every like request."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from shapecall import jsontext
from shapecall.loop import prompted, wording
from shapecall.loop.spacing import spaced
from shapecall.loop.target import Target
from shapecall.messages import Message
from shapecall.output.form import Dialect, Form
from shapecall.output.refs import inline_refs
from shapecall.output.shape import Shape
from shapecall.output.strict import form_of
from shapecall.tools import ToolSpec
from shapecall.wires.base import Ask, Json, Offer
from shapecall.wires.providers import Mode, Provider

_KEPT_PLANS = 256


class Task(NamedTuple):
    shape: Shape | None
    """None for plain text."""
    tools: tuple[ToolSpec, ...]
    instructions: str
    stream: bool
    unconstrained: bool = False
    """Ask by prompt, whatever the mode."""
    sketched: bool = False
    """Show a form to fill in, and not the schema."""


class Plan(NamedTuple):
    ask: Ask
    opening: bytes
    """The request's bytes, up to where the conversation goes."""
    mode: Mode
    form: Form | None = None
    """How the answer's shape was put."""
    answer_tool: str | None = None
    choice: Form | None = None
    """How "call one of these, or answer" was put, to a model without native tool calling."""
    members: Mapping[str, str] = {}
    """Enum members in that choice, by the spelling that the model was given."""
    holds_format: bool = False
    """The format is held back, since on this server it would stop the tools being called."""
    examples: Sequence[Message] = ()
    cue: str = ""
    """Sent after the input, and no part of the history."""


def plan_for(target: Target, task: Task) -> Plan:
    provider = target.provider
    key = (task, provider, len(target.rejected))  # the last two change when anything is learnt
    if (plan := target.plans.get(key)) is None:
        mode = "prompt" if task.unconstrained else target.mode_for(subject_of(task, provider))
        if len(target.plans) >= _KEPT_PLANS:
            target.plans.clear()
        plan = target.plans[key] = _Planner(target, provider, task, mode).plan()
    return plan


def subject_of(task: Task, provider: Provider) -> object:
    """What the schema that is sent was made from."""
    return task.shape if provider.calls_tools or not task.tools else (task.shape, task.tools)


class _Planner(NamedTuple):
    target: Target
    provider: Provider
    task: Task
    mode: Mode

    def plan(self) -> Plan:
        shape, specs = self.task.shape, self.task.tools
        if specs and not self.provider.calls_tools:
            return self._with_tools_in_prompt()
        tools = [_offer(spec) for spec in specs]
        if shape is None:
            return self._finish("", tools)
        if self.mode == "tool":
            return self._with_answer_tool(shape, tools)

        holds = bool(tools) and self.mode != "prompt" and not self.provider.format_with_tools
        form, format = self._format(shape, "prompt" if holds else self.mode)
        prompt = ""
        if self.task.sketched:
            prompt = wording.answer_by_sketch(form.schema)
        elif not (isinstance(format, Offer) and self.provider.shows_schema):
            prompt = wording.answer_in_text(form.schema, bool(tools))
        return self._finish(prompt, tools, format, form=form, holds_format=holds)

    def _with_answer_tool(self, shape: Shape, tools: list[Offer]) -> Plan:
        name = shape.name
        while any(tool.name == name for tool in tools):
            name = f"final_{name}"[:64]
        dialect = self.provider.dialect
        form = _form(shape, "loose" if dialect == "anthropic" else dialect)
        answer = Offer(name, inline_refs(form.schema), "Give the final answer.", form.strict)
        prompt = wording.answer_by_tool(name, None if self.provider.shows_schema else form.schema)
        return self._finish(prompt, [*tools, answer], form=form, answer_tool=name)

    def _with_tools_in_prompt(self) -> Plan:
        shape, specs = self.task.shape, self.task.tools
        choice = prompted.choice_shape(specs, shape)
        form, format = self._format(choice, self.mode)
        spellings: dict[str, str] = {}
        is_small = self.provider.dialect == "grammar"  # the servers that run small models
        if is_small and isinstance(format, Offer) and form.wrapper and "$defs" not in form.schema:
            # These take any root, and a wrapper is one more thing for the model to get wrong.
            schema = form.schema["properties"][form.wrapper]
            if self.target.is_embedded and not choice.is_grounded:
                schema, spellings = spaced(schema)
            form, format = form._replace(schema=schema, wrapper=None), Offer(format.name, schema)
        prompt, examples = prompted.instructions(specs, shape, form.wrapper), []
        if is_small:
            from shapecall.loop.demonstration import NOTICE, demonstrate

            examples = demonstrate(specs, shape, form.wrapper, spellings)
            prompt += f"\n{NOTICE}" if examples else ""
        answer = Form({}, null_is_absent=form.null_is_absent)
        plain = {spelt: member for member, spelt in spellings.items()}
        return self._finish(prompt, [], format, examples, form=answer, choice=form, members=plain)

    def _format(
        self, shape: Shape, mode: Mode
    ) -> tuple[Form, Offer | Literal["json_object"] | None]:
        dialect = self.provider.dialect
        if mode == "json_schema":
            form = _form(shape, dialect)
            if form.strict or dialect != "anthropic":  # which has no format that is not strict
                return form, Offer(shape.name, form.schema, strict=form.strict)
        elif mode == "json_object" and dialect != "anthropic":
            return _form(shape, "loose"), "json_object"
        return Form(shape.unmarked_schema), None

    def _finish(
        self,
        prompt: str,
        tools: list[Offer],
        format: Offer | Literal["json_object"] | None = None,
        examples: Sequence[Message] = (),
        **details: Any,
    ) -> Plan:
        settings, shape = self.target.settings, self.task.shape
        if shape and shape.is_grounded and not self.target.is_embedded:
            prompt = f"{prompt}\n{wording.FROM_THE_TEXT}".lstrip()
        ask = Ask(
            model=self.target.model,
            system="\n\n".join(filter(None, (self.task.instructions, prompt))),
            tools=tools,
            must_call="answer_tool" in details,
            format=format,
            stream=self.task.stream,
            max_tokens=settings.max_tokens,
            temperature=settings.temperature,
        )
        opening = opening_of(self.target, ask, examples)
        return Plan(ask, opening, self.mode, examples=examples, **details)


def opening_of(target: Target, ask: Ask, examples: Sequence[Message], **fields: Any) -> bytes:
    wire, provider = target.endpoint.wire, target.provider
    body = _merged(wire.envelope(ask, provider) | fields, target.settings.extra_body)
    leading = body.pop(wire.conversation_field) + wire.items(examples, provider)
    data = jsontext.dump_finite({**body, wire.conversation_field: leading})
    return data.removesuffix(b"]}") + b"," * bool(leading)


@lru_cache(maxsize=512)
def _form(shape: Shape, dialect: Dialect) -> Form:
    return form_of(shape.unmarked_schema, dialect)


@lru_cache(maxsize=2048)
def _offer(spec: ToolSpec) -> Offer:
    # Not strict: providers cap strict tools, and the arguments are validated here anyway.
    parameters = {"type": "object", "properties": {}, **inline_refs(spec.shape.unmarked_schema)}
    return Offer(spec.name, parameters, spec.description)


def _merged(body: Json, extra: Mapping[str, Any]) -> Json:
    """Nested objects merge, so that setting an effort does not replace the format beside it."""
    for key, value in extra.items():
        nested = isinstance(value, dict) and isinstance(body.get(key), dict)
        body[key] = _merged(dict(body[key]), value) if nested else value
    return body
