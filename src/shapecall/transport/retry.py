"""When to send a request again, and how long to wait first."""

import math
import random
import time
from collections.abc import Mapping

from shapecall.wires.failures import Failure

LONGEST_WAIT = 120.0


class RetryPolicy:
    """Bounded retries with backoff. The server's own advice comes first."""

    def __init__(self, retries: int) -> None:
        self.retries = retries

    def before_sending(self) -> float:
        """Seconds to wait before asking again, or 0 to send now."""
        return 0.0

    def after_failure(self, failure: Failure, failures: int) -> float | None:
        """Seconds to wait after this request's nth failure, or None to give up."""
        if not failure.retryable or failures > self.retries:
            return None
        if failure.retry_after is not None:
            return failure.retry_after if failure.retry_after <= LONGEST_WAIT else None
        return min(0.5 * 2.0 ** min(failures - 1, 10), 8.0) * random.uniform(0.75, 1.0)


def take_advice(failure: Failure, headers: Mapping[bytes, bytes]) -> Failure:
    """Add what the response's headers say about trying again."""
    advice = headers.get(b"x-should-retry")
    if advice == b"false" or (advice == b"true" and not failure.is_out_of_credit):
        failure.retryable = advice == b"true"
    for name, unit in ((b"retry-after-ms", 0.001), (b"retry-after", 1.0)):
        if (seconds := _seconds(headers.get(name, b"").decode("latin-1"), unit)) is not None:
            failure.retry_after = max(seconds, 0.0)
            break
    return failure


def _seconds(text: str, unit: float) -> float | None:
    try:
        seconds = float(text) * unit
    except ValueError:
        from email.utils import parsedate_to_datetime

        try:
            seconds = parsedate_to_datetime(text).timestamp() - time.time()
        except (ValueError, OverflowError):
            return None
    return None if math.isnan(seconds) else seconds
