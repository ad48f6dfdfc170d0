"""Inspect's contract for a sandbox, in terms of a machine."""

import errno
import os
import posixpath
import shlex
from collections.abc import Iterator
from contextlib import aclosing, contextmanager
from contextvars import ContextVar
from typing import Any, Literal, overload

import anyio

# This private module is the only source of the epoch. Inspect's own providers use it too.
from inspect_ai.log._samples import sample_active
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
)

from ramet import AsyncRamet, errors
from ramet.inspect._config import RametConfig, parse
from ramet.inspect._machine import SYSTEM_PATH, Machine, belongs_to_a_sample, end_branch, final_state
from ramet.inspect._steps import record

_FILE_TIMEOUT_SECONDS = 600
_MAX_LABEL_BYTES = 1024

# A shell exits with these codes when it cannot run a program, or cannot find it.
_CANNOT_RUN = 126
_NOT_FOUND = 127

# Scripts run with the rights of any user, so nothing in them is found through the image's PATH.
_PROLOGUE = f"export PATH={SYSTEM_PATH} LC_ALL=C; "
_PRINT_UID_AND_CWD = 'while read -r key _ uid _; do [ "$key" = Uid: ] && echo "$uid"; done </proc/self/status; pwd'
_READ = 'exec head -c "$2" -- "$1"'
_WRITE = '{ [ -e "$2" ] || mkdir -p -- "$2"; } && exec tee -- "$1" >/dev/null'

# The guest gives errors only as text. os.strerror cannot stand in for this table, since the host may word them
# differently.
_ERRNOS = {
    "no such file or directory": errno.ENOENT,
    "permission denied": errno.EACCES,
    "operation not permitted": errno.EPERM,
    "is a directory": errno.EISDIR,
    "not a directory": errno.ENOTDIR,
    "read-only file system": errno.EROFS,
    "no space left on device": errno.ENOSPC,
}

# These are the machines of the current eval that have not been cleaned up yet.
_unfinished: ContextVar[set[Machine]] = ContextVar("ramet_unfinished")


@sandboxenv(name="ramet")
class RametSandbox(SandboxEnvironment):
    """A branch for each sample, whose commands and writes are commits that the eval's log names."""

    def __init__(self, machine: Machine, user: str | None, cwd: str, is_root: bool) -> None:
        super().__init__()
        self._machine = machine
        self._user = user
        self._cwd = cwd
        self._is_root = is_root

    @property
    def branch(self) -> str:
        """The id of the sample's branch, for the SDK's other calls."""
        return self._machine.branch.id

    @classmethod
    def config_files(cls) -> list[str]:
        return ["ramet.yaml"]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> RametConfig:
        return RametConfig.model_validate(config)

    @classmethod
    def default_concurrency(cls) -> int:
        return 4 * (os.cpu_count() or 1)

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        commit = parse(config).commit
        # A wrong commit or a missing daemon should fail the task once, and not each of its samples.
        async with AsyncRamet() as client:
            if commit:
                await client.resolve(commit)
            else:
                await client.status()
        _unfinished.set(_unfinished.get(set()))

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        settings = parse(config)
        machine = Machine(_sample_labels(task_name))
        try:
            await machine.start(settings)
        except BaseException:
            with anyio.CancelScope(shield=True):
                await machine.client.close()
            raise
        _unfinished.get(set()).add(machine)
        try:
            probe = await machine.run(
                "start",
                "",
                _script(_PRINT_UID_AND_CWD),
                cwd=settings.cwd,
                user=settings.user,
                seconds=_FILE_TIMEOUT_SECONDS,
            )
            stdout, stderr = probe.text
            if probe.info.exit_code != 0:
                raise SandboxUnavailableError(f"Inspect needs a working /bin/sh in the image: {stderr.strip()}")
        except BaseException:
            await _finish(machine)
            raise
        uid, _, cwd = stdout.removesuffix("\n").partition("\n")
        return {"default": cls(machine, settings.user, cwd, is_root=uid == "0")}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            await _finish(environment.as_type(RametSandbox)._machine)

    @classmethod
    async def task_cleanup(cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool) -> None:
        machines = _unfinished.get(set())
        while machines:
            machine = machines.pop()
            if cleanup:
                await machine.end()
            else:
                await machine.client.close()
                print(f"{machine.branch.id} still runs. To end that: inspect sandbox cleanup ramet {machine.branch.id}")

    @classmethod
    async def cli_cleanup(cls, id: str | None) -> None:
        """Hibernates or releases one sample's branch, or with None all of them, as the sample's end would have."""
        async with AsyncRamet() as client:
            branches = await client.list_branches() if id is None else [await client.get_branch(id)]
            if id is not None and not belongs_to_a_sample(branches[0]):
                raise errors.InvalidRequest(f"{id} is no sample's branch", "Use `ramet hibernate` or `ramet release`.")
            for branch in filter(belongs_to_a_sample, branches):
                if branch.state not in (final_state(branch), "released"):
                    await end_branch(client, branch)
                    print(branch.id, final_state(branch))

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,  # noqa: ASYNC109
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        try:
            with _machine_errors():
                outcome = await self._machine.run(
                    "exec",
                    shlex.join(cmd),
                    cmd,
                    input=_encode(input or b""),
                    cwd=self._absolute(cwd) if cwd else self._cwd,
                    env=env,
                    user=user or self._user,
                    seconds=timeout,
                )
        except (errors.InvalidCwd, errors.InvalidUser, errors.InvalidRequest) as refusal:
            # The arguments may be a model's, whose mistake must not end the sample.
            return ExecResult(False, _CANNOT_RUN, "", refusal.message + "\n")
        code = outcome.info.exit_code or 0
        stdout, stderr = outcome.text
        if code == _CANNOT_RUN and stderr == f"{cmd[0]}: permission denied\n":
            raise PermissionError(errno.EACCES, "Permission denied", cmd[0])
        return ExecResult(code == 0, code, stdout, stderr)

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        path = self._absolute(file)
        data = _encode(contents)
        machine = self._machine
        with _machine_errors(), _file_errors(file):
            if not self._file_api_acts_as(user):
                await self._as_user("write_file", file, user, _script(_WRITE, path, posixpath.dirname(path)), data)
                return
            with anyio.fail_after(_FILE_TIMEOUT_SECONDS):
                commit = await machine.client.write_file(machine.branch, path, data, metadata=machine.metadata)
            record(commit.id, self.branch, "write_file", file)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        path = self._absolute(file)
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        with _machine_errors(), _file_errors(file):
            if self._file_api_acts_as(user):
                data = await self._download(path, limit)
            else:
                data = await self._as_user("read_file", file, user, _script(_READ, path, str(limit + 1)))
        if len(data) > limit:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return data.decode() if text else bytes(data)

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        user = user or self._user
        command = ["ramet", "shell", self.branch, "--cwd", self._cwd, *(["--user", user] if user else [])]
        return SandboxConnection(type="ramet", command=shlex.join(command), container=self.branch)

    def _absolute(self, path: str) -> str:
        return posixpath.join(self._cwd, path)

    def _file_api_acts_as(self, user: str | None) -> bool:
        """Says whether the API's calls on files act as `user` would.

        Those calls have root's rights, and what they write belongs to the image's user.
        """
        return self._is_root and self._user is None and user in (None, "root", "0")

    async def _download(self, path: str, limit: int) -> bytearray:
        data = bytearray()
        with anyio.fail_after(_FILE_TIMEOUT_SECONDS):
            async with aclosing(self._machine.client.stream_file(self.branch, path)) as pieces:
                async for piece in pieces:
                    data += piece
                    if len(data) > limit:
                        break
        return data

    async def _as_user(self, action: str, file: str, user: str | None, argv: list[str], data: bytes = b"") -> bytearray:
        """Has a command reach a file, so that the guest's kernel holds it to the user's rights."""
        if user == "":
            raise SandboxUserUnsupportedError("the user's name is empty")
        keep = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE + 1
        outcome = await self._machine.run(
            action, file, argv, input=data, cwd="/", user=user or self._user, seconds=_FILE_TIMEOUT_SECONDS, keep=keep
        )
        if outcome.info.exit_code == 0:
            return outcome.stdout
        complaint = outcome.stderr.decode(errors="replace").strip()
        if outcome.info.exit_code in (_CANNOT_RUN, _NOT_FOUND):
            raise SandboxUnavailableError(f"the image lacks a program that {action} needs: {complaint}")
        raise _os_error(complaint, file)


async def _finish(machine: Machine) -> None:
    _unfinished.get(set()).discard(machine)
    await machine.end()


def _sample_labels(task_name: str) -> dict[str, str]:
    """Returns the labels of a sample's branch, which are also the metadata of its commits."""
    facts: dict[str, object] = {"task": task_name}
    active = sample_active()
    if active:
        facts |= {"eval": active.eval_id, "sample": active.sample.id, "epoch": active.epoch}
    return {f"inspect.{key}": _label(str(value)) for key, value in facts.items()}


def _label(text: str) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return printable.encode()[:_MAX_LABEL_BYTES].decode(errors="ignore")


def _script(text: str, *arguments: str) -> list[str]:
    return ["/bin/sh", "-c", _PROLOGUE + text, "sh", *arguments]


def _encode(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


def _os_error(complaint: str, file: str) -> OSError:
    reason = complaint.rpartition(": ")[2]
    code = _ERRNOS.get(reason.lower())
    if code:
        # OSError picks the subclass for the code, such as FileNotFoundError.
        return OSError(code, reason.capitalize(), file)
    return OSError(errno.EIO, complaint, file)


@contextmanager
def _file_errors(file: str) -> Iterator[None]:
    try:
        yield
    except errors.InvalidUser as error:
        raise SandboxUserUnsupportedError(error.message) from error
    except (errors.NotFound, errors.FileFailed) as error:
        raise _os_error(error.message, file) from error


@contextmanager
def _machine_errors() -> Iterator[None]:
    """Turns the loss of a machine into the error that Inspect shows to the model, which may have caused the loss.

    The host's own failures pass through, and end the sample. A branch that was put to sleep counts as lost, because
    a flood of output can cause that. The next call wakes the branch.
    """
    try:
        yield
    except (errors.Interrupted, errors.VMFailed, errors.BranchHibernated) as error:
        raise SandboxUnavailableError(error.message) from error
