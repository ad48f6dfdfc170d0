"""Finds or starts the daemon of one home."""

import os
import socket
import struct
import subprocess
import threading
import time
import weakref
from contextlib import suppress

import msgspec

from ramet.errors import AlreadyRunning, HostUnsupported, MissingTool, Unavailable
from ramet.models import Failure

_MAX_SOCKET_PATH = 107
_FLOCK = struct.Struct("hhqqi4x")
# How long a daemon may hold a home and not listen. One that is starting or ending does so for a moment,
# and one whose socket was deleted for about two seconds.
_MAX_WAIT = 30


def find_home(given: str | os.PathLike[str] | None) -> str:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.abspath(given or os.environ.get("RAMET_HOME") or os.path.join(state, "ramet"))


class PrivateDaemon:
    def __init__(self, home: str, binary: str) -> None:
        self.home = home
        self.socket = os.path.join(home, "ramet.sock")
        self._binary = binary
        self._log = os.path.join(home, "daemon.log")
        self._starting = threading.Lock()
        self._folder: int | None = None
        if len(os.fsencode(self.socket)) > _MAX_SOCKET_PATH:
            # The home may not exist yet, so this only reserves the number that will stand for it.
            self._folder = os.open(os.devnull, os.O_RDONLY)
            weakref.finalize(self, os.close, self._folder)
            self.socket = f"/proc/self/fd/{self._folder}/ramet.sock"

    def ensure(self) -> None:
        """Returns once a daemon listens on the socket."""
        deadline = time.monotonic() + _MAX_WAIT
        with self._starting:
            while True:
                try:
                    return self._dial()
                except OSError as error:
                    if time.monotonic() > deadline:
                        raise Unavailable(
                            f"the daemon of {self.home} does not answer: {error}",
                            "If it is starting, try again. Otherwise send it SIGTERM, which loses nothing. "
                            f"{self._log} has its pid.",
                        ) from None
                if self.running():
                    time.sleep(0.02)
                else:
                    with suppress(AlreadyRunning):
                        self._start()

    def running(self) -> bool:
        """Says whether a daemon holds the home's lock, without taking it."""
        import fcntl  # not on Windows, where a client with a URL works

        try:
            with open(os.path.join(self.home, "lock"), "rb") as lock:
                holder = fcntl.fcntl(lock, fcntl.F_OFD_GETLK, _FLOCK.pack(fcntl.F_WRLCK, 0, 0, 0, 0))
        except OSError:
            return False
        return bool(_FLOCK.unpack(holder)[0] != fcntl.F_UNLCK)

    def wait_for_end(self) -> None:
        # Another client may start a new daemon at once, so the wait has an end.
        deadline = time.monotonic() + 10
        while self.running() and time.monotonic() < deadline:
            time.sleep(0.005)

    def _dial(self) -> None:
        if self._folder is not None:
            folder = os.open(self.home, os.O_RDONLY | os.O_DIRECTORY)
            os.dup2(folder, self._folder, inheritable=False)
            os.close(folder)
        with socket.socket(socket.AF_UNIX) as probe:
            probe.connect(self.socket)

    def _start(self) -> None:
        """Runs the daemon, which prints one line of JSON: null once it listens, or the error that stopped it."""
        try:
            os.makedirs(self.home, 0o700, exist_ok=True)
            log = os.open(self._log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        except OSError as error:
            raise HostUnsupported(
                f"cannot use the state folder: {error}", "Set RAMET_HOME to a folder that you can write."
            ) from None
        try:
            daemon = subprocess.Popen(
                [self._binary, "serve", "--announce", "--private"],
                env={**os.environ, "RAMET_HOME": self.home},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
        except OSError as error:
            raise MissingTool(
                f"cannot start the daemon: {error}", "Install ramet on PATH, or set RAMET_BIN or RAMET_URL."
            ) from None
        finally:
            os.close(log)
        threading.Thread(target=daemon.wait, name="ramet-reaper", daemon=True).start()
        assert daemon.stdout
        with daemon.stdout as announcement:
            try:
                failure = msgspec.json.decode(announcement.readline(1 << 20), type=Failure | None)
            except msgspec.DecodeError:
                raise Unavailable("the daemon ended while it started", f"Read {self._log}.") from None
        if failure:
            raise failure.exception()
