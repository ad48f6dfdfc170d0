"""The byte stream of an upgraded connection."""

import socket
from contextlib import suppress

import httpcore
import httpx
from typing_extensions import Self

from ramet.errors import Interrupted

_CHUNK = 64 << 10


def duplicate(stream: httpcore.AsyncNetworkStream) -> socket.socket:
    """Returns a second handle on a connection, whose shutdown goes beneath TLS and wakes any reader."""
    original = stream.get_extra_info("socket")
    return socket.fromfd(original.fileno(), original.family, original.type)


class AsyncTunnel:
    """A connection to a guest. It lasts through commits, and ends when the branch sleeps."""

    def __init__(self, response: httpx.Response) -> None:
        self._response = response
        self._stream: httpcore.AsyncNetworkStream = response.extensions["network_stream"]
        self._timeout: float | None = None

    def set_timeout(self, seconds: float | None) -> None:
        """Makes a read or a write raise TimeoutError after waiting this long. None is no limit."""
        self._timeout = seconds

    async def read(self, max_bytes: int = _CHUNK) -> bytes:
        """Returns what has come, up to `max_bytes`, or no bytes once the other side has ended its writing."""
        try:
            return await self._stream.read(max_bytes, self._timeout)
        except (httpcore.NetworkError, httpcore.TimeoutException) as error:
            raise _explain(error) from None

    async def write(self, data: bytes) -> None:
        try:
            for start in range(0, len(data), _CHUNK):
                await self._stream.write(data[start : start + _CHUNK], self._timeout)
        except (httpcore.NetworkError, httpcore.TimeoutException) as error:
            raise _explain(error) from None

    async def close_write(self) -> None:
        """Ends the writing. The other side may still answer."""
        self._shut_down(socket.SHUT_WR)

    async def close(self) -> None:
        self._shut_down(socket.SHUT_RDWR)
        await self._response.aclose()

    def _shut_down(self, how: int) -> None:
        if not self._response.is_closed:
            # The shutdown fails if the other side has already gone.
            with suppress(OSError), duplicate(self._stream) as handle:
                handle.shutdown(how)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _explain(error: Exception) -> Exception:
    if isinstance(error, httpcore.TimeoutException):
        return TimeoutError("the connection was silent")
    return Interrupted(f"the connection was cut: {error!r}", "Dial again. The machine may have slept.")
