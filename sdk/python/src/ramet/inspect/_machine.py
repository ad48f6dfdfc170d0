"""A sample's branch, from its start to its sleep, and the commands that are its steps."""

import json
import secrets
import shlex
from collections.abc import Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass

import anyio
from inspect_ai.util import SandboxEnvironmentLimits, SandboxTimeoutError

from ramet import AsyncExecution, AsyncRamet
from ramet.errors import BranchReleased, ExecEnded, NotFound, RametError
from ramet.inspect._config import RametConfig
from ramet.inspect._steps import record
from ramet.models import BranchInfo, Exec
from ramet.options import BranchOptions

# Forks inherit labels but not names, so only the name tells a sample's own branch from its forks.
_NAME_PREFIX = "inspect-"
# This label holds the state that the end of the sample leaves the branch in.
_FINAL_STATE = "inspect.ends"

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"

# A cancellation waits this many seconds for the daemon.
_CANCEL_GRACE = 15
# After a command's timeout, a guest that may have hung gets this many more seconds to answer.
_TIMEOUT_GRACE = 120

# A request holds 1 MiB, of which variables may take a quarter. A longer command is sent ahead of its own
# input, from where _READ_COMMAND reads and runs it.
_MAX_ARGV_JSON = 512 << 10
_READ_COMMAND = f'eval "$(PATH={SYSTEM_PATH}; dd bs="$1" count=1 iflag=fullblock status=none || echo exit 126)"'


@dataclass
class Outcome:
    info: Exec
    stdout: bytearray
    stderr: bytearray

    @property
    def text(self) -> tuple[str, str]:
        """The standard output and the standard error, decoded."""
        return self.stdout.decode(errors="replace"), self.stderr.decode(errors="replace")


class Machine:
    """A sample's branch. It has a client of its own, which `end` closes. `branch` is set by `start`."""

    branch: BranchInfo

    def __init__(self, metadata: Mapping[str, str]) -> None:
        self.client = AsyncRamet()
        self.metadata = metadata

    async def start(self, config: RametConfig) -> None:
        name = _NAME_PREFIX + secrets.token_hex(8)
        options = BranchOptions(
            name=name,
            idempotency_key=name,
            labels={**config.labels, **self.metadata, _FINAL_STATE: "released" if config.release else "hibernated"},
            env=config.env,
            network=config.network,
            idle_ms=config.idle_ms,
            expire_ms=config.expire_ms,
            # Retention that a fork inherits would expire the steps.
            keep_last=0,
            keep_ms=0,
        )

        async def create() -> BranchInfo:
            if config.commit:
                return await self.client.fork(config.commit, **options)
            return await self.client.spawn(image=config.image, shape=config.shape, **options)

        try:
            self.branch = await create()
        except anyio.get_cancelled_exc_class():
            # The daemon goes on for a moment, and may succeed. A repeat joins that call, to learn what it made.
            with anyio.move_on_after(_CANCEL_GRACE, shield=True), suppress(RametError):
                await self.client.release(await create())
            raise

    async def end(self) -> None:
        with anyio.CancelScope(shield=True):
            async with self.client:
                await end_branch(self.client, self.branch)

    async def run(
        self,
        action: str,
        detail: str,
        argv: Sequence[str],
        *,
        input: bytes = b"",
        cwd: str | None,
        env: Mapping[str, str] | None = None,
        user: str | None,
        seconds: int | None,
        keep: int | None = None,
    ) -> Outcome:
        """Runs a command, records its commit, and returns the last `keep` bytes of each stream.

        The command is killed after `seconds`, or by a cancellation.
        """
        keep = keep or SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        if len(json.dumps(argv)) > _MAX_ARGV_JSON:
            line = f"exec {shlex.join(argv)}".encode()
            argv = ["/bin/sh", "-c", _READ_COMMAND, "sh", str(len(line))]
            input = line + input
        patience = seconds + _TIMEOUT_GRACE if seconds else None
        key = secrets.token_urlsafe(16)

        async def begin() -> AsyncExecution:
            return await self.client.exec(
                self.branch,
                argv,
                cwd=cwd,
                env=env,
                user=user,
                timeout_ms=round(seconds * 1000) if seconds else None,
                stdin=bool(input),
                metadata=self.metadata,
                idempotency_key=key,
            )

        execution = None
        with anyio.move_on_after(patience) as waiting:
            try:
                execution = await begin()
                outcome = await _follow(execution, input, keep)
            except anyio.get_cancelled_exc_class():
                with anyio.move_on_after(_CANCEL_GRACE, shield=True), suppress(RametError):
                    # The command may have started though no reply came. A repeat under the same key finds it.
                    execution = execution or await begin()
                    with suppress(ExecEnded):
                        await execution.send_signal("KILL")
                    killed = await _follow(execution, b"", 1)
                    record(killed.info.commit_id, self.branch.id, action, detail)
                raise
        if waiting.cancelled_caught:
            raise SandboxTimeoutError(f"The sandbox did not answer for {patience} seconds", reason="no_response")
        record(outcome.info.commit_id, self.branch.id, action, detail)
        if outcome.info.timed_out:
            printed = "".join(outcome.text) if action == "exec" else ""
            raise SandboxTimeoutError(f"Command timed out after {seconds} seconds", printed or None, reason="command")
        return outcome


async def _follow(execution: AsyncExecution, input: bytes, keep: int) -> Outcome:
    """Gives a command its input, waits for its end, and keeps the last `keep` bytes of each stream."""
    # The daemon stores output whether or not it is read, so writing first cannot deadlock.
    if input:
        with suppress(ExecEnded):
            await execution.write(input)
            await execution.close_stdin()
    stdout, stderr = bytearray(), bytearray()
    async with aclosing(execution.frames()) as frames:
        async for frame in frames:
            stream = stderr if frame.stream == "stderr" else stdout
            stream += frame.data
            del stream[:-keep]
    return Outcome(execution.info, stdout, stderr)


def belongs_to_a_sample(branch: BranchInfo) -> bool:
    return branch.name.startswith(_NAME_PREFIX) and _FINAL_STATE in branch.labels


def final_state(branch: BranchInfo) -> str:
    return branch.labels[_FINAL_STATE]


async def end_branch(client: AsyncRamet, branch: BranchInfo) -> None:
    """Frees a sample's VM, in the way that its config asked for."""
    with suppress(BranchReleased, NotFound):
        if final_state(branch) == "released":
            await client.release(branch)
        else:
            await client.hibernate(branch)
