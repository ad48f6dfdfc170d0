"""Checks the names in a lent folder, and describes what they stand for."""

import errno
import os
import re
import stat

import msgspec

_TYPES = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "symlink"}

# Windows takes these for a separator, a stream, a device, or another name.
_RESERVED_ON_WINDOWS = re.compile(rb"[\\:]|[. ]$|^(con|conin\$|conout\$|prn|aux|nul|com\d|lpt\d) *(\.|$)", re.I)
# Windows reports a junction as a folder, and sets this bit in its reparse tag.
_NAME_SURROGATE = 0x20000000


class FolderEntry(msgspec.Struct, omit_defaults=True):
    name: bytes
    type: str
    mode: int
    size: int
    modified_ns: str
    stamp: str
    age_ms: int
    target: bytes = b""


def changed() -> OSError:
    """Returns the failure for an entry that is no longer as a request expects."""
    return OSError(errno.EEXIST, "it changed meanwhile")


def split_path(path: bytes) -> list[bytes]:
    """Returns the names in a path, none of which leads out of the folder that holds it."""
    names = path.split(b"/") if path else []
    for name in names:
        if name in (b"", b".", b"..") or b"\0" in name or (os.name == "nt" and _RESERVED_ON_WINDOWS.search(name)):
            raise OSError(f"{path!r} is not a path inside the folder")
    return names


def type_of(info: os.stat_result) -> str:
    if getattr(info, "st_reparse_tag", 0) & _NAME_SURROGATE:
        return "symlink"
    return _TYPES.get(stat.S_IFMT(info.st_mode), "other")


def stamp_of(info: os.stat_result) -> str:
    if type_of(info) == "folder":
        return "folder"
    return f"{info.st_ino:x}:{info.st_size:x}:{info.st_mtime_ns:x}:{info.st_ctime_ns:x}"


def describe(folder: bytes, name: bytes, now_ns: int) -> FolderEntry:
    local = os.path.join(folder, name)
    info = os.lstat(local)
    kind = type_of(info)
    return FolderEntry(
        name=name,
        type=kind,
        mode=stat.S_IMODE(info.st_mode),
        size=info.st_size,
        modified_ns=str(info.st_mtime_ns),
        stamp=stamp_of(info),
        age_ms=(now_ns - info.st_ctime_ns) // 1_000_000,
        target=os.readlink(local) if kind == "symlink" else b"",
    )
