"""Uses every feature of the installed e2b package. The arguments are sync or async, and the ramet program."""

import asyncio
import contextlib
import http.client
import inspect
import io
import json
import os
import subprocess
import sys
import urllib.error
import urllib.request

import e2b

ASYNC = sys.argv[1] == "async"
Sandbox = e2b.AsyncSandbox if ASYNC else e2b.Sandbox
NEW = hasattr(Sandbox, "fork")
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


async def do(result):
    return await result if inspect.isawaitable(result) else result


async def until(holds):
    while not await do(holds()):  # noqa: ASYNC110 (what it waits for gives no event)
        await asyncio.sleep(0.1)


@contextlib.contextmanager
def raises(kind, text=""):
    try:
        yield
    except kind as error:
        assert text in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__}")


def ramet(*arguments):
    return json.loads(subprocess.check_output([sys.argv[2], "--json", *arguments]))


async def printed(box, line, **options):
    return (await do(box.commands.run(line, **options))).stdout


async def commands(box):
    line = "echo $USER $PWD $A $B $E2B_SANDBOX_ID $(sudo id -u); "
    line += "printf '\\303'; sleep .1; printf '\\251'; echo no >&2; exit 7"
    seen = []
    try:
        await do(box.commands.run(line, envs={"B": "b"}, on_stdout=seen.append))
    except e2b.CommandExitException as failure:
        assert (failure.exit_code, failure.stderr) == (7, "no\n")
        assert failure.stdout == "".join(seen)
    assert "".join(seen) == f"user /home/user a b {box.sandbox_id} 0\né", seen
    with raises(e2b.InvalidArgumentException, "/nowhere"):
        await printed(box, "true", cwd="/nowhere")
    with raises(e2b.TimeoutException):
        await printed(box, "sleep 1d", timeout=1)

    line = "read -r a; echo $a $$ $USER $PWD; cat"
    first = await do(box.commands.run(line, background=True, stdin=True, user="root", cwd="/tmp", envs={"C": "c"}))
    await do(first.disconnect())
    (listed,) = (p for p in await do(box.commands.list()) if p.pid == first.pid)
    assert (listed.args[-1], listed.envs, listed.cwd) == (line, {"C": "c"}, "/tmp")
    again = await do(box.commands.connect(first.pid))
    await do(box.commands.send_stdin(first.pid, "in\n"))
    if NEW and ASYNC:
        stream = box.commands.stream_input(first.pid)
        await do(stream.send("more\n"))
        await stream.close()
    elif NEW:
        box.commands.stream_input(first.pid, ["more", b"\n"])
    await do(box.commands.close_stdin(first.pid))
    assert (await do(again.wait())).stdout == f"in {first.pid} root /tmp\n" + "more\n" * NEW

    sleeper = await do(box.commands.run("sleep 1d", background=True))
    assert await do(box.commands.kill(sleeper.pid))
    assert not await do(box.commands.kill(sleeper.pid))
    with raises(e2b.CommandExitException, "-1"):
        await do(sleeper.wait())
    with raises(e2b.NotFoundException):
        await do(box.commands.connect(sleeper.pid))


async def terminal(box):
    seen = bytearray()
    listen = {"on_data" if ASYNC else "on_pty": seen.extend}
    shell = await do(box.pty.create(e2b.PtySize(rows=10, cols=50), **listen if ASYNC else {}))
    await do(shell.disconnect())
    shell = await do(box.pty.connect(shell.pid, **listen if ASYNC else {}))
    await do(box.pty.resize(shell.pid, e2b.PtySize(rows=30, cols=99)))
    await do(box.pty.send_stdin(shell.pid, b"stty size; exit\n"))
    assert (await do(shell.wait(**{} if ASYNC else listen))).exit_code == 0
    assert b"30 99\r\n" in seen, seen


async def files(box):
    files, noise = box.files, os.urandom(200_000)
    written = await do(files.write("d/a b", "é", metadata={"k": "v"}))
    assert (written.name, written.path, written.metadata) == ("a b", "/home/user/d/a b", {"k": "v"})
    both = await do(
        files.write_files([{"path": '/home/user/d/e/"f"', "data": b""}, {"path": "/tmp/x", "data": "x"}], user="root")
    )
    assert [one.path for one in both] == ['/home/user/d/e/"f"', "/tmp/x"]
    await do(files.write("~/noise", io.BytesIO(noise), gzip=True))
    assert await do(files.read("noise", format="bytes", gzip=True)) == noise
    assert [await do(files.read(path)) for path in ("d/a b", 'd/e/"f"')] == ["é", ""]

    listing = [(e.path[11:], e.type.value, e.owner, e.metadata) for e in await do(files.list("d", depth=2))]
    assert listing == [
        ("d/a b", "file", "user", {"k": "v"}),
        ("d/e", "dir", "root", None),
        ('d/e/"f"', "file", "root", None),
    ]
    moved = await do(files.rename("d/a b", "new/name"))
    assert (moved.path, moved.size, moved.mode, moved.permissions) == ("/home/user/new/name", 2, 0o644, "-rw-r--r--")
    assert (await do(files.get_info("/bin"))).symlink_target == "usr/bin"
    assert await do(files.make_dir("w/sub")) and not await do(files.make_dir("w"))
    await do(files.remove("d"))
    assert not await do(files.exists("d"))
    with raises(e2b.NotFoundException):
        await do(files.read("d"))

    upload = box.upload_url("signed", use_signature_expiration=60)
    direct.open(urllib.request.Request(upload, b"by URL", {"Content-Type": "application/octet-stream"}))
    assert direct.open(box.download_url("signed")).read() == b"by URL"
    for url in (upload, box.download_url("signed", use_signature_expiration=-5)):
        with raises(urllib.error.HTTPError, "401"):
            direct.open(url)


async def watches(box):
    events = []
    watch = await do(box.files.watch_dir("w", *[events.append] * ASYNC, recursive=True, include_entry=True))
    for content in ("1", "22"):
        await do(box.files.write("w/sub/f", content))
    await printed(box, "cd w; chmod 600 sub/f; mv sub/f g; rm g")

    def ended():
        events.extend([] if ASYNC else watch.get_new_events())
        return events and events[-1].type.value == "remove"

    await until(ended)
    await do(watch.stop())
    got = [f"{event.type.value} {event.name}" for event in events]
    assert got == [
        "create sub/f",
        "write sub/f",
        "write sub/f",
        "chmod sub/f",
        "rename sub/f",
        "create g",
        "remove g",
    ], got
    assert events[0].entry.path == "/home/user/w/sub/f"
    with raises(e2b.NotFoundException):
        await do(box.files.watch_dir("missing", *[print] * ASYNC))


def fetch(box, port):
    host = box.get_host(port)
    connection = http.client.HTTPConnection("127.0.0.1", int(host.rpartition(":")[2]))
    connection.request("GET", "/", headers={"Host": host})
    reply = connection.getresponse()
    return reply.status, reply.read().decode()


SERVER = r"""exec perl -MSocket -e 'socket(S, PF_INET, SOCK_STREAM, 0);
bind(S, pack_sockaddr_in(8000, INADDR_LOOPBACK));
listen(S, 9); while (accept(C, S)) { 1 while <C> =~ /\S/; print C "HTTP/1.0 200 OK\r\n\r\nvisit ", ++$n; close C }'"""


async def life(box):
    assert fetch(box, 8000)[0] == 502
    server = await do(box.commands.run(SERVER, background=True, timeout=0))
    await do(server.disconnect())
    await until(lambda: fetch(box, 8000) == (200, "visit 1"))
    (load,) = await do(box.get_metrics())
    assert load.cpu_count == 1 and 0 < load.mem_used < load.mem_total and 0 < load.disk_used < load.disk_total

    assert await do(box.pause()) is not False
    assert not await do(box.is_running()) and not await do(box.pause())
    assert (await do(box.get_info())).state.value == "paused"
    box = await do(Sandbox.connect(box.sandbox_id))
    assert fetch(box, 8000) == (200, "visit 2")
    assert server.pid in [p.pid for p in await do(box.commands.list())]

    snapshot = await do(box.create_snapshot())
    assert await do(box.list_snapshots().next_items()) == [snapshot]
    copies = [await do(Sandbox.create(snapshot.snapshot_id, metadata={"run": box.sandbox_id + " é&=%+"}))]
    assert await do(Sandbox.delete_snapshot(snapshot.snapshot_id))
    assert not await do(Sandbox.delete_snapshot(snapshot.snapshot_id))
    pages = Sandbox.list(
        e2b.SandboxQuery(metadata={"run": box.sandbox_id + " é&=%+"}, state=[e2b.SandboxState.RUNNING])
    )
    assert [found.sandbox_id for found in await do(pages.next_items())] == [copies[0].sandbox_id]
    pages = Sandbox.list(limit=1)
    found = [await do(pages.next_items()), await do(pages.next_items())]
    assert [one.sandbox_id for (one,) in found] == [copies[0].sandbox_id, box.sandbox_id] and not pages.has_next
    if NEW:
        copies += await do(box.fork())
    for copy in copies:
        assert fetch(copy, 8000) == (200, "visit 3")
        await do(copy.set_timeout(1))
        await until(lambda copy=copy: ramet("show", copy.sandbox_id)["state"] == "hibernated")
        assert not await do(copy.is_running())


async def history(box):
    for step in (1, 2):
        await printed(box, f"echo step {step} >/dev/shm/step")
    assert await do(box.kill()) and not await do(box.kill())
    with raises(e2b.NotFoundException):
        await do(Sandbox.connect(box.sandbox_id))
    with raises(e2b.TimeoutException, "was not found"):
        await printed(box, "true")
    ramet("gc")
    assert ramet("status")["machines"] == 0
    (middle,) = (commit["id"] for commit in ramet("log", box.sandbox_id) if "echo step 1" in commit["command"])
    fork = await do(Sandbox.create(middle))
    assert await do(fork.files.read("/dev/shm/step")) == "step 1\n"
    assert fetch(fork, 8000) == (200, "visit 3")
    await do(fork.kill())


async def main():
    with raises(e2b.AuthenticationException):
        await do(Sandbox.create(api_key="e2b_00"))
    with raises(e2b.SandboxException, "not found"):
        await do(Sandbox.create("code-interpreter-v1"))
    with raises(e2b.SandboxException, "does not serve the MCP gateway"):
        await do(Sandbox.create(mcp={"name": {}}))
    box = await do(Sandbox.create(envs={"A": "a"}, metadata={"k": "v"}, timeout=900, allow_internet_access=False))
    info = await do(box.get_info())
    assert (info.template_id, info.metadata, round((info.end_at - info.started_at).total_seconds())) == (
        "base",
        {"k": "v"},
        900,
    )
    for part in (commands, terminal, files, watches, life, history):
        await asyncio.wait_for(part(box), 600)


asyncio.run(main())
