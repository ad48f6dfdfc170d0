// Uses every feature of an e2b package. The arguments are its name, and the ramet program.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { get } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

const e2b = await import(process.argv[2]);
const { Sandbox } = e2b;
const ramet = (...args) => JSON.parse(execFileSync(process.argv[3], ["--json", ...args]));

async function until(holds) {
  while (!(await holds())) await sleep(100);
}

async function commands(box) {
  let seen = "";
  const line = "echo $USER $PWD $A $B $E2B_SANDBOX_ID $(sudo id -u) é; echo no >&2; exit 7";
  const stdout = `user /home/user a b ${box.sandboxId} 0 é\n`;
  await assert.rejects(box.commands.run(line, { envs: { B: "b" }, onStdout: (piece) => (seen += piece) }), { exitCode: 7, stdout, stderr: "no\n" });
  assert.equal(seen, stdout);
  await assert.rejects(box.commands.run("true", { cwd: "/nowhere" }), e2b.InvalidArgumentError);
  await assert.rejects(box.commands.run("sleep 1d", { timeoutMs: 1000 }), e2b.TimeoutError);

  const first = await box.commands.run("read -r a; echo $a $$ $USER $PWD; cat", { background: true, stdin: true, user: "root", cwd: "/tmp", envs: { C: "c" } });
  await first.disconnect();
  assert.deepEqual((await box.commands.list()).find(({ pid }) => pid === first.pid).envs, { C: "c" });
  const again = await box.commands.connect(first.pid);
  await box.commands.sendStdin(first.pid, "in\n");
  await box.commands.closeStdin(first.pid);
  assert.equal((await again.wait()).stdout, `in ${first.pid} root /tmp\n`);

  const sleeper = await box.commands.run("sleep 1d", { background: true });
  assert.deepEqual([await sleeper.kill(), await sleeper.kill()], [true, false]);
  await assert.rejects(sleeper.wait(), { exitCode: -1 });
  await assert.rejects(box.commands.connect(sleeper.pid), e2b.NotFoundError);
}

async function terminal(box) {
  let seen = "";
  const onData = (piece) => void (seen += Buffer.from(piece));
  const first = await box.pty.create({ rows: 10, cols: 50, onData });
  await first.disconnect();
  const shell = await box.pty.connect(first.pid, { onData });
  await box.pty.resize(shell.pid, { rows: 30, cols: 99 });
  await box.pty.sendInput(shell.pid, Buffer.from("stty size; exit\n"));
  assert.equal((await shell.wait()).exitCode, 0);
  assert.match(seen, /30 99\r\n/);
}

async function files(box) {
  const { files } = box;
  const noise = randomBytes(200_000);
  const written = await files.write("d/a b", "é", { metadata: { k: "v" } });
  assert.deepEqual([written.name, written.path, written.metadata], ["a b", "/home/user/d/a b", { k: "v" }]);
  const both = await files.write([{ path: '/home/user/d/e/"f"', data: "" }, { path: "/tmp/x", data: "x" }], { user: "root" });
  assert.deepEqual(both.map(({ path }) => path), ['/home/user/d/e/"f"', "/tmp/x"]);
  await files.write("~/noise", new Blob([noise]), { gzip: true });
  assert.ok(noise.equals(await files.read("noise", { format: "bytes", gzip: true })));
  assert.deepEqual([await text(await files.read("d/a b", { format: "stream" })), await files.read('d/e/"f"')], ["é", ""]);

  const listing = (await files.list("d", { depth: 2 })).map((e) => [e.path.slice(11), e.type, e.owner].join());
  assert.deepEqual(listing, ["d/a b,file,user", "d/e,dir,root", 'd/e/"f",file,root']);
  const moved = await files.rename("d/a b", "new/name");
  assert.deepEqual([moved.path, moved.size, moved.mode, moved.permissions], ["/home/user/new/name", 2, 0o644, "-rw-r--r--"]);
  assert.equal((await files.getInfo("/bin")).symlinkTarget, "usr/bin");
  assert.deepEqual([await files.makeDir("w/sub"), await files.makeDir("w")], [true, false]);
  await files.remove("d");
  assert.equal(await files.exists("d"), false);
  await assert.rejects(files.read("d"), e2b.NotFoundError);

  const [upload, body] = [await box.uploadUrl("signed", { useSignatureExpiration: 60 }), new FormData()];
  body.append("file", new Blob(["by URL"]));
  assert.equal((await fetch(upload, { method: "POST", body })).status, 200);
  assert.equal(await (await fetch(await box.downloadUrl("signed"))).text(), "by URL");
  assert.equal((await fetch(upload)).status, 401);
}

async function watches(box) {
  const events = [];
  const watch = await box.files.watchDir("w", (event) => void events.push(event), { recursive: true, includeEntry: true });
  await box.files.write("w/sub/f", "1");
  await box.commands.run("cd w; chmod 600 sub/f; mv sub/f g; rm g");
  await until(() => events.at(-1)?.type === "remove");
  await watch.stop();
  assert.deepEqual(events.map(({ type, name }) => `${type} ${name}`), ["create sub/f", "write sub/f", "chmod sub/f", "rename sub/f", "create g", "remove g"]);
  assert.equal(events[0].entry.path, "/home/user/w/sub/f");
  await assert.rejects(box.files.watchDir("missing", () => {}), e2b.NotFoundError);
}

function visit(box) {
  const host = box.getHost(8000);
  return new Promise((resolve, reject) => {
    const answer = async (reply) => resolve(`${reply.statusCode} ${await text(reply)}`);
    get({ host: "127.0.0.1", port: host.split(":")[1], headers: { host } }, answer).on("error", reject);
  });
}

const server = String.raw`exec perl -MSocket -e 'socket(S, PF_INET, SOCK_STREAM, 0); bind(S, pack_sockaddr_in(8000, INADDR_LOOPBACK));
listen(S, 9); while (accept(C, S)) { 1 while <C> =~ /\S/; print C "HTTP/1.0 200 OK\r\n\r\nvisit ", ++$n; close C }'`;

async function life(box) {
  assert.match(await visit(box), /^502 .*port is not open/);
  const started = await box.commands.run(server, { background: true, timeoutMs: 0 });
  await started.disconnect();
  await until(async () => (await visit(box)) === "200 visit 1");
  const [load] = await box.getMetrics();
  assert.ok(load.cpuCount === 1 && load.memUsed > 0 && load.memUsed < load.memTotal && load.diskUsed > 0 && load.diskUsed < load.diskTotal);

  assert.deepEqual([await box.pause(), await box.pause(), await box.isRunning(), (await box.getInfo()).state], [true, false, false, "paused"]);
  box = await Sandbox.connect(box.sandboxId);
  assert.equal(await visit(box), "200 visit 2");
  assert.ok((await box.commands.list()).some(({ pid }) => pid === started.pid));

  const snapshot = await box.createSnapshot({ name: "mine:v2" });
  assert.deepEqual(await box.listSnapshots().nextItems(), [snapshot]);
  const metadata = { run: "é &=%+" };
  const copies = [await Sandbox.create("mine:v2", { metadata })];
  assert.deepEqual([await Sandbox.deleteSnapshot(snapshot.snapshotId), await Sandbox.deleteSnapshot(snapshot.snapshotId)], [true, false]);
  const ids = async (pages) => (await pages.nextItems()).map(({ sandboxId }) => sandboxId);
  assert.deepEqual(await ids(Sandbox.list({ query: { metadata, state: ["running"] } })), [copies[0].sandboxId]);
  const pages = Sandbox.list({ limit: 1 });
  assert.deepEqual([await ids(pages), await ids(pages), pages.hasNext], [[copies[0].sandboxId], [box.sandboxId], false]);
  if (process.argv[2] === "e2b-new") copies.push(...(await box.fork()));
  for (const copy of copies) {
    assert.equal(await visit(copy), "200 visit 3");
    await copy.setTimeout(1000);
    await until(() => ramet("show", copy.sandboxId).state === "hibernated");
    assert.equal(await copy.isRunning(), false);
  }
}

async function history(box) {
  for (const step of [1, 2]) await box.commands.run(`echo step ${step} >/dev/shm/step`);
  assert.deepEqual([await Sandbox.kill(box.sandboxId), await Sandbox.kill(box.sandboxId)], [true, false]);
  await assert.rejects(Sandbox.connect(box.sandboxId), e2b.NotFoundError);
  await assert.rejects(box.commands.run("true"), /not running|was not found/);
  ramet("gc");
  assert.equal(ramet("status").machines, 0);
  const fork = await Sandbox.create(ramet("log", box.sandboxId).find(({ command }) => command.includes("echo step 1")).id);
  assert.deepEqual([await fork.files.read("/dev/shm/step"), await visit(fork)], ["step 1\n", "200 visit 3"]);
  await fork.kill();
}

setTimeout(() => assert.fail("it hangs"), 900_000).unref();
await assert.rejects(Sandbox.create({ apiKey: "e2b_00" }), e2b.AuthenticationError);
await assert.rejects(Sandbox.create("code-interpreter-v1"), /not found/);
await assert.rejects(Sandbox.create({ mcp: { name: {} } }), /does not serve the MCP gateway/);
const box = await Sandbox.create({ envs: { A: "a" }, metadata: { k: "v" }, timeoutMs: 900_000, allowInternetAccess: false });
const info = await box.getInfo();
assert.deepEqual([info.templateId, info.metadata, Math.round((info.endAt - info.startedAt) / 1000)], ["base", { k: "v" }, 900]);
for (const part of [commands, terminal, files, watches, life, history]) await part(box);
