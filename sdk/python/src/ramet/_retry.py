"""Decides whether, and when, what failed is tried again."""

import time

from ramet.errors import RametError, Unavailable


class Lost(Exception):
    """A failure after which a call may or may not have taken effect, and may succeed if it is repeated."""

    def __init__(self, cause: RametError | str, wait: float = 0) -> None:
        if isinstance(cause, str):
            cause = Unavailable(
                f"lost the connection to the daemon: {cause}",
                "Run `ramet status`, and look at the branch before you try again.",
            )
        self.error = cause
        self.wait = wait


class TimedOut(Lost):
    """Nothing came for a whole silence."""


class Patience:
    """Backs off between attempts, and gives up once they have made no progress for `limit` seconds."""

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self.renew()

    def renew(self) -> None:
        self._since: float | None = None
        self._wait = 0.005

    def pause_after(self, lost: Lost) -> float:
        """Returns how long to wait before the next attempt, or raises the failure's error."""
        now = time.monotonic()
        if self._since is None:
            self._since = now
        if now - self._since >= self._limit:
            raise lost.error from None
        self._wait = min(2 * self._wait, 1)
        return max(self._wait, lost.wait)
