"""How a field is marked as grounded. A mark on an object or a list covers all that is in it."""

from typing import Annotated, Any, TypeAlias, TypeVar

from shapecall.output.guide import GROUNDED
from shapecall.output.shape import shape_of

T = TypeVar("T")


class _Mark:
    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        # Without its name, or the other uses of a named type would share the mark.
        core = {key: value for key, value in handler(source).items() if key != "ref"}
        return {**core, "metadata": {**core.get("metadata", {}), GROUNDED: True}}

    def __get_pydantic_json_schema__(self, core: Any, handler: Any) -> Any:
        return {**handler(core), GROUNDED: True}

    def __repr__(self) -> str:
        return "Grounded"

    def __reduce__(self) -> str:
        return "_MARK"


_MARK = _Mark()

Grounded: TypeAlias = Annotated[T, _MARK]
"""A `T` that must occur in the user's text or in a tool's result."""


def ground_all(shape: T) -> T:
    """The shape with every free-text, number and date field grounded, but no enum or boolean."""
    if "enum" in shape_of(shape).schema:  # marked directly, it would be looked up
        return shape
    marked: Any = {**shape, GROUNDED: True} if isinstance(shape, dict) else Annotated[shape, _MARK]
    return marked  # type: ignore[no-any-return]
