"""Turns replies into a stream's events.

Since the last `Retry`, the text deltas add up to what the model wrote (reasoning aside), and by
the time of the `Result` the items are exactly the answer's elements, however it was written.
"""

from typing import TYPE_CHECKING

from pydantic_core import SchemaError, from_json

from shapecall.events import Item, Partial, Progress, Retry, TextDelta
from shapecall.loop.plan import Plan
from shapecall.loop.prompted import ANSWER
from shapecall.loop.thinking import ThinkFilter
from shapecall.output.form import Form
from shapecall.output.problems import Invalid
from shapecall.output.reading.partial import PartialReader
from shapecall.output.shape import Decoded, Shape
from shapecall.output.values import read_clean
from shapecall.wires.base import Fold, Reply

if TYPE_CHECKING:
    from shapecall.loop.grounds import Grounds

_ELSEWHERE = "the answer turned out to be another part of the reply"


class Narrator:
    def __init__(self, shape: Shape | None, grounds: "Grounds | None") -> None:
        self._shape = shape
        self._grounds = grounds

    def begin(self, plan: Plan) -> None:
        self._plan = plan
        self._source = self._grounds.source if self._grounds else None
        self._filter = ThinkFilter()
        self._text_pieces = self._argument_pieces = self._text_length = 0
        self._has_spoken = self._has_shown = self._items_stopped = False
        self._items: list[str] = []
        self._unwrapped = ""
        form = plan.form or Form({})
        self._item_form = Form({}, null_is_absent=form.null_is_absent)
        path = (plan.choice.wrapper, ANSWER) if plan.choice else (form.wrapper,)
        self._reader = PartialReader(tuple(filter(None, path)), must_nest=bool(plan.choice))

    def progress(self, fold: Fold) -> list[Progress]:
        written = "".join(fold.text[self._text_pieces :])
        self._text_pieces = len(fold.text)
        self._text_length += len(written)
        text = self._filter.feed(written)
        events = self._say(self._unwrap(text) if self._plan.choice else text)
        if answer_tool := self._plan.answer_tool:
            pieces = next((call.pieces for call in fold.calls if call.name == answer_tool), [])
            text, self._argument_pieces = "".join(pieces[self._argument_pieces :]), len(pieces)
        if self._shape and text and self._reader.feed(text):
            self._has_shown = True
            events.append(Partial(build=self._reader.snapshot()))
            events += self._new_items(self._reader.take_elements())
        return events

    def replied(self, reply: Reply, answer: str) -> list[Progress]:
        """The text that has not been streamed: all of it, if the reply came in one piece."""
        if not self._plan.choice:
            rest = reply.text[self._text_length :]
            return self._say(self._filter.feed(rest) + self._filter.finish())
        if answer.startswith(self._unwrapped):
            return self._say(answer.removeprefix(self._unwrapped))
        return [Retry(_ELSEWHERE), *self._say(answer)]

    def start_over(self, reason: str) -> list[Progress]:
        events: list[Progress] = [Retry(reason)] if self._has_spoken or self._has_shown else []
        self.begin(self._plan)
        return events

    def not_the_answer(self) -> list[Progress]:
        return [Retry("the model went on to call tools")] if self._has_shown else []

    def accepted(self, decoded: Decoded) -> list[Progress]:
        """Whatever is missing where the decoder read the reply otherwise than the stream did."""
        if not self._shape:
            return []
        value = from_json(decoded.json)
        if self._reader.is_done and not self._items_stopped and self._reader.snapshot()() == value:
            return []
        events: list[Progress] = []
        reader = PartialReader(())
        reader.feed(decoded.json)
        elements = reader.take_elements()
        given = [from_json(item) for item in self._items]
        if given != [from_json(element) for element in elements[: len(given)]]:
            events.append(Retry(_ELSEWHERE))
            self._items.clear()
        self._items_stopped = False
        return [*events, Partial(value), *self._new_items(elements[len(self._items) :])]

    def _unwrap(self, text: str) -> str:
        """With tools offered by prompt, a text answer arrives as a JSON string: the new part."""
        if self._shape or not self._reader.feed(text):
            return ""
        if not isinstance(so_far := self._reader.snapshot()(), str):
            return ""
        said, self._unwrapped = len(self._unwrapped), so_far
        return so_far[said:]

    def _say(self, text: str) -> list[Progress]:
        self._has_spoken |= bool(text)
        return [TextDelta(text)] if text else []

    def _new_items(self, elements: list[str]) -> list[Progress]:
        events: list[Progress] = []
        if elements and self._shape and (item := self._shape.item):
            for element in elements:
                if self._items_stopped:
                    break
                try:
                    decoded = item.decode(element, self._item_form, arguments=element == "{}")
                    if self._source:  # as part of the list, whose mark covers its elements
                        _, absent = self._shape.locate([read_clean(decoded.json)[0]], self._source)
                        if absent:
                            raise Invalid(absent)
                except (Invalid, SchemaError):  # as from OnErrorOmit; the whole is judged later
                    self._items_stopped = True
                else:
                    events.append(Item(len(self._items), decoded.value))
                    self._items.append(decoded.json)
        return events
