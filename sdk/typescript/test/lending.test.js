// The calls that lend a folder, against a scripted daemon on the loopback.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import { hostname, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { BuildFailedError, Ramet } from "ramet";
import { WebSocketServer } from "ws";

const SYNCED = { result: { written: 0, removed: 0, bytes: 0, conflicts: [], failures: [], kept: [] } };
const FAILED = { error: { code: "build_failed", message: "why", commit: "c1" } };
const STAGE = { op: "stage", path: btoa("new") };
const PIECE = Buffer.concat([Buffer.alloc(8), Buffer.from("hi")]);
const WRITE_HI = [STAGE, PIECE, { op: "write", path: btoa("new"), size: 2, mode: 0o644 }];
const CUT = Symbol("cut");

/** Starts a daemon that sends each connection the messages of the next script, and keeps each call's request. */
async function start(t, ...scripts) {
  const folder = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "ramet-")));
  t.after(() => fs.rmSync(folder, { recursive: true }));
  const server = new WebSocketServer({ host: "127.0.0.1", port: 0 });
  await once(server, "listening");
  // This waits until the client has closed every socket.
  t.after(() => new Promise((resolve) => server.close(resolve)));
  const requests = [];
  server.on("connection", (socket) => {
    socket.once("message", (request) => {
      requests.push(JSON.parse(request));
      for (const message of scripts.shift()) {
        if (message === CUT) socket.close();
        else socket.send(Buffer.isBuffer(message) ? message : JSON.stringify(message));
      }
    });
  });
  const url = `http://127.0.0.1:${server.address().port}`;
  return { folder, requests, url, ramet: new Ramet({ url }) };
}

test("only a sync from the machine may write", async (t) => {
  const { folder, ramet } = await start(t, [...WRITE_HI, FAILED], [...WRITE_HI, SYNCED], [...WRITE_HI, SYNCED]);
  await assert.rejects(ramet.build(folder), (error) => error instanceof BuildFailedError && error.commit === "c1");
  await ramet.syncTo("dev", folder, "/app");
  assert.deepEqual(fs.readdirSync(folder), []);
  await ramet.syncFrom("dev", "/app", folder);
  assert.equal(fs.readFileSync(join(folder, "new"), "utf8"), "hi");
});

test("the keys of a build's maps are the user's own, and their values are translated", async (t) => {
  const { folder, ramet, requests } = await start(t, [FAILED]);
  const maps = { args: { myArg: "1" }, secrets: { myId: "2" } };
  const registryAuths = { myApp: { identityToken: "3" } };
  await assert.rejects(ramet.build(folder, { ...maps, noCache: true, registryAuths }));
  assert.deepEqual(requests, [{ ...maps, no_cache: true, registry_auths: { myApp: { identity_token: "3" } } }]);
});

test("a call that is cut starts again without its staged file", async (t) => {
  const { folder, ramet, requests } = await start(t, [STAGE, PIECE, CUT], [{}, SYNCED]);
  assert.deepEqual(await ramet.syncFrom("dev", "/app", folder), SYNCED.result);
  assert.deepEqual(requests[0], requests[1]);
  assert.deepEqual(fs.readdirSync(folder), []);
});

test("a watch outlasts every move of its branch", async (t) => {
  const moved = [{}, { error: { code: "unavailable", message: "it has moved" } }];
  const { folder, url, requests } = await start(t, moved, moved, [SYNCED]);
  await new Ramet({ url, patienceMs: 500 }).syncTo("dev", folder, "/app", { watch: true });
  assert.equal(requests.length, 3);
});

test("what the callback throws ends the call", async (t) => {
  const { folder, ramet } = await start(t, [STAGE, { progress: {} }]);
  async function onProgress() {
    assert.equal((await fs.promises.readdir(folder)).length, 1);
    throw new Error("enough");
  }
  await assert.rejects(ramet.syncFrom("dev", "/app", folder, { watch: true, onProgress }), { message: "enough" });
  assert.deepEqual(fs.readdirSync(folder), []);
});

test("the signal ends a call in the middle of a request", async (t) => {
  const { folder, ramet } = await start(t, [STAGE, { progress: {} }, { op: "digest", path: btoa("endless") }]);
  fs.writeFileSync(join(folder, "endless"), "");
  fs.truncateSync(join(folder, "endless"), 2 ** 40);
  const stop = new AbortController();
  const onProgress = () => setTimeout(() => stop.abort(new Error("enough")), 10);
  const syncing = ramet.syncFrom("dev", "/app", folder, { signal: stop.signal, onProgress });
  await assert.rejects(syncing, { message: "enough" });
  assert.deepEqual(fs.readdirSync(folder), ["endless"]);
});

test("a folder's id comes from its real path", async (t) => {
  const { folder, ramet, requests } = await start(t, [SYNCED], [SYNCED]);
  fs.mkdirSync(join(folder, "real"));
  fs.symlinkSync("real", join(folder, "link"));
  await ramet.syncFrom("dev", "/app", join(folder, "link/new/é"));
  await ramet.syncTo("dev", folder, "/app", { folderId: "mine" });
  const machineId = fs.existsSync("/etc/machine-id") ? fs.readFileSync("/etc/machine-id", "utf8").trim() : "";
  const id = createHash("sha256").update(`${hostname()}\0${machineId}\0${folder}/real/new/é`).digest("hex");
  assert.deepEqual(requests.map((request) => request.folder_id), [id, "mine"]);
});

test("a sync sends the rules of the repository around its folder", async (t) => {
  const { folder, ramet, requests } = await start(t, [SYNCED], [SYNCED], [SYNCED]);
  for (const path of [".gitignore", "repo/.git/info/exclude", "repo/.gitignore", "repo/a/b/.gitignore"]) {
    fs.mkdirSync(dirname(join(folder, path)), { recursive: true });
    fs.writeFileSync(join(folder, path), path);
  }
  for (const local of ["repo/a/b/c", "repo", "outside"]) await ramet.syncFrom("dev", "/app", join(folder, local));
  assert.deepEqual(requests.map((request) => request.outer_ignores.map(({ path, text }) => `${path}: ${text}`)), [
    ["a/b/c: repo/.git/info/exclude", "a/b/c: repo/.gitignore", "c: repo/a/b/.gitignore"],
    [": repo/.git/info/exclude"],
    [],
  ]);
});

test("what is not a folder is refused before any connection", async (t) => {
  const { folder, ramet } = await start(t);
  fs.writeFileSync(join(folder, "file"), "");
  await assert.rejects(ramet.build(join(folder, "file")), { code: "invalid_request" });
  await assert.rejects(ramet.syncFrom("dev", "/app", ""), { code: "not_found" });
});
