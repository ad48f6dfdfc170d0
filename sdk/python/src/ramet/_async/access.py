"""The calls on a guest's files and ports."""

from collections.abc import AsyncGenerator

from typing_extensions import Unpack

from ramet._request import Upload, change, get, metadata_pairs, route, submit
from ramet.models import Commit, File, Port
from ramet.options import At, BranchRef, Content, GuestPath, Metadata, PublishOptions

from .transport import AsyncTransport
from .tunnel import AsyncTunnel


def _files(branch: BranchRef, *segments: str) -> str:
    return route("branches", branch, "files", *segments)


def _readable(branch: BranchRef | At, *segments: str) -> str:
    return route("refs", branch.ref, "files", *segments) if isinstance(branch, At) else _files(branch, *segments)


class AsyncAccessCalls:
    _transport: AsyncTransport

    async def list_files(self, branch: BranchRef | At, path: GuestPath) -> list[File]:
        """Lists a folder. Every call on files wakes the branch, unless it is a read that is given `At(ref)`."""
        return await self._transport.items(get(_readable(branch), path=path), File)

    async def stat_file(self, branch: BranchRef | At, path: GuestPath) -> File:
        """Describes a file. It does not follow a symbolic link at the end of the path."""
        return await self._transport.call(get(_readable(branch, "stat"), path=path), File)

    async def read_file(self, branch: BranchRef | At, path: GuestPath) -> bytes:
        return await self._transport.fetch(get(_readable(branch, "content"), path=path))

    def stream_file(self, branch: BranchRef | At, path: GuestPath) -> AsyncGenerator[bytes, None]:
        """Gives a file in pieces, and raises Interrupted if it is cut short."""
        return self._transport.download(get(_readable(branch, "content"), path=path))

    async def read_tree(self, branch: BranchRef | At, path: GuestPath, *, sparse: bool = False) -> bytes:
        """Returns everything at a path as a tar file, whose names come from the guest and are not to be trusted.

        With `sparse`, the holes of sparse files are left out in GNU's format, which `tarfile` reads.
        """
        return await self._transport.fetch(get(_readable(branch, "tree"), path=path, sparse=sparse))

    def stream_tree(
        self, branch: BranchRef | At, path: GuestPath, *, sparse: bool = False
    ) -> AsyncGenerator[bytes, None]:
        """Gives the tar file of `read_tree` in pieces, and raises Interrupted if it is cut short."""
        return self._transport.download(get(_readable(branch, "tree"), path=path, sparse=sparse))

    async def write_file(
        self,
        branch: BranchRef,
        path: GuestPath,
        data: Content,
        *,
        mode: int | None = None,
        metadata: Metadata | None = None,
        idempotency_key: str | None = None,
    ) -> Commit:
        """Replaces a file, whole or not at all, and makes the folders above it.

        Without `mode`, an existing file keeps its mode and a new file gets 0o644.
        """
        octal = None if mode is None else f"{mode & 0o7777:04o}"
        request = change(
            "PUT",
            _files(branch, "content"),
            idempotency_key,
            Upload.of(data),
            path=path,
            mode=octal,
            metadata=metadata_pairs(metadata),
        )
        return await self._transport.call(request, Commit)

    async def write_tree(
        self,
        branch: BranchRef,
        path: GuestPath,
        data: Content,
        *,
        keep_owners: bool = False,
        metadata: Metadata | None = None,
        idempotency_key: str | None = None,
    ) -> Commit:
        """Unpacks a tar file in a folder. Without `keep_owners`, all of it belongs to the image's user."""
        request = change(
            "PUT",
            _files(branch, "tree"),
            idempotency_key,
            Upload.of(data),
            path=path,
            keep_owners=keep_owners,
            metadata=metadata_pairs(metadata),
        )
        return await self._transport.call(request, Commit)

    async def make_folder(
        self,
        branch: BranchRef,
        path: GuestPath,
        *,
        metadata: Metadata | None = None,
        idempotency_key: str | None = None,
    ) -> Commit:
        """Makes a folder, and those above it."""
        request = change("POST", _files(branch, "mkdir"), idempotency_key, path=path, metadata=metadata_pairs(metadata))
        return await self._transport.call(request, Commit)

    async def move_file(
        self,
        branch: BranchRef,
        path: GuestPath,
        to: GuestPath,
        *,
        metadata: Metadata | None = None,
        idempotency_key: str | None = None,
    ) -> Commit:
        request = change(
            "POST", _files(branch, "move"), idempotency_key, path=path, to=to, metadata=metadata_pairs(metadata)
        )
        return await self._transport.call(request, Commit)

    async def remove_file(
        self,
        branch: BranchRef,
        path: GuestPath,
        *,
        recursive: bool = False,
        metadata: Metadata | None = None,
        idempotency_key: str | None = None,
    ) -> Commit:
        """Removes a file or an empty folder or, with `recursive`, any folder."""
        request = change(
            "DELETE", _files(branch), idempotency_key, path=path, recursive=recursive, metadata=metadata_pairs(metadata)
        )
        return await self._transport.call(request, Commit)

    async def publish(self, branch: BranchRef, port: int, **options: Unpack[PublishOptions]) -> Port:
        """Has the daemon's host listen for a guest's port. A connection wakes the branch."""
        request = submit("PUT", route("branches", branch, "ports", port), **options)
        return await self._transport.call(request, Port)

    async def unpublish(self, branch: BranchRef, port: int, *, idempotency_key: str | None = None) -> None:
        await self._transport.do(change("DELETE", route("branches", branch, "ports", port), idempotency_key))

    async def dial(self, branch: BranchRef, port: int) -> AsyncTunnel:
        """Wakes a branch and connects to a TCP port in it, on any of its addresses."""
        return await self._transport.dial(route("branches", branch, "ports", port, "connect"))

    async def dial_ssh(self, branch: BranchRef) -> AsyncTunnel:
        """Connects to a branch's SSH server, for a client with one of the org's keys."""
        return await self._transport.dial(route("branches", branch, "ssh"))
