"""One pace for many calls: a rate limit met by one of them slows them all, and fails none."""

import logging
import re
import threading
from time import monotonic

from shapecall.errors import ShapecallError
from shapecall.patterns import pattern
from shapecall.transport.retry import RetryPolicy
from shapecall.wires.failures import Failure

PATIENCE = 900.0
"""Seconds for which a server may refuse every request before the calls give up."""

_LONGEST_PAUSE = 30.0
_WORTH_SAYING = 8.0
_UNREACHABLE = pattern(
    r"connection failed.*(refused|cannot connect|resolve|not known|getaddrinfo|name resolution"
    r"|unreachable|no route|certificate)"
)
_BAD_KEY = pattern(r"api.key (not valid|expired)|(invalid|incorrect).api.key|api_key_invalid")

logger = logging.getLogger("shapecall")


class Pace:
    """When the next request may go. A model has one, so that it outlasts each batch."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last_sent = -float("inf")
        self._paused_until = 0.0
        self._pause = 0.0
        self._refused_since: float | None = None

    def claim(self, interval: float) -> float:
        """Take the next turn and give 0, or give the seconds until there is one."""
        with self._lock:
            now = monotonic()
            wait = max(self._paused_until, self._last_sent + interval) - now
            if wait <= 0:
                self._last_sent = now
            return max(wait, 0.0)

    def back_off(self, advice: float | None) -> float | None:
        """Hold back every request; gives the seconds, or None once patience has run out."""
        with self._lock:
            now = monotonic()
            if self._refused_since is None or now > self._paused_until + PATIENCE:
                self._refused_since, self._pause = now, 0.0
            if now >= self._paused_until:  # Requests that were sent together are refused together.
                self._pause = min(self._pause * 2 or 0.5, _LONGEST_PAUSE)
            # Advice to come back at once must not make a busy loop.
            until = now + (self._pause if advice is None else max(advice, self._pause / 100))
            if until - self._refused_since > PATIENCE:
                return None
            if until - max(self._paused_until, now) >= _WORTH_SAYING:
                logger.warning("Rate limited; all calls wait %.0f s.", until - now)
            self._paused_until = max(self._paused_until, until)
            return self._paused_until - now

    def answered(self) -> None:
        with self._lock:
            self._refused_since = None


class PacedPolicy(RetryPolicy):
    """The retries of one call in a batch. A rate limit uses up none of them."""

    def __init__(self, retries: int, pace: Pace, interval: float, closed: threading.Event) -> None:
        super().__init__(retries)
        self._pace, self._interval, self._closed = pace, interval, closed
        self._rate_limits = 0
        self.is_unavailable = False
        """The last failure would have met any other input too."""

    def before_sending(self) -> float:
        if self._closed.is_set():
            raise ShapecallError("The batch was closed.")
        return self._pace.claim(self._interval)

    def after_failure(self, failure: Failure, failures: int) -> float | None:
        if failures == 1:
            self._rate_limits = 0
        if _is_rate_limit(failure):
            self._rate_limits += 1
            self.is_unavailable = True
            return self._pace.back_off(failure.retry_after)
        self.is_unavailable = _meets_every_input(failure)
        return super().after_failure(failure, failures - self._rate_limits)


def _is_rate_limit(failure: Failure) -> bool:
    # OpenAI and Groq also answer 429 to one request that is over a whole minute's tokens.
    if not failure.retryable or "request too large" in failure.words:
        return False
    return failure.status in (429, 498, 529) or "rate_limit" in failure.labels


def _meets_every_input(failure: Failure) -> bool:
    if failure.status is None:
        return bool(_UNREACHABLE.search(failure.words))
    if failure.status == 403:  # OpenRouter's answer to one input that moderation flagged
        return not re.search("flagged|moderation", failure.words)
    if failure.status in (401, 404, 405, 407) or 300 <= failure.status < 400:
        return True
    return failure.is_out_of_credit or bool(_BAD_KEY.search(failure.words))
