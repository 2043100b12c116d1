"""Finds strings in a text, across case, spacing and Unicode form, and only as whole words.

Both sides are cut into tokens: a word, a punctuation mark, or one character of a script that is
written without spaces. Tokens are folded one by one, so offsets stay those of the original.
"""

import unicodedata
from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import accumulate, chain

import regex

Span = tuple[int, int]

# Korean has spaces, but its particles are joined to the names that they follow.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Tibetan}\p{Line_Break=SA}ー"
_LETTER = rf"[[\p{{L}}\p{{Nd}}]--[{_UNSPACED}]]"
# Other commas between digits may part the cells of a table, or a house number and a postcode.
_IN_NUMBER = r"(?<=\d)(?:\.(?=\d)|,(?=\d{3}(?:,\d{3}){0,5}\.\d)|(?<=\d\.\d{3}),(?=\d\d\b))"
_TOKEN = regex.compile(
    rf"(?V1)({_LETTER}[{_LETTER}\p{{M}}]*+"
    rf"(?:(?:[\xad\u200c\u200d\u2060]++|{_IN_NUMBER})[{_LETTER}\p{{M}}]++)*+"
    r"|[^\s\p{Cf}][\p{M}\p{GCB=V}\p{GCB=T}ﾞﾟ]*+)"
)
_PIECE = regex.compile(rf"{_TOKEN.pattern}|\s+")
_WRAPPED = regex.compile(rf"(?<=[{_UNSPACED}])(?<!\p{{Hangul}})\r?\n(?=[{_UNSPACED}])")
_INVISIBLE = regex.compile(r"[\p{Cf}\p{Variation_Selector}]|(?<=i)\u0307")
_LOOK_ALIKES = str.maketrans("‘’‚ʼ`“”„«»‐‒–—−ı", "'" * 5 + '"' * 5 + "-----i")
_LONGEST_RUN = 4
_FEW_WORDS = 500
"""In so short a text, a search is quicker than making an index."""
_MOST_PLACES = 200


def pieces(text: str) -> Iterator[str]:
    """The text on one line, cut wherever a value may start or end."""
    for piece in _PIECE.finditer(_WRAPPED.sub("", text)):
        yield " " if piece[0].isspace() else piece[0]


class Words:
    def __init__(self, text: str) -> None:
        self._text = text
        parts = _TOKEN.split(text, concurrent=False)  # gap, token, gap, token, ...
        folded = list(map(_folded, parts[1::2]))
        self._words = list(chain.from_iterable(folded))
        self._part_ends = list(accumulate(map(len, parts)))
        self._words_up_to_token = list(accumulate(map(len, folded)))
        self._indexes: dict[int, dict[tuple[str, ...], list[int]]] = {}

    def find(self, value: str) -> Span | None:
        """The first occurrence."""
        wanted = _words_of(value)
        for start in self._possible_starts(wanted) if wanted else ():
            if self._words[start : start + len(wanted)] == wanted:
                return self._span(start, start + len(wanted) - 1)
        return None

    def _possible_starts(self, wanted: list[str]) -> Iterator[int]:
        """In a long text, only the places of the rarest run of the wanted words."""
        if len(self._words) <= _FEW_WORDS:
            return (place for place, word in enumerate(self._words) if word == wanted[0])
        size = min(len(wanted), _LONGEST_RUN)
        index = self._index(size)
        runs = [index.get(run, []) for run in _runs(wanted, size)]
        lead, places = min(enumerate(runs), key=lambda run: len(run[1]))
        return (place - lead for place in places if place >= lead)

    def _span(self, first_word: int, last_word: int) -> Span:
        first = bisect(self._words_up_to_token, first_word)
        last = bisect(self._words_up_to_token, last_word)
        return self._part_ends[2 * first], self._part_ends[2 * last + 1]

    def near(self, value: str, count: int) -> list[str]:
        """The passages that share most with the value, or else the text's first lines."""
        scores: Counter[Span] = Counter()
        for word in dict.fromkeys(filter(str.isalnum, _words_of(value))):
            places = self._index(1).get((word,), [])
            for passage in dict.fromkeys(map(self._passage, places[:_MOST_PLACES])):
                scores[passage] += 1 + _MOST_PLACES // len(places)
        best = [self._text[start:end] for (start, end), _ in scores.most_common(count)]
        return [line.strip() for line in best] or self._first_lines[:count]

    @cached_property
    def _first_lines(self) -> list[str]:
        return [line.strip() for line in self._text[:1000].splitlines() if line.strip()]

    def _passage(self, place: int) -> Span:
        """A word's line, cut to a few words on either side."""
        start, end = self._span(place, place)
        first, last = self._span(max(0, place - 6), min(place + 6, len(self._words) - 1))
        line_start = self._text.rfind("\n", first, start)
        line_end = self._text.find("\n", end, last)
        return max(first, line_start), last if line_end < 0 else line_end

    def _index(self, size: int) -> dict[tuple[str, ...], list[int]]:
        if size not in self._indexes:
            index = self._indexes[size] = {}
            for place, run in enumerate(_runs(self._words, size)):
                index.setdefault(run, []).append(place)
        return self._indexes[size]


def _runs(words: list[str], size: int) -> "zip[tuple[str, ...]]":
    return zip(*(words[offset:] for offset in range(size)), strict=False)


def _words_of(text: str) -> list[str]:
    return [word for token in _TOKEN.findall(text, concurrent=False) for word in _folded(token)]


@lru_cache(maxsize=8192)
def _folded(token: str) -> tuple[str, ...]:
    """One token can stand for several, as … does for three full stops."""
    if token.isascii() and token.isalnum():
        return (token.lower(),)
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", token).casefold())
    folded = _INVISIBLE.sub("", folded, concurrent=False).translate(_LOOK_ALIKES)
    return tuple(_TOKEN.findall(folded, concurrent=False))
