"""The calls on volumes."""

from collections.abc import Callable
from os import PathLike

from ramet._endpoint import LocalPath
from ramet._local import find_folder
from ramet._on_asyncio import to_thread
from ramet._request import Upload, change, get, id_of, route, submit
from ramet.models import Commit, Volume
from ramet.options import BranchRef, Content

from .transport import AsyncTransport


class AsyncVolumeCalls:
    _transport: AsyncTransport

    async def list_volumes(self) -> list[Volume]:
        """Lists the org's volumes, with the versions that each keeps."""
        return await self._transport.items(get(route("volumes")), Volume)

    async def create_volume(
        self,
        name: str,
        source: LocalPath | Content = b"",
        *,
        keep_owners: bool = False,
        on_progress: Callable[[int], object] | None = None,
        idempotency_key: str | None = None,
    ) -> Volume:
        """Makes a volume with the content of a local folder, or an empty volume without `source`.

        A `str` or a `Path` names the folder. Bytes or a binary file are taken for a tar file instead. Without
        `keep_owners`, the files belong to root.

        `on_progress` gets the bytes sent so far, which count from zero again if the upload is repeated. What it raises
        ends the upload.
        """
        if isinstance(source, str | PathLike):
            upload = Upload.of_folder(await to_thread(find_folder, source))
        else:
            upload = Upload.of(source)
        upload.on_progress = on_progress
        request = change("POST", route("volumes"), idempotency_key, upload, name=name, keep_owners=keep_owners)
        return await self._transport.call(request, Volume)

    async def remove_volume(self, volume: Volume | str, *, idempotency_key: str | None = None) -> None:
        """Removes a volume with all its versions. The machines and commits that have it attached stay whole."""
        await self._transport.do(change("DELETE", route("volumes", volume), idempotency_key))

    async def attach_volume(
        self,
        branch: BranchRef,
        volume: Volume | str,
        path: str,
        *,
        version: int | None = None,
        idempotency_key: str | None = None,
    ) -> Commit:
        """Gives a branch its own copy of a volume's latest version, or of `version`, as one commit."""
        request = submit(
            "POST",
            route("branches", branch, "volumes"),
            name=id_of(volume),
            path=path,
            version=version,
            idempotency_key=idempotency_key,
        )
        return await self._transport.call(request, Commit)

    async def save_volume(
        self, branch: BranchRef, volume: Volume | str, *, force: bool = False, idempotency_key: str | None = None
    ) -> Commit:
        """Makes a branch's copy of a volume the volume's next version, whose number is in the commit's `volumes`.

        Without `force`, it raises VolumeChanged if another save came between.
        """
        path = route("branches", branch, "volumes", volume, "save")
        return await self._transport.call(submit("POST", path, force=force, idempotency_key=idempotency_key), Commit)

    async def detach_volume(
        self, branch: BranchRef, volume: Volume | str, *, idempotency_key: str | None = None
    ) -> Commit:
        """Takes a volume from a branch, as one commit. Writes that were not saved stay only in the earlier commits."""
        request = change("DELETE", route("branches", branch, "volumes", volume), idempotency_key)
        return await self._transport.call(request, Commit)
