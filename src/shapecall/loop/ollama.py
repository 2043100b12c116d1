"""Finds out whether Ollama dropped part of a prompt, which its compatible APIs never say.

It leaves out the oldest messages, then cuts the start of what is left, and cuts it again if the
reply fills the context. It ignores images that the model cannot see. Its own API tells all this.
"""

from collections.abc import Sequence
from typing import Any

from shapecall.errors import ContextOverflowError, ProviderError
from shapecall.files import Image
from shapecall.loop import prompted
from shapecall.loop.history import History
from shapecall.loop.plan import Plan
from shapecall.loop.target import Target
from shapecall.loop.thinking import without_thinking
from shapecall.messages import Message
from shapecall.patterns import pattern
from shapecall.transport.inquiry import inquire
from shapecall.transport.steps import Steps
from shapecall.usage import Usage
from shapecall.wires.base import Json
from shapecall.wires.failures import failure_in

# Tokenizers split text at least this finely: words, digit groups, and marks that end a word.
_TOKEN_AT_MOST = pattern(r"[\u3040-\ud7af]{1,4}|[^\W\d_]{1,16}|\d{1,3}|[^\w\s](?=\s)")
_SMALLEST_CONTEXT = 512
_TEMPLATE_TOKENS = 64
"""More than a chat template puts around one message."""


def require_whole_prompt(target: Target, plan: Plan, history: History, usage: Usage) -> Steps[None]:
    said, read = history.messages, usage.input_tokens
    # This much shows even on a version, or behind a gateway, that answers no question.
    least = _fewest_tokens([plan.ask.system, *(without_thinking(one.text) for one in said)])
    if 0 < read < least and least > _SMALLEST_CONTEXT:
        raise _overflow(f"The server read {read} tokens of a prompt of {least} or more")
    if target.is_passed_on:  # to a service that reports its errors
        return
    if any(map(_images, said)):
        yield from _require_vision(target)
    sent = prompted.as_text(said, plan.choice.wrapper) if plan.choice else said
    yield from _require_room(target, plan, [*plan.examples, *sent], usage)


def _require_vision(target: Target) -> Steps[None]:
    match (yield from _ask(target, "/api/show", {"model": target.model})):
        case {"capabilities": [*abilities]} if "vision" not in abilities:
            raise ProviderError(f"{target.model} cannot see images. Use a vision model.", 200)


def _require_room(target: Target, plan: Plan, sent: list[Message], usage: Usage) -> Steps[None]:
    read = usage.input_tokens
    # Cutting leaves half the context full, and a message is left out only if it does not fit.
    safe_room = read + max([read, *map(_most_tokens, sent[:-1])]) + _TEMPLATE_TOKENS
    if max(safe_room, usage.total_tokens) <= _SMALLEST_CONTEXT:
        return
    room = _context_length((yield from _ask(target, "/api/ps")), target.model)
    if room is None:
        return
    if room == 0:  # so the trial must show that the reply had room too
        sent = [*sent, Message("assistant", " a" * usage.output_tokens)]
    elif room < usage.total_tokens:
        raise _overflow(f"The prompt and the reply overran the server's context of {room} tokens")
    if room < safe_room:
        answer = yield from _ask(target, "/api/chat", _trial(target.model, plan, sent))
        if failure_in(answer).is_overflow:
            raise _overflow("The prompt overran the server's context")


def _ask(target: Target, path: str, body: Json | None = None) -> Steps[Any]:
    return inquire(target.pool, target.endpoint, path, target.settings.timeout, body)


def _overflow(finding: str) -> ContextOverflowError:
    advice = "Raise its context length (OLLAMA_CONTEXT_LENGTH), or send less."
    return ContextOverflowError(f"{finding}, and the start was dropped. {advice}", 200)


def _fewest_tokens(texts: Sequence[str]) -> int:
    return sum(len(_TOKEN_AT_MOST.findall(text)) for text in texts) * 95 // 100


def _most_tokens(message: Message) -> int:
    """A token is at least a byte. An image can be small in bytes and fill any context."""
    if _images(message):
        return 2**32
    return len(repr((message.text, message.calls)).encode())


def _context_length(running: Any, model: str) -> int | None:
    """None if the answer is not Ollama's. 0 if the model is unloaded, or under a twin's name."""
    if not (isinstance(running, dict) and isinstance(running.get("models"), list)):
        return None
    for entry in running["models"]:
        match entry:
            case {"name": str(name), "context_length": int(room)}:
                if model.lower() in (name.lower(), name.lower().removesuffix(":latest")):
                    return room
    return 0


def _trial(model: str, plan: Plan, messages: Sequence[Message]) -> Json:
    """The same prompt, for one token of reply. The server usually has it in its cache."""
    system = [{"role": "system", "content": plan.ask.system}] if plan.ask.system else []
    tools = [{"type": "function", "function": one.fields("parameters")} for one in plan.ask.tools]
    return {
        "model": model,
        "messages": [*system, *map(_native, messages)],
        "tools": tools,
        "truncate": False,
        "stream": False,
        "options": {"num_predict": 1},
    }


def _native(message: Message) -> Json:
    calls = [{"function": {"name": one.name, "arguments": one.arguments}} for one in message.calls]
    images = _images(message)
    return {"role": message.role, "content": message.text, "tool_calls": calls, "images": images}


def _images(message: Message) -> list[str]:
    parts = () if isinstance(message.content, str) else message.content
    return [part.url.partition(",")[2] for part in parts if isinstance(part, Image)]
