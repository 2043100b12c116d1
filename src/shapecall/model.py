"""`Model` and `AsyncModel`: the loop, joined to a driver and a pool of connections."""

from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, Unpack, overload

from shapecall.events import Progress, Result
from shapecall.loop.history import Input
from shapecall.loop.run import Options, Run
from shapecall.loop.target import Settings, Target, ToolCalling
from shapecall.many import Batch, ManyOptions, Outcome, checked, on_tasks, on_threads
from shapecall.transport.http.pool import Pool
from shapecall.transport.pacing import Pace
from shapecall.transport.retry import RetryPolicy
from shapecall.transport.steps import Steps
from shapecall.wires.providers import Mode

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")
Schema = dict[str, Any]
Inputs = Iterable[Input]
AsyncInputs = Inputs | AsyncIterable[Input]


class _Base:
    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        transport_retries: int = 2,
        timeout: float = 600,
        max_tokens: int | None = None,
        temperature: float | None = None,
        mode: Mode | Literal["auto"] = "auto",
        tool_calling: ToolCalling = "auto",
        headers: Mapping[str, str] | None = None,
        extra_body: Mapping[str, Any] | None = None,
    ) -> None:
        settings = Settings(
            name=name,
            base_url=base_url,
            api_key=api_key,
            transport_retries=transport_retries,
            timeout=timeout,
            max_tokens=max_tokens,
            temperature=temperature,
            mode=mode,
            tool_calling=tool_calling,
            headers=dict(headers or {}),
            extra_body=dict(extra_body or {}),
        )
        self.__setstate__(settings)

    def __getstate__(self) -> Settings:
        return self._target.settings

    def __setstate__(self, settings: Settings) -> None:
        self._target = Target(settings, self._open())
        self._policy = RetryPolicy(settings.transport_retries)
        self._pace = Pace()

    def _open(self) -> Pool:
        raise NotImplementedError

    @property
    def name(self) -> str:
        return self._target.settings.name

    @property
    def max_tokens(self) -> int | None:
        return self._target.settings.max_tokens

    @property
    def fingerprint(self) -> str:
        """A digest of the server, the model and the settings that bear on its answers."""
        from hashlib import sha256

        target, settings = self._target, self._target.settings
        server = None if target.is_embedded else target.endpoint.origin + target.endpoint.target
        manner = (settings.mode, settings.tool_calling, settings.max_tokens, settings.temperature)
        return sha256(ascii((self.name, server, manner, settings.extra_body)).encode()).hexdigest()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    def _steps(
        self, input: Input | None, output: Any, stream: bool, options: Options
    ) -> Steps[Result[Any]]:
        return Run(self._target, input, output, stream, self._policy, **options).steps()


class Model(_Base):
    """A model named `provider:model`. Reusable, thread-safe, picklable and usable after fork."""

    def _open(self) -> Pool:
        from shapecall.transport.http.blocking import BlockingPool
        from shapecall.transport.sync_driver import drive

        self._drive = drive
        return BlockingPool()

    @overload
    def run(self, input: Input | None = None, **options: Unpack[Options]) -> Result[str]: ...
    @overload
    def run(
        self, input: Input | None = None, *, output: Schema, **options: Unpack[Options]
    ) -> Result[Any]: ...
    @overload
    def run(
        self, input: Input | None = None, *, output: "TypeForm[T]", **options: Unpack[Options]
    ) -> Result[T]: ...
    def run(
        self, input: Input | None = None, *, output: Any = str, **options: Unpack[Options]
    ) -> Any:
        """Ask, run the tools that the model calls, and correct its answer until it is valid."""
        events = self._drive(self._steps(input, output, False, options))
        return deque(events, maxlen=1).pop()

    @overload
    def extract(
        self, shape: Schema, input: Input | None = None, **options: Unpack[Options]
    ) -> Any: ...
    @overload
    def extract(
        self, shape: "TypeForm[T]", input: Input | None = None, **options: Unpack[Options]
    ) -> T: ...
    def extract(self, shape: Any, input: Input | None = None, **options: Unpack[Options]) -> Any:
        """A valid value of `shape`, read from `input`."""
        return self.run(input, output=shape, **options).output

    @overload
    def stream(
        self, input: Input | None = None, *, output: Schema = ..., **options: Unpack[Options]
    ) -> Generator[Progress | Result[Any], None, None]: ...
    @overload
    def stream(
        self, input: Input | None = None, *, output: "TypeForm[T]", **options: Unpack[Options]
    ) -> Generator[Progress | Result[T], None, None]: ...
    def stream(
        self, input: Input | None = None, *, output: Any = str, **options: Unpack[Options]
    ) -> Any:
        """`run` as events. The last one is the `Result`."""
        return self._drive(self._steps(input, output, True, options))

    @overload
    def extract_many(
        self, shape: Schema, inputs: Inputs, **options: Unpack[ManyOptions]
    ) -> Generator[Outcome[Any], None, None]: ...
    @overload
    def extract_many(
        self, shape: "TypeForm[T]", inputs: Inputs, **options: Unpack[ManyOptions]
    ) -> Generator[Outcome[T], None, None]: ...
    def extract_many(self, shape: Any, inputs: Inputs, **options: Unpack[ManyOptions]) -> Any:
        """For each input, in order and as they are asked for, its `Result` or its error."""
        return self._many(shape, inputs, True, options)

    @overload
    def extract_as_completed(
        self, shape: Schema, inputs: Inputs, **options: Unpack[ManyOptions]
    ) -> Generator[tuple[int, Outcome[Any]], None, None]: ...
    @overload
    def extract_as_completed(
        self, shape: "TypeForm[T]", inputs: Inputs, **options: Unpack[ManyOptions]
    ) -> Generator[tuple[int, Outcome[T]], None, None]: ...
    def extract_as_completed(
        self, shape: Any, inputs: Inputs, **options: Unpack[ManyOptions]
    ) -> Any:
        """`extract_many` in the order of arrival, each outcome with its input's index."""
        return self._many(shape, inputs, False, options)

    def _many(self, shape: Any, inputs: Inputs, ordered: bool, options: ManyOptions) -> Any:
        batch = Batch(self._target, self._pace, shape, ordered, options)
        inputs = checked(inputs, Iterable)
        return on_threads(batch, inputs, self._drive)

    def close(self) -> None:
        """Close idle connections. The model can still be used."""
        self._target.pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncModel(_Base):
    """`Model`, awaited. One may serve several event loops."""

    def _open(self) -> Pool:
        from shapecall.transport.async_driver import drive
        from shapecall.transport.http.evented import EventedPool

        self._drive = drive
        return EventedPool()

    @overload
    async def run(self, input: Input | None = None, **options: Unpack[Options]) -> Result[str]: ...
    @overload
    async def run(
        self, input: Input | None = None, *, output: Schema, **options: Unpack[Options]
    ) -> Result[Any]: ...
    @overload
    async def run(
        self, input: Input | None = None, *, output: "TypeForm[T]", **options: Unpack[Options]
    ) -> Result[T]: ...
    async def run(
        self, input: Input | None = None, *, output: Any = str, **options: Unpack[Options]
    ) -> Any:
        """Ask, run the tools that the model calls, and correct its answer until it is valid."""
        events = self._drive(self._steps(input, output, False, options))
        return [event async for event in events][-1]

    @overload
    async def extract(
        self, shape: Schema, input: Input | None = None, **options: Unpack[Options]
    ) -> Any: ...
    @overload
    async def extract(
        self, shape: "TypeForm[T]", input: Input | None = None, **options: Unpack[Options]
    ) -> T: ...
    async def extract(
        self, shape: Any, input: Input | None = None, **options: Unpack[Options]
    ) -> Any:
        """A valid value of `shape`, read from `input`."""
        return (await self.run(input, output=shape, **options)).output

    @overload
    def stream(
        self, input: Input | None = None, *, output: Schema = ..., **options: Unpack[Options]
    ) -> AsyncGenerator[Progress | Result[Any], None]: ...
    @overload
    def stream(
        self, input: Input | None = None, *, output: "TypeForm[T]", **options: Unpack[Options]
    ) -> AsyncGenerator[Progress | Result[T], None]: ...
    def stream(
        self, input: Input | None = None, *, output: Any = str, **options: Unpack[Options]
    ) -> Any:
        """`run` as events. The last one is the `Result`."""
        return self._drive(self._steps(input, output, True, options))

    @overload
    def extract_many(
        self, shape: Schema, inputs: AsyncInputs, **options: Unpack[ManyOptions]
    ) -> AsyncGenerator[Outcome[Any], None]: ...
    @overload
    def extract_many(
        self, shape: "TypeForm[T]", inputs: AsyncInputs, **options: Unpack[ManyOptions]
    ) -> AsyncGenerator[Outcome[T], None]: ...
    def extract_many(self, shape: Any, inputs: AsyncInputs, **options: Unpack[ManyOptions]) -> Any:
        """For each input, in order and as they are asked for, its `Result` or its error."""
        return self._many(shape, inputs, True, options)

    @overload
    def extract_as_completed(
        self, shape: Schema, inputs: AsyncInputs, **options: Unpack[ManyOptions]
    ) -> AsyncGenerator[tuple[int, Outcome[Any]], None]: ...
    @overload
    def extract_as_completed(
        self, shape: "TypeForm[T]", inputs: AsyncInputs, **options: Unpack[ManyOptions]
    ) -> AsyncGenerator[tuple[int, Outcome[T]], None]: ...
    def extract_as_completed(
        self, shape: Any, inputs: AsyncInputs, **options: Unpack[ManyOptions]
    ) -> Any:
        """`extract_many` in the order of arrival, each outcome with its input's index."""
        return self._many(shape, inputs, False, options)

    def _many(self, shape: Any, inputs: AsyncInputs, ordered: bool, options: ManyOptions) -> Any:
        batch = Batch(self._target, self._pace, shape, ordered, options)
        inputs = checked(inputs, Iterable, AsyncIterable)
        return on_tasks(batch, inputs, self._drive)

    async def close(self) -> None:
        """Close this event loop's connections. The model can still be used."""
        import asyncio

        self._target.pool.close()
        await asyncio.sleep(0)  # asyncio closes the sockets on its next round

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
