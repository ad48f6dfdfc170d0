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
