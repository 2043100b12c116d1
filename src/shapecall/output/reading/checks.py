"""What rules a reply out even where it is valid JSON: its size, or a second likely reading."""

import re
from typing import Any

from shapecall.errors import one_line
from shapecall.output.problems import Invalid
from shapecall.output.values import MAX_CHARS, MAX_DEPTH, TOO_DEEP
from shapecall.patterns import pattern

# LaTeX commands and Windows paths whose backslash JSON reads as a control character.
_FALSE_ESCAPE = pattern(
    r"\\(?<!\\\\)(?:\\\\)*+(?:(?:frac|binom|boxed|begin|bar|text(?:bf|it|rm)?|tilde)\{(?!\\[nr])"
    r"|(?:beta|forall|times|theta|rightarrow|nabla)\b|right[)\]])"
    r'|"[C-H]:\\[bfnrt][a-z]'
)
_GROUPED = r"-?[1-9]\d{0,2}+(?:,\d{3}(?!\d))++(?:\.\d++)?+"
_UNGROUPED = r"-?\d++(?:\.\d++)?+"
_LIST_OF_GROUPED = pattern(
    rf"\[(?=[-\d.,]++ )(?:{_UNGROUPED}, )*+{_GROUPED}(?:, (?:{_GROUPED}|{_UNGROUPED}))*+\]"
)
_STRING = pattern(r'"(?:[^"\\]++|\\.)*+"?', re.S)


def check_size(text: str) -> None:
    if len(text) > MAX_CHARS:
        raise Invalid(f"the reply is longer than {MAX_CHARS:,} characters")


def check_lists(text: str) -> None:
    """Refuse valid JSON in which, as in [1,234, 56], only the spaced commas seem to separate."""
    if _LIST_OF_GROUPED.search(text) and (found := _LIST_OF_GROUPED.search(_STRING.sub("", text))):
        near = one_line(found[0], 50)
        raise Invalid(f"numbers must be written without thousands separators, near `{near}`")


def check_escapes(source: str) -> None:
    """Refuse valid JSON in which, say, "\\frac" was meant and a form feed would be read."""
    if found := _FALSE_ESCAPE.search(source):
        raise Invalid(
            f"each backslash that is meant as text must be doubled, near `{found[0][-20:]}`"
        )


def check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return
        level = [x for item in containers for x in (item.values() if type(item) is dict else item)]
    raise Invalid(TOO_DEEP)
