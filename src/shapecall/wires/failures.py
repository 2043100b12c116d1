"""Reads any provider's error into one `Failure`. The body decides before the status does."""

from dataclasses import dataclass
from typing import Any

from shapecall.errors import ContextOverflowError, ProviderError, RefusalError, ShapecallError
from shapecall.patterns import pattern

_NO_CREDIT = pattern(
    r"insufficient_quota|credit_balance_exhausted|billing_(hard_limit|not_active|error)"
    r"|usage_limit_exceeded|spend_limit_(exceeded|reached)|credit balance is too low"
    r"|reached your specified|insufficient (balance|credits)"
)
_OVERFLOW = pattern(
    r"context_length_exceeded|exceed_context_size|prompt_too_long|prompt is too long"
    r"|maximum context length|reduce the length of the messages|exceeded max context length"
    r"|input token count|number of tokens allowed|exceeds the (available )?context"
    r"|context size has been exceeded"
)
_FILTERED = pattern(r"\bcontent_filter\b|\bcontent_policy_violation\b")
_BAD_GENERATION = pattern(r"\btool_use_failed\b|\bjson_validate_failed\b")
_CALLERS_FAULT = pattern(r"invalid_|authentication|permission|not_found|too_large|policy")


@dataclass(eq=False, repr=False)
class Failure(Exception):
    """A request that gave no reply."""

    message: str
    status: int | None = None
    retryable: bool = True
    labels: str = ""
    """The error's type, code and parameter, in lower case."""
    generation: str | None = None
    """Output of the model that the server itself found invalid."""
    retry_after: float | None = None

    def __post_init__(self) -> None:
        self.args = ()  # a server's words may echo the key until they are redacted

    @property
    def words(self) -> str:
        return f"{self.labels} {self.message[:2000].lower()}"

    @property
    def is_out_of_credit(self) -> bool:
        return self.status == 402 or bool(_NO_CREDIT.search(self.words))

    @property
    def is_overflow(self) -> bool:
        return self.status != 429 and bool(_OVERFLOW.search(self.words))

    def as_error(self, description: str) -> ShapecallError:
        if _FILTERED.search(self.labels):
            return RefusalError(description)
        if self.is_overflow:
            return ContextOverflowError(description, self.status)
        return ProviderError(description, self.status)


def failure_in(body: Any, status: int = 200) -> Failure:
    """The failure that an error body or event describes. Under 200 it may state its own status."""
    error = body[0] if isinstance(body, list) and body else body
    while isinstance(error, dict) and error.get("error") and not error.get("message"):
        error = error["error"]
    if not isinstance(error, dict):
        error = {"message": error}
    if status == 200:
        stated = (error.get("status_code"), error.get("code"))
        status = next((c for c in stated if isinstance(c, int) and 400 <= c < 600), status)
    labels = (error.get(key) for key in ("type", "code", "status", "param", "details"))
    failure = Failure(
        _describe(error) or "no reason given",
        status,
        labels=" ".join(str(label) for label in labels if label).lower(),
    )
    if _BAD_GENERATION.search(failure.labels):
        failure.generation = str(error.get("failed_generation") or "")
    if failure.is_out_of_credit or failure.is_overflow:
        failure.retryable = False
    elif status == 200:
        failure.retryable = not any(
            cause.search(failure.labels) for cause in (_CALLERS_FAULT, _FILTERED, _BAD_GENERATION)
        )
    else:
        failure.retryable = status in (408, 409, 429, 498) or status >= 500
    return failure


def _describe(error: Any) -> str:
    """The words of an error, without the copy of the request that validators add as `input`."""
    if isinstance(error, list):
        return "; ".join(map(_describe, error))
    if not isinstance(error, dict):
        return str(error or "")
    metadata = error.get("metadata")
    parts = (
        ".".join(map(str, error["loc"])) if isinstance(error.get("loc"), list) else None,
        error.get("message") or error.get("msg") or error.get("detail"),
        metadata.get("raw") if isinstance(metadata, dict) else None,
    )
    return ": ".join(_describe(part) for part in parts if part)
