"""The public `decode`: a reply to a value, with no model call."""

from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args, overload

from shapecall.errors import Attempt, InvalidOutputError, UsageError, one_line
from shapecall.output.problems import Invalid
from shapecall.output.shape import shape_of

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")
DateOrder = Literal["DMY", "MDY", "YMD"]


def require_date_order(order: object) -> None:
    if order is not None and order not in get_args(DateOrder):
        raise UsageError(f"date_order must be DMY, MDY or YMD, not {one_line(repr(order), 40)}.")


@overload
def decode(
    shape: dict[str, Any],
    text: str,
    *,
    source: str | None = ...,
    date_order: DateOrder | None = ...,
) -> Any: ...
@overload
def decode(
    shape: type[T], text: str, *, source: str | None = ..., date_order: DateOrder | None = ...
) -> T: ...
@overload
def decode(
    shape: "TypeForm[T]", text: str, *, source: str | None = ..., date_order: DateOrder | None = ...
) -> T: ...
def decode(
    shape: Any, text: str, *, source: str | None = None, date_order: DateOrder | None = None
) -> Any:
    """Read a model's reply as a value of `shape`, or raise `InvalidOutputError`.

    Grounded fields must occur in `source`.
    """
    if not isinstance(text, str):
        raise UsageError(f"The reply to decode must be a str, not {type(text).__name__}")
    require_date_order(date_order)
    known, grounds = shape_of(shape), None
    if known.is_grounded:
        from shapecall.output.grounding.source import given_source

        grounds = given_source(source, date_order)
    try:
        return known.decode(text, grounds=grounds).value
    except Invalid as invalid:
        raise InvalidOutputError(known.name, [Attempt(text, invalid.problems)]) from None
