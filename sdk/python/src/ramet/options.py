"""What calls take. The keywords are the fields of api/openapi.yaml, and None leaves one out."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Protocol, TypedDict

from ramet.models import BranchInfo, Commit, Egress, Result, Shape, Tag


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


BranchRef = BranchInfo | str
Ref = BranchInfo | Commit | Result | Tag | str
GuestPath = str | bytes | PathLike[str]
Content = str | bytes | bytearray | memoryview | Readable


class ShapeOptions(TypedDict, total=False):
    vcpu: int
    memory_bytes: int
    disk_bytes: int
    max_vcpu: int
    max_memory_bytes: int
    init: bool
    nested: bool
    dedicated: bool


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


class SpawnOptions(BranchOptions, total=False):
    image: str | None
    registry_auth: RegistryAuth | None
    shape: ShapeOptions | Shape | None


class ForkOptions(BranchOptions, total=False):
    cold: bool | None
    allow_data_loss: bool | None
    shape: ShapeOptions | Shape | None


class ResizeOptions(Change, total=False):
    vcpu: int | None
    memory_bytes: int | None
    disk_bytes: int | None


class RunOptions(Change, total=False):
    cwd: str | None
    env: Mapping[str, str] | None
    user: str | None
    timeout_ms: int | None


class ExecOptions(RunOptions, total=False):
    stdin: bool | None
    terminal: TerminalSize | None


class OrgEgress(Change, EgressOptions, total=False):
    pass


class OrgSettings(Change, total=False):
    vcpu: int | None
    memory_bytes: int | None
    stored_bytes: int | None
    requests_per_second: int | None
    trusted: bool | None
    reach: Sequence[str] | None
