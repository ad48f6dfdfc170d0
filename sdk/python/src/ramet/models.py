"""The daemon's replies. All but Result are generated from api/openapi.yaml, into _replies.py.

States, kinds and types are plain strings, since a newer daemon may have more of them.
"""

from ramet._replies import *  # noqa: F403
from ramet._replies import Exec


class Result(Exec, frozen=True, kw_only=True):
    """A command that ended, with all that it printed. As a ref, it stands for its commit."""

    exit_code: int
    stdout_bytes: bytes
    stderr_bytes: bytes

    @property
    def stdout(self) -> str:
        """The standard output as UTF-8, with U+FFFD in place of invalid bytes."""
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        """The standard error as UTF-8, with U+FFFD in place of invalid bytes."""
        return self.stderr_bytes.decode(errors="replace")
