"""What calls take. The keywords are the fields of api/openapi.yaml, and None leaves one out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Protocol

from typing_extensions import TypedDict  # the only one that pydantic reads before Python 3.12

from ramet.models import BranchInfo, Commit, Egress, Point, Result, Shape, Tag


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


BranchRef = BranchInfo | str
Ref = BranchInfo | Commit | Result | Tag | str
GuestPath = str | bytes | PathLike[str]
Content = str | bytes | bytearray | memoryview | Readable
Command = str | Sequence[str]  # a shell line, or a program with its arguments
Metadata = Mapping[str, str]
Pixel = Sequence[int] | Mapping[str, int] | Point  # (x, y), or {"x": x, "y": y}


@dataclass(frozen=True)
class At:
    """Stands for a branch in the calls that read files, which then read the commit that `ref` names."""

    ref: Ref


class ShapeOptions(TypedDict, total=False):
    vcpu: int
    memory_bytes: int
    disk_bytes: int
    max_vcpu: int
    max_memory_bytes: int
    init: bool
    nested: bool
    dedicated: bool
    gpu: bool


class EgressOptions(TypedDict, total=False):
    mode: str
    allow: Sequence[str]
    deny: Sequence[str]


class RegistryAuth(TypedDict, total=False):
    username: str
    password: str
    identity_token: str
    registry_token: str


class TerminalSize(TypedDict):
    rows: int
    cols: int


class Change(TypedDict, total=False):
    """Every change takes a key, with which a program that starts again can repeat it."""

    idempotency_key: str | None


class Policies(Change, total=False):
    network: EgressOptions | Egress | None
    idle_ms: int | None
    expire_ms: int | None
    keep_last: int | None
    keep_ms: int | None


class BranchOptions(Policies, total=False):
    name: str | None
    env: Mapping[str, str] | None
    labels: Mapping[str, str] | None
    region: str | None


class SpawnOptions(BranchOptions, total=False):
    image: str | None
    registry_auth: RegistryAuth | None
    shape: ShapeOptions | Shape | None


class ForkOptions(BranchOptions, total=False):
    cold: bool | None
    allow_data_loss: bool | None
    no_gpu: bool | None
    shape: ShapeOptions | Shape | None


class ResizeOptions(Change, total=False):
    vcpu: int | None
    memory_bytes: int | None
    disk_bytes: int | None


class _Process(TypedDict, total=False):
    cwd: str | None
    env: Mapping[str, str] | None
    user: str | None
    timeout_ms: int | None


class _Recorded(_Process, total=False):
    metadata: Metadata | None
    trace: bool | None


class CheckOptions(Change, _Process, total=False):
    allow_network: bool | None


class TrialOptions(Change, _Recorded, total=False):
    pass


class DryRunOptions(TrialOptions, total=False):
    allow_network: bool | None


class Racer(_Recorded):
    """A command of a race, with options that replace those of the race."""

    command: Command


class RunOptions(TrialOptions, total=False):
    rollback_on_failure: bool | None


class ExecOptions(RunOptions, total=False):
    stdin: bool | None
    terminal: TerminalSize | None


class DesktopOptions(Change, total=False):
    wait_ms: int | None
    metadata: Metadata | None


class DragOptions(DesktopOptions, total=False):
    button: str | None
    hold: str | None


class ClickOptions(DragOptions, total=False):
    clicks: int | None


class ScrollOptions(DesktopOptions, total=False):
    at: Pixel | None
    dx: int | None
    dy: int | None
    hold: str | None


class ActOptions(ClickOptions, ScrollOptions, total=False):
    to: Pixel | None
    text: str | None
    keys: str | None


class OrgEgress(Change, EgressOptions, total=False):
    pass


class OrgSettings(Change, total=False):
    vcpu: int | None
    memory_bytes: int | None
    stored_bytes: int | None
    requests_per_second: int | None
    trusted: bool | None
    reach: Sequence[str] | None
    keep_ended_ms: int | None
