"""Sends requests, and repeats or resumes them."""

import logging
import socket
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import ExitStack, aclosing, asynccontextmanager, suppress
from dataclasses import replace
from typing import Any, TypeVar

import httpx

from ramet._endpoint import Endpoint
from ramet._on_asyncio import Outcome, every, settle, sleep, to_thread
from ramet._request import Items, Request, Upload, get
from ramet._retry import Lost, Patience, TimedOut
from ramet._warning import emit_warning
from ramet.errors import Interrupted, Unavailable
from ramet.models import StreamLine

from .tunnel import AsyncTunnel, duplicate

T = TypeVar("T")


class AsyncTransport:
    """The connections to one daemon. `silence` and `patience` are in seconds, as the client was given them."""

    def __init__(self, endpoint: Endpoint, silence: float, patience: float) -> None:
        self.endpoint = endpoint
        self.silence = silence
        self.patience = patience
        self._shared = self._new_pool()
        # Streams and other long calls stay out of the shared pool, whose cost for each call grows with its size.
        self._unshared = self._new_pool()
        self._unshared.headers["Connection"] = "close"

    def _new_pool(self) -> httpx.AsyncClient:
        endpoint = self.endpoint
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=None)
        unix = None
        if endpoint.private:
            unix = httpx.AsyncHTTPTransport(uds=endpoint.private.socket, verify=endpoint.tls, limits=limits)
        return httpx.AsyncClient(
            headers=endpoint.headers, transport=unix, verify=endpoint.tls, limits=limits, trust_env=endpoint.use_proxy
        )

    async def close(self) -> None:
        await self._shared.aclose()
        await self._unshared.aclose()

    async def call(self, request: Request, kind: type[T]) -> T:
        """Makes a request, and decodes its reply as `kind`."""
        return self.endpoint.decode(await self.fetch(request), kind)

    async def items(self, request: Request, kind: type[T]) -> list[T]:
        """Makes a request whose reply is a list of `kind`."""
        return (await self.call(request, Items[kind])).items  # type: ignore[valid-type]

    async def do(self, request: Request) -> None:
        """Makes a request whose reply has no body."""
        body = await self.fetch(request)
        if body:
            raise self.endpoint.not_ramet("with a body where none is due")

    async def fetch(self, request: Request) -> bytes:
        """Returns a reply's body, and repeats the request until it has the whole body."""
        costly_to_repeat = request.once or request.patient or isinstance(request.body, Upload)
        if costly_to_repeat and not self.endpoint.private:
            return await self._repeat(request, self._fetch_guarded)
        return await self._repeat(request, self._fetch)

    async def download(self, request: Request) -> AsyncGenerator[bytes, None]:
        """Gives a reply's body as it comes. The request is repeated only until the reply begins."""
        response = await self._repeat(request, self._open)
        try:
            async with self._reading(response):
                emit_warning(response)
                async for chunk in response.aiter_bytes():
                    yield chunk
        except Lost:
            raise Interrupted(
                "the transfer was cut short", "Try again. The machine may have slept. If it recurs, run `ramet check`."
            ) from None

    async def dial(self, path: str) -> AsyncTunnel:
        request = Request("POST", path, {"Upgrade": b"ramet-stream"})
        return await self._repeat(request, self.upgrade)

    async def upgrade(self, request: Request, timeout: float | None) -> AsyncTunnel:
        """Makes one attempt at turning a request's connection into a byte stream."""
        response = await self._open(replace(request, headers={**request.headers, "Connection": b"Upgrade"}), timeout)
        if response.status_code != httpx.codes.SWITCHING_PROTOCOLS:
            await response.aclose()
            raise Unavailable(
                f"{self.endpoint.name} did not switch protocols",
                "Have the proxy in between pass the Upgrade header on.",
            )
        return AsyncTunnel(response)

    async def stream(self, path: str, after_seq: int, **query: object) -> AsyncGenerator[StreamLine, None]:
        """Gives a stream's frames and its last line, and resumes it wherever it is cut."""
        patience = Patience(self.patience)
        while True:
            try:
                async with aclosing(self._lines(get(path, after_seq=after_seq, **query))) as lines:
                    async for line in lines:
                        patience.renew()
                        if line.error:
                            raise self.endpoint.refused(line.error)
                        if line.notice:
                            # A RametWarning would end the wait in a program that makes warnings errors.
                            logging.getLogger("ramet").warning(line.notice)
                        if line.frame:
                            after_seq = line.frame.seq
                            yield line
                        elif line.end:
                            yield line
                            return
                raise Lost("the stream was cut")
            except Lost as lost:
                await sleep(patience.pause_after(lost))

    async def _lines(self, request: Request) -> AsyncGenerator[StreamLine, None]:
        response = await self._open(request, self.silence)
        async with self._reading(response):
            rest = b""
            async for chunk in response.aiter_bytes():
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    yield self.endpoint.decode(line, StreamLine)

    async def _repeat(self, request: Request, attempt: Callable[[Request, float | None], Outcome[T]]) -> T:
        """Calls `attempt` with the request and a timeout, until it ends with anything but Lost."""
        patience = Patience(0 if request.once else self.patience)
        # A Unix socket cannot go silent: it closes when the daemon ends.
        timeout = None if self.endpoint.private else self.silence
        while True:
            try:
                return await attempt(request, timeout)
            except Lost as lost:
                if timeout and isinstance(lost, TimedOut):
                    # A call may take minutes. If the daemon is there, the repeat joins the call under way.
                    if await self._is_silent():
                        raise self.endpoint.silent() from None
                    timeout *= 2
                    patience.renew()
                await sleep(patience.pause_after(lost))

    async def _is_silent(self) -> bool:
        """Says whether a health check times out. Any other failure is not silence."""
        try:
            await self._unshared.get(self.endpoint.base + "/healthz", timeout=self.silence)
        except httpx.RequestError as error:
            return isinstance(error, httpx.TimeoutException)
        return False

    async def _fetch(self, request: Request, timeout: float | None) -> bytes:
        response = await self._send(self._shared, request, httpx.Timeout(timeout))
        return await self._read_body(response)

    async def _read_body(self, response: httpx.Response) -> bytes:
        async with self._reading(response):
            body = await response.aread()
        emit_warning(response)
        return body

    async def _fetch_guarded(self, request: Request, timeout: float | None) -> bytes:
        """Makes one attempt that waits for as long as the daemon answers health checks beside it.

        httpx cannot end a read from another thread. So the attempt keeps a second handle on its socket, which the
        guard shuts down when the daemon has gone silent.
        """
        handles: list[socket.socket] = []
        silent = False

        async def trace(event: str, details: dict[str, Any]) -> None:
            if event.endswith(".connect_tcp.complete"):
                handles.append(cleanup.enter_context(duplicate(details["return_value"])))

        async def guard() -> None:
            nonlocal silent
            if await self._is_silent():
                silent = True
                for handle in handles:
                    with suppress(OSError):
                        handle.shutdown(socket.SHUT_RDWR)

        try:
            with ExitStack() as cleanup, every(self.silence, guard):
                response = await self._send(self._unshared, request, httpx.Timeout(None, connect=timeout), trace=trace)
                return await self._read_body(response)
        except Lost:
            if silent:
                raise self.endpoint.silent() from None
            raise

    async def _open(self, request: Request, timeout: float | None) -> httpx.Response:
        return await self._send(self._unshared, request, httpx.Timeout(timeout))

    async def _send(
        self, pool: httpx.AsyncClient, request: Request, timeout: httpx.Timeout, **extensions: object
    ) -> httpx.Response:
        """Makes a request once, and returns the open response if it is a success."""
        message = pool.build_request(
            request.method,
            self.endpoint.base + request.target,
            headers=[(name.encode(), value) for name, value in request.headers.items()],
            content=_chunks(request.body) if isinstance(request.body, Upload) else request.body,
            timeout=timeout,
            extensions=extensions,
        )
        try:
            try:
                response = await pool.send(message, stream=True)
            except httpx.ConnectError:
                if not self.endpoint.private:
                    raise
                await to_thread(self.endpoint.private.ensure)
                response = await pool.send(message, stream=True)
        except httpx.RequestError as error:
            raise self.endpoint.broken(error) from None
        self.endpoint.reached = True
        if response.status_code < httpx.codes.MULTIPLE_CHOICES:
            return response
        async with self._reading(response):
            await response.aread()
        raise self.endpoint.failure(response)

    @asynccontextmanager
    async def _reading(self, response: httpx.Response) -> AsyncGenerator[None, None]:
        """Closes a response at the end of the block, and translates the errors of reading it."""
        try:
            yield
        except httpx.RequestError as error:
            raise self.endpoint.broken(error) from None
        finally:
            await response.aclose()


async def _chunks(upload: Upload) -> AsyncIterator[bytes]:
    pieces = upload.pieces()
    sent = 0
    while True:
        chunk = await to_thread(next, pieces, b"")
        if not chunk:
            return
        yield chunk
        sent += len(chunk)
        if upload.on_progress:
            await settle(upload.on_progress(sent))
