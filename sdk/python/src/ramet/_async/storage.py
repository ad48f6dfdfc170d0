"""The calls that free, check, move and back up what is stored."""

from collections.abc import AsyncGenerator

from ramet._request import Upload, change, get, route, start_of
from ramet.models import Collected, Inspection, Rotation, Storage
from ramet.options import Content, Ref

from .branches import AsyncBranch
from .transport import AsyncTransport


class AsyncStorageCalls:
    _transport: AsyncTransport

    async def gc(self, *, idempotency_key: str | None = None) -> Collected:
        """Frees what no living branch, tag or volume keeps."""
        return await self._transport.call(change("POST", route("gc"), idempotency_key), Collected)

    async def get_storage(self) -> Storage:
        """Says what releasing each branch would free. It walks all that the org stores."""
        return await self._transport.call(get(route("storage")), Storage)

    async def check(self, *, read_data: bool = False, idempotency_key: str | None = None) -> Inspection:
        """Looks for damage in the structure of what the org stores or, with `read_data`, in every byte.

        Damage that it finds is in the result, and is not an error.
        """
        request = change("POST", route("check"), idempotency_key, read_data=read_data)
        return await self._transport.call(request, Inspection)

    def export_history(self, ref: Ref) -> AsyncGenerator[bytes, None]:
        """Gives a commit with its ancestors and their output, as the pieces of one file that is not encrypted.

        It raises Interrupted if it is cut short.
        """
        return self._transport.download(get(route("refs", start_of(ref), "export")))

    async def import_history(
        self, data: Content, *, name: str | None = None, idempotency_key: str | None = None
    ) -> AsyncBranch:
        """Makes a hibernated branch of an exported file. Without `name`, it keeps its old name if that is free."""
        request = change("POST", route("import"), idempotency_key, Upload.of(data), name=name)
        branch = await self._transport.call(request, AsyncBranch)
        return branch._bind(self._transport)

    def backup(self) -> AsyncGenerator[bytes, None]:
        """Gives the pieces of a tar file with a copy of the home, without its master key. It is for the operator.

        It raises KeyNotSaved until `ramet save-key` has copied that key out of the home, and Interrupted if it
        is cut short.
        """
        return self._transport.download(get(route("backup")))

    async def rotate_key(self, *, idempotency_key: str | None = None) -> Rotation:
        """Seals the data keys with a new master key. It is for the operator."""
        return await self._transport.call(change("POST", route("rotate-key"), idempotency_key), Rotation)
