"""The client, and its calls on the daemon itself."""

from dataclasses import replace

from typing_extensions import Self

from ramet._endpoint import Endpoint, LocalPath
from ramet._on_asyncio import to_thread
from ramet._request import change, get, route, submit
from ramet.errors import InvalidRequest
from ramet.models import Host, Status

from .access import AsyncAccessCalls
from .branches import AsyncBranchCalls
from .desktop import AsyncDesktopCalls
from .folders import AsyncFolderCalls
from .history import AsyncHistoryCalls
from .orgs import AsyncOrgCalls
from .questions import AsyncQuestionCalls
from .storage import AsyncStorageCalls
from .transport import AsyncTransport
from .volumes import AsyncVolumeCalls


class AsyncRamet(
    AsyncBranchCalls,
    AsyncFolderCalls,
    AsyncHistoryCalls,
    AsyncQuestionCalls,
    AsyncAccessCalls,
    AsyncDesktopCalls,
    AsyncOrgCalls,
    AsyncStorageCalls,
    AsyncVolumeCalls,
):
    """Talks to the daemon at `url`, or else to the private daemon of `home`, which it starts on first use.

    What is not given is read from RAMET_URL, RAMET_API_KEY, RAMET_CA_FILE, RAMET_ALLOW_PLAINTEXT, RAMET_HOME,
    RAMET_BIN and RAMET_ORG. `allow_plaintext` allows an http URL beyond the loopback, for a link that something else
    protects.

    `silence` is how many seconds the daemon may send nothing before its connection counts as lost, and
    `patience` is for how many seconds a call that makes no progress is tried again. Neither limits how long a call
    may take.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        ca_file: LocalPath | None = None,
        allow_plaintext: bool | None = None,
        home: LocalPath | None = None,
        binary: LocalPath | None = None,
        org: str | None = None,
        silence: float = 30,
        patience: float = 30,
    ) -> None:
        if silence <= 0:
            raise InvalidRequest(f"a silence of {silence} seconds is too short", "Streams have a heartbeat every 5.")
        endpoint = Endpoint(url, api_key, ca_file, allow_plaintext, home, binary, org)
        self._transport = AsyncTransport(endpoint, silence, patience)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._transport.endpoint.name}>"

    async def close(self) -> None:
        """Closes the client's connections. It leaves the daemon and its branches alone."""
        await self._transport.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def status(self) -> Status:
        return await self._transport.call(get(route("status")), Status)

    async def list_hosts(self) -> list[Host]:
        """Lists the hosts of the fleet. A daemon outside a fleet lists none. It is for the operator."""
        return await self._transport.items(get(route("hosts")), Host)

    async def update_host(self, host: Host | str, *, draining: bool, idempotency_key: str | None = None) -> Host:
        """Starts or ends the drain of a host. It is for the operator.

        When it starts a drain, it returns once the host owns no branch.
        """
        request = submit("PATCH", route("hosts", host), draining=draining, idempotency_key=idempotency_key)
        return await self._transport.call(replace(request, patient=True), Host)

    async def stop(self, *, idempotency_key: str | None = None) -> bool:
        """Hibernates every branch and ends the daemon, and says whether a daemon was running."""
        private = self._transport.endpoint.private
        if private and not private.running():
            return False
        await self._transport.do(replace(change("POST", route("stop"), idempotency_key), once=True))
        if private:
            await to_thread(private.wait_for_end)
        return True
