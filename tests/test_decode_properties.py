"""What must hold for any value, however it is spelled, surrounded or cut."""

import contextlib
import json
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shapecall import InvalidOutputError, decode

quick = settings(max_examples=200, derandomize=True, database=None, deadline=None)

TRICKY = [
    *"{}[]\"'“”,:\\\n#/ a1é🍵",
    *("```", "<think>", "</think>", "\n</think>\n", "/*", "*/", "...", '{"value": 1}', "null"),
]
texts = st.lists(st.sampled_from(TRICKY), max_size=8).map("".join)
scalars = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
)
values = st.recursive(
    scalars | texts,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(texts | st.just("value"), inner, max_size=3)
    ),
    max_leaves=8,
)
answers = values.map(lambda value: {"id": 1, "value": value})
spellings = st.sampled_from(
    [
        json.dumps,
        repr,
        lambda value: json.dumps(value, indent=2, ensure_ascii=False),
        lambda value: json.dumps(value)[:-1] + ", // done\n}",
    ]
)
frames = st.sampled_from(
    [
        ("", ""),
        ("```json\n", "\n```"),
        ("It's this: ", " Enjoy!"),
        ('<think>{"value": 0}</think>', ""),
    ]
)
SHAPE = {"type": "object", "properties": {"value": {}}, "required": ["value"]}


@quick
@given(answers, spellings, frames)
def test_a_value_survives_any_spelling(answer, spell, frame):
    assert json.dumps(decode(SHAPE, spell(answer).join(frame))) == json.dumps(answer)


@quick
@given(answers, spellings, frames, st.sampled_from(["", '{"value": 0}\nFixed:\n']))
def test_no_cut_gives_a_value(answer, spell, frame, draft):
    text = spell(answer)
    for end in range(1, len(text)):
        with pytest.raises(InvalidOutputError):
            decode(SHAPE, draft + frame[0] + text[:end])


@quick
@given(answers, answers, spellings, frames)
def test_two_answers_are_never_chosen_between(one, other, spell, frame):
    with pytest.raises(InvalidOutputError):
        decode(SHAPE, spell(one).join(frame) + "\n" + spell({**other, "id": 2}))


@quick
@given(st.lists(texts | values.map(json.dumps), max_size=5).map("".join))
def test_noise_raises_nothing_else(text):
    for shape in (SHAPE, Any, int, list[int], dict[int, float], list[dict[str, bool]] | None):
        with contextlib.suppress(InvalidOutputError):
            decode(shape, text)
