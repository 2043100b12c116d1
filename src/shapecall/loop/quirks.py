"""Harm that some servers do to a request or a reply without saying so."""

import re
from typing import Any
from urllib.parse import quote

from shapecall.loop.fallback import may_prompt_for_tools
from shapecall.loop.history import History
from shapecall.loop.target import Target
from shapecall.patterns import pattern
from shapecall.transport.inquiry import inquire
from shapecall.transport.steps import Steps
from shapecall.wires.base import Reply

_SIXTEEN_DIGITS = pattern(r"\d{16}(?=\s*[,}\]])(?<!\d{17})")


def cuts_a_number(reply: Reply, history: History) -> bool:
    """llama.cpp's JSON grammar ends a number at 16 digits, whatever the model was copying."""
    if not (runs := set(_SIXTEEN_DIGITS.findall(reply.text))):
        return False
    given = " ".join(message.text for message in history.messages)
    longer = re.findall(r"\d{17,}", re.sub(r"(?<=\d)[,_' ](?=\d{3}\b)", "", given))
    return any(digits[:16] in runs for digits in longer)


def drops_tools(target: Target) -> Steps[bool]:
    """llama.cpp leaves tools out of the prompt if the model's chat template has none."""
    if target.is_embedded or not may_prompt_for_tools(target):
        return False
    match (yield from _llamacpp_properties(target)):
        case {"chat_template_caps": {"supports_tools": False}}:
            return True
    return False


def mark_if_truncated(target: Target, reply: Reply) -> Steps[None]:
    """On Responses, Ollama and llama.cpp call a reply completed however it ended."""
    if reply.stop == "done" and (yield from _reached_a_limit(target, reply)):
        reply.stop, reply.reason = "truncated", "max_output_tokens"


def _reached_a_limit(target: Target, reply: Reply) -> Steps[bool]:
    if reply.usage.output_tokens == target.settings.max_tokens:
        return True
    match (yield from _llamacpp_properties(target)):
        case {"default_generation_settings": {"n_ctx": int(room)}}:
            return 0 < room <= reply.usage.total_tokens
    return False


def _llamacpp_properties(target: Target) -> Steps[Any]:
    """Asked each time, since the server may have been started again with another model."""
    if target.provider.name != "llamacpp" and target.endpoint.server != b"llama.cpp":
        return None
    path = f"/props?model={quote(target.model)}"
    return (yield from inquire(target.pool, target.endpoint, path, target.settings.timeout))
