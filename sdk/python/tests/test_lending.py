"""The calls that lend a folder, against a scripted daemon on the loopback."""

import asyncio
import base64
import hashlib
import json
import socket
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from wsproto import ConnectionType, WSConnection, events

from ramet import AsyncRamet, Ramet, errors

SYNCED = {"result": {"written": 0, "removed": 0, "bytes": 0, "conflicts": [], "failures": [], "kept": []}}
FAILED = {"error": {"code": "build_failed", "message": "why", "commit": "c1"}}
NEW = base64.b64encode(b"new").decode()
WRITE_HI = [{"op": "stage", "path": NEW}, bytes(8) + b"hi", {"op": "write", "path": NEW, "size": 2, "mode": 0o644}]
# This stages a file, and then reports progress.
STAGE_AND_REPORT = [WRITE_HI[0], {"progress": {}}]
CUT = None


class Daemon:
    """Sends each connection the messages of the next script, and keeps all that the client sends."""

    def __init__(self, *scripts):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.received = []
        self._thread = threading.Thread(target=self._serve, args=scripts, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._thread.join(10)
        self._listener.close()
        assert not self._thread.is_alive(), "the client has left a socket open"

    def _serve(self, *scripts):
        for script in scripts:
            with self._listener.accept()[0] as connection, suppress(ConnectionError):
                self._talk(connection, script)

    def _talk(self, connection, script):
        protocol = WSConnection(ConnectionType.SERVER)
        while data := connection.recv(1 << 16):
            protocol.receive_data(data)
            for event in protocol.events():
                if isinstance(event, events.Request):
                    connection.sendall(protocol.send(events.AcceptConnection()))
                    continue
                self.received.append(json.loads(event.data))
                for message in script:
                    if message is CUT:
                        return
                    payload = message if isinstance(message, bytes) else json.dumps(message)
                    connection.sendall(protocol.send(events.Message(payload)))
                script = []


@pytest.fixture(params=[Ramet, AsyncRamet])
def call(request):
    """Makes one call on a new client of either kind."""

    async def call_async(url, name, args, options):
        async with AsyncRamet(url) as client:
            return await getattr(client, name)(*args, **options)

    def run(url, name, *args, **options):
        if request.param is AsyncRamet:
            return asyncio.run(call_async(url, name, args, options))
        with Ramet(url) as client:
            return getattr(client, name)(*args, **options)

    return run


def test_only_a_sync_from_the_machine_may_write(call, tmp_path):
    with Daemon([*WRITE_HI, FAILED], [*WRITE_HI, SYNCED], [*WRITE_HI, SYNCED]) as daemon:
        with pytest.raises(errors.BuildFailed) as failed:
            call(daemon.url, "build", tmp_path)
        assert failed.value.commit == "c1"
        call(daemon.url, "sync_to", "dev", tmp_path, "/app")
        assert not list(tmp_path.iterdir())
        call(daemon.url, "sync_from", "dev", "/app", tmp_path)
    assert (tmp_path / "new").read_text() == "hi"


def test_a_call_that_is_cut_starts_again_without_its_staged_file(call, tmp_path):
    with Daemon([*WRITE_HI[:2], CUT], [{}, SYNCED]) as daemon:
        assert call(daemon.url, "sync_from", "dev", "/app", tmp_path).conflicts == []
    assert daemon.received[0] == daemon.received[1]
    assert not list(tmp_path.iterdir())


def test_a_watch_outlasts_every_move_of_its_branch(tmp_path):
    moved = [{}, {"error": {"code": "unavailable", "message": "it has moved"}}]
    with Daemon(moved, moved, [SYNCED]) as daemon, Ramet(daemon.url, patience=0.5) as client:
        client.sync_to("dev", tmp_path, "/app", watch=True)
    assert len(daemon.received) == 3


def test_what_the_callback_raises_ends_the_call(call, tmp_path):
    def stop(_):
        assert len(list(tmp_path.iterdir())) == 1
        raise TimeoutError("enough")

    with Daemon(STAGE_AND_REPORT) as daemon, pytest.raises(TimeoutError, match="enough"):
        call(daemon.url, "sync_from", "dev", "/app", tmp_path, watch=True, on_progress=stop)
    assert not list(tmp_path.iterdir())


def test_cancelling_a_task_ends_its_call_in_the_middle_of_a_request(tmp_path):
    with (tmp_path / "endless").open("wb") as file:
        file.truncate(1 << 40)
    digest = {"op": "digest", "path": base64.b64encode(b"endless").decode()}

    async def cancel_soon(_):
        asyncio.get_running_loop().call_later(0.01, asyncio.current_task().cancel)

    async def run(url):
        async with AsyncRamet(url) as client:
            await client.sync_from("dev", "/app", tmp_path, on_progress=cancel_soon)

    # asyncio.run also waits for the thread that was hashing.
    with Daemon([*STAGE_AND_REPORT, digest]) as daemon, pytest.raises(asyncio.CancelledError):
        asyncio.run(run(daemon.url))
    assert [path.name for path in tmp_path.iterdir()] == ["endless"]


def test_a_folders_id_comes_from_its_real_path(call, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    with Daemon([SYNCED], [SYNCED]) as daemon:
        call(daemon.url, "sync_from", "dev", "/app", tmp_path / "link/new/é")
        call(daemon.url, "sync_to", "dev", tmp_path, "/app", folder_id="mine")
    machine_id = Path("/etc/machine-id").read_text().strip() if Path("/etc/machine-id").exists() else ""
    text = f"{socket.gethostname()}\0{machine_id}\0{tmp_path.resolve()}/real/new/é"
    assert [sent["folder_id"] for sent in daemon.received] == [hashlib.sha256(text.encode()).hexdigest(), "mine"]


def test_a_sync_sends_the_rules_of_the_repository_around_its_folder(call, tmp_path):
    for path in [".gitignore", "repo/.git/info/exclude", "repo/.gitignore", "repo/a/b/.gitignore"]:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(path)
    with Daemon([SYNCED], [SYNCED], [SYNCED]) as daemon:
        for local in ["repo/a/b/c", "repo", "outside"]:
            call(daemon.url, "sync_from", "dev", "/app", tmp_path / local)
    assert [[(file["path"], file["text"]) for file in sent["outer_ignores"]] for sent in daemon.received] == [
        [("a/b/c", "repo/.git/info/exclude"), ("a/b/c", "repo/.gitignore"), ("c", "repo/a/b/.gitignore")],
        [("", "repo/.git/info/exclude")],
        [],
    ]


def test_what_is_not_a_folder_is_refused_before_any_connection(call, tmp_path):
    (tmp_path / "file").touch()
    with Daemon() as daemon:
        with pytest.raises(errors.InvalidRequest, match="not a folder"):
            call(daemon.url, "build", tmp_path / "file")
        with pytest.raises(errors.NotFound):
            call(daemon.url, "sync_from", "dev", "/app", "")
