"""Turns functions and raw schemas into tools. The work on each function is done once."""

import copy
import functools
import inspect
import re
import sys
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, SupportsIndex, overload

from typing_extensions import ParamSpec, TypeVar

from shapecall.errors import UsageError
from shapecall.output.shape import Shape, shape_of
from shapecall.signatures import arguments_schema, arguments_type, split_docstring

P = ParamSpec("P", default=...)
R = TypeVar("R", default=Any)


@dataclass(eq=False, repr=False)
class ToolSpec:
    """All that a model is told about a tool."""

    name: str
    description: str
    shape: Shape


class Tool(Generic[P, R]):
    """Something a model may call. `handler` gets the validated arguments as keywords.

    Whatever is left out of `name`, `description` and `parameters` (a JSON Schema) comes from the
    handler's own name, docstring and hints. `parallel` calls may overlap each other.
    """

    __wrapped__: Callable[..., Any]

    def __init__(
        self,
        *,
        handler: Callable[P, R],
        name: str | None = None,
        description: str | None = None,
        parameters: dict[str, Any] | None = None,
        parallel: bool = False,
    ) -> None:
        if not callable(handler):
            raise UsageError(f"{name or handler!r} cannot be a tool: it is not callable.")
        if isinstance(inner := _underlying(handler), Tool):  # Its options hold unless set anew.
            name, description = name or inner._labels[0], description or inner._labels[1]
            parallel = parallel or inner.parallel
        self.handler = handler
        self.parallel: bool = parallel
        self._is_decorator = False
        self._labels: tuple[str | None, str | None] = (name, description)
        self._spec = None if parameters is None else _describe(handler, *self._labels, parameters)

    @property
    def spec(self) -> ToolSpec:
        # Not at decoration, when a method has no `self` yet and hints may name later classes.
        if self._spec is None:
            self._spec = _describe_once(self.handler, *self._labels)
        return self._spec

    @property
    def name(self) -> str:
        return self.spec.name

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.handler(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "Tool[..., R]":
        if instance is None or not self._is_decorator:
            return self
        bound = copy.copy(self)
        bound.handler, bound._spec = self.handler.__get__(instance, owner), None
        bound.__wrapped__ = bound.handler
        return bound

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """A decorated function is pickled by name, since its name now means this tool."""
        module = sys.modules.get(getattr(self.handler, "__module__", ""))
        name = _name_of(self.handler)
        return name if getattr(module, name, None) is self else super().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return f"Tool({self._labels[0] or _name_of(self.handler)!r})"


@overload
def tool(function: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def tool(
    *, name: str | None = None, description: str | None = None, parallel: bool = False
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Set a function's options as a tool. It can still be called as before."""
    if function is None:
        return functools.partial(tool, **options)
    made = Tool(handler=function, **options)
    made._is_decorator = True
    functools.update_wrapper(made, function, updated=())
    return made


def toolbox(given: Iterable[Callable[..., Any]]) -> dict[str, Tool]:
    """The tools of one run, by name."""
    if callable(given):
        raise UsageError(f"tools= takes a list: write tools=[{_name_of(given)}].")
    if not isinstance(given, Iterable):
        raise UsageError(f"tools= takes a list, not {type(given).__name__}.")
    tools: dict[str, Tool] = {}
    for entry in given:
        made = entry if isinstance(entry, Tool) else Tool(handler=entry)
        if tools.setdefault(made.spec.name, made) is not made:
            raise UsageError(f"Two tools are named {made.name!r}; rename one with @tool(name=...).")
    return tools


_described: weakref.WeakKeyDictionary[Any, dict[Any, ToolSpec]] = weakref.WeakKeyDictionary()


def _describe_once(handler: Callable[..., Any], name: str | None, about: str | None) -> ToolSpec:
    function = getattr(handler, "__func__", handler)
    try:
        specs = _described.setdefault(function, {})
    except TypeError:  # a callable object that is unhashable or has no weak references
        specs = {}
    key = (function is handler, name, about)
    if key not in specs:
        specs[key] = _describe(handler, name, about, None)
    return specs[key]


def _describe(
    handler: Callable[..., Any], name: str | None, about: str | None, schema: dict[str, Any] | None
) -> ToolSpec:
    name = _name_of(handler) if name is None else name
    try:
        if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name):
            raise UsageError("a name is 1 to 64 of a-z, A-Z, 0-9, _ and -; use @tool(name=...)")
        if not isinstance(about, str | None):
            raise UsageError("its description must be text")
        if inspect.isgeneratorfunction(handler) or inspect.isasyncgenfunction(handler):
            raise UsageError("it is a generator; return a list")
        docstring = inspect.getdoc(_underlying(handler)) or ""
        if schema is None:
            docstring, notes = split_docstring(docstring)
            shape = shape_of(arguments_type(name, handler, notes))
        else:
            shape = shape_of(arguments_schema(schema, handler))
    except (ValueError, TypeError, NameError) as error:
        raise UsageError(f"{name} cannot be a tool: {str(error).rstrip('.')}.") from None
    return ToolSpec(name, docstring if about is None else about, shape)


def _underlying(handler: Any) -> Any:
    return handler.func if isinstance(handler, functools.partial) else handler


def _name_of(handler: Any) -> str:
    function = _underlying(handler)
    return str(getattr(function, "__name__", type(function).__name__))
