"""The upload of a volume, against a daemon on the loopback that keeps what it is sent."""

import asyncio
import io
import os
import socket
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from ramet import AsyncRamet, Ramet, errors

LARGE = os.urandom(600_001)
ODD_NAME = os.fsdecode(b"\xff" + b"n" * 200)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = b""
        while line := self.rfile.readline():
            size = int(line, 16)
            body += self.rfile.read(size + 2)[:size]
            if size == 0:
                self._take(body)
                return

    def _take(self, body):
        self.server.bodies.append(body)
        if len(self.server.bodies) > self.server.replies_to_lose:
            self.wfile.write(b'HTTP/1.0 200 OK\r\n\r\n{"name": "data", "version": 1, "versions": []}')


@pytest.fixture
def daemon():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.bodies = []
        server.replies_to_lose = 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(params=["blocking", "async"])
def create(request, daemon):
    async def create_async(*args, **options):
        async with AsyncRamet(url=daemon.url) as ramet:
            return await ramet.create_volume("data", *args, **options)

    def create(*args, **options):
        if request.param == "async":
            return asyncio.run(create_async(*args, **options))
        with Ramet(url=daemon.url) as ramet:
            return ramet.create_volume("data", *args, **options)

    return create


def test_a_folder_is_sent_whole_and_the_same_each_time(daemon, create, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.makedirs("tree/sub")
    (tmp_path / "tree/large").write_bytes(LARGE)
    os.chmod("tree/large", 0o4750)
    os.utime("tree/large", (0, 1_000_000.5))
    os.link("tree/large", "tree/sub/same")
    os.symlink("/etc", f"tree/{ODD_NAME}")
    os.mkfifo("tree/pipe")
    with socket.socket(socket.AF_UNIX) as left_out:
        left_out.bind("tree/socket")
    os.symlink("tree", "link")
    daemon.replies_to_lose = 1
    progress = []

    assert create("link", on_progress=progress.append).version == 1

    first, second = daemon.bodies
    assert first == second
    counts = progress[: len(progress) // 2]
    assert progress == counts * 2 and counts == sorted(counts) and counts[0] < counts[-1] == len(first)
    with tarfile.open(fileobj=io.BytesIO(first)) as tar:
        assert [(entry.name, entry.type, entry.linkname) for entry in tar] == [
            (".", tarfile.DIRTYPE, ""),
            ("./large", tarfile.REGTYPE, ""),
            ("./pipe", tarfile.FIFOTYPE, ""),
            ("./sub", tarfile.DIRTYPE, ""),
            ("./sub/same", tarfile.LNKTYPE, "./large"),
            (f"./{ODD_NAME}", tarfile.SYMTYPE, "/etc"),
        ]
        large = tar.getmember("./large")
        assert (large.mode, large.mtime, tar.extractfile(large).read()) == (0o4750, 1_000_000.5, LARGE)


def test_a_tar_file_is_sent_as_it_is(daemon, create):
    progress = []
    create(LARGE, on_progress=progress.append)
    create()
    assert daemon.bodies == [LARGE, b""]
    assert progress[0] < progress[-1] == len(LARGE)


def test_an_upload_that_fails_is_never_completed(daemon, create, tmp_path):
    large = tmp_path / "large"
    large.write_bytes(LARGE)
    with pytest.raises(errors.NotFound):
        create(tmp_path / "absent")
    with pytest.raises(errors.InvalidRequest):
        create(large)
    with pytest.raises(ZeroDivisionError):
        create(tmp_path, on_progress=lambda _: 1 / 0)
    with pytest.raises(errors.FileFailed, match="became shorter"):
        create(tmp_path, on_progress=lambda _: os.truncate(large, 0))
    assert daemon.bodies == []
