"""Learns from a rejected request what the server cannot do. An unrelated error teaches nothing."""

import logging
from dataclasses import replace
from typing import Any

from shapecall.errors import one_line
from shapecall.loop.plan import Plan, Task, subject_of
from shapecall.loop.target import Target
from shapecall.patterns import pattern
from shapecall.wires.failures import Failure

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
    words, ask, settings = failure.words, plan.ask, target.settings

    def learn(lesson: str, **quirks: Any) -> bool:
        if any(getattr(target.provider, name) != value for name, value in quirks.items()):
            target.provider = replace(target.provider, **quirks)
            _log(target, lesson, failure)
        return True

    # First, because an answer tool fails for this reason too.
    if ask.tools and _NO_TOOLS.search(words) and not (ask.must_call and "choice" in words):
        is_free = settings.tool_calling == "auto" and settings.mode != "tool"
        if is_free and not (ask.format and _FORMAT.search(words)):
            return learn("has no native tool calling", calls_tools=False)
    if settings.mode == "auto" and (
        (ask.format and _FORMAT.search(words))
        or (ask.must_call and (_FORCED_CALL.search(words) or _THIS_SCHEMA.search(words)))
    ):
        if not _THIS_SCHEMA.search(words):
            modes = tuple(mode for mode in target.provider.modes if mode != plan.mode)
            return learn(f"rejects mode {plan.mode}", modes=modes)
        if (entry := (plan.mode, subject_of(task, target.provider))) not in target.rejected:
            target.rejected.add(entry)
            _log(target, f"rejects this schema in mode {plan.mode}", failure)
        return True
    if "stream_options" in words and b'"stream_options":' in plan.opening:
        return learn("rejects stream_options", stream_usage=False)
    if "use 'max_completion_tokens'" in words and b'"max_tokens":' in plan.opening:
        return learn("rejects max_tokens", limit_field="max_completion_tokens")
    return False


def rejects_replay(failure: Failure) -> bool:
    """Whether the server objects to reasoning that was made for another prompt or account."""
    return _is_rejection(failure) and bool(_OPAQUE_PARTS.search(failure.words))


def _is_rejection(failure: Failure) -> bool:
    if failure.is_overflow or failure.is_out_of_credit or "model_not_found" in failure.labels:
        return False
    if failure.status in (500, 501):  # llama.cpp's way to say what it lacks
        return bool(_LACKING.search(failure.words))
    return failure.status in (400, 404, 422)


def _log(target: Target, lesson: str, failure: Failure) -> None:
    reason = one_line(failure.message, 200)
    logger.info("%s %s; working without it (%s)", target.settings.name, lesson, reason)
