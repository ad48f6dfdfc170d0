"""Finds the private daemon of a home, and has `ramet start` start it if need be."""

import os
import socket
import struct
import subprocess
import threading
import time
import weakref

import msgspec

from ramet.errors import MissingTool, Unavailable
from ramet.models import Failure

_MAX_SOCKET_PATH = 107
_STRUCT_FLOCK = struct.Struct("hhqqi4x")
_UNLOCK_LIMIT_SECONDS = 10
_UNLOCK_POLL_SECONDS = 0.005


class _StartReport(msgspec.Struct):
    """What `ramet start --json` prints when it fails."""

    error: Failure


def find_home(given: str | os.PathLike[str] | None) -> str:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.abspath(given or os.environ.get("RAMET_HOME") or os.path.join(state, "ramet"))


class PrivateDaemon:
    """The daemon of one home, which need not be running. Threads may share this object."""

    def __init__(self, home: str, binary: str) -> None:
        self.home = home
        self.socket = os.path.join(home, "ramet.sock")
        self._binary = binary
        # The lock lets one thread at a time run `ramet start`, and guards the two fields after it.
        self._starting = threading.Lock()
        self._last_failure: Failure | None = None
        self._last_start_ended = float("-inf")
        # A home whose name is too long for a socket's address is reached through this descriptor.
        self._home_fd: int | None = None
        if len(os.fsencode(self.socket)) > _MAX_SOCKET_PATH:
            # The home may not exist yet, so this only reserves the descriptor's number.
            self._home_fd = os.open(os.devnull, os.O_RDONLY)
            weakref.finalize(self, os.close, self._home_fd)
            self.socket = f"/proc/self/fd/{self._home_fd}/ramet.sock"

    def ensure(self) -> None:
        """Returns once a daemon listens on the socket."""
        asked = time.monotonic()
        with self._starting:
            if self._listens():
                return
            # Threads that waited during a failed start share its error, and do not each fail in turn.
            if self._last_failure and self._last_start_ended > asked:
                raise self._last_failure.exception()
            self._last_failure = self._run_start()
            self._last_start_ended = time.monotonic()
            if self._last_failure:
                raise self._last_failure.exception()
            self._open_home()

    def running(self) -> bool:
        """Says whether a daemon holds the home's lock, without taking the lock."""
        # Windows has no fcntl, and a client with a URL must work there.
        import fcntl

        question = _STRUCT_FLOCK.pack(fcntl.F_WRLCK, 0, 0, 0, 0)
        try:
            with open(os.path.join(self.home, "lock"), "rb") as lock:
                answer = fcntl.fcntl(lock, fcntl.F_OFD_GETLK, question)
        except OSError:
            return False
        lock_type: int = _STRUCT_FLOCK.unpack(answer)[0]
        return lock_type != fcntl.F_UNLCK

    def wait_for_end(self) -> None:
        """Waits until a daemon that is ending has given up its home.

        The wait is limited, because another client may start the next daemon at once.
        """
        deadline = time.monotonic() + _UNLOCK_LIMIT_SECONDS
        while self.running() and time.monotonic() < deadline:
            time.sleep(_UNLOCK_POLL_SECONDS)

    def _listens(self) -> bool:
        try:
            self._open_home()
            with socket.socket(socket.AF_UNIX) as probe:
                probe.connect(self.socket)
        except OSError:
            return False
        return True

    def _open_home(self) -> None:
        """Points the reserved descriptor, if there is one, at the folder that is the home now."""
        if self._home_fd is not None:
            folder = os.open(self.home, os.O_RDONLY | os.O_DIRECTORY)
            os.dup2(folder, self._home_fd, inheritable=False)
            os.close(folder)

    def _run_start(self) -> Failure | None:
        """Runs `ramet start`, and returns its error, or None if a daemon listens."""
        try:
            # In a session of its own, the command does not get a Ctrl-C that this program may handle.
            command = subprocess.run(
                [self._binary, "start", "--json"],
                env={**os.environ, "RAMET_HOME": self.home},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                start_new_session=True,
            )
        except OSError as error:
            return Failure(
                code=MissingTool.code,
                message=f"cannot start the daemon: {error}",
                hint="Install ramet on PATH, or set RAMET_BIN or RAMET_URL.",
            )
        # The report comes before the exit code, which reads as 0 in a program that ignores SIGCHLD.
        try:
            return msgspec.json.decode(command.stdout, type=_StartReport).error
        except msgspec.DecodeError:
            if command.returncode == 0:
                return None
        return Failure(
            code=Unavailable.code,
            message=f"`{self._binary} start` failed: {command.stderr.decode(errors='replace').strip()}",
            hint="Check that RAMET_BIN, or the ramet on PATH, is Ramet's program.",
        )
