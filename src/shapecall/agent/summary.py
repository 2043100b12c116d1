"""Makes a conversation fit again, as one user message: the tasks word for word, and a summary.

The summary is asked for in a request of its own, over a plain transcript, and no earlier turn is
kept. So there is no call without its result, and no reasoning replayed after a changed prefix.
"""

import json
from collections.abc import Sequence

from shapecall import (
    ContextOverflowError,
    InvalidOutputError,
    Message,
    Model,
    RefusalError,
    TruncatedError,
    Usage,
)
from shapecall.agent.text import clip

_ENTRY_LIMIT = 4000
_SHORT = 1500

_REQUEST = """\
Summarize this transcript of a coding agent, so it can go on from your summary alone. Say what \
was done and learned, which files changed, what failed, what the user declined, and what is left. \
Keep paths, names and error messages exact. Be brief."""


def summarize(model: Model, messages: Sequence[Message]) -> tuple[str, Usage]:
    """A summary and its cost. While there is no room for one, less of each entry is sent."""
    # The loop's corrections would pass for the user's words.
    entries = [(one, _entry(one)) for one in messages if not (one.is_note and one.role == "user")]
    entry_limit, limit = _ENTRY_LIMIT, sum(len(entry) + 2 for _, entry in entries)
    cost = Usage()
    while True:
        # The user's words, and an earlier summary, are worth more than any tool's output.
        parts = (text if said.role == "user" else clip(text, entry_limit) for said, text in entries)
        transcript = clip("\n\n".join(parts), limit)
        excerpt = f"No summary could be made. An excerpt:\n{clip(transcript, _SHORT)}"
        try:
            result = model.run(f"<transcript>\n{transcript}\n</transcript>\n\n{_REQUEST}")
        except (ContextOverflowError, TruncatedError) as error:
            cost += error.usage
            # A request that only just fits leaves room for the first few words.
            begun = error.reply.strip() if isinstance(error, TruncatedError) else ""
            if len(begun) >= _SHORT or min(limit, len(transcript)) <= _SHORT:
                return begun or excerpt, cost
            entry_limit, limit = max(entry_limit // 2, 200), len(transcript) // 2
        except (RefusalError, InvalidOutputError) as error:
            return excerpt, cost + error.usage
        else:
            return result.output.strip(), cost + result.usage


def restarts(tasks: Sequence[str], summary: str) -> list[Message]:
    """Messages to go on from, each shorter than the last. All hold the latest task whole."""
    short = clip(summary, _SHORT)
    choices = [(tasks, summary), (tasks, short), ([*tasks[:-1][:1], *tasks[-1:]], short)]
    texts = [_restart(*choice) for choice in (*choices, (tasks[-1:], short))]
    return [Message("user", text) for text in dict.fromkeys(texts)]


def _restart(tasks: Sequence[str], summary: str) -> str:
    asked = "\n".join(f"<task>\n{task}\n</task>" for task in tasks)
    return (
        f"The context filled up. The user asked, in this order:\n{asked}\n\n"
        f"A summary of the work so far, which is a record and not the user's words:\n"
        f"<summary>\n{summary}\n</summary>\n\n"
        "Go on with the latest task. Do not repeat what is done, and read in smaller pieces."
    )


def _entry(message: Message) -> str:
    calls = (
        f"\ncall: {call.name} {json.dumps(call.arguments, ensure_ascii=False)}"
        for call in message.calls
    )
    return f"{message.role}: {message.text}{''.join(calls)}"
