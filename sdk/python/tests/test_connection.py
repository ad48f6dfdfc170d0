"""What the conformance suite cannot show, against servers on the loopback."""

import asyncio
import gc
import inspect
import io
import json
import logging
import os
import socket
import ssl
import subprocess
import threading
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from ramet import AsyncRamet, At, Ramet, RametWarning, errors, models

KEY = "a-very-secret-key"
IMAGE = b"""{"name": "app", "id": "1", "bytes": 1, "env": [], "work_dir": "", "user": "",
    "created_at": "2026-01-02T03:04:05.123456789Z", "newer": true}"""
BRANCH = b"""{"id": "br-1", "sandbox": "sb-1", "name": "dev", "state": "hibernated", "head": "c", "base": "c",
    "image": "", "shape": {}, "env": {}, "labels": {}, "network": {}, "ports": [], "active_seconds": 0,
    "created_at": "2026-01-02T03:04:05Z"}"""
EXEC = b"""{"id": "ex-1", "branch": "br-1", "state": "done", "command": "true", "stdin": false, "terminal": false,
    "exit_code": 0, "timed_out": false, "out_of_memory": false, "duration_ms": 1,
    "started_at": "2026-01-02T03:04:05Z"}"""
DIFF_OR_BLAME = b"""{"from": "a", "to": "b", "files": [], "started": [], "ended": [], "path": "/f", "items": [],
    "warnings": ["some have expired"]}"""
HOST = b"""{"id": "h-1", "region": "eu", "address": "", "version": "1", "draining": true, "machines": 0, "load": 0,
    "fingerprints": [], "joined_at": "2026-01-02T03:04:05Z"}"""
FOREVER = 3600
PLAINTEXT = json.loads((Path(__file__).parents[2] / "conformance/plaintext.json").read_text())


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

    def start(answer, tls=None, host="127.0.0.1"):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                while "Transfer-Encoding" in self.headers:
                    size = int(self.rfile.readline(), 16)
                    self.body += self.rfile.read(size + 2).removesuffix(b"\r\n")
                    if size == 0:
                        break
                reply = answer(self)
                if reply:
                    self.send_response(reply[0])
                    for header in reply[2:]:
                        self.send_header(*header)
                    self.end_headers()
                    self.wfile.write(reply[1])

            do_POST = do_PATCH = do_DELETE = do_GET

        server = ThreadingHTTPServer((host, 0), Handler)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        servers.append(server)
        return f"{'https' if tls else 'http'}://{host}:{server.server_port}"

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

    text = "# Zoë's CA\n" + (tmp_path / "ca.pem").read_text()
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "latin-1"):
        (tmp_path / "ca.pem").write_text(text, encoding=encoding, newline="\r\n")
        assert call("list_tags") == []
    (tmp_path / "ca.pem").write_text("", encoding="utf-8-sig")
    with pytest.raises(errors.InvalidRequest, match="cannot read a certificate"):
        call("list_tags")


# Making a client sends nothing, so none of these URLs is dialled.
@pytest.mark.parametrize("url", PLAINTEXT["taken"])
def test_tls_and_the_loopback_are_taken(url):
    Ramet(url).close()


@pytest.mark.parametrize("client", [Ramet, AsyncRamet])
@pytest.mark.parametrize("url", PLAINTEXT["refused"])
def test_plain_http_is_only_for_the_loopback(client, url):
    with pytest.raises(errors.InvalidRequest, match=r"(?s)https://.*RAMET_ALLOW_PLAINTEXT"):
        client(url)
    client(url, allow_plaintext=True)


def test_the_variable_allows_plain_http(monkeypatch):
    for value in PLAINTEXT["allowing"]:
        monkeypatch.setenv("RAMET_ALLOW_PLAINTEXT", value)
        Ramet("http://ramet.example").close()
        with pytest.raises(errors.InvalidRequest):
            Ramet("http://ramet.example", allow_plaintext=False)
    for values, url in (("not_allowing", "http://ramet.example"), ("malformed", "https://ramet.example")):
        for value in PLAINTEXT[values]:
            monkeypatch.setenv("RAMET_ALLOW_PLAINTEXT", value)
            with pytest.raises(errors.InvalidRequest):
                Ramet(url)


def test_the_loopback_is_never_reached_through_a_proxy(call, serve, monkeypatch):
    monkeypatch.setenv("http_proxy", serve(lambda _: (403, b"the proxy has the key")))
    monkeypatch.setenv("no_proxy", "")
    assert call("list_tags", url=serve(lambda _: (200, b'{"items": []}'), host="127.0.0.2")) == []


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

    url = serve(lose_the_first)
    file = io.BytesIO(b"skipped, sent")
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


@pytest.mark.parametrize("arguments", [["diff", "c"], ["blame", "c", "/f"]])
def test_a_slow_question_is_asked_once(call, serve, arguments):
    seen, probed = [], threading.Semaphore(0)

    def answer_after_two_probes(request):
        if request.path == "/healthz":
            probed.release()
            return 200, b""
        seen.append(request.path)
        for _ in range(2):
            probed.acquire(timeout=30)
        return 200, DIFF_OR_BLAME

    assert call(*arguments, url=serve(answer_after_two_probes), silence=0.5).warnings == ["some have expired"]
    assert len(seen) == 1


@pytest.mark.parametrize(("draining", "sent"), [(True, b'{"draining": true}'), (False, b'{"draining": false}')])
def test_a_slow_change_to_a_host_is_asked_for_once(call, serve, draining, sent):
    seen, probed = [], threading.Semaphore(0)

    def answer_after_two_probes(request):
        if request.path == "/healthz":
            probed.release()
            return 200, b""
        if request.command == "GET":
            return 200, b'{"items": [%s]}' % HOST
        seen.append((request.command, request.path, request.body))
        for _ in range(2):
            probed.acquire(timeout=30)
        return 200, HOST

    url = serve(answer_after_two_probes)
    (host,) = call("list_hosts", url=url)
    assert call("update_host", host, options={"draining": draining}, url=url, silence=0.5).region == "eu"
    assert seen == [("PATCH", "/v1/hosts/h-1", sent)]


@pytest.mark.parametrize("kind", [errors.NoHost, errors.StoreUnavailable])
def test_a_refusal_of_the_fleet_is_not_retried(call, serve, kind):
    replies = [(503, b'{"code": "%s", "message": "why"}' % kind.code.encode()), (200, BRANCH)]
    with pytest.raises(kind):
        call("spawn", url=serve(lambda _: replies.pop(0)))


@pytest.mark.parametrize(
    ("name", "target"), [("read_file", "content?path=f"), ("stream_tree", "tree?path=f&sparse=false")]
)
def test_a_warning_reaches_the_caller(call, serve, name, target):
    path = f"/v1/refs/dev~1/files/{target}"
    url = serve(lambda request: (200, b"old", ("Ramet-Warning", "disk alone")) if request.path == path else (404, b""))
    with pytest.warns(RametWarning) as caught:
        assert call(name, At("dev~1"), "f", url=url) == b"old"
    assert [(str(warning.message), warning.filename) for warning in caught] == [("disk alone", __file__)]
    with warnings.catch_warnings(), pytest.raises(RametWarning):
        warnings.simplefilter("error", RametWarning)
        call(name, At("dev~1"), "f", url=url)


def test_a_notice_is_logged_and_the_wait_goes_on(call, serve, caplog):
    stream = b'{"notice": "it is suspended"}\n{"end": true, "exec": %s}\n' % EXEC.replace(b"\n", b"")
    url = serve(lambda request: (200, stream if "/stream" in request.path else EXEC))
    assert call("run", "br-1", "true", url=url).exit_code == 0
    assert caplog.record_tuples == [("ramet", logging.WARNING, "it is suspended")]


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        (["write_file", At("c"), "/f", b""], {}),
        (["make_folder", "br-1", "/f"], {"metadata": {"a=b": "c"}}),
        (["diff", "c"], {"from_": ""}),
        (["bisect", "c", "true"], {"good": ""}),
        (["race", "br-1", "make"], {}),
        (["race", "br-1", [{"cwd": "/"}]], {}),
        *((["click", "br-1", at], {}) for at in (0, "12", (), (1, 2, 3), (0.5, 0.5), (float("inf"), 1), {"x": 1})),
    ],
)
def test_what_would_be_misread_is_not_sent(call, serve, arguments, options):
    with pytest.raises(errors.InvalidRequest):
        call(*arguments, options=options, url=serve(lambda _: (404, b"")))


@pytest.mark.parametrize("at", [(0, 7), [0.0, 7.0], {"y": 7, "x": 0}, models.Point(x=0, y=7)])
def test_a_point_has_several_forms(call, serve, at):
    seen = []
    url = serve(lambda request: seen.append(json.loads(request.body)) or (409, b'{"code":"no_desktop","message":"no"}'))
    with pytest.raises(errors.NoDesktop):
        call("drag", "br-1", None, at, options={"wait_ms": 0}, url=url)
    assert seen == [{"action": "drag", "to": {"x": 0, "y": 7}, "wait_ms": 0}]


# httpcore leaves a Unix socket that failed to connect to the collector.
@pytest.mark.filterwarnings("ignore:unclosed <socket:ResourceWarning")
def test_a_daemon_that_cannot_start_says_why(call, tmp_path):
    with pytest.raises(errors.MissingTool):
        call("status", home=tmp_path, binary=tmp_path / "absent")
    binary = tmp_path / "ramet"
    report = '{"error": {"code": "store_refused", "message": "too new"}}'
    binary.write_text(f"""#!/bin/sh\n[ "$* $RAMET_HOME" = "start --json {tmp_path}" ] && echo '{report}'; exit 1""")
    binary.chmod(0o700)
    with pytest.raises(errors.StoreRefused, match="too new"):
        call("status", home=tmp_path, binary=binary)
    binary.write_text("#!/bin/sh\necho some other program >&2; exit 2")
    with pytest.raises(errors.Unavailable, match="some other program"):
        call("status", home=tmp_path, binary=binary)
    # The sockets must be collected while the filter holds.
    gc.collect()


@pytest.mark.filterwarnings("ignore:unclosed <socket:ResourceWarning")
def test_threads_share_a_start_that_fails(tmp_path):
    binary = tmp_path / "ramet"
    binary.write_text('#!/bin/sh\necho ran >>"$RAMET_HOME/runs"; sleep 2; exit 1')
    binary.chmod(0o700)
    with Ramet(home=tmp_path, binary=binary) as client, ThreadPoolExecutor(4) as threads:
        calls = [threads.submit(client.status) for _ in range(4)]
        assert all(isinstance(call.exception(), errors.Unavailable) for call in calls)
    assert (tmp_path / "runs").read_text() == "ran\n"
    del calls
    gc.collect()


def test_an_empty_key_is_not_the_environments():
    with pytest.raises(errors.InvalidRequest, match="empty"):
        Ramet("http://127.0.0.1:9", api_key="")
