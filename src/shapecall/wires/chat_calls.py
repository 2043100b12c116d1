"""Puts streamed Chat Completions tool calls back together.

Servers leave out, repeat and reuse ids, indexes and names, so each delta is judged by all three.
"""

from typing import Any

from shapecall import jsontext
from shapecall.wires.base import Json, RawCall


class CallAssembler:
    def __init__(self, calls: list[RawCall]) -> None:
        self.calls = calls
        self.extras: dict[int, Any] = {}
        """Opaque parts, by the position of their call."""
        self._slots: dict[int | str, int] = {}

    def feed(self, entry: Json, name: str, arguments: str) -> None:
        call_id, index = entry.get("id") or "", entry.get("index")
        slot = call_id if index is None else index
        position = self._slots.get(slot, len(self.calls) - 1 if index is None else -1)
        if position < 0 or _opens_another(self.calls[position], call_id, name, arguments):
            position = len(self.calls)
            self.calls.append(RawCall())
        if slot != "":
            self._slots[slot] = position
        call = self.calls[position]
        if name and name != call.name:
            call.id, call.name = call_id or call.id, call.name + name
        call.id = call.id or call_id
        if call.pieces == ["{}"] and arguments.startswith("{"):  # it was only a placeholder
            call.pieces.clear()
        if arguments and not (name and _is_closed_by(call, arguments)):
            call.pieces.append(arguments)
        if entry.get("extra_content"):
            self.extras[position] = entry["extra_content"]


def _opens_another(call: RawCall, call_id: str, name: str, arguments: str) -> bool:
    """Whether a delta aimed at `call` is really a new call. Servers reuse ids and indexes."""
    if not (name and call.name) or arguments.lstrip()[:1] not in ("", "{"):
        return False
    if call_id and call.id and call_id != call.id:
        return True
    if name != call.name:
        return bool(call_id or call.pieces)
    if not arguments or call.pieces == ["{}"] or (call_id and _is_closed_by(call, arguments)):
        return False
    return _is_closed(call)


def _is_closed(call: RawCall) -> bool:
    ends = bool(call.pieces) and call.pieces[-1].rstrip().endswith("}")
    return ends and jsontext.load_object("".join(call.pieces)) is not None


def _is_closed_by(call: RawCall, arguments: str) -> bool:
    """Whether `arguments` only repeat, whole, what came before."""
    return arguments.startswith("{") and _is_closed(call) and "".join(call.pieces) == arguments
