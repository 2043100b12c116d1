"""Token counts, with one meaning on every provider."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Usage:
    """Input counts cached tokens too, and output counts reasoning."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return total((self, other))


def total(parts: Iterable[Usage]) -> Usage:
    input = output = read = written = 0
    for part in parts:
        input += part.input_tokens
        output += part.output_tokens
        read += part.cache_read_tokens
        written += part.cache_write_tokens
    return Usage(input, output, read, written)
