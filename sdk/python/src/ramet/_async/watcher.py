"""Follows many branches on one WebSocket."""

import base64
import itertools
import json
import os
from contextlib import suppress

from typing_extensions import Self
from wsproto import ConnectionType, events
from wsproto.connection import Connection, ConnectionState

from ramet._on_asyncio import Lock, sleep
from ramet._request import Request, id_of, route
from ramet._retry import Lost, Patience
from ramet.errors import Interrupted
from ramet.models import Notice
from ramet.options import BranchRef

from .transport import AsyncTransport
from .tunnel import AsyncTunnel


class _WebSocket:
    def __init__(self, tunnel: AsyncTunnel) -> None:
        self.tunnel = tunnel
        self._protocol = Connection(ConnectionType.CLIENT)
        self._writing = Lock()
        self._text = ""

    async def send(self, **message: object) -> None:
        await self._write(events.TextMessage(json.dumps(message)))

    async def _write(self, event: events.Event) -> None:
        """Closes the socket if the write is cut short, so that the reader opens another."""
        with suppress(Interrupted, TimeoutError):
            async with self._writing:
                try:
                    if self._protocol.state is ConnectionState.OPEN:
                        await self.tunnel.write(self._protocol.send(event))
                except BaseException:
                    await self.tunnel.close()
                    raise

    async def receive(self) -> str:
        while True:
            for event in self._protocol.events():
                if isinstance(event, events.TextMessage):
                    self._text += event.data
                    if event.message_finished:
                        text, self._text = self._text, ""
                        return text
                elif isinstance(event, events.Ping):
                    await self._write(event.response())
                elif isinstance(event, events.CloseConnection):
                    raise Lost("the WebSocket was closed")
            try:
                self._protocol.receive_data(await self.tunnel.read() or None)
            except (Interrupted, TimeoutError):
                raise Lost("the WebSocket was cut, or went silent") from None


class AsyncWatcher:
    """An iterator of notices, which ends when no subscription is left, and resumes wherever it is cut.

    It has one reader. Others may subscribe, unsubscribe and close meanwhile.
    """

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport
        self._ids = itertools.count(1)
        self._closed = False
        self._lock = Lock()  # orders what the socket is told with the changes to _places
        self._socket: _WebSocket | None = None
        self._places: dict[str, dict[str, object]] = {}  # by id, each as far as the reader has come

    async def subscribe(
        self, branch: BranchRef, *, after_seq: int = 0, after_event: int = 0, events_only: bool = False
    ) -> str:
        """Adds a branch, and returns the `subscription` that its notices will have."""
        async with self._lock:
            name = str(next(self._ids))
            self._places[name] = {
                "id": name,
                "branch": id_of(branch),
                "after_seq": after_seq,
                "after_event": after_event,
                "events_only": events_only,
            }
            if socket := self._socket:
                await socket.send(subscribe=self._places[name])
            return name

    async def unsubscribe(self, subscription: str) -> None:
        """Ends a subscription, of which nothing more is given."""
        async with self._lock:
            if self._places.pop(subscription, None) and (socket := self._socket):
                await socket.send(unsubscribe=subscription)

    async def close(self) -> None:
        self._closed = True
        await self._disconnect()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Notice:
        endpoint, patience = self._transport.endpoint, Patience(self._transport.patience)
        while self._places and not self._closed:
            try:
                socket = self._socket or await self._connect()
                notice = endpoint.decode(await socket.receive(), Notice)
                if notice.error and not notice.subscription:
                    await self._disconnect()
                    raise endpoint.refused(notice.error)
                patience.renew()
                if self._advance(notice):
                    return notice
            except Lost as lost:
                await self._disconnect()
                if not self._closed:
                    await sleep(patience.pause_after(lost))
        raise StopAsyncIteration

    def _advance(self, notice: Notice) -> bool:
        place = self._places.get(notice.subscription)
        if place is None:
            return False
        # The id replaces a name, which could mean another branch when the socket is opened again.
        if notice.frame:
            place.update(branch=notice.branch, after_seq=notice.frame.seq)
        elif notice.event:
            place.update(branch=notice.branch, after_event=notice.event.seq)
        elif notice.end or notice.error:
            self._places.pop(notice.subscription, None)
        return True

    async def _connect(self) -> _WebSocket:
        key = base64.b64encode(os.urandom(16))
        headers = {"Upgrade": b"websocket", "Sec-WebSocket-Version": b"13", "Sec-WebSocket-Key": key}
        tunnel = await self._transport.upgrade(Request("GET", route("watch"), headers), self._transport.silence)
        tunnel.set_timeout(self._transport.silence)
        socket = _WebSocket(tunnel)
        try:
            async with self._lock:
                self._socket = socket
                if self._closed:
                    raise Lost("the watcher was closed")
                for place in self._places.values():
                    await socket.send(subscribe=place)
        except BaseException:
            self._socket = None
            await tunnel.close()
            raise
        return socket

    async def _disconnect(self) -> None:
        socket, self._socket = self._socket, None
        if socket:
            await socket.tunnel.close()
