"""Finds and names a folder on this computer."""

import hashlib
import os
import socket
import stat
from pathlib import Path

from ramet._endpoint import LocalPath
from ramet.errors import FileFailed, InvalidRequest, NotFound


def find_folder(folder: LocalPath, may_be_missing: bool = False) -> str:
    """Returns a folder's absolute path, without symlinks."""
    path = os.fspath(folder)
    try:
        if not stat.S_ISDIR(os.stat(path).st_mode):
            raise InvalidRequest(f"{path} is not a folder", "Give the folder that holds it.")
    except FileNotFoundError:
        if not (may_be_missing and path):
            raise NotFound(f"there is no folder {path!r} on this computer", "Check the path.") from None
    except OSError as error:
        raise FileFailed(str(error), "Check the path.") from None
    return os.path.realpath(path)


def default_folder_id(real_path: str) -> str:
    """Names a folder in the same way as every other SDK, so that they share the record of its syncs."""
    try:
        machine_id = Path("/etc/machine-id").read_bytes().strip()
    except OSError:
        machine_id = b""
    parts = [os.fsencode(socket.gethostname()), machine_id, os.fsencode(real_path)]
    return hashlib.sha256(b"\0".join(parts)).hexdigest()


def outer_ignores(real_path: str) -> list[dict[str, str]]:
    """Returns the ignore files that git applies to a folder from outside it, the weakest first."""
    folder = Path(real_path)
    top = next((above for above in [folder, *folder.parents] if os.path.lexists(above / ".git")), None)
    if top is None:
        return []
    candidates = [(top, top / ".git/info/exclude")]
    candidates += [(above, above / ".gitignore") for above in reversed(folder.parents) if above.is_relative_to(top)]
    try:
        return [
            {
                "path": _as_text(os.fsencode("/".join(folder.relative_to(above).parts))),
                "text": _as_text(file.read_bytes()),
            }
            for above, file in candidates
            # Git follows no symlink to a .gitignore.
            if file.is_file() and not file.is_symlink()
        ]
    except OSError as error:
        raise FileFailed(str(error), "A sync must read it to know what to leave out.") from None


def _as_text(raw: bytes) -> str:
    return raw.decode(errors="replace")
