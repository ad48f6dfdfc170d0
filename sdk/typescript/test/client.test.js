// What the conformance suite cannot show, against fake servers.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { createReadStream, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";
import { inspect, promisify } from "node:util";
import { at, Ramet } from "ramet";
import { WebSocketServer } from "ws";

for (const name of Object.keys(process.env)) if (name.startsWith("RAMET_")) delete process.env[name];

const run = promisify(execFile);
const exec = { id: "ex-1", branch: "br-1" };
const answer = (res, status, body) => res.writeHead(status).end(JSON.stringify(body));
const cutShort = (res) => res.write("part", () => res.destroy());
const lines = (res, ...all) =>
  res
    .writeHead(200, { "Content-Type": "application/x-ndjson" })
    .write(all.map((l) => JSON.stringify(l) + "\n").join(""));
const frame = (seq, stream, ...bytes) => ({ frame: { seq, stream, data: Buffer.from(bytes).toString("base64") } });

function folder(t) {
  const path = mkdtempSync(join(tmpdir(), "ramet-"));
  t.after(() => rmSync(path, { recursive: true }));
  return path;
}

/** Writes a shell script that stands in for the ramet program, and returns its path. */
function script(t, text) {
  const path = join(folder(t), "ramet");
  writeFileSync(path, `#!/bin/sh\n${text}\n`, { mode: 0o755 });
  return path;
}

/**
 * Starts a server, and a client of it. The client would wait for ever, so a test ends only if nothing is retried
 * that should not be.
 */
async function serve(t, handler, tls) {
  const server = (tls ? https : http).createServer({ ...tls }, handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  const url = `${tls ? "https" : "http"}://127.0.0.1:${server.address().port}`;
  return { server, url, ramet: new Ramet({ url, patienceMs: Infinity }) };
}

function greetWatchers(server) {
  new WebSocketServer({ server }).on("connection", (socket) => {
    socket.on("message", (text) =>
      socket.send(JSON.stringify({ subscription: JSON.parse(text).subscribe.id, end: true })),
    );
  });
}

test("TLS trusts RAMET_CA_FILE, and the key is never shown", async (t) => {
  const pem = join(folder(t), "both.pem");
  const request =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
  await run("openssl", [...request.split(" "), "-keyout", pem, "-out", pem]);
  const tls = { key: readFileSync(pem), cert: readFileSync(pem) };
  const { server, url } = await serve(t, (req, res) => answer(res, 200, { org: req.headers.authorization }), tls);
  greetWatchers(server);
  const hidden = (value) => !inspect(value, { depth: null, showHidden: true }).includes("s3cret");

  const options = { url, apiKey: "s3cret", patienceMs: Infinity };
  await assert.rejects(new Ramet(options).status(), (error) => error.code === "unavailable" && hidden(error));
  assert.throws(
    () => new Ramet({ url, apiKey: "s3cret\nx" }),
    (error) => error.code === "invalid_request" && hidden(error),
  );
  assert.throws(() => new Ramet({ url, caFile: pem + ".missing" }), { code: "invalid_request" });

  const onWindows = "\uFEFF" + readFileSync(pem, "utf8").replaceAll("\n", "\r\n");
  writeFileSync(pem, onWindows, "utf16le");
  assert.throws(() => new Ramet({ url, caFile: pem }), { code: "invalid_request", hint: /UTF-8/ });
  writeFileSync(pem, onWindows);

  process.env.RAMET_CA_FILE = pem;
  const ramet = new Ramet(options);
  delete process.env.RAMET_CA_FILE;
  assert.equal((await ramet.status()).org, "Bearer s3cret");
  const watcher = ramet.watch();
  const subscription = watcher.subscribe("br-1");
  assert.deepEqual([await watcher.next(), await watcher.next()], [{ subscription, end: true }, undefined]);
  assert.ok(hidden([ramet, watcher]));
});

// Making a client sends nothing, so none of these URLs is dialled.
test("plain HTTP is only for the loopback", (t) => {
  const cases = JSON.parse(readFileSync(new URL("../../conformance/plaintext.json", import.meta.url), "utf8"));
  const refuses = (options) => assert.throws(() => new Ramet(options), { code: "invalid_request" }, options.url);
  for (const url of cases.taken) new Ramet({ url });
  for (const url of cases.refused) {
    refuses({ url });
    new Ramet({ url, allowPlaintext: true });
  }

  t.after(() => delete process.env.RAMET_ALLOW_PLAINTEXT);
  const url = "http://ramet.example";
  for (const value of cases.allowing) {
    process.env.RAMET_ALLOW_PLAINTEXT = value;
    new Ramet({ url });
    refuses({ url, allowPlaintext: false });
  }
  for (const value of cases.not_allowing) {
    process.env.RAMET_ALLOW_PLAINTEXT = value;
    refuses({ url });
  }
  for (const value of cases.malformed) {
    process.env.RAMET_ALLOW_PLAINTEXT = value;
    refuses({ url: "https://ramet.example" });
  }
});

test("a URL that never answered fails at once", async (t) => {
  const { server, ramet } = await serve(t);
  await once(server.close(), "close");
  const refusal = { code: "unavailable", message: /cannot reach/ };
  const unheeded = ramet.exec("br-1", "true");
  await assert.rejects(ramet.exec("br-1", "true").result(), refusal);
  const watcher = ramet.watch();
  watcher.subscribe("br-1");
  await assert.rejects(watcher.next(), refusal);
  await assert.rejects(unheeded, refusal);
});

test("a server that is not Ramet is named as such", async (t) => {
  for (const status of [200, 302, 404]) {
    const { ramet } = await serve(t, (_, res) => res.writeHead(status).end("<html>"));
    const watcher = ramet.watch();
    watcher.subscribe("br-1");
    for (const call of [() => ramet.spawn(), () => ramet.listTags(), () => ramet.untag("v1"), () => watcher.next()]) {
      await assert.rejects(call, { code: "unavailable", message: /not as Ramet does/ });
    }
  }
});

test("a signal ends a call, a stream and a watcher with its reason, and cuts their connections", async (t) => {
  const { server, ramet } = await serve(t, (req, res) => {
    if (req.url.endsWith("/execs/ex-1")) answer(res, 200, exec);
    if (req.url.endsWith("/stream")) lines(res, {});
  });
  const execution = await ramet.attach("br-1", "ex-1");
  function watch(options) {
    const watcher = ramet.watch(options);
    watcher.subscribe("br-1");
    return watcher.next();
  }
  for (const call of [(options) => ramet.spawn(options), (options) => execution.result(options), watch]) {
    const controller = new AbortController();
    const reason = new Error("enough");
    const failed = assert.rejects(call({ signal: controller.signal }), (error) => error === reason);
    const [, res] = await once(server, "request");
    controller.abort(reason);
    await Promise.all([failed, once(res, "close")]);
    await assert.rejects(call({ signal: controller.signal }), (error) => error === reason);
  }
});

test("text is decoded for each stream by itself, and keeps a BOM", async (t) => {
  const { ramet } = await serve(t, (req, res) => {
    if (req.method === "POST") return answer(res, 200, exec);
    lines(res, frame(1, "stdout", 0xef, 0xbb), frame(2, "stderr", 0x61, 0xe2), frame(3, "stdout", 0xbf), {
      end: true,
      exec,
    });
  });
  const execution = ramet.exec("br-1", "true");
  const pieces = [];
  for await (const { stream, text } of execution.text()) pieces.push(`${stream} ${text}`);
  assert.deepEqual(pieces, ["stderr a", "stdout \uFEFF", "stderr \uFFFD"]);
  assert.deepEqual([(await execution.result()).stdout, (await execution.result()).stderr], ["\uFEFF", "a\uFFFD"]);
});

test("a Blob is sent again, a stream is not, and a source's failure is its own", async (t) => {
  const got = [];
  const { ramet } = await serve(t, (req, res) => {
    const received = (body) => {
      got.push(String(body));
      answer(res, got.length === 2 ? 200 : 502, {});
    };
    buffer(req).then(received, () => undefined);
  });
  await ramet.writeFile("br-1", "/f", new Blob(["a", "b"]));
  await assert.rejects(ramet.writeFile("br-1", "/f", new Blob(["c"]).stream()), { code: "unavailable" });
  await assert.rejects(ramet.writeFile("br-1", "/f", createReadStream(join(folder(t), "missing"))), { code: "ENOENT" });
  assert.deepEqual(got, ["ab", "ab", "c"]);
});

test("a download that is cut is read again whole, or fails as a stream", async (t) => {
  let reads = 0;
  const { ramet } = await serve(t, (_, res) => {
    reads++;
    if (reads === 2) res.end("whole");
    else cutShort(res);
  });
  assert.equal(String(await ramet.readFile("br-1", "/f")), "whole");
  await assert.rejects(buffer(await ramet.readFileStream("br-1", "/f")), { code: "interrupted" });
});

test("an export or a backup that is cut fails", async (t) => {
  const seen = [];
  const { ramet } = await serve(t, (req, res) => {
    seen.push(req.url);
    if (seen.length % 2 === 1) res.end("whole");
    else cutShort(res);
  });
  for (const call of [() => ramet.exportHistory({ commitId: "c1" }), () => ramet.backup()]) {
    assert.equal(String(await buffer(await call())), "whole");
    await assert.rejects(buffer(await call()), { code: "interrupted" });
  }
  assert.deepEqual(seen, ["/v1/refs/c1/export", "/v1/refs/c1/export", "/v1/backup", "/v1/backup"]);
});

test("an import gives a branch of the client", async (t) => {
  const seen = [];
  const { ramet } = await serve(t, async (req, res) => {
    seen.push([req.method, req.url, String(await buffer(req))]);
    answer(res, 200, { id: "br-1" });
  });
  const branch = await ramet.importHistory(new Blob(["file"]).stream(), { name: "dev" });
  await branch.releasing()[Symbol.asyncDispose]();
  assert.deepEqual(seen, [
    ["POST", "/v1/import?name=dev", "file"],
    ["DELETE", "/v1/branches/br-1", ""],
  ]);
});

test("damage is a result and no error", async (t) => {
  const damage = [{ detail: "a page", commits: ["c1"], images: [] }];
  const { ramet } = await serve(t, (req, res) =>
    answer(res, req.url === "/v1/check?read_data=true" ? 200 : 404, { read_bytes: 9, damage }),
  );
  assert.deepEqual(await ramet.check({ readData: true }), { readBytes: 9, damage });
});

test("a slow call is repeated under its key while the daemon answers", async (t) => {
  const keys = [];
  const { url } = await serve(t, (req, res) => {
    if (req.url !== "/healthz") keys.push(req.headers["idempotency-key"]);
    if (req.url === "/healthz" || keys.length > 1) answer(res, 200, {});
  });
  await new Ramet({ url, silenceMs: 1000, patienceMs: Infinity }).gc({ idempotencyKey: "mine" });
  assert.deepEqual(new Set(keys), new Set(["mine"]));
});

test("a slow diff or blame is asked for once", async (t) => {
  const seen = [];
  const { server, url } = await serve(t, async (req, res) => {
    if (req.url !== "/healthz") {
      seen.push(req.url);
      await once(server, "request");
      await once(server, "request");
    }
    answer(res, 200, { files: [{ path_bytes: "/w==" }] });
  });
  const ramet = new Ramet({ url, silenceMs: 500, patienceMs: Infinity });
  assert.deepEqual(await ramet.diff("c2", { from: { commitId: "c1" } }), {
    files: [{ pathBytes: Buffer.from([0xff]) }],
  });
  await ramet.blame("c2", "f");
  assert.deepEqual(seen, ["/v1/refs/c2/diff?from=c1", "/v1/refs/c2/blame?path=f"]);
});

test("a slow change to a host is asked for once", async (t) => {
  const seen = [];
  const { server, url } = await serve(t, async (req, res) => {
    if (req.url !== "/healthz") {
      seen.push([req.method, req.url, String(await buffer(req))]);
      await once(server, "request");
      await once(server, "request");
    }
    answer(res, 200, { id: "h-1" });
  });
  const ramet = new Ramet({ url, silenceMs: 500, patienceMs: Infinity });
  await ramet.updateHost(await ramet.updateHost("h-1", { draining: true }), { draining: false });
  assert.deepEqual(
    seen,
    [true, false].map((draining) => ["PATCH", "/v1/hosts/h-1", JSON.stringify({ draining })]),
  );
});

test("a refusal of the fleet is not retried", async (t) => {
  for (const code of ["no_host", "store_unavailable"]) {
    let tries = 0;
    const { ramet } = await serve(t, (_, res) => {
      tries++;
      if (tries === 1) answer(res, 503, { code, message: "why" });
      else answer(res, 200, {});
    });
    await assert.rejects(ramet.spawn(), { code });
  }
});

test("a warning reaches onWarning once, or else the process", async (t) => {
  const seen = [];
  const heard = [];
  const { url, ramet } = await serve(t, (req, res) => {
    res.setHeader("Ramet-Warning", "disk alone");
    seen.push(req.url);
    if (seen.length === 1) cutShort(res);
    else res.end("old");
  });
  assert.equal(
    String(await new Ramet({ url, onWarning: (message) => heard.push(message) }).readFile(at("c1"), "f")),
    "old",
  );
  assert.deepEqual([seen, heard], [Array(2).fill("/v1/refs/c1/files/content?path=f"), ["disk alone"]]);

  const strict = new Ramet({ url, onWarning: assert.fail });
  await assert.rejects(strict.readFileStream(at("c1"), "f"), { message: "disk alone" });

  const emit = t.mock.method(process, "emitWarning", () => undefined);
  await buffer(await ramet.readTreeStream(at("c1"), "f"));
  assert.deepEqual(
    emit.mock.calls.map((call) => call.arguments),
    [["disk alone", "RametWarning"]],
  );
});

test("a notice reaches the process, and the wait goes on", async (t) => {
  const { url } = await serve(t, (req, res) => {
    if (req.method === "POST") return answer(res, 200, exec);
    lines(res, { notice: "it is suspended" }, frame(1, "stdout", 0x61), { end: true, exec });
  });
  const emit = t.mock.method(process, "emitWarning", () => undefined);
  assert.equal((await new Ramet({ url, onWarning: assert.fail }).run("br-1", "true")).stdout, "a");
  assert.deepEqual(
    emit.mock.calls.map((call) => call.arguments),
    [["it is suspended", "RametNotice"]],
  );
});

test("what would be misread is not sent", async (t) => {
  const { ramet } = await serve(t, (_, res) => answer(res, 200, {}));
  for (const call of [
    () => ramet.writeFile(at("c1"), "/f", ""),
    () => ramet.makeFolder("br-1", "/f", { metadata: { "a=b": "c" } }),
    () => ramet.diff("c1", { from: "" }),
    () => ramet.bisect("c1", "true", { good: "" }),
    () => ramet.race("br-1", "make"),
    ...[0, "12", [], [1, 2, 3], [0.5, 0.5], [NaN, 1], { x: 1 }, { button: "right" }].map(
      (at) => () => ramet.click("br-1", at),
    ),
  ]) {
    await assert.rejects(call, { code: "invalid_request" });
  }
});

test("a point is a pair or an object", async (t) => {
  const { ramet } = await serve(t, async (req, res) => res.end(await buffer(req)));
  const sent = await ramet.drag("br-1", [0, 7], { x: 3, y: 0, label: "OK" }, { waitMs: 0 });
  assert.deepEqual(sent, { action: "drag", at: { x: 0, y: 7 }, to: { x: 3, y: 0 }, waitMs: 0 });
  assert.deepEqual(await ramet.click("br-1", null, { button: "right" }), { action: "click", button: "right" });
});

test("a GPU's fields keep their names", async (t) => {
  const { ramet } = await serve(t, async (req, res) =>
    answer(res, 503, { code: "insufficient_gpu", message: String(await buffer(req)) }),
  );
  await assert.rejects(ramet.spawn({ shape: { gpu: true } }), {
    name: "InsufficientGpuError",
    message: '{"shape":{"gpu":true}}',
  });
  await assert.rejects(ramet.fork("c1", { noGpu: true }), { message: /"no_gpu":true/ });
});

test("a branch is plain data, and leaving a released one is quiet", async (t) => {
  const seen = [];
  const { ramet } = await serve(t, (req, res) => {
    seen.push(`${req.method} ${req.url}`);
    if (req.method === "GET") answer(res, 200, { id: "br-1", sandbox: "sb-1" });
    else answer(res, 410, { code: "branch_released", message: "it is released" });
  });
  const branch = await ramet.getBranch("..");
  assert.deepEqual(branch, { id: "br-1", sandboxId: "sb-1" });
  await branch.releasing()[Symbol.asyncDispose]();
  await branch[Symbol.asyncDispose]();
  assert.deepEqual(seen, ["GET /v1/branches/%2E%2E", "DELETE /v1/branches/br-1", "POST /v1/branches/br-1/hibernate"]);
});

test("a program starts one daemon in a long home, watches on its socket, and ends before it", async (t) => {
  const daemon = join(folder(t), "daemon.mjs");
  const daemonSource = `
    import http from "node:http";
    import { WebSocketServer } from "${import.meta.resolve("ws")}";
    const status = JSON.stringify({ pid: process.pid });
    const server = http.createServer({ keepAliveTimeout: 0 }, (req, res) => res.end(status));
    (${greetWatchers})(server);
    server.listen("ramet.sock", () => console.log("listening"));
    setTimeout(process.exit, 60_000);`;
  writeFileSync(daemon, daemonSource);
  const binary = script(
    t,
    `mkdir -p "$RAMET_HOME" && cd "$RAMET_HOME" && echo "$*" >>runs && mkfifo ready
    "${process.execPath}" "${daemon}" >ready 2>&1 &
    read -r line <ready`,
  );
  const program = `
    import { Ramet } from "${import.meta.resolve("ramet")}";
    const ramet = new Ramet(), watcher = ramet.watch();
    watcher.subscribe("br-1");
    console.log((await Promise.all([ramet.status(), ramet.status(), watcher.next()]))[0].pid);`;
  const home = join(folder(t), "h".repeat(120));
  const env = { PATH: process.env.PATH, RAMET_HOME: home, RAMET_BIN: binary };
  assert.equal(await new Ramet({ home, binary }).stop(), false);
  const { stdout } = await run(process.execPath, ["--input-type=module", "-e", program], { env });
  assert.ok(Number(stdout) > 0 && process.kill(Number(stdout)));
  assert.equal(readFileSync(join(home, "runs"), "utf8"), "start --json\n");
});

test("a daemon that cannot start says why", async (t) => {
  const status = (binary) => new Ramet({ home: folder(t), binary }).status();
  await assert.rejects(status(join(folder(t), "missing")), { code: "missing_tool" });
  const refuses = script(t, `echo '{"error": {"code": "store_refused", "message": "too new"}}'; exit 1`);
  await assert.rejects(status(refuses), { name: "StoreRefusedError", message: "too new" });
  const stranger = script(t, "echo some other program >&2; exit 2");
  await assert.rejects(status(stranger), { code: "unavailable", message: /some other program/ });
});

test("a setting that would be ignored is refused", () => {
  for (const options of ["http://127.0.0.1:9", { api_key: "k" }, { apiKey: "" }])
    assert.throws(() => new Ramet(options), { code: "invalid_request" });
});
