"""Finds strings in a text, across case, spacing and Unicode form, and only as whole words.

Both sides are cut into tokens: a word, a punctuation mark, or one character of a script that is
written without spaces. Tokens are folded one by one, so offsets stay those of the original.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, lru_cache

import regex

Span = tuple[int, int]

# Korean has spaces, but its particles are joined to the names that they follow.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Tibetan}\p{Line_Break=SA}ー"
_LETTER = rf"[[\p{{L}}\p{{Nd}}]--[{_UNSPACED}]]"
# Other commas between digits may part the cells of a table, or a house number and a postcode.
_IN_NUMBER = r"(?<=\d)(?:\.(?=\d)|,(?=\d{3}(?:,\d{3}){0,5}\.\d)|(?<=\d\.\d{3}),(?=\d\d\b))"
_TOKEN = regex.compile(
    rf"(?V1){_LETTER}[{_LETTER}\p{{M}}]*+"
    rf"(?:(?:[\xad\u200c\u200d\u2060]++|{_IN_NUMBER})[{_LETTER}\p{{M}}]++)*+"
    r"|[^\s\p{Cf}][\p{M}\p{GCB=V}\p{GCB=T}ﾞﾟ]*+"
)
_PIECE = regex.compile(rf"{_TOKEN.pattern}|\s+")
_WRAPPED = regex.compile(rf"(?<=[{_UNSPACED}])(?<!\p{{Hangul}})\r?\n(?=[{_UNSPACED}])")
_INVISIBLE = regex.compile(r"[\p{Cf}\p{Variation_Selector}]|(?<=i)\u0307")
_LOOK_ALIKES = str.maketrans("‘’‚ʼ`“”„‐‒–—−ı", "'''''\"\"\"-----i")
_LONGEST_RUN = 4
_MOST_PLACES = 200


def pieces(text: str) -> Iterator[str]:
    """The text on one line, cut wherever a value may start or end."""
    text = _WRAPPED.sub("", text)
    for piece in _PIECE.findall(text):
        yield " " if piece.isspace() else piece


class Words:
    def __init__(self, text: str) -> None:
        self._text = text
        self._words: list[str] = []
        self._spans: list[Span] = []
        for match in _TOKEN.finditer(text, concurrent=False):
            for word in _folded(match[0]):
                self._words.append(word)
                self._spans.append(match.span())
        self._indexes: dict[int, dict[tuple[str, ...], list[int]]] = {}

    def find(self, value: str) -> Span | None:
        """The first occurrence. Only the places of the value's rarest run of words are tried."""
        if not (wanted := _words_of(value)):
            return None
        size = min(len(wanted), _LONGEST_RUN)
        index = self._index(size)
        runs = [index.get(run, []) for run in _runs(wanted, size)]
        lead, places = min(enumerate(runs), key=lambda run: len(run[1]))
        for place in places:
            start = place - lead
            if start >= 0 and self._words[start : start + len(wanted)] == wanted:
                return self._spans[start][0], self._spans[start + len(wanted) - 1][1]
        return None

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
        start, end = self._spans[place]
        around = self._spans[max(0, place - 6) : place + 7]
        first = max(around[0][0], self._text.rfind("\n", around[0][0], start))
        line_end = self._text.find("\n", end, around[-1][1])
        return first, around[-1][1] if line_end < 0 else line_end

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
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", token).casefold())
    return tuple(_TOKEN.findall(_INVISIBLE.sub("", folded).translate(_LOOK_ALIKES)))
