"""Lends a folder to the daemon, by answering simple requests about it. docs/reference/lending.md is the protocol.

Everything here blocks, so the asynchronous client calls it in a thread.
"""

import errno
import hashlib
import os
import re
import secrets
import stat
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import BinaryIO

import msgspec

_MAX_PIECE_BYTES = 256 << 10
# A piece starts with its offset in the file.
_OFFSET_BYTES = 8
# This is the size of the smallest hole.
_BLOCK_BYTES = 4096
_ZERO_BLOCK = bytes(_BLOCK_BYTES)
# This leaves out the bits that would let another user run a file as its owner.
_PERMISSIONS = 0o777

_TYPES = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "symlink"}
_REASONS: dict[int | None, str] = {errno.ENOENT: "missing", errno.EEXIST: "changed", errno.ENOTEMPTY: "changed"}

# Windows takes these for a separator, a stream, a device, or another name.
_RESERVED_ON_WINDOWS = re.compile(rb"[\\:]|[. ]$|^(con|conin\$|conout\$|prn|aux|nul|com\d|lpt\d) *(\.|$)", re.I)
# Windows reports a junction as a folder, and sets this bit in its reparse tag.
_NAME_SURROGATE = 0x20000000
# Neither a link nor a pipe that has just taken a file's place may be opened as that file.
_READ_FLAGS = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


class FolderRequest(msgspec.Struct):
    op: str = ""
    path: bytes = b""
    paths: list[bytes] = []
    mode: int = 0
    size: int = 0
    target: bytes = b""
    stamp: str = ""
    digest: str = ""


class FolderEntry(msgspec.Struct, omit_defaults=True):
    name: bytes
    type: str
    mode: int
    size: int
    modified_ns: str
    stamp: str
    age_ms: int
    target: bytes = b""


class FolderAnswer(msgspec.Struct, omit_defaults=True):
    entries: list[FolderEntry] = []
    digest: str = ""
    size: int = 0
    failure: str = ""
    reason: str = ""


@dataclass
class _StagedFile:
    """A file that is being received under a temporary name, beside the path that it is for."""

    path: bytes
    temporary_name: bytes
    file: BinaryIO
    # This is the first failure to add a piece.
    error: Exception | None = None


class Lender:
    """Answers requests about one folder, one at a time.

    Whatever they ask, it does not leave the folder, and follows no symlink in it. Only `close` may be called while
    another call runs.
    """

    def __init__(self, folder: str, *, writable: bool) -> None:
        self._root = os.fsencode(folder)
        self._writable = writable
        self._closed = False
        # The lock is held during a change, and guards the staged file.
        self._changing = threading.Lock()
        self._staged: _StagedFile | None = None

    def serve(self, request: FolderRequest) -> Generator[bytes | FolderAnswer, None, None]:
        """Carries out a request as it is iterated. It gives the pieces of a file that is read, and then the answer."""
        try:
            match request.op:
                case "list":
                    answer = FolderAnswer(entries=self._list(request.path))
                case "summarize":
                    answer = FolderAnswer(digest=self._summarize(request.paths))
                case "digest":
                    answer = FolderAnswer(digest=self._digest(self._locate(request.path)))
                case "read":
                    answer = FolderAnswer(size=(yield from _read(self._locate(request.path))))
                case _:
                    with self._changing:
                        self._change(request)
                    answer = FolderAnswer()
        except OSError as error:
            # The daemon knows the path, and the name of a temporary file would only confuse.
            answer = FolderAnswer(failure=error.strerror or str(error), reason=_REASONS.get(error.errno, ""))
        except (ValueError, OverflowError) as error:
            answer = FolderAnswer(failure=str(error))
        yield answer

    def add_piece(self, piece: bytes) -> None:
        """Writes a binary message to the staged file. A failure shows in the answer to that file's `write`."""
        with self._changing:
            staged = self._staged
            if staged is None or staged.error:
                return
            try:
                staged.file.seek(int.from_bytes(piece[:_OFFSET_BYTES], "big"))
                staged.file.write(memoryview(piece)[_OFFSET_BYTES:])
            except (OSError, ValueError, OverflowError) as error:
                staged.error = error

    def close(self) -> None:
        """Cuts short any long request that another thread still runs, and removes the staged file."""
        self._closed = True
        with self._changing:
            self._drop_staged()

    def _check_open(self) -> None:
        if self._closed:
            raise OSError("the call has ended")

    def _locate_folder(self, names: list[bytes]) -> bytes:
        """Returns the local path of the folder that the names lead to, each of which must be a real folder."""
        local = self._root
        for name in names:
            local = os.path.join(local, name)
            if _type_of(os.lstat(local)) != "folder":
                raise OSError("not a directory")
        return local

    def _locate(self, path: bytes) -> bytes:
        """Returns the local path of an entry inside the folder. The entry itself may be missing, or a symlink."""
        names = _split(path)
        if not names:
            raise OSError("is a directory")
        return os.path.join(self._locate_folder(names[:-1]), names[-1])

    # These operations only read.

    def _list(self, path: bytes) -> list[FolderEntry]:
        folder = self._locate_folder(_split(path))
        now_ns = time.time_ns()
        entries = []
        for name in os.listdir(folder):
            with suppress(FileNotFoundError):
                entries.append(_describe(folder, name, now_ns))
        return entries

    def _summarize(self, paths: list[bytes]) -> str:
        summary = hashlib.sha256()
        for path in paths:
            self._check_open()
            state: object
            try:
                state = sorted((entry.name, entry.mode, entry.stamp) for entry in self._list(path))
            except (OSError, ValueError) as error:
                state = str(error)
            summary.update(msgspec.json.encode([path, state]))
        return summary.hexdigest()

    def _digest(self, local: bytes) -> str:
        digest = hashlib.sha256()
        with _open_file(local) as (file, size):
            for offset in range(0, size, _MAX_PIECE_BYTES):
                self._check_open()
                digest.update(file.read(min(_MAX_PIECE_BYTES, size - offset)))
        return digest.hexdigest()

    # These operations make a change. Each takes effect whole or not at all.

    def _change(self, request: FolderRequest) -> None:
        self._check_open()
        if not self._writable:
            raise OSError("the folder is lent only for reading")
        match request.op:
            case "stage":
                self._stage(request.path)
            case "write":
                try:
                    self._write(request)
                finally:
                    self._drop_staged()
            case "mkdir" if not request.path:
                os.makedirs(self._root, exist_ok=True)
            case "mkdir":
                local = self._locate_unchanged(request)
                os.mkdir(local, request.mode & _PERMISSIONS)
                # The umask may have taken bits away.
                _chmod(local, request.mode)
            case "symlink":
                _symlink(self._locate_unchanged(request), request.target)
            case "chmod":
                _chmod(self._locate_unchanged(request), request.mode)
            case "remove":
                _remove(self._locate_unchanged(request))
            case _:
                raise OSError(f"there is no operation {request.op!r}")

    def _locate_unchanged(self, request: FolderRequest) -> bytes:
        """Returns the local path of a change's entry, if the change's condition holds."""
        local = self._locate(request.path)
        try:
            if request.digest and self._digest(local) != request.digest:
                raise _changed()
        except OSError:
            raise _changed() from None
        # The stamp comes last, which leaves the least time for a change that nothing sees.
        try:
            stamp = _stamp_of(os.lstat(local))
        except FileNotFoundError:
            stamp = ""
        if stamp != request.stamp:
            raise _changed()
        return local

    def _stage(self, path: bytes) -> None:
        self._drop_staged()
        name = _temporary_name()
        temporary = _beside(self._locate(path), name)
        file = open(temporary, "xb", opener=lambda local, flags: os.open(local, flags, 0o600))  # noqa: SIM115
        self._staged = _StagedFile(path, name, file)

    def _write(self, request: FolderRequest) -> None:
        staged = self._staged
        if staged is None or staged.path != request.path:
            raise OSError("no file is staged for this path")
        if staged.error:
            raise staged.error
        staged.file.truncate(request.size)
        # Windows has no fchmod before Python 3.13.
        if hasattr(os, "fchmod"):
            os.fchmod(staged.file.fileno(), request.mode & _PERMISSIONS)
        staged.file.close()
        local = self._locate_unchanged(request)
        os.replace(_beside(local, staged.temporary_name), local)
        self._staged = None

    def _drop_staged(self) -> None:
        staged = self._staged
        if staged is None:
            return
        self._staged = None
        # Nothing can be done about a failure here. A later sync removes a temporary file that is left.
        with suppress(OSError):
            staged.file.close()
        with suppress(OSError):
            os.unlink(_beside(self._locate(staged.path), staged.temporary_name))


def _changed() -> OSError:
    return OSError(errno.EEXIST, "it changed meanwhile")


def _split(path: bytes) -> list[bytes]:
    """Returns the names in a path, none of which leads out of the folder that holds it."""
    names = path.split(b"/") if path else []
    for name in names:
        if name in (b"", b".", b"..") or b"\0" in name or (os.name == "nt" and _RESERVED_ON_WINDOWS.search(name)):
            raise OSError(f"{path!r} is not a path inside the folder")
    return names


def _type_of(info: os.stat_result) -> str:
    if getattr(info, "st_reparse_tag", 0) & _NAME_SURROGATE:
        return "symlink"
    return _TYPES.get(stat.S_IFMT(info.st_mode), "other")


def _stamp_of(info: os.stat_result) -> str:
    if _type_of(info) == "folder":
        return "folder"
    return f"{info.st_ino:x}:{info.st_size:x}:{info.st_mtime_ns:x}:{info.st_ctime_ns:x}"


def _describe(folder: bytes, name: bytes, now_ns: int) -> FolderEntry:
    local = os.path.join(folder, name)
    info = os.lstat(local)
    kind = _type_of(info)
    return FolderEntry(
        name=name,
        type=kind,
        mode=stat.S_IMODE(info.st_mode),
        size=info.st_size,
        modified_ns=str(info.st_mtime_ns),
        stamp=_stamp_of(info),
        age_ms=(now_ns - info.st_ctime_ns) // 1_000_000,
        target=os.readlink(local) if kind == "symlink" else b"",
    )


@contextmanager
def _open_file(local: bytes) -> Iterator[tuple[BinaryIO, int]]:
    """Gives a regular file, open for reading, and its size."""
    info = os.lstat(local)
    if _type_of(info) != "file":
        raise OSError("not a regular file")
    with open(local, "rb", opener=lambda path, flags: os.open(path, flags | _READ_FLAGS)) as file:
        yield file, info.st_size


def _read(local: bytes) -> Generator[bytes, None, int]:
    """Gives a file's pieces up to the size that it had at the start, so that a growing file ends. Returns that size."""
    with _open_file(local) as (file, size):
        offset = _skip_hole(file, 0, size)
        while offset < size:
            length = min(_MAX_PIECE_BYTES, size - offset)
            data = file.read(length)
            if len(data) < length:
                raise _changed()
            yield from _without_zeros(offset, data)
            offset = _skip_hole(file, offset + length, size)
    return size


def _skip_hole(file: BinaryIO, offset: int, size: int) -> int:
    """Moves a file from an offset to its next data, and returns that place, or `size` if only a hole is left."""
    try:
        return file.seek(offset, getattr(os, "SEEK_DATA", os.SEEK_SET))
    except OSError as error:
        # A file system that cannot find holes is read in full.
        return size if error.errno == errno.ENXIO else file.seek(offset)


def _without_zeros(offset: int, data: bytes) -> Iterator[bytes]:
    """Gives the parts of the data that lie between its blocks of zeros, as pieces."""
    zeros = [at for at in range(0, len(data), _BLOCK_BYTES) if _ZERO_BLOCK.startswith(data[at : at + _BLOCK_BYTES])]
    start = 0
    for end in [*zeros, len(data)]:
        if start < end:
            yield (offset + start).to_bytes(_OFFSET_BYTES, "big") + data[start:end]
        start = end + _BLOCK_BYTES


def _temporary_name() -> bytes:
    return b".ramet-sync-" + secrets.token_hex(8).encode()


def _beside(local: bytes, name: bytes) -> bytes:
    return os.path.join(os.path.dirname(local), name)


def _symlink(local: bytes, target: bytes) -> None:
    temporary = _beside(local, _temporary_name())
    os.symlink(target, temporary)
    try:
        os.replace(temporary, local)
    except OSError:
        os.unlink(temporary)
        raise


def _chmod(local: bytes, mode: int) -> None:
    if _type_of(os.lstat(local)) == "symlink":
        raise _changed()
    os.chmod(local, mode & _PERMISSIONS)


def _remove(local: bytes) -> None:
    if _type_of(os.lstat(local)) == "folder":
        os.rmdir(local)
    else:
        os.unlink(local)
