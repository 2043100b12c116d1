"""Replaces the one match of a text. Nothing outside the match changes, and nothing is fuzzy."""

from itertools import accumulate, chain, islice, repeat

from shapecall import ToolError
from shapecall.agent.keys import masked
from shapecall.agent.text import BOM, LINE_ENDING, readable

_MATCHES_LISTED = 20
_LINES_SHOWN = 20
_LINE_WIDTH = 200


def replace_once(text: str, old: str, new: str) -> str:
    """`text` with `new` for `old`. Line endings and a leading BOM need not match."""
    if old.startswith(BOM):
        old, new = old[1:], new.removeprefix(BOM)
    plain, old = LINE_ENDING.sub("\n", text), LINE_ENDING.sub("\n", old)
    if not old:
        raise ToolError("old_text is empty. Give the text to replace, or use write_file.")
    found = _only_match(plain, old)
    start, end = _unfolded(text, found), _unfolded(text, found + len(old))
    if text[:start] == BOM:
        new = new.removeprefix(BOM)
    endings = LINE_ENDING.findall(text, start, end) or [_ending_near(text, end)]
    supply = chain(endings, repeat(endings[-1]))
    return text[:start] + LINE_ENDING.sub(lambda _: next(supply), new) + text[end:]


def _only_match(text: str, old: str) -> int:
    starts: list[int] = []
    at = -1
    # From the next character on, since matches that overlap are ambiguous too.
    while len(starts) <= _MATCHES_LISTED and (at := text.find(old, at + 1)) >= 0:
        starts.append(at)
    if not starts:
        raise ToolError(
            "old_text was not found. Copy it exactly, with its indentation and without line "
            f"numbers. The nearest lines are:\n{_nearest(masked(text), old)}"
        )
    if len(starts) > 1:
        lines = [str(text.count("\n", 0, start) + 1) for start in starts[:_MATCHES_LISTED]]
        more = " and more" * (len(starts) > _MATCHES_LISTED)
        raise ToolError(
            f"old_text matches in several places, at lines {', '.join(lines)}{more}. "
            "Include more of the lines around it, so that it matches once."
        )
    return starts[0]


def _unfolded(text: str, position: int) -> int:
    """Where a position lies in `text`, given where it lies once each CRLF is one character."""
    at = -2
    while 0 <= (at := text.find("\r\n", at + 2)) < position:
        position += 1
    return position


def _ending_near(text: str, position: int) -> str:
    found = LINE_ENDING.search(text, position) or LINE_ENDING.search(text)
    return found[0] if found else "\n"


def _nearest(text: str, old: str) -> str:
    """The run of lines that shares the most three-character pieces with `old`."""
    lines, old_lines = text.removesuffix("\n").split("\n"), old.strip().split("\n")
    wanted = set().union(*map(_pieces, old_lines))
    scores = (len(pieces & wanted) ** 2 / (len(pieces) or 1) for pieces in map(_pieces, lines))
    totals = [0, *accumulate(scores)]
    size = min(len(old_lines), len(lines))
    best = max(range(len(lines) - size + 1), key=lambda at: totals[at + size] - totals[at])
    shown = islice(enumerate(lines, 1), max(best - 2, 0), best + min(size, _LINES_SHOWN) + 2)
    return readable("\n".join(f"{number}\t{line[:_LINE_WIDTH]}" for number, line in shown))


def _pieces(line: str) -> set[str]:
    line = f" {line.strip()[:_LINE_WIDTH].lower()} "
    return {line[at : at + 3] for at in range(len(line) - 2)}
