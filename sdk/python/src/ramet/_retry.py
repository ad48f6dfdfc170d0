"""Decides whether, and when, what failed is tried again."""

import time

from ramet.errors import RametError, Unavailable

# The wait between attempts doubles from the first of these up to the second.
_FIRST_BACKOFF_SECONDS = 0.01
_MAX_BACKOFF_SECONDS = 1.0


class Lost(Exception):
    """A failure after which a call may or may not have taken effect, and may succeed if it is repeated.

    `error` is what the caller gets if there is no further attempt, and `min_wait` is the fewest seconds to wait
    before the next attempt.
    """

    def __init__(self, cause: RametError | str, min_wait: float = 0) -> None:
        if isinstance(cause, str):
            cause = Unavailable(
                f"lost the connection to the daemon: {cause}",
                "Run `ramet status`, and look at the branch before you try again.",
            )
        self.error = cause
        self.min_wait = min_wait


class TimedOut(Lost):
    """The daemon sent nothing for as long as the client's `silence` allows."""


class Patience:
    """Backs off between attempts, and gives up once they have made no progress for `limit` seconds."""

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self.renew()

    def renew(self) -> None:
        """Records progress, after which the limit and the backoff start again."""
        self._failing_since: float | None = None
        self._backoff = _FIRST_BACKOFF_SECONDS

    def pause_after(self, lost: Lost) -> float:
        """Returns how long to wait before the next attempt, or raises the failure's error."""
        now = time.monotonic()
        if self._failing_since is None:
            self._failing_since = now
        if now - self._failing_since >= self._limit:
            raise lost.error from None
        pause = max(self._backoff, lost.min_wait)
        self._backoff = min(2 * self._backoff, _MAX_BACKOFF_SECONDS)
        return pause
