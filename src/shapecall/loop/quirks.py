"""Harm that some servers do to a request or a reply without saying so."""

import re

from shapecall.errors import ContextOverflowError
from shapecall.loop.history import History
from shapecall.loop.plan import Plan
from shapecall.loop.thinking import without_thinking
from shapecall.patterns import pattern
from shapecall.wires.base import Reply

# Tokenizers split text at least this finely: words, digit groups, and marks that end a word.
_TOKEN_AT_MOST = pattern(r"[\u3040-\ud7af]{1,4}|[^\W\d_]{1,16}|\d{1,3}|[^\w\s](?=\s)")
_SMALLEST_CONTEXT = 512
_SIXTEEN_DIGITS = pattern(r"\d{16}(?=\s*[,}\]])(?<!\d{17})")


def cuts_a_number(reply: Reply, history: History) -> bool:
    """llama.cpp's JSON grammar ends a number at 16 digits, whatever the model was copying."""
    if not (runs := set(_SIXTEEN_DIGITS.findall(reply.text))):
        return False
    given = " ".join(message.text for message in history.messages)
    longer = re.findall(r"\d{17,}", re.sub(r"(?<=\d)[,_' ](?=\d{3}\b)", "", given))
    return any(digits[:16] in runs for digits in longer)


def check_nothing_dropped(plan: Plan, history: History, read: int) -> None:
    texts = [plan.ask.system, *(without_thinking(message.text) for message in history.messages)]
    least = sum(len(_TOKEN_AT_MOST.findall(text)) for text in texts) * 95 // 100
    if 0 < read < least and least > _SMALLEST_CONTEXT:
        raise ContextOverflowError(
            f"The server read {read} tokens of a prompt of {least} or more, and dropped the rest."
            " Raise its context length (OLLAMA_CONTEXT_LENGTH), or send less.",
            200,
        )
