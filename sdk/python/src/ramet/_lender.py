"""Lends a folder to the daemon, by answering simple requests about it. docs/reference/lending.md is the protocol.

Everything here blocks, so the asynchronous client calls it in a thread.
"""

import errno
import hashlib
import os
import secrets
import threading
import time
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

import msgspec

from ramet._entries import FolderEntry, changed, describe, split_path, stamp_of, type_of
from ramet._pieces import MAX_PIECE_BYTES, OFFSET_BYTES, open_file, read_pieces

# This leaves out the bits that would let another user run a file as its owner.
_PERMISSIONS = 0o777

_REASONS: dict[int | None, str] = {errno.ENOENT: "missing", errno.EEXIST: "changed", errno.ENOTEMPTY: "changed"}


class FolderRequest(msgspec.Struct):
    op: str = ""
    path: bytes = b""
    paths: list[bytes] = []
    mode: int = 0
    size: int = 0
    target: bytes = b""
    stamp: str = ""
    digest: str = ""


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
                    answer = FolderAnswer(size=(yield from read_pieces(self._locate(request.path))))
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
                staged.file.seek(int.from_bytes(piece[:OFFSET_BYTES], "big"))
                staged.file.write(memoryview(piece)[OFFSET_BYTES:])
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
            if type_of(os.lstat(local)) != "folder":
                raise OSError("not a directory")
        return local

    def _locate(self, path: bytes) -> bytes:
        """Returns the local path of an entry inside the folder. The entry itself may be missing, or a symlink."""
        names = split_path(path)
        if not names:
            raise OSError("is a directory")
        return os.path.join(self._locate_folder(names[:-1]), names[-1])

    # These operations only read.

    def _list(self, path: bytes) -> list[FolderEntry]:
        folder = self._locate_folder(split_path(path))
        now_ns = time.time_ns()
        entries = []
        for name in os.listdir(folder):
            with suppress(FileNotFoundError):
                entries.append(describe(folder, name, now_ns))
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
        with open_file(local) as (file, size):
            for offset in range(0, size, MAX_PIECE_BYTES):
                self._check_open()
                digest.update(file.read(min(MAX_PIECE_BYTES, size - offset)))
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
                raise changed()
        except OSError:
            raise changed() from None
        # The stamp comes last, which leaves the least time for a change that nothing sees.
        try:
            stamp = stamp_of(os.lstat(local))
        except FileNotFoundError:
            stamp = ""
        if stamp != request.stamp:
            raise changed()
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
    if type_of(os.lstat(local)) == "symlink":
        raise changed()
    os.chmod(local, mode & _PERMISSIONS)


def _remove(local: bytes) -> None:
    if type_of(os.lstat(local)) == "folder":
        os.rmdir(local)
    else:
        os.unlink(local)
