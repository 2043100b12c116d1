"""A change as lines to approve. Every difference shows, line endings included."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

_CONTEXT_LINES = 3
# difflib can take quadratic time. A longer stretch is shown as removed whole and added whole.
_MOST_LINES_MATCHED = 3000

_Hunk = Sequence[tuple[str, int, int, int, int]]


def diff(before: str, after: str) -> Iterator[str]:
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before, after))
    start = max(_shared(old, new) - _CONTEXT_LINES, 0)
    end = max(_shared(old[start:][::-1], new[start:][::-1]) - 2 * _CONTEXT_LINES, 0)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    # Carriage returns are left out where every line has one.
    has_bare_feed = any(re.search(r"(?<!\r)\n", line) for line in (*old, *new))
    ending = "\n" if has_bare_feed else "\r\n"
    for hunk in _hunks(old, new):
        if before:
            yield f"@@ line {start + hunk[0][1] + 1} @@"
        for action, old_from, old_to, new_from, new_to in hunk:
            marked = [(" " if action == "equal" else "-") + line for line in old[old_from:old_to]]
            if action != "equal":
                marked += ["+" + line for line in new[new_from:new_to]]
            yield from (line.removesuffix(ending) for line in marked)
    if before and after and before.endswith("\n") != after.endswith("\n"):
        fate = "removed" if before.endswith("\n") else "added"
        yield f"\\ The final newline is {fate}."


def _hunks(old: list[str], new: list[str]) -> Sequence[_Hunk]:
    if min(len(old), len(new)) > _MOST_LINES_MATCHED:
        return [[("replace", 0, len(old), 0, len(new))]]
    return list(SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT_LINES))


def _shared(old: list[str], new: list[str]) -> int:
    """How many lines both start with."""
    pairs = enumerate(zip(old, new, strict=False))
    return next((at for at, (one, other) in pairs if one != other), min(len(old), len(new)))
