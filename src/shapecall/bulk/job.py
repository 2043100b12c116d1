"""One bulk run: read every document, reuse what the journal has, and ask for the rest.

All reading comes first, so a bad table or option costs nothing. An answer is in the journal
before its place among the calls in flight is given to another document.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain
from typing import Any

from shapecall import (
    ContextOverflowError,
    LimitError,
    Model,
    ProviderError,
    Result,
    ShapecallError,
    UnavailableError,
    UsageError,
)
from shapecall.bulk.cost import Budget
from shapecall.bulk.formats import Content
from shapecall.bulk.journal import Journal
from shapecall.bulk.ledger import Failure, Ledger, Work, failure_of
from shapecall.bulk.sources import Document, Sources, content_for
from shapecall.bulk.values import Value, Values

_PACE_AND_PATIENCE = ("concurrency", "rpm", "max_attempts")
"""The options that have no bearing on an answer once it is valid."""

_OUTAGE = 16
_OUTAGE_AT_THE_END = 5
"""Server errors on so many documents, with no answer to any later one, are not their fault."""


class Job:
    def __init__(
        self, model: Model, values: Values, budget: Budget, options: dict[str, Any]
    ) -> None:
        self._model, self._values, self._options, self.budget = model, values, options, budget
        deciding = {k: v for k, v in options.items() if v and k not in _PACE_AND_PATIENCE}
        recipe = (model.fingerprint, self._values.schema(), sorted(deciding.items()))
        self._recipe = hashlib.sha256(ascii(recipe).encode()).digest()
        self.ledger = Ledger()
        self.reused = 0
        self._last_answered = 0
        """The id of the furthest work that the server has answered."""
        self._server_errors: list[int] = []
        """The ids past that one on which it has failed."""
        self._server_error: ProviderError | None = None

    def close(self) -> None:
        self.ledger.close()

    def read(self, documents: Iterable[Document], on_progress: Callable[[], None]) -> None:
        for document in documents:
            content = content_for(self._model.name, self._values.is_grounded, document)
            if isinstance(content, UsageError):
                self.ledger.settle(self.ledger.add(document, None), failure_of(content))
            else:
                self.ledger.add(document, self._key(content))
            on_progress()

    def resume(self, journal: Journal) -> None:
        for work in self.ledger.unsettled():
            saved = journal.find(work.key)
            if saved and (value := self._values.revive(*saved, work.text)):
                self.ledger.settle(work.id, value)
        self.reused = self.ledger.values

    def ask(
        self, journal: Journal, on_progress: Callable[[], None], rows_at_stake: int = 0
    ) -> None:
        """Raises `LimitError` or `ProviderError` if it stops short.

        A server that answered nothing is taken for dead if there would be no values, or fewer than
        the `rows_at_stake` that the output holds.
        """
        pending = self._pending()
        # Under a cost limit a round ends when no more calls fit, and then some may fit again.
        for first in pending:
            if not self.budget.allows(0):
                raise LimitError(f"Stopped to stay within --max-cost {self.budget.limit}.")
            self._round(chain([first], pending), journal, on_progress)
        is_dead = not self._last_answered and self.ledger.values < max(rows_at_stake, 1)
        if self._server_error and (is_dead or len(self._server_errors) >= _OUTAGE_AT_THE_END):
            raise self._server_error

    def _round(
        self, pending: Iterator[tuple[Work, Content]], journal: Journal, report: Callable[[], None]
    ) -> None:
        in_flight: dict[int, Work] = {}

        def inputs() -> Iterator[Content]:
            for index, (work, content) in enumerate(pending):
                in_flight[index] = work
                yield content
                if not self.budget.allows(len(in_flight)):
                    return

        outcomes = self._model.extract_as_completed(self._values.shape, inputs(), **self._options)
        with closing(outcomes):
            for index, outcome in outcomes:
                self._take(in_flight.pop(index), outcome, journal)
                report()

    def _pending(self) -> Iterator[tuple[Work, Content]]:
        for work in self.ledger.unsettled():
            try:
                yield work, work.text or self._file(work)
            except UsageError as error:
                self.ledger.settle(work.id, failure_of(error))

    def _file(self, work: Work) -> Content:
        content = next(iter(Sources([work.file]))).content if type(work.file) is str else work.file
        if isinstance(content, UsageError) or self._key(content) != work.key:
            raise UsageError("The file changed during the run.")
        return content

    def _key(self, content: Content) -> bytes:
        text = f"text {content}" if isinstance(content, str) else content.url
        return hashlib.sha256(self._recipe + text.encode()).digest()

    def _take(self, work: Work, outcome: Result[Any] | ShapecallError, journal: Journal) -> None:
        self.budget.add(outcome.usage)
        if isinstance(outcome, UnavailableError | UsageError):
            raise outcome
        if isinstance(outcome, Result):
            journal.save(work.key, outcome.json or json.dumps(outcome.output), outcome.spans)
            self.ledger.settle(work.id, self._written(outcome))
            if self.budget.limit is not None and not outcome.usage.total_tokens:
                raise UsageError("--max-cost cannot be kept: the server reports no token counts.")
        else:
            self.ledger.settle(work.id, failure_of(outcome))
        if not isinstance(outcome, ProviderError) or isinstance(outcome, ContextOverflowError):
            self._last_answered = max(self._last_answered, work.id)
            self._server_errors = [id for id in self._server_errors if id > work.id]
        elif work.text or not 400 <= (outcome.status or 0) <= 501:  # It may just take no files.
            self._watch_for_outage(work, outcome, journal)

    def _written(self, result: Result[Any]) -> Value | Failure:
        try:
            return Value(self._values.to_json(result.output), result.spans)
        except ValueError as error:  # a serializer of the user's own
            return Failure(type(error).__name__, str(error), result.json)

    def _watch_for_outage(self, work: Work, error: ProviderError, journal: Journal) -> None:
        self._server_error = error
        if 400 <= (error.status or 0) < 500 and (self.ledger.values or self._last_answered):
            return  # The server works, and objects to this document.
        # One that failed in an earlier run too proves nothing, and must not stop every run.
        if journal.mark_failed(work.key) and work.id > self._last_answered:
            self._server_errors.append(work.id)
        if len(self._server_errors) >= _OUTAGE:
            raise error
