"""Packs a local folder as a tar file. Everything here blocks, so the asynchronous client calls it in a thread."""

import io
import os
import tarfile
from collections.abc import Iterator

from ramet.errors import FileFailed


def pack_folder(folder: str, piece_bytes: int) -> Iterator[bytes]:
    """Gives a tar file of a folder's content in pieces, and leaves out sockets.

    The same files always give the same bytes, as the repeat of an upload must have.
    """
    piece = bytearray()
    try:
        for part in _parts(folder, piece_bytes):
            piece += part
            if len(piece) >= piece_bytes:
                yield bytes(piece)
                piece.clear()
    except OSError as error:
        raise FileFailed(str(error), "Check the local path, and its permissions.") from None
    # Two empty blocks end a tar file.
    yield bytes(piece) + bytes(2 * tarfile.BLOCKSIZE)


def _parts(folder: str, piece_bytes: int) -> Iterator[bytes]:
    # TarFile.add cannot pause within a file, so this TarFile only describes files and finds their hard links.
    with tarfile.open(fileobj=io.BytesIO(), mode="w") as describer:
        names = ["."]
        while names:
            name = names.pop()
            path = os.path.join(folder, name)
            entry: tarfile.TarInfo | None = describer.gettarinfo(path, name)
            if entry is None:
                continue
            yield entry.tobuf(tarfile.PAX_FORMAT)
            if entry.isdir():
                names += sorted((os.path.join(name, child) for child in os.listdir(path)), reverse=True)
            elif entry.isreg():
                yield from _content(path, entry.size, piece_bytes)


def _content(path: str, size: int, piece_bytes: int) -> Iterator[bytes]:
    """Gives exactly the size that a file's header has promised, and pads it to a whole block."""
    with open(path, "rb") as file:
        left = size
        while left:
            data = file.read(min(left, piece_bytes))
            if not data:
                raise OSError(f"{os.path.normpath(path)} became shorter while it was read")
            left -= len(data)
            yield data
    yield bytes(-size % tarfile.BLOCKSIZE)
