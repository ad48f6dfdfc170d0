"""Describes an HTTP call, apart from how it is sent."""

import io
import json
import os
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO, Generic, TypeVar, cast
from urllib.parse import quote, urlencode

import msgspec

from ramet import models
from ramet._tar import pack_folder
from ramet.errors import InvalidRequest
from ramet.options import At, Command, Content, Metadata

T = TypeVar("T")

_UPLOAD_CHUNK = 256 << 10


class Items(msgspec.Struct, Generic[T]):
    """The reply of a call that lists."""

    items: list[T]


def id_of(thing: Any) -> str:
    """Returns the id or name by which the API knows an object that a call returned."""
    match thing:
        case str() | int():
            return str(thing)
        case models.Result():
            return thing.commit_id
        case models.Tag() | models.Image() | models.Volume() | models.VolumeMount() | models.Secret():
            return thing.name
        case models.SSHKey():
            return thing.fingerprint
        case At():
            raise InvalidRequest("At is only for reading files", "Give the ref itself, or fork it to change its files.")
        case object(id=str()):
            return str(thing.id)
    raise InvalidRequest(f"a {type(thing).__name__} has no id", "Give an id, a name, or what a call returned.")


def start_of(ref: object) -> str:
    """Like id_of, for a call that passes on settings. A commit keeps the branch by way of which it was found."""
    if isinstance(ref, models.Commit) and ref.via:
        return f"{ref.via}@{{{ref.id}}}"
    return id_of(ref)


def _nonempty_id(thing: object) -> str:
    name = id_of(thing)
    if not name:
        raise InvalidRequest("an id or a name is empty", "Check the call that should have given it.")
    return name


def optional_id(thing: object) -> str | None:
    """Returns None for None. It refuses an empty id, which the daemon would take for an option left out."""
    return None if thing is None else _nonempty_id(thing)


def route(*segments: object) -> str:
    """Returns the path under /v1 with the given segments, each of which may be any text or an object with an id."""
    names = [_nonempty_id(segment) for segment in segments]
    # Dots are escaped so that "." and ".." stay names.
    return "/v1/" + "/".join(quote(name, safe="", errors="surrogateescape").replace(".", "%2E") for name in names)


def label_filter(labels: Mapping[str, str] | None) -> list[str]:
    return [f"{name}={value}" for name, value in (labels or {}).items()]


def metadata_pairs(metadata: Metadata | None) -> list[str]:
    for key in metadata or {}:
        # The daemon splits a pair at its first "=".
        if "=" in key:
            raise InvalidRequest(f"{key!r} cannot be a key of metadata", "Use one without =.")
    return label_filter(metadata)


def command_field(command: Command) -> dict[str, object]:
    """Returns the field of a request that holds a shell line, or a program with its arguments."""
    return {"command" if isinstance(command, str) else "argv": command}


@dataclass
class Upload:
    """A body of any size."""

    pieces: Callable[[], Iterator[bytes]]
    """Gives the body from its start. Each step of the iterator may block."""
    repeatable: bool
    """`pieces` can be called more than once."""
    on_progress: Callable[[int], object] | None = None
    """Gets the number of bytes that the attempt has sent so far."""

    @classmethod
    def of(cls, content: Content) -> "Upload":
        """Returns the upload of some content, which can be sent again only if its file can seek."""
        if isinstance(content, str):
            content = content.encode()
        if isinstance(content, bytes | bytearray | memoryview):
            content = io.BytesIO(content)
        if isinstance(content, io.TextIOBase) or not hasattr(content, "read"):
            raise TypeError(f"want str, bytes or a binary file, not {type(content).__name__}")
        file = cast(BinaryIO, content)
        try:
            start = file.tell() if file.seekable() else None
        except (AttributeError, OSError):
            start = None

        def pieces() -> Iterator[bytes]:
            if start is not None:
                file.seek(start)
            while piece := file.read(_UPLOAD_CHUNK):
                yield piece

        return cls(pieces, repeatable=start is not None)

    @classmethod
    def of_folder(cls, folder: str) -> "Upload":
        """Returns the upload of a tar file with a local folder's content."""
        return cls(lambda: pack_folder(folder, _UPLOAD_CHUNK), repeatable=True)


@dataclass
class Request:
    method: str
    target: str
    headers: dict[str, bytes] = field(default_factory=dict)
    body: bytes | Upload | None = field(default=None, repr=False)
    once: bool = False
    """The call cannot be sent again."""
    patient: bool = False
    """The call may take long, and a repeat would start from nothing. It is not repeated merely for being slow."""


def get(path: str, /, **query: object) -> Request:
    """Returns a request that reads. The keywords go in the query, except those that are None."""
    return Request("GET", _target(path, query))


def change(method: str, path: str, key: str | None, body: bytes | Upload | None = None, /, **query: object) -> Request:
    """Returns a request that changes something, under the given idempotency key or else a random key."""
    key = key or secrets.token_urlsafe(16)
    if not key.isprintable() or key != key.strip():
        raise InvalidRequest(f"the key {key!r} has a control character, or a space at one end", "Use printable text.")
    headers = {"Idempotency-Key": key.encode()}
    if body is not None:
        headers["Content-Type"] = b"application/octet-stream"
    once = isinstance(body, Upload) and not body.repeatable
    return Request(method, _target(path, query), headers, body, once=once)


def submit(method: str, path: str, /, *, idempotency_key: str | None = None, **fields: object) -> Request:
    """Returns a change whose body is the keywords as JSON, except those that are None."""
    request = change(method, path, idempotency_key, encode(**fields))
    request.headers["Content-Type"] = b"application/json"
    return request


def encode(**fields: object) -> bytes:
    """Returns the keywords as JSON, except those that are None."""
    given = {name: value for name, value in fields.items() if value is not None}
    try:
        return json.dumps(given, ensure_ascii=False, default=_to_json).encode()
    except UnicodeEncodeError:
        # The original error is dropped, because it quotes the string, which may be a secret.
        raise InvalidRequest("a string is not UTF-8", "Send raw bytes on standard input, or in a file.") from None


def _to_json(value: object) -> object:
    """Converts what the json module cannot encode. A reply's struct loses its fields that are zero."""
    match value:
        case msgspec.Struct():
            return {name: part for name, part in msgspec.structs.asdict(value).items() if part}
        case os.PathLike():
            return os.fspath(value)
        case Mapping():
            return dict(value)
        case Sequence() if not isinstance(value, bytes):
            return list(value)
    raise TypeError(f"cannot send a {type(value).__name__}")


def _target(path: str, query: Mapping[str, object]) -> str:
    given = {name: _parameter(value) for name, value in query.items() if value is not None}
    text = urlencode(given, doseq=True, errors="surrogateescape", quote_via=quote)
    return f"{path}?{text}" if text else path


def _parameter(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return os.fspath(value) if isinstance(value, os.PathLike) else value
