"""Follows many branches on one WebSocket."""

import itertools
import json
from contextlib import suppress

from typing_extensions import Self

from ramet._on_asyncio import Lock, sleep
from ramet._request import id_of, route
from ramet._retry import Lost, Patience
from ramet.models import Notice
from ramet.options import BranchRef

from .transport import AsyncTransport
from .websocket import AsyncWebSocket, open_websocket


async def _send(socket: AsyncWebSocket, **message: object) -> None:
    # The reader finds a lost socket too, and opens a new socket with all the subscriptions.
    with suppress(Lost):
        await socket.send(json.dumps(message))


class AsyncWatcher:
    """An iterator of notices, which ends when no subscription is left, and resumes wherever it is cut.

    Only one caller may iterate. Others may subscribe, unsubscribe and close meanwhile.
    """

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport
        self._ids = itertools.count(1)
        self._closed = False
        # The lock keeps the messages to the socket in the order of the changes to the subscriptions.
        self._lock = Lock()
        self._socket: AsyncWebSocket | None = None
        # Each subscription starts after the last frame and event that it gave, so a new socket resumes there.
        self._subscriptions: dict[str, dict[str, object]] = {}

    async def subscribe(
        self, branch: BranchRef, *, after_seq: int = 0, after_event: int = 0, events_only: bool = False
    ) -> str:
        """Adds a branch, and returns the `subscription` that its notices will have."""
        async with self._lock:
            name = str(next(self._ids))
            self._subscriptions[name] = {
                "id": name,
                "branch": id_of(branch),
                "after_seq": after_seq,
                "after_event": after_event,
                "events_only": events_only,
            }
            socket = self._socket
            if socket:
                await _send(socket, subscribe=self._subscriptions[name])
            return name

    async def unsubscribe(self, subscription: str) -> None:
        """Ends a subscription, after which the watcher gives no further notice of it."""
        async with self._lock:
            removed = self._subscriptions.pop(subscription, None)
            socket = self._socket
            if removed and socket:
                await _send(socket, unsubscribe=subscription)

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
        endpoint = self._transport.endpoint
        patience = Patience(self._transport.patience)
        while self._subscriptions and not self._closed:
            try:
                socket = self._socket or await self._connect()
                notice = endpoint.decode(await socket.receive(), Notice)
                if notice.error and not notice.subscription:
                    await self._disconnect()
                    raise endpoint.refused(notice.error)
                patience.renew()
                wanted = self._advance(notice)
                if wanted:
                    return notice
            except Lost as lost:
                await self._disconnect()
                if not self._closed:
                    await sleep(patience.pause_after(lost))
        raise StopAsyncIteration

    def _advance(self, notice: Notice) -> bool:
        """Moves a subscription past its notice. Returns False for a heartbeat, or if the subscription has ended."""
        subscription = self._subscriptions.get(notice.subscription)
        if subscription is None:
            return False
        # The id replaces a name, which could mean another branch when the socket is opened again.
        if notice.frame:
            subscription.update(branch=notice.branch, after_seq=notice.frame.seq)
        elif notice.event:
            subscription.update(branch=notice.branch, after_event=notice.event.seq)
        elif notice.end or notice.error:
            self._subscriptions.pop(notice.subscription, None)
        return True

    async def _connect(self) -> AsyncWebSocket:
        socket = await open_websocket(self._transport, route("watch"))
        try:
            async with self._lock:
                self._socket = socket
                if self._closed:
                    raise Lost("the watcher was closed")
                for subscription in self._subscriptions.values():
                    await _send(socket, subscribe=subscription)
        except BaseException:
            self._socket = None
            await socket.close()
            raise
        return socket

    async def _disconnect(self) -> None:
        socket = self._socket
        self._socket = None
        if socket:
            await socket.close()
