"""Messages over a connection that was upgraded to a WebSocket."""

import base64
import os

from wsproto import ConnectionType, events
from wsproto.connection import Connection, ConnectionState

from ramet._on_asyncio import Lock
from ramet._request import Request
from ramet._retry import Lost
from ramet.errors import Interrupted

from .transport import AsyncTransport
from .tunnel import AsyncTunnel


class AsyncWebSocket:
    """A text message is a str, and a binary message is bytes. A cut or a silence raises Lost."""

    def __init__(self, tunnel: AsyncTunnel) -> None:
        self._tunnel = tunnel
        self._protocol = Connection(ConnectionType.CLIENT)
        self._writing = Lock()
        # These are the parts of a message that has not yet come in full.
        self._parts: list[bytes] = []

    async def close(self) -> None:
        await self._tunnel.close()

    async def send(self, message: str | bytes) -> None:
        await self._write(events.TextMessage(message) if isinstance(message, str) else events.BytesMessage(message))

    async def _write(self, event: events.Event) -> None:
        """Closes the socket if the write is cut short, so that a reader learns of it too."""
        async with self._writing:
            try:
                if self._protocol.state is not ConnectionState.OPEN:
                    raise Lost("the WebSocket was closed")
                await self._tunnel.write(self._protocol.send(event))
            except BaseException as error:
                await self.close()
                if isinstance(error, Interrupted | TimeoutError):
                    raise Lost("the WebSocket was cut, or went silent") from None
                raise

    async def receive(self) -> str | bytes:
        while True:
            for event in self._protocol.events():
                if isinstance(event, events.Message):
                    self._parts.append(event.data.encode() if isinstance(event.data, str) else event.data)
                    if event.message_finished:
                        message = b"".join(self._parts)
                        self._parts = []
                        return message.decode() if isinstance(event, events.TextMessage) else message
                elif isinstance(event, events.Ping):
                    await self._write(event.response())
                elif isinstance(event, events.CloseConnection):
                    raise Lost("the WebSocket was closed")
            try:
                data = await self._tunnel.read()
                # wsproto takes None for the end of the connection.
                self._protocol.receive_data(data or None)
            except (Interrupted, TimeoutError):
                raise Lost("the WebSocket was cut, or went silent") from None


async def open_websocket(transport: AsyncTransport, path: str) -> AsyncWebSocket:
    """Makes one attempt to open a WebSocket."""
    key = base64.b64encode(os.urandom(16))
    headers = {"Upgrade": b"websocket", "Sec-WebSocket-Version": b"13", "Sec-WebSocket-Key": key}
    tunnel = await transport.upgrade(Request("GET", path, headers), transport.silence)
    tunnel.set_timeout(transport.silence)
    return AsyncWebSocket(tunnel)
