"""The calls on commits, output and events."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from typing_extensions import Unpack

from ramet._request import change, get, metadata_pairs, optional_id, route, start_of, submit
from ramet.models import Commit, EventPage, Frame, Graph, OutputPage, Resolved, Tag
from ramet.options import BranchRef, CommitOptions, Metadata, Ref, TagOptions

from .transport import AsyncTransport
from .watcher import AsyncWatcher


class AsyncHistoryCalls:
    _transport: AsyncTransport

    async def commit(self, branch: BranchRef, **options: Unpack[CommitOptions]) -> Commit:
        """Commits a branch as it is now."""
        return await self._transport.call(submit("POST", route("branches", branch, "commits"), **options), Commit)

    async def resolve(self, ref: Ref) -> Resolved:
        """Says what a ref names: a commit id or its start, a tag, a branch, a sandbox, BRANCH@{ID}, REF~N or REF^."""
        return await self._transport.call(get(route("refs", ref)), Resolved)

    async def get_commits(self, ref: Ref, *, kind: str | None = None) -> list[Commit]:
        """Lists the commits from the root to a ref."""
        return await self._transport.items(get(route("refs", ref, "commits"), kind=kind), Commit)

    async def find_commits(self, metadata: Metadata, *, ref: Ref | None = None) -> list[Commit]:
        """Lists the commits that have all of `metadata`, oldest first, in the whole org or from the root to `ref`."""
        request = get(route("commits"), metadata=metadata_pairs(metadata), ref=optional_id(ref))
        return await self._transport.items(request, Commit)

    async def get_graph(self, ref: Ref) -> Graph:
        """Returns every commit and living branch that shares a root with a ref."""
        return await self._transport.call(get(route("refs", ref, "graph")), Graph)

    async def tag(self, ref: Ref, name: str, **options: Unpack[TagOptions]) -> Tag:
        """Names a commit, and keeps it. With `force`, it moves a tag that names another commit."""
        return await self._transport.call(submit("POST", route("tags"), ref=start_of(ref), name=name, **options), Tag)

    async def list_tags(self) -> list[Tag]:
        return await self._transport.items(get(route("tags")), Tag)

    async def untag(self, tag: Tag | str, *, idempotency_key: str | None = None) -> None:
        await self._transport.do(change("DELETE", route("tags", tag), idempotency_key))

    async def get_output(self, ref: Ref, *, after_seq: int = 0, limit: int | None = None) -> OutputPage:
        """Returns a page of what a branch printed or, for a commit, of what its command printed."""
        return await self._transport.call(
            get(route("refs", ref, "output"), after_seq=after_seq, limit=limit), OutputPage
        )

    async def replay(self, ref: Ref, *, after_seq: int = 0, follow: bool = False) -> AsyncGenerator[Frame, None]:
        """Gives every frame that `get_output` would page through and, with `follow`, more until the release."""
        # A name or REF~N could mean something else by the time a cut stream resumes.
        target = await self.resolve(ref)
        path = route("refs", target.branch or target.commit, "output", "stream")
        async with aclosing(self._transport.stream(path, after_seq, follow=follow)) as lines:
            async for line in lines:
                if line.frame:
                    yield line.frame

    async def get_events(self, branch: BranchRef, *, after_seq: int = 0, limit: int | None = None) -> EventPage:
        request = get(route("branches", branch, "events"), after_seq=after_seq, limit=limit)
        return await self._transport.call(request, EventPage)

    def watch(self) -> AsyncWatcher:
        """Returns a watcher of many branches' output and events, which must be closed."""
        return AsyncWatcher(self._transport)
