"""Makes a call during which the client lends the daemon a folder. docs/reference/lending.md is the protocol."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import msgspec

from ramet._lender import FolderRequest, Lender
from ramet._on_asyncio import settle, shield, sleep, to_thread
from ramet._retry import Lost, Patience
from ramet.models import Failure

from .transport import AsyncTransport
from .websocket import AsyncWebSocket, open_websocket

Progress = TypeVar("Progress")
Result = TypeVar("Result")


@dataclass
class Loan(Generic[Progress, Result]):
    """Describes a call that lends a folder."""

    path: str
    request: bytes = field(repr=False)
    folder: str
    writable: bool
    progress_type: type[Progress]
    result_type: type[Result]
    on_progress: Callable[[Progress], object] | None
    # Such a call has no result, so an error after a while does not show that it cannot work.
    endless: bool = False


class _Message(FolderRequest):
    """A text message from the daemon. Without an op or any of these fields, it is a heartbeat."""

    progress: msgspec.Raw = msgspec.Raw()
    result: msgspec.Raw = msgspec.Raw()
    error: Failure | None = None


async def lend(transport: AsyncTransport, loan: Loan[Progress, Result]) -> Result:
    """Returns the call's result. If the connection is lost, the call starts again from its beginning."""
    patience = Patience(transport.patience)
    while True:
        attempt = _Attempt(transport, loan)
        try:
            return await attempt.run()
        except Lost as lost:
            if attempt.lasted:
                patience.renew()
            await sleep(patience.pause_after(lost))


class _Attempt(Generic[Progress, Result]):
    """One attempt at a call, with its own socket and lender."""

    def __init__(self, transport: AsyncTransport, loan: Loan[Progress, Result]) -> None:
        self._transport = transport
        self._loan = loan
        self._lender = Lender(loan.folder, writable=loan.writable)
        # Only an attempt that lasts until a heartbeat is progress, or a call that always fails early would never end.
        self.lasted = False

    async def run(self) -> Result:
        socket = await open_websocket(self._transport, self._loan.path)
        try:
            await socket.send(self._loan.request.decode())
            return await self._serve(socket)
        finally:
            try:
                await shield(to_thread(self._lender.close))
            finally:
                await socket.close()

    async def _serve(self, socket: AsyncWebSocket) -> Result:
        endpoint = self._transport.endpoint
        loan = self._loan
        while True:
            received = await socket.receive()
            if isinstance(received, bytes):
                await to_thread(self._lender.add_piece, received)
                continue
            message = endpoint.decode(received, _Message)
            if message.op:
                await self._answer(socket, message)
            elif message.error:
                self.lasted = self.lasted and loan.endless
                raise endpoint.refused(message.error)
            elif message.result:
                return endpoint.decode(bytes(message.result), loan.result_type)
            elif not message.progress:
                self.lasted = True
            elif loan.on_progress:
                await settle(loan.on_progress(endpoint.decode(bytes(message.progress), loan.progress_type)))

    async def _answer(self, socket: AsyncWebSocket, request: FolderRequest) -> None:
        replies = self._lender.serve(request)
        while True:
            reply = await to_thread(next, replies)
            if not isinstance(reply, bytes):
                await socket.send(msgspec.json.encode(reply).decode())
                return
            await socket.send(reply)
