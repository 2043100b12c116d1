"""Learns from a rejected request what the server cannot do. An unrelated error teaches nothing."""

import logging
from dataclasses import replace
from typing import Any

from shapecall.errors import one_line
from shapecall.loop.plan import Plan, Task, subject_of
from shapecall.loop.target import Target
from shapecall.patterns import pattern
from shapecall.wires.base import Ask
from shapecall.wires.failures import Failure
from shapecall.wires.providers import Mode

_FORMAT = pattern(
    r"response.?(format|schema|mime)|json.?(schema|mode)|json_object|output_(config(?!\.effort)|format)"
    r"|text\.format|structured.?output"
    r"|(?<![\w/-])grammar(?![\w-])|guided.(json|decoding)|schema is too complex"
    r"|no endpoints found that can handle the requested parameters"
)
_THIS_SCHEMA = pattern(
    r"invalid (json )?schema|too complex|too large|too many|conversion failed|parse grammar"
    r"|features not supported|unsupported (keyword|json schema)|format\.schema"
)
_FORCED_CALL = pattern(r"tool.?choice|forced (tool|function)")
_TOOLS = r"(?<!parallel.)\b(tools|tool.(use|call\w*)|function.(call\w*|tools))\b(?!\[|\.\d)"
_NO_TOOLS = pattern(
    rf"(n[o']t support|that support|no support for)( native| the use of)? \W?{_TOOLS}"
    r"|(unsupported|unknown|unrecognized) (param\w*|field|name|request argument \w+)"
    r"\W+tools(?![\w.\[])"
    rf"|(?<! in ){_TOOLS}[^.]{{0,60}}(not (currently )?(supported|enabled|available)|unsupported)"
    r"|\btools\W{0,3} extra inputs|--enable-auto-tool-choice|--jinja"
)
_LACKING = pattern(r"support|not (implemented|available)|unavailable|unknown|requires")
_OPAQUE_PARTS = pattern(
    r"bound to a different conversation|`?thinking`? blocks?|invalid `?signature"
    r"|encrypted.content|items are not persisted|provided without its required"
    r"|reasoning_(content|details)|extra_content|thought.signature"
)

logger = logging.getLogger("shapecall")


def adapt(target: Target, task: Task, plan: Plan, failure: Failure) -> bool:
    """Whether the next plan will avoid what the server objected to."""
    if not _is_rejection(failure):
        return False
    words, reason = failure.words, failure.message
    # First, because an answer tool fails for this reason too.
    if may_prompt_for_tools(target) and _rejects_tools(plan.ask, words):
        give_up_native_tools(target, reason)
    elif target.settings.mode == "auto" and _rejects_mode(plan.ask, words):
        _give_up_mode(target, task, plan.mode, failure)
    elif "stream_options" in words and b'"stream_options":' in plan.opening:
        _learn(target, "rejects stream_options", reason, stream_usage=False)
    elif "use 'max_completion_tokens'" in words and b'"max_tokens":' in plan.opening:
        _learn(target, "rejects max_tokens", reason, limit_field="max_completion_tokens")
    else:
        return False
    return True


def may_prompt_for_tools(target: Target) -> bool:
    return target.settings.tool_calling == "auto" and target.settings.mode != "tool"


def give_up_native_tools(target: Target, reason: str) -> None:
    _learn(target, "has no native tool calling", reason, calls_tools=False)


def rejects_replay(failure: Failure) -> bool:
    """Whether the server objects to reasoning that was made for another prompt or account."""
    return _is_rejection(failure) and bool(_OPAQUE_PARTS.search(failure.words))


def _is_rejection(failure: Failure) -> bool:
    if failure.is_overflow or failure.is_out_of_credit or "model_not_found" in failure.labels:
        return False
    if failure.status in (500, 501):  # llama.cpp's way to say what it lacks
        return bool(_LACKING.search(failure.words))
    return failure.status in (400, 404, 422)


def _rejects_tools(ask: Ask, words: str) -> bool:
    is_about_more = (ask.must_call and "choice" in words) or (ask.format and _FORMAT.search(words))
    return bool(ask.tools and _NO_TOOLS.search(words) and not is_about_more)


def _rejects_mode(ask: Ask, words: str) -> bool:
    if ask.must_call:
        return bool(_FORCED_CALL.search(words) or _THIS_SCHEMA.search(words))
    return bool(ask.format and _FORMAT.search(words))


def _give_up_mode(target: Target, task: Task, mode: Mode, failure: Failure) -> None:
    """For this schema alone, if that is what the server's words point at."""
    if not _THIS_SCHEMA.search(failure.words):
        others = tuple(other for other in target.provider.modes if other != mode)
        _learn(target, f"rejects mode {mode}", failure.message, modes=others)
    elif (entry := (mode, subject_of(task, target.provider))) not in target.rejected:
        target.rejected.add(entry)
        _log(target, f"rejects this schema in mode {mode}", failure.message)


def _learn(target: Target, lesson: str, reason: str, **quirks: Any) -> None:
    """Another run may have learnt it meanwhile, and it is logged once."""
    if any(getattr(target.provider, name) != value for name, value in quirks.items()):
        target.provider = replace(target.provider, **quirks)
        _log(target, lesson, reason)


def _log(target: Target, lesson: str, reason: str) -> None:
    name = target.settings.name
    logger.info("%s %s; working without it (%s)", name, lesson, one_line(reason, 200))
