"""What the conformance suite cannot show, against servers on the loopback."""

import asyncio
import gc
import inspect
import io
import os
import socket
import ssl
import subprocess
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ramet import AsyncRamet, Ramet, errors

KEY = "a-very-secret-key"
IMAGE = b"""{"name": "app", "id": "1", "bytes": 1, "env": [], "work_dir": "", "user": "",
    "created_at": "2026-01-02T03:04:05.123456789Z", "newer": true}"""
BRANCH = b"""{"id": "br-1", "sandbox": "sb-1", "name": "dev", "state": "hibernated", "head": "c", "base": "c",
    "image": "", "shape": {}, "env": {}, "labels": {}, "network": {}, "ports": [], "active_seconds": 0,
    "created_at": "2026-01-02T03:04:05Z"}"""
FOREVER = 3600


@pytest.fixture(autouse=True)
def bare_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith("RAMET_")]:
        monkeypatch.delenv(name)


@pytest.fixture(params=[Ramet, AsyncRamet])
def call(request):
    """Makes one call on a new client of either kind, and joins the pieces of a download."""

    async def settle(value):
        if inspect.isasyncgen(value):
            return b"".join([piece async for piece in value])
        if inspect.isgenerator(value):
            return b"".join(value)
        return await value if inspect.isawaitable(value) else value

    async def run(name, *args, options=None, **settings):
        client = request.param(api_key=KEY, **settings)
        try:
            assert KEY not in repr(client)
            return await settle(getattr(client, name)(*args, **(options or {})))
        finally:
            await settle(client.close())

    return lambda *args, **settings: asyncio.run(run(*args, **settings))


@pytest.fixture
def serve():
    """Serves a function from a request to its status, body and any headers. If it returns None, the reply is lost."""
    servers = []

    def start(answer, tls=None):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.body = b""
                while "Transfer-Encoding" in self.headers and (size := int(self.rfile.readline(), 16)):
                    self.body += self.rfile.read(size + 2)[:-2]
                if "Transfer-Encoding" in self.headers:
                    self.rfile.readline()
                if reply := answer(self):
                    self.send_response(reply[0])
                    for header in reply[2:]:
                        self.send_header(*header)
                    self.end_headers()
                    self.wfile.write(reply[1])

            do_POST = do_DELETE = do_GET

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        servers.append(server)
        return f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def test_tls_trusts_only_the_ca_file(call, serve, tmp_path, monkeypatch):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out ca.pem"
    names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(f"{command} {names}".split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    url = serve(lambda r: (200, b'{"items": []}') if r.headers["Authorization"] == f"Bearer {KEY}" else (401, b""), tls)
    monkeypatch.setenv("RAMET_URL", url)
    with pytest.raises(errors.Unavailable, match="RAMET_CA_FILE"):
        call("list_tags", patience=FOREVER)
    monkeypatch.setenv("RAMET_CA_FILE", str(tmp_path / "ca.pem"))
    assert call("list_tags") == []


def test_a_url_that_never_answered_is_not_waited_for(call):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(errors.Unavailable, match="cannot reach"):
            call("status", url=f"http://127.0.0.1:{closed.getsockname()[1]}", patience=FOREVER)


@pytest.mark.parametrize("reply", [(200, b"<html>"), (200, b"{}"), (404, b"no"), (302, b"")])
def test_a_server_that_is_not_ramet(call, serve, reply):
    url = serve(lambda _: reply)
    for arguments in (["status"], ["untag", "v1"]):
        with pytest.raises(errors.Unavailable, match="not as Ramet does"):
            call(*arguments, url=url, patience=FOREVER)


def test_a_bad_key_is_not_shown():
    with pytest.raises(errors.InvalidRequest) as caught:
        Ramet("http://127.0.0.1", api_key=f"{KEY}\nmore")
    assert KEY not in "".join(traceback.format_exception(caught.value))


def test_an_upload_is_repeated_only_if_it_can_seek(call, serve):
    seen = []

    def lose_the_first(request):
        seen.append((request.headers["Idempotency-Key"], request.body))
        return (200, IMAGE) if len(seen) == 2 else None

    url, file = serve(lose_the_first), io.BytesIO(b"skipped, sent")
    file.seek(9)
    assert call("load_image", file, url=url).name == "app"
    assert seen == [(seen[0][0], b"sent")] * 2
    reader, writer = os.pipe()
    os.close(writer)
    with open(reader, "rb") as pipe, pytest.raises(errors.Unavailable):
        call("load_image", pipe, url=url, patience=FOREVER)
    assert len(seen) == 3


def test_an_upload_waits_while_the_daemon_answers_and_no_longer(call, serve):
    seen, over = [], threading.Event()

    def answer_one_probe(request):
        seen.append(request.path)
        if request.path == "/healthz" and seen.count("/healthz") == 1:
            return 200, b""
        over.wait()

    try:
        with pytest.raises(errors.Unavailable, match="silent"):
            call("load_image", b"image", url=serve(answer_one_probe), silence=0.3, patience=FOREVER)
    finally:
        over.set()
    assert seen.count("/v1/images/load") == 1


@pytest.mark.parametrize(
    ("arguments", "path"), [(["export_history", "a/b"], "/v1/refs/a%2Fb/export"), (["backup"], "/v1/backup")]
)
def test_an_export_or_a_backup_that_is_cut_fails(call, serve, arguments, path):
    replies = {path: [(200, b"whole"), (200, b"part", ("Content-Length", "5"))]}
    url = serve(lambda request: replies[request.path].pop(0))
    assert call(*arguments, url=url) == b"whole"
    with pytest.raises(errors.Interrupted):
        call(*arguments, url=url, patience=FOREVER)


def test_an_import_gives_a_branch_of_the_client(serve):
    seen = []

    def record(request):
        seen.append((request.command, request.path, request.body))
        return 200, BRANCH

    with Ramet(serve(record)) as client, client.import_history(io.BytesIO(b"file"), name="dev").releasing():
        pass
    assert seen == [("POST", "/v1/import?name=dev", b"file"), ("DELETE", "/v1/branches/br-1", b"")]


def test_damage_is_a_result_and_no_error(call, serve):
    found = b'{"commits": 2, "read_bytes": 9, "damage": [{"detail": "a page", "commits": ["c"], "images": []}]}'
    url = serve(lambda request: (200, found) if request.path == "/v1/check?read_data=true" else (404, b""))
    assert call("check", options={"read_data": True}, url=url).damage[0].commits == ["c"]


# httpcore leaves a Unix socket that failed to connect to the collector.
@pytest.mark.filterwarnings("ignore:unclosed <socket:ResourceWarning")
def test_a_daemon_that_cannot_start_says_why(call, tmp_path):
    with pytest.raises(errors.MissingTool):
        call("status", home=tmp_path, binary=tmp_path / "absent")
    binary = tmp_path / "ramet"
    binary.write_text("""#!/bin/sh\necho '{"code": "store_refused", "message": "too new"}'\n""")
    binary.chmod(0o700)
    with pytest.raises(errors.StoreRefused, match="too new"):
        call("status", home=tmp_path, binary=binary)
    gc.collect()  # while the filter holds


def test_an_empty_key_is_not_the_environments():
    with pytest.raises(errors.InvalidRequest, match="empty"):
        Ramet("http://127.0.0.1:9", api_key="")
