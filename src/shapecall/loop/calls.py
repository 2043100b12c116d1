"""Runs a turn's tool calls. Each gets exactly one result, in the order that they were made."""

import logging
import os
from collections.abc import Callable, ItemsView, Iterator, KeysView, Mapping, Sequence, ValuesView
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from shapecall import jsontext
from shapecall.errors import ToolError, one_line
from shapecall.events import ToolResult
from shapecall.files import File
from shapecall.loop.history import History
from shapecall.messages import Message, ToolCall
from shapecall.output.problems import Invalid
from shapecall.output.reading.reader import read_json
from shapecall.output.values import write_json
from shapecall.tools import Tool
from shapecall.transport.steps import Job, Steps
from shapecall.wires.base import RawCall

if TYPE_CHECKING:
    from shapecall.loop.grounds import Grounds

_TOO_EARLY = "Error: give the answer on its own, once you have read the other results."

logger = logging.getLogger("shapecall")


class Caller:
    def __init__(
        self,
        tools: Mapping[str, Tool],
        approve: Callable[[ToolCall], Any] | None,
        history: History,
        grounds: "Grounds | None",
        narrates: bool,
    ) -> None:
        self._tools = tools
        self._approve = approve
        self._history = history
        self._grounds = grounds
        self._narrates = narrates
        self._ids: set[str] | None = None
        self.repairs: list[str] = []

    def identify(self, raw_calls: Sequence[RawCall]) -> tuple[ToolCall, ...]:
        """The calls, each with an id that no other call in the conversation has."""
        if self._ids is None:
            self._ids = {call.id for message in self._history.messages for call in message.calls}
        calls = []
        for raw in raw_calls:
            id = raw.id if raw.id and raw.id not in self._ids else f"call_{os.urandom(8).hex()}"
            self._ids.add(id)
            text = "".join(raw.pieces)
            calls.append(ToolCall(id, raw.name or "unnamed", _plain_arguments(text), text))
        return tuple(calls)

    def run(self, calls: Sequence[ToolCall], answer_tool: str | None) -> Steps[None]:
        # Once a turn: the model wrote these calls before it saw any of their results.
        self._source = self._grounds.source if self._grounds else None
        for batch in self._batches(calls) if len(calls) != 1 else [calls]:
            if len(batch) > 1:
                yield from self._run_together(batch)
            elif (call := batch[0]).name == answer_tool:
                yield from self.answer(call, _TOO_EARLY, True)
            else:
                yield from self._finish(call, (yield from self._prepare(call)), False)

    def answer(self, call: ToolCall, content: str, is_error: bool) -> Steps[None]:
        """A result in the loop's own words."""
        yield from self._history.add(Message("tool", content, (), call.id, is_error, is_note=True))

    def _batches(self, calls: Sequence[ToolCall]) -> Iterator[Sequence[ToolCall]]:
        """Neighbours that may overlap go together, and every other call alone."""
        for overlaps, group in groupby(calls, self._is_parallel):
            together = list(group)
            yield from [together] if overlaps else [[call] for call in together]

    def _is_parallel(self, call: ToolCall) -> bool:
        return call.name in self._tools and self._tools[call.name].parallel

    def _run_together(self, calls: Sequence[ToolCall]) -> Steps[None]:
        jobs = []
        for call in calls:
            jobs.append((yield from self._prepare(call)))
        handles = []
        for job in jobs:
            handles.append(job if isinstance(job, Exception) else (yield partial(_start, job)))
        for call, handle in zip(calls, handles, strict=True):
            yield from self._finish(call, handle, True)

    def _prepare(self, call: ToolCall) -> Steps[Job | Exception]:
        """The job that runs the call, or why there is none."""
        if self._narrates:
            yield [call]
        if (tool := self._tools.get(call.name)) is None:
            known = ", ".join(self._tools) or "none"
            return ToolError(
                f"there is no tool {one_line(call.name, 80)!r}. The tools are: {known}."
            )
        try:
            decoded = tool.spec.shape.decode(call.raw, arguments=True, grounds=self._source)
        except Invalid as invalid:
            return ToolError("invalid arguments.\n" + "\n".join(invalid.problems))
        except Exception as error:  # a validator's bug is the tool's, like any other
            return error
        if decoded.repairs:
            self.repairs += (f"{call.name}: {repair}" for repair in decoded.repairs)
            # What is approved must be what runs.
            call = ToolCall(call.id, call.name, _plain_arguments(decoded.json), decoded.json)
        if approve := self._approve:
            verdict = yield lambda io: io.work(partial(approve, call))
            if verdict is not True:
                reason = f": {verdict}" if verdict and isinstance(verdict, str) else "."
                return ToolError(f"the user declined this call{reason}")
        return partial(tool.handler, **decoded.value)

    def _finish(self, call: ToolCall, job: Any, is_started: bool) -> Steps[None]:
        try:
            if isinstance(job, Exception):
                raise job
            value = yield lambda io: io.join(job) if is_started else io.work(job)
            content, is_error = value if isinstance(value, str) else _as_json(value), False
        except ToolError as refusal:
            content, is_error = f"Error: {refusal}", True
        except Exception as error:
            logger.warning("Tool %s raised", call.name, exc_info=error)
            content, is_error = f"Error: {type(error).__name__}: {error}".rstrip(": "), True
        yield from self._history.add(Message("tool", content, (), call.id, is_error))
        if self._narrates:
            yield [ToolResult(call.id, call.name, content, is_error)]


def _start(job: Job, io: Any) -> Any:
    return io.start(job)


def _plain_arguments(text: str) -> dict[str, Any]:
    if (arguments := jsontext.load_object(text)) is not None:
        return arguments
    try:
        return jsontext.load_object(write_json(read_json(text))) or {}
    except Invalid:
        return {}


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # numpy's arrays and numbers
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence | KeysView | ValuesView | ItemsView):
        return list(value)
    raise TypeError(f"JSON has no {type(value).__name__}")


def _as_json(value: Any) -> str:
    if isinstance(value, File):
        raise TypeError("the tool ran, but its result cannot be an image or a PDF")
    try:
        return to_json(value, by_alias=True, inf_nan_mode="strings", fallback=_plain).decode()
    except ValueError as error:
        raise TypeError(f"the tool ran, but its result cannot be sent as JSON ({error})") from error
