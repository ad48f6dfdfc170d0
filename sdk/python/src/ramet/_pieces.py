"""Reads a file of a lent folder as pieces, without its holes and its blocks of zeros."""

import errno
import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import BinaryIO

from ramet._entries import changed, type_of

MAX_PIECE_BYTES = 256 << 10
# A piece starts with its offset in the file.
OFFSET_BYTES = 8
# This is the size of the smallest hole.
_BLOCK_BYTES = 4096
_ZERO_BLOCK = bytes(_BLOCK_BYTES)
# Neither a link nor a pipe that has just taken a file's place may be opened as that file.
_READ_FLAGS = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


@contextmanager
def open_file(local: bytes) -> Iterator[tuple[BinaryIO, int]]:
    """Gives a regular file, open for reading, and its size."""
    info = os.lstat(local)
    if type_of(info) != "file":
        raise OSError("not a regular file")
    with open(local, "rb", opener=lambda path, flags: os.open(path, flags | _READ_FLAGS)) as file:
        yield file, info.st_size


def read_pieces(local: bytes) -> Generator[bytes, None, int]:
    """Gives a file's pieces up to the size that it had at the start, so that a growing file ends. Returns that size."""
    with open_file(local) as (file, size):
        offset = _skip_hole(file, 0, size)
        while offset < size:
            length = min(MAX_PIECE_BYTES, size - offset)
            data = file.read(length)
            if len(data) < length:
                raise changed()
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
            yield (offset + start).to_bytes(OFFSET_BYTES, "big") + data[start:end]
        start = end + _BLOCK_BYTES
