"""A shape and a model applied to one column of a Ray Data dataset. Needs the `ray` extra.

A failed row is a row with an error. Values are JSON text, so they stay exact and every block has
the same Arrow schema, whichever of its rows failed.
"""

from typing import TYPE_CHECKING, Any, Unpack

from shapecall import Model, ShapecallError, UnavailableError, UsageError
from shapecall.bulk.values import Values
from shapecall.many import ManyOptions

if TYPE_CHECKING:
    from ray.data import Dataset


def extract(
    dataset: "Dataset",
    shape: Any,
    model: Model,
    *,
    column: str,
    into: str = "value",
    workers: int = 1,
    batch_size: int = 64,
    **options: Unpack[ManyOptions],
) -> "Dataset":
    """`dataset` with two more columns, `into` and `into + "_error"`, of which one is null.

    `concurrency` is for each worker, and `rpm` for all of them together.
    """
    from ray.data import ActorPoolStrategy

    if not isinstance(model, Model):
        raise UsageError(f"model must be a Model, not {type(model).__name__}.")
    if not isinstance(workers, int) or workers < 1:
        raise UsageError(f"workers must be a whole number, 1 or more, not {workers!r}.")
    model.extract_many(shape, (), **options).close()  # Raises for a bad shape or option.
    if rpm := options.get("rpm"):
        options["rpm"] = rpm / workers
    return dataset.map_batches(
        _Worker,
        fn_constructor_args=(shape, model, column, into, options),
        compute=ActorPoolStrategy(size=workers),
        batch_size=batch_size,
        batch_format="pyarrow",
    )


class _Worker:
    """One process, and so one pool of connections or one embedded model, for many batches."""

    def __init__(
        self, shape: Any, model: Model, column: str, into: str, options: ManyOptions
    ) -> None:
        self._model, self._values, self._options = model, Values(shape), options
        self._column, self._added = column, (into, f"{into}_error")

    def __call__(self, batch: Any) -> Any:
        import pyarrow

        names = batch.column_names
        if self._column not in names:
            raise UsageError(f"There is no column {self._column!r}, only {', '.join(names)}.")
        if taken := set(self._added).intersection(names):
            raise UsageError(f"There is a column {min(taken)!r} already; give another `into`.")
        texts = batch.column(self._column).to_pylist()
        outcomes = self._model.extract_many(self._values.shape, texts, **self._options)
        rows = [self._row(outcome) for outcome in outcomes]
        for at, name in enumerate(self._added):
            batch = batch.append_column(name, pyarrow.array([row[at] for row in rows], "string"))
        return batch

    def _row(self, outcome: Any) -> tuple[str | None, str | None]:
        if isinstance(outcome, UnavailableError):
            raise outcome
        if isinstance(outcome, ShapecallError):
            return None, f"{type(outcome).__name__}: {outcome}"
        try:
            return self._values.to_json(outcome.output), None
        except ValueError as error:  # a serializer of the user's own
            return None, f"{type(error).__name__}: {error}"
