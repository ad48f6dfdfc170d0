"""The calls that question a history, or try commands on throwaway forks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from typing_extensions import Unpack

from ramet._request import command_field, get, optional_id, route, start_of, submit
from ramet.errors import InvalidRequest
from ramet.models import Bisection, Blame, Diff, DryRun, Race, Trace
from ramet.options import BranchRef, CheckOptions, Command, DryRunOptions, GuestPath, Racer, Ref, TrialOptions

from .transport import AsyncTransport


def _command(command: Command | Racer, shared: Mapping[str, object]) -> dict[str, object]:
    """Returns the API's form of a command, with the shared options and then the command's own."""
    own: Racer = command if isinstance(command, Mapping) else {"command": command}
    if "command" not in own:
        raise InvalidRequest("a command's dict has no command", 'Give a shell line or a list as its "command".')
    options = {name: value for name, value in (*shared.items(), *own.items()) if value is not None}
    options.pop("command", None)
    return options | command_field(own["command"])


class AsyncQuestionCalls:
    _transport: AsyncTransport

    async def diff(
        self, ref: Ref, *, from_: Ref | None = None, path: GuestPath | None = None, stat: bool = False
    ) -> Diff:
        """Says what a ref's last step changed, or what differs from `from_`. `stat` leaves patches out."""
        request = get(route("refs", ref, "diff"), path=path, stat=stat, **{"from": optional_id(from_)})
        return await self._transport.call(replace(request, patient=True), Diff)

    async def blame(self, ref: Ref, path: GuestPath) -> Blame:
        """Lists the commits up to a ref that changed a file, oldest first."""
        return await self._transport.call(replace(get(route("refs", ref, "blame"), path=path), patient=True), Blame)

    async def get_trace(self, ref: Ref) -> Trace:
        """Returns the programs and system calls of a command that ran with `trace`."""
        return await self._transport.call(get(route("refs", ref, "trace")), Trace)

    async def bisect(
        self, ref: Ref, check: Command, *, good: Ref | None = None, each: bool = False, **options: Unpack[CheckOptions]
    ) -> Bisection:
        """Finds the first commit up to a ref, and after `good`, at which `check` fails. `each` tries them all.

        The check has no network without `allow_network`.
        """
        key = options.pop("idempotency_key", None)
        allow_network = options.pop("allow_network", None)
        request = submit(
            "POST",
            route("refs", start_of(ref), "bisect"),
            check=_command(check, options),
            good=optional_id(good),
            each=each,
            allow_network=allow_network,
            idempotency_key=key,
        )
        return await self._transport.call(request, Bisection)

    async def dry_run(self, branch: BranchRef, command: Command, **options: Unpack[DryRunOptions]) -> DryRun:
        """Says what a command would print and change, and leaves the branch as it is.

        It has no network without `allow_network`.
        """
        request = submit("POST", route("branches", branch, "dry-runs"), **options, **command_field(command))
        return await self._transport.call(request, DryRun)

    async def race(
        self, branch: BranchRef, commands: Sequence[Command | Racer], **options: Unpack[TrialOptions]
    ) -> Race:
        """Runs commands at once, each on a fork and with `options`, or those in its own dict.

        The first to exit with 0 becomes the branch's next commit, and the others are killed.
        """
        # Iterating over one command would race its characters or keys.
        if isinstance(commands, str | Mapping):
            raise InvalidRequest("a race takes a list of commands", "Put the command in one.")
        key = options.pop("idempotency_key", None)
        racers = [_command(command, options) for command in commands]
        request = submit("POST", route("branches", branch, "races"), commands=racers, idempotency_key=key)
        return await self._transport.call(request, Race)
