"""A file as a model is shown it: numbered lines, a page at a time, in constant memory."""

from collections.abc import Iterator
from typing import TextIO

from shapecall import ToolError
from shapecall.agent.text import BOM, LINE_ENDING, RESULT_LIMIT, readable

_PAGE_LINES = 2000
_LINE_WIDTH = 2000


def page(file: TextIO, offset: int, limit: int | None) -> tuple[str, int | None]:
    """The numbered lines, and the next offset if there is more."""
    shown: list[str] = []
    size = number = 0
    for number, line in enumerate(_clipped_lines(file), 1):
        if number < offset:
            continue
        shown.append(f"{number}\t{line.removeprefix(BOM) if number == 1 else line}")
        size += len(shown[-1]) + 1
        if len(shown) > (limit or _PAGE_LINES) or size > RESULT_LIMIT:
            shown[-1] = f"[There is more. Go on with offset={number}.]"
            return readable("\n".join(shown)), number
    if number and not shown:
        raise ToolError(f"the file ends at line {number}. Use an offset of {number} or less.")
    return readable("\n".join(shown)) or "[The file is empty.]", None


def show_all_of(text: str) -> bool:
    """Whether the pages of `text` have no clipped line and no unreadable byte."""
    return readable(text) == text and max(map(len, LINE_ENDING.split(text))) <= _LINE_WIDTH


def _clipped_lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(_LINE_WIDTH + 1):
        if line.endswith("\n") or len(line) <= _LINE_WIDTH:
            yield line.removesuffix("\n")
            continue
        yield f"{line[:_LINE_WIDTH]} [… line clipped; use bash to see the rest]"
        while line and not line.endswith("\n"):
            line = file.readline(1 << 20)
