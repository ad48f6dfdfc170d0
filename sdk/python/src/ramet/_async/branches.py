"""The calls on branches and their commands."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress

from typing_extensions import Self, Unpack

from ramet._on_asyncio import shield
from ramet._request import Request, change, command_field, get, id_of, label_filter, route, start_of, submit
from ramet.errors import BranchReleased, InvalidRequest, NotFound
from ramet.models import BranchInfo, Exec, Refusal, Result
from ramet.options import (
    BranchOptions,
    BranchRef,
    ExecOptions,
    ForkOptions,
    Policies,
    Ref,
    ResizeOptions,
    RunOptions,
    SpawnOptions,
)

from .execution import AsyncExecution
from .transport import AsyncTransport


class AsyncBranch(BranchInfo, frozen=True, dict=True):
    """A branch that is hibernated at the end of its block, so that its history stays."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._leave(change("POST", route("branches", self, "hibernate"), None))

    def releasing(self) -> AbstractAsyncContextManager[Self]:
        """Returns a context manager that releases the branch instead."""

        @asynccontextmanager
        async def block() -> AsyncGenerator[Self, None]:
            try:
                yield self
            finally:
                await self._leave(change("DELETE", route("branches", self), None))

        return block()

    def _bind(self, transport: AsyncTransport) -> Self:
        # The transport is not a field of the struct, so it stays out of comparisons, reprs and pickles.
        self.__dict__["transport"] = transport
        return self

    async def _leave(self, request: Request) -> None:
        # A released branch is not found once it has been collected.
        with suppress(BranchReleased, NotFound):
            await shield(self.__dict__["transport"].fetch(request))


class AsyncBranchCalls:
    _transport: AsyncTransport

    async def _branch(self, request: Request) -> AsyncBranch:
        branch = await self._transport.call(request, AsyncBranch)
        return branch._bind(self._transport)

    async def _branches(self, request: Request) -> list[AsyncBranch]:
        return [branch._bind(self._transport) for branch in await self._transport.items(request, AsyncBranch)]

    async def spawn(self, **options: Unpack[SpawnOptions]) -> AsyncBranch:
        """Makes a running branch in a new sandbox. The first spawn of an image or shape also builds and boots it."""
        return await self._branch(submit("POST", route("branches"), **options))

    async def fork(self, ref: Ref, **options: Unpack[ForkOptions]) -> AsyncBranch:
        """Makes a running branch in a new sandbox, at a commit's state."""
        if "count" in options:
            raise InvalidRequest("fork makes one branch", "Use fork_many.")
        return (await self.fork_many(ref, 1, **options))[0]

    async def fork_many(self, ref: Ref, count: int, **options: Unpack[ForkOptions]) -> list[AsyncBranch]:
        """Makes `count` forks. If any of them fails, it makes none."""
        if count < 1:
            raise InvalidRequest(f"cannot make {count} forks", "Ask for 1 or more.")
        return await self._branches(submit("POST", route("forks"), ref=start_of(ref), count=count, **options))

    async def restore(
        self, ref: Ref, *, hibernate: BranchRef | None = None, **options: Unpack[BranchOptions]
    ) -> AsyncBranch:
        """Makes a running branch at a commit's state, in the same sandbox, and then hibernates `hibernate`."""
        old = None if hibernate is None else id_of(hibernate)
        # A commit takes the settings of the branch that it replaces, if there is one.
        start = id_of(ref) if old else start_of(ref)
        return await self._branch(submit("POST", route("restores"), ref=start, hibernate=old, **options))

    async def get_branch(self, branch: BranchRef) -> AsyncBranch:
        """Describes a branch, which may have been released."""
        return await self._branch(get(route("branches", branch)))

    async def list_branches(
        self, *, state: str | None = None, labels: Mapping[str, str] | None = None
    ) -> list[AsyncBranch]:
        """Lists the branches that have all of `labels`, oldest first. Released ones are listed only by `state`."""
        return await self._branches(get(route("branches"), state=state, label=label_filter(labels)))

    async def update(self, branch: BranchRef, **policies: Unpack[Policies]) -> AsyncBranch:
        """Replaces the policies that it is given, and does not wake the branch."""
        return await self._branch(submit("PATCH", route("branches", branch), **policies))

    async def resize(self, branch: BranchRef, **sizes: Unpack[ResizeOptions]) -> AsyncBranch:
        """Grows a machine while its programs run, and commits it."""
        return await self._branch(submit("POST", route("branches", branch, "resize"), **sizes))

    async def suspend(self, branch: BranchRef, *, idempotency_key: str | None = None) -> AsyncBranch:
        """Pauses a branch's vCPUs, and keeps its VM resident."""
        return await self._branch(change("POST", route("branches", branch, "suspend"), idempotency_key))

    async def resume(self, branch: BranchRef, *, idempotency_key: str | None = None) -> AsyncBranch:
        """Makes a suspended or hibernated branch run."""
        return await self._branch(change("POST", route("branches", branch, "resume"), idempotency_key))

    async def hibernate(self, branch: BranchRef, *, idempotency_key: str | None = None) -> AsyncBranch:
        """Commits a branch, and frees its VM."""
        return await self._branch(change("POST", route("branches", branch, "hibernate"), idempotency_key))

    async def release(self, branch: BranchRef, *, idempotency_key: str | None = None) -> AsyncBranch:
        """Destroys a branch. Forks and tags keep the commits that they reach."""
        return await self._branch(change("DELETE", route("branches", branch), idempotency_key))

    async def list_refusals(self, branch: BranchRef) -> list[Refusal]:
        """Lists a branch's recent connections and lookups that the egress rules refused."""
        return await self._transport.items(get(route("branches", branch, "refusals")), Refusal)

    async def exec(
        self, branch: BranchRef, command: str | Sequence[str] | None = None, **options: Unpack[ExecOptions]
    ) -> AsyncExecution:
        """Wakes a branch and starts a shell line, a program with its arguments or, without either, the shell."""
        what_to_run: Mapping[str, object] = {"shell": True} if command is None else command_field(command)
        request = submit("POST", route("branches", branch, "execs"), **options, **what_to_run)
        return AsyncExecution(self._transport, await self._transport.call(request, Exec), owns_input=True)

    async def run(self, branch: BranchRef, command: str | Sequence[str], **options: Unpack[RunOptions]) -> Result:
        """Starts a command, and waits for its result."""
        # Given None, exec would start the shell itself.
        execution = await self.exec(branch, command or "", **options)
        return await execution.result()

    async def attach(self, branch: BranchRef, exec: AsyncExecution | Exec | str) -> AsyncExecution:
        """Returns a command that any client started."""
        return AsyncExecution(self._transport, await self.get_exec(branch, exec), owns_input=False)

    async def get_exec(self, branch: BranchRef, exec: AsyncExecution | Exec | str) -> Exec:
        # id_of would take a Result for its commit.
        name = exec if isinstance(exec, str) else exec.id
        return await self._transport.call(get(route("branches", branch, "execs", name)), Exec)

    async def list_execs(self, branch: BranchRef, *, state: str | None = None) -> list[Exec]:
        return await self._transport.items(get(route("branches", branch, "execs"), state=state), Exec)
