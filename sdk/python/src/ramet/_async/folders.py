"""The calls that build images from a folder on this computer, or sync such a folder."""

from collections.abc import Callable
from os import PathLike

from typing_extensions import Unpack

from ramet._endpoint import LocalPath
from ramet._local import default_folder_id, find_folder, outer_ignores
from ramet._on_asyncio import to_thread
from ramet._request import change, encode, route
from ramet.models import Build, BuildProgress, Pruned, SyncProgress, SyncResult
from ramet.options import BranchRef, BuildOptions, SyncOptions

from .lending import Loan, lend
from .transport import AsyncTransport


class AsyncFolderCalls:
    _transport: AsyncTransport

    async def build(
        self,
        folder: LocalPath,
        *,
        on_progress: Callable[[BuildProgress], object] | None = None,
        **options: Unpack[BuildOptions],
    ) -> Build:
        """Builds an image from a Dockerfile and a local folder, of which only the files that it needs are sent.

        If a step fails, it raises BuildFailed, whose `commit` can be forked. What `on_progress` raises ends the build.
        """
        loan = Loan(
            path=route("builds"),
            request=encode(**options),
            folder=await to_thread(find_folder, folder),
            writable=False,
            progress_type=BuildProgress,
            result_type=Build,
            on_progress=on_progress,
        )
        return await lend(self._transport, loan)

    async def prune_builds(self, *, idempotency_key: str | None = None) -> Pruned:
        """Removes the cache mounts, and the steps of builds that did not lead to a stored image."""
        return await self._transport.call(change("POST", route("builds", "prune"), idempotency_key), Pruned)

    async def sync_to(
        self,
        branch: BranchRef,
        local: LocalPath,
        remote: str | PathLike[str],
        *,
        folder_id: str | None = None,
        on_progress: Callable[[SyncProgress], object] | None = None,
        **options: Unpack[SyncOptions],
    ) -> SyncResult:
        """Carries the changes of a local folder into a folder of a branch's machine, as one commit.

        It follows .gitignore files. A conflict is no error: the result names it, and the rest is carried. With
        `watch`, each pass's result goes to `on_progress`, and the call ends only with an exception, such as one that
        `on_progress` raises.

        `folder_id` names the local folder in the machine's record of the sync. By default it is made from the
        computer's name and id, and the folder's path. Set it where those change, as in a container.
        """
        return await self._sync_folder("to_machine", branch, local, remote, folder_id, on_progress, options)

    async def sync_from(
        self,
        branch: BranchRef,
        remote: str | PathLike[str],
        local: LocalPath,
        *,
        folder_id: str | None = None,
        on_progress: Callable[[SyncProgress], object] | None = None,
        **options: Unpack[SyncOptions],
    ) -> SyncResult:
        """Is `sync_to` in the other direction. It makes the local folder if that is missing, and makes no commit."""
        return await self._sync_folder("from_machine", branch, local, remote, folder_id, on_progress, options)

    async def _sync_folder(
        self,
        direction: str,
        branch: BranchRef,
        local: LocalPath,
        remote: str | PathLike[str],
        folder_id: str | None,
        on_progress: Callable[[SyncProgress], object] | None,
        options: SyncOptions,
    ) -> SyncResult:
        receives = direction == "from_machine"
        folder = await to_thread(find_folder, local, receives)
        folder_id = folder_id or await to_thread(default_folder_id, folder)
        outer = await to_thread(outer_ignores, folder)
        loan = Loan(
            path=route("branches", branch, "sync"),
            request=encode(direction=direction, path=remote, folder_id=folder_id, outer_ignores=outer, **options),
            folder=folder,
            writable=receives,
            progress_type=SyncProgress,
            result_type=SyncResult,
            on_progress=on_progress,
            endless=bool(options.get("watch")),
        )
        return await lend(self._transport, loan)
