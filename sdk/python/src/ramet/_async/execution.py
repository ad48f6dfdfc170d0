"""A command that was started."""

import codecs
import io
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import aclosing
from signal import Signals

import msgspec

from ramet._on_asyncio import Lock
from ramet._request import change, route, submit
from ramet.models import Exec, Frame, Result

from .transport import AsyncTransport

_MAX_STDIN_CHUNK = 1 << 20


class AsyncExecution:
    """A command, which runs on whether or not the client stays. `info` is the last state that the daemon sent."""

    def __init__(self, transport: AsyncTransport, info: Exec, *, owns_input: bool) -> None:
        self.id = info.id
        self.info = info
        self._transport = transport
        self._path = route("branches", info.branch, "execs", info.id)
        self._result: Result | None = None
        self._writing = Lock()
        # The offset counts the bytes of input that the command has had. None means that the count is unknown.
        self._offset = 0 if owns_input else None

    def __repr__(self) -> str:
        return f"{type(self).__name__}(id={self.id!r}, command={self.info.command!r})"

    async def result(self) -> Result:
        """Waits for the command's end, and keeps its output in memory."""
        if self._result is None:
            stdout, stderr = io.BytesIO(), io.BytesIO()
            async for frame in self.frames():
                buffer = stderr if frame.stream == "stderr" else stdout
                buffer.write(frame.data)
            fields = msgspec.structs.asdict(self.info)
            self._result = Result(**fields, stdout_bytes=stdout.getvalue(), stderr_bytes=stderr.getvalue())
        return self._result

    async def frames(self, *, after_seq: int = 0) -> AsyncGenerator[Frame, None]:
        """Gives the output as it comes. Raises if the branch is put to sleep, or the exec was not committed."""
        async with aclosing(self._transport.stream(self._path + "/stream", after_seq)) as lines:
            async for line in lines:
                if line.frame:
                    yield line.frame
                elif line.exec:
                    self.info = line.exec
        if self.info.error:
            raise self.info.error.exception()

    async def text(self) -> AsyncGenerator[tuple[str, str], None]:
        """Gives the output as (stream, text). A character that lies in two frames stays whole."""
        decoder = codecs.getincrementaldecoder("utf-8")
        decoders: dict[str, codecs.IncrementalDecoder] = defaultdict(lambda: decoder("replace"))
        async with aclosing(self.frames()) as frames:
            async for frame in frames:
                piece = decoders[frame.stream].decode(frame.data)
                if piece:
                    yield frame.stream, piece
        for stream, unfinished in decoders.items():
            piece = unfinished.decode(b"", final=True)
            if piece:
                yield stream, piece

    async def write(self, data: str | bytes, *, idempotency_key: str | None = None) -> None:
        """Writes to the input, as fast as the command reads.

        After `exec` with a key that was used before, bytes that the command already got are not given to it again.
        After `attach`, and from a write with a key of its own onwards, bytes follow whatever it got.
        """
        data = data.encode() if isinstance(data, str) else data
        async with self._writing:
            offset = None if idempotency_key else self._offset
            # If the write fails, the offset stays unknown, since any part of the data may have arrived.
            self._offset = None
            for start in range(0, len(data), _MAX_STDIN_CHUNK):
                key = f"{idempotency_key}+{start}" if idempotency_key and start else idempotency_key
                chunk = bytes(data[start : start + _MAX_STDIN_CHUNK])
                chunk_offset = None if offset is None else offset + start
                await self._transport.do(change("POST", self._path + "/stdin", key, chunk, offset=chunk_offset))
            self._offset = None if offset is None else offset + len(data)

    async def close_stdin(self, *, idempotency_key: str | None = None) -> None:
        await self._transport.do(change("DELETE", self._path + "/stdin", idempotency_key))

    async def send_signal(self, signal: str | int, *, idempotency_key: str | None = None) -> None:
        """Sends the command a signal, given by name or number: "TERM", 15 or signal.SIGTERM."""
        name = signal.name if isinstance(signal, Signals) else str(signal)
        await self._transport.do(submit("POST", self._path + "/signal", signal=name, idempotency_key=idempotency_key))

    async def resize_terminal(self, rows: int, cols: int, *, idempotency_key: str | None = None) -> None:
        request = submit("PUT", self._path + "/terminal", rows=rows, cols=cols, idempotency_key=idempotency_key)
        await self._transport.do(request)
