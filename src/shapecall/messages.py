"""The frozen values that a conversation is made of, the same on every provider."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, get_args

from shapecall.errors import UsageError
from shapecall.files import PDF, Image
from shapecall.usage import Usage

if TYPE_CHECKING:
    from pydantic import TypeAdapter

FORMAT_VERSION = 1

Part = str | Image | PDF
Role = Literal["user", "assistant", "tool"]

_ROLES = get_args(Role)


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's request to run a tool."""

    id: str
    name: str
    arguments: dict[str, Any]
    """As plain JSON values; empty if they could not be read."""
    raw: str = field(default="", repr=False, compare=False)
    """As the model wrote them. This is what gets decoded, so that numbers stay exact."""


@dataclass(frozen=True, slots=True)
class Native:
    """A provider's own parts of a turn (reasoning, signatures), replayed only to that provider."""

    origin: str
    data: Any = field(repr=False)


@dataclass(frozen=True, init=False)
class Message:
    """One entry of a history. A `tool` message is the result of the call named by `call_id`."""

    role: Role
    content: str | tuple[Part, ...] = ""
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    is_error: bool = False
    native: Native | None = None
    usage: Usage | None = None
    """What an assistant turn cost."""
    is_note: bool = False
    """The loop wrote it, as it does a correction. Grounded values are never looked up in it."""

    # Written out, as every turn makes two and a frozen class's own is twice as slow.
    def __init__(
        self,
        role: Role,
        content: Part | Sequence[Part] = "",
        calls: tuple[ToolCall, ...] = (),
        call_id: str = "",
        is_error: bool = False,
        native: Native | None = None,
        usage: Usage | None = None,
        is_note: bool = False,
    ) -> None:
        if role not in _ROLES:
            raise _bad_role(role)
        vars(self).update(
            role=role,
            content=content if isinstance(content, str) else _parts(content),
            calls=calls,
            call_id=call_id,
            is_error=is_error,
            native=native,
            usage=usage,
            is_note=is_note,
        )

    @property
    def text(self) -> str:
        """The content without its images and PDFs."""
        if isinstance(self.content, str):
            return self.content
        return "\n".join(part for part in self.content if isinstance(part, str))

    def to_dict(self) -> dict[str, Any]:
        """The stored form: ready for `json.dumps`, and accepted in `history` as it is."""
        fields = {name: value for name, value in asdict(self).items() if value}
        return {"version": FORMAT_VERSION, **fields}

    @staticmethod
    def from_dict(data: Mapping[str, Any]) -> "Message":
        from pydantic import ValidationError

        if not isinstance(data, Mapping):
            raise UsageError(f"A stored message is a dict, not {type(data).__name__}.")
        fields = dict(data)
        if (version := fields.pop("version", FORMAT_VERSION)) != FORMAT_VERSION:
            raise UsageError(f"This message has format {version!r}; upgrade Shapecall to read it.")
        if unknown := fields.keys() - Message.__dataclass_fields__.keys():
            raise UsageError(f"Not a Shapecall message: it has {sorted(map(str, unknown))}.")
        if fields.get("role") not in _ROLES:
            raise _bad_role(fields.get("role"))
        try:
            return _adapter().validate_python(fields)
        except ValidationError as error:
            first = error.errors()[0]
            raise UsageError(f"Bad message: {first['loc'][0]}: {first['msg']}.") from None


def _parts(content: Any) -> tuple[Part, ...]:
    parts = tuple(content) if isinstance(content, list | tuple) else (content,)
    if not all(isinstance(part, Part) for part in parts):
        raise UsageError("A message's content is text, Image, PDF or a list of them.")
    return parts


def _bad_role(role: object) -> UsageError:
    hint = " Pass a system prompt as instructions=." if role in ("system", "developer") else ""
    return UsageError(f"A message's role is user, assistant or tool, not {role!r}.{hint}")


@cache
def _adapter() -> "TypeAdapter[Message]":
    from pydantic import TypeAdapter

    return TypeAdapter(Message)
