"""The daemon's replies, whose fields api/openapi.yaml explains.

States, kinds and types are plain strings, since a newer daemon may have more of them.
"""

from datetime import datetime

from msgspec import Struct, field

from ramet.errors import RametError, from_code


class Failure(Struct, frozen=True, kw_only=True):
    """An error that a reply holds."""

    code: str
    message: str
    hint: str = ""

    def exception(self) -> RametError:
        return from_code(self.code, self.message, self.hint)


class Shape(Struct, frozen=True, kw_only=True):
    vcpu: int = 0
    memory_bytes: int = 0
    disk_bytes: int = 0
    max_vcpu: int = 0
    max_memory_bytes: int = 0
    init: bool = False
    nested: bool = False
    dedicated: bool = False
    gpu: bool = False


class Egress(Struct, frozen=True, kw_only=True):
    mode: str = ""
    allow: list[str] = []
    deny: list[str] = []


class Refusal(Struct, frozen=True, kw_only=True):
    target: str
    reason: str
    time: datetime


class Connection(Struct, frozen=True, kw_only=True):
    """All those of one command to one place."""

    protocol: str
    name: str = ""
    address: str = ""
    allowed: bool
    reason: str = ""
    count: int
    sent_bytes: int
    received_bytes: int


class Port(Struct, frozen=True, kw_only=True):
    port: int
    address: str


class BranchInfo(Struct, frozen=True, kw_only=True):
    """A branch, as it was when the daemon answered."""

    id: str
    sandbox_id: str = field(name="sandbox")
    name: str
    state: str
    reason: str = ""
    head: str
    base: str
    image: str
    shape: Shape
    env: dict[str, str]
    labels: dict[str, str]
    network: Egress
    ports: list[Port]
    idle_ms: int = 0
    expires_at: datetime | None = None
    keep_last: int = 0
    keep_ms: int = 0
    throwaway: bool = False
    region: str = ""
    host: str = ""
    active_seconds: float
    created_at: datetime

    def __hash__(self) -> int:
        return hash(self.id)


class _Command(Struct, frozen=True, kw_only=True):
    command: str
    argv: list[str] = []
    cwd: str = ""
    user: str = ""
    exit_code: int | None
    signal: str = ""
    timed_out: bool
    out_of_memory: bool
    duration_ms: float


class Exec(_Command, frozen=True, kw_only=True):
    """One run of a command on one branch."""

    id: str
    branch: str
    state: str
    stdin: bool
    terminal: bool
    commit_id: str = ""
    rolled_back: bool = False
    error: Failure | None = None
    refused: list[Refusal] = []
    started_at: datetime
    ended_at: datetime | None = None


class Result(Exec, frozen=True, kw_only=True):
    """A command that ended, with all that it printed. As a ref, it stands for its commit."""

    exit_code: int
    stdout_bytes: bytes
    stderr_bytes: bytes

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")


class Fingerprint(Struct, frozen=True, kw_only=True):
    vmm: str
    version: str
    accelerator: str
    machine: str
    layout: int
    cpu: str
    host_kernel: str
    protocol: int


class Point(Struct, frozen=True, kw_only=True):
    """A pixel, counted from the top left corner of the screen."""

    x: int
    y: int


class DesktopStep(Struct, frozen=True, kw_only=True):
    """An action on a desktop, and the size of the screenshot after it."""

    action: str
    at: Point | None = None
    to: Point | None = None
    button: str = ""
    clicks: int = 0
    dx: int = 0
    dy: int = 0
    text: str = ""
    keys: str = ""
    hold: str = ""
    width: int
    height: int


class Commit(_Command, frozen=True, kw_only=True):
    """An immutable machine state. Only one of kind exec has a command and its outcome."""

    id: str
    parent: str | None
    branch: str
    kind: str
    depth: int
    message: str = ""
    exec_id: str = ""
    connections: list[Connection] = []
    traced: bool = False
    rolled_back: bool = False
    undoes: int = 0
    desktop: DesktopStep | None = None
    disk_only: bool = False
    metadata: dict[str, str] = {}
    tags: list[str]
    expired: bool = False
    uploaded: bool | None = None  # None outside a fleet
    output_seq: int
    stored_bytes: int
    pause_ms: float
    shape: Shape
    fingerprint: Fingerprint
    started_at: datetime | None = None  # of its command
    created_at: datetime


class Resolved(Struct, frozen=True, kw_only=True):
    commit: Commit
    branch: BranchInfo | None = None


class Graph(Struct, frozen=True, kw_only=True):
    commits: list[Commit]
    branches: list[BranchInfo]


class Tag(Struct, frozen=True, kw_only=True):
    name: str
    commit: str
    created_at: datetime


class Frame(Struct, frozen=True, kw_only=True):
    """A piece of output, which may end inside a UTF-8 character."""

    seq: int
    exec_id: str = ""
    stream: str
    data: bytes
    time: datetime


class OutputPage(Struct, frozen=True, kw_only=True):
    items: list[Frame]
    next_seq: int
    head_seq: int


class StreamLine(Struct, frozen=True, kw_only=True):
    frame: Frame | None = None
    end: bool = False
    exec: Exec | None = None
    error: Failure | None = None
    notice: str = ""


class Event(Struct, frozen=True, kw_only=True):
    seq: int
    type: str
    time: datetime
    org: str
    branch: str
    name: str = ""
    state: str
    previous: str = ""
    reason: str = ""
    commit_id: str
    kind: str = ""
    output_seq: int = 0
    exec_id: str = ""
    exit_code: int | None = None


class EventPage(Struct, frozen=True, kw_only=True):
    items: list[Event]
    next_seq: int
    head_seq: int


class Notice(Struct, frozen=True, kw_only=True):
    """What a watcher gives. One with `end` or `error` is its subscription's last."""

    subscription: str = ""
    branch: str = ""
    frame: Frame | None = None
    event: Event | None = None
    end: bool = False
    error: Failure | None = None


class File(Struct, frozen=True, kw_only=True):
    """A name in a guest. `name_bytes` and `target_bytes` are set where the text is not UTF-8."""

    name: str
    name_bytes: bytes | None = None
    type: str
    size: int
    mode: int
    uid: int
    gid: int
    target: str = ""
    target_bytes: bytes | None = None
    modified_at: datetime


class FileChange(Struct, frozen=True, kw_only=True):
    """One path that differs between two commits. `path_bytes` is set if it is not UTF-8."""

    path: str
    path_bytes: bytes | None = None
    change: str
    before: File | None = None
    after: File | None = None
    patch: str = ""
    omitted: str = ""


class Process(Struct, frozen=True, kw_only=True):
    pid: int
    uid: int
    command: str


class Diff(Struct, frozen=True, kw_only=True):
    """The files and processes that differ between two commits."""

    from_: str = field(name="from")
    to: str
    files: list[FileChange]
    started: list[Process]
    ended: list[Process]
    truncated: bool = False
    warnings: list[str] = []


class BlameEntry(FileChange, frozen=True, kw_only=True):
    commit: Commit


class Blame(Struct, frozen=True, kw_only=True):
    path: str
    items: list[BlameEntry]
    warnings: list[str] = []


class Program(Struct, frozen=True, kw_only=True):
    at_ms: float
    pid: int
    path: str
    argv: list[str]


class SystemCall(Struct, frozen=True, kw_only=True):
    at_ms: float
    pid: int
    name: str
    args: list[str]
    result: int | None
    error: str = ""


class Trace(Struct, frozen=True, kw_only=True):
    programs: list[Program]
    calls: list[SystemCall]
    truncated: bool = False


class _Printed(Struct, frozen=True, kw_only=True):
    stdout: str
    stderr: str
    truncated: bool = False


class DryRun(_Printed, frozen=True, kw_only=True):
    """What a command would do. `commit` has its outcome, and is no part of the branch."""

    commit: Commit
    diff: Diff


class Trial(_Printed, frozen=True, kw_only=True):
    """One command of a race. It has a `commit`, with its outcome, or an `error`."""

    commit: Commit | None = None
    cancelled: bool = False
    error: Failure | None = None


class Race(Struct, frozen=True, kw_only=True):
    """`winner` is an index of `trials`, which may be 0, or None if no command succeeded."""

    winner: int | None
    trials: list[Trial]


class Probe(_Printed, frozen=True, kw_only=True):
    """One run of a check, at `commit`."""

    commit: Commit
    exit_code: int | None
    signal: str = ""
    timed_out: bool
    out_of_memory: bool
    duration_ms: float
    score: float


class Bisection(Struct, frozen=True, kw_only=True):
    """`verdict` is "found", "passes" (at the last commit) or "no_pass". Only "found" has a `first_bad`."""

    verdict: str
    first_bad: Commit | None
    last_good: Commit | None
    probes: list[Probe]
    good_probe: Probe | None = None
    warnings: list[str] = []


class Image(Struct, frozen=True, kw_only=True):
    name: str
    id: str
    bytes: int
    env: list[str]
    work_dir: str
    user: str
    created_at: datetime


class Secret(Struct, frozen=True, kw_only=True):
    name: str
    hosts: list[str]
    placeholder: str


class SSHKey(Struct, frozen=True, kw_only=True):
    fingerprint: str
    key: str


class SSHKeys(Struct, frozen=True, kw_only=True):
    host_key: str
    items: list[SSHKey]


class Usage(Struct, frozen=True, kw_only=True):
    active_seconds: float
    vcpu_hours: float
    gib_hours: float


class UsageLine(Usage, frozen=True, kw_only=True):
    key: str
    name: str = ""


class UsageReport(Struct, frozen=True, kw_only=True):
    org: str
    total: Usage
    items: list[UsageLine]


class _Credential(Struct, frozen=True, kw_only=True):
    id: str
    secret: str = ""
    created_at: datetime

    def __repr__(self) -> str:
        shown = (f"{name}={getattr(self, name)!r}" for name in self.__struct_fields__ if name != "secret")
        return f"{type(self).__name__}({', '.join(shown)})"


class Webhook(_Credential, frozen=True, kw_only=True):
    url: str
    events: list[str]


class Attempt(Struct, frozen=True, kw_only=True):
    time: datetime
    status: int = 0
    error: str = ""
    duration_ms: float


class Delivery(Struct, frozen=True, kw_only=True):
    id: str
    webhook: str
    state: str
    event: Event
    attempts: list[Attempt]
    next_at: datetime | None = None


class DeliveryPage(Struct, frozen=True, kw_only=True):
    items: list[Delivery]
    next: str = ""


class Resources(Struct, frozen=True, kw_only=True):
    vcpu: int
    memory_bytes: int
    stored_bytes: int


class Quotas(Resources, frozen=True, kw_only=True):
    requests_per_second: int


class Org(Struct, frozen=True, kw_only=True):
    id: str
    quotas: Quotas
    used: Resources
    trusted: bool
    reach: list[str]
    keep_ended_ms: int = 0
    created_at: datetime


class Key(_Credential, frozen=True, kw_only=True):
    org: str
    name: str
    access: str


class Task(Struct, frozen=True, kw_only=True):
    step: str
    done: int
    total: int


class Host(Struct, frozen=True, kw_only=True):
    """One daemon of a fleet."""

    id: str
    region: str = ""
    address: str
    version: str
    draining: bool
    machines: int
    load: float
    fingerprints: list[Fingerprint]
    joined_at: datetime


class StoreTraffic(Struct, frozen=True, kw_only=True):
    """A host's requests for objects in S3, since it joined."""

    reads: int
    read_bytes: int
    writes: int
    written_bytes: int


class Status(Struct, frozen=True, kw_only=True):
    pid: int = 0
    version: str
    home: str = ""
    org: str
    url: str = ""
    ssh: str = ""
    host: str = ""
    region: str = ""
    store: StoreTraffic | None = None
    driver: str
    driver_reason: str
    vmm_version: str
    accelerator: str
    notices: list[str]
    machines: int
    task: Task | None = None
    started_at: datetime


class Collected(Struct, frozen=True, kw_only=True):
    commits: int
    branches: int
    expired: int
    freed_bytes: int


class BranchStorage(Struct, frozen=True, kw_only=True):
    branch: str
    exclusive_bytes: int


class Storage(Struct, frozen=True, kw_only=True):
    stored_bytes: int
    items: list[BranchStorage]


class Damage(Struct, frozen=True, kw_only=True):
    """One fault, and what cannot be read because of it."""

    detail: str
    commits: list[str]
    images: list[str]


class Inspection(Struct, frozen=True, kw_only=True):
    """What a check found. `damage` is empty if all is whole."""

    commits: int
    read_bytes: int
    damage: list[Damage]


class Rotation(Struct, frozen=True, kw_only=True):
    key_file: str
    older_keys: int
