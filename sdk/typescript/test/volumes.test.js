// The upload of a volume, against a daemon on the loopback that keeps what it is sent.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import net from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { FileFailedError, InvalidRequestError, NotFoundError, Ramet } from "ramet";

const LARGE = randomBytes(3_000_001);
// With this length, the name's pax record has one digit more in its length than it would seem to need.
const LONG_NAME = "n".repeat(90);

async function start(t, repliesToLose = 0) {
  const folder = fs.mkdtempSync(join(tmpdir(), "ramet-"));
  t.after(() => fs.rmSync(folder, { recursive: true }));
  const bodies = [];
  const server = http.createServer((request, reply) => {
    const chunks = [];
    request.on("data", (chunk) => chunks.push(chunk));
    request.on("end", () => {
      assert.equal(request.url, "/v1/volumes?name=data");
      bodies.push(Buffer.concat(chunks));
      if (bodies.length > repliesToLose) reply.end(JSON.stringify({ name: "data", version: 1, versions: [] }));
      else reply.destroy();
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return { folder, bodies, ramet: new Ramet({ url: `http://127.0.0.1:${server.address().port}` }) };
}

test("a folder is sent whole, and the same each time", async (t) => {
  const { folder, bodies, ramet } = await start(t, 1);
  const at = (name) => Buffer.from(join(folder, name), "latin1");
  fs.mkdirSync(at(`tree/${LONG_NAME}`), { recursive: true });
  fs.writeFileSync(at("tree/large"), LARGE);
  fs.chmodSync(at("tree/large"), 0o4750);
  fs.utimesSync(at("tree/large"), 0, 1_000_000.0625);
  fs.linkSync(at("tree/large"), at(`tree/${LONG_NAME}/${LONG_NAME}`));
  fs.symlinkSync("/etc", at("tree/\xff"));
  execFileSync("mkfifo", [join(folder, "tree/pipe")]);
  const leftOut = net.createServer().listen(join(folder, "tree/socket"));
  t.after(() => leftOut.close());
  fs.symlinkSync("tree", at("link"));
  const progress = [];

  const made = await ramet.createVolume("data", join(folder, "link"), { onProgress: (sent) => progress.push(sent) });

  assert.equal(made.version, 1);
  assert.ok(bodies[0].equals(bodies[1]));
  const counts = progress.slice(0, progress.length / 2);
  assert.deepEqual(progress, [...counts, ...counts]);
  assert.deepEqual([counts.length > 1, counts.at(-1)], [true, bodies[0].length]);
  fs.mkdirSync(at("out"));
  execFileSync("tar", ["-xpf", "-", "-C", join(folder, "out")], { input: bodies[0] });
  assert.deepEqual(fs.readdirSync(at("out"), "latin1").sort(), ["large", LONG_NAME, "pipe", "\xff"]);
  const large = fs.statSync(at("out/large"));
  assert.deepEqual([large.mode & 0o7777, large.mtimeMs, large.nlink], [0o4750, 1_000_000_062.5, 2]);
  assert.ok(fs.readFileSync(at(`out/${LONG_NAME}/${LONG_NAME}`)).equals(LARGE));
  assert.equal(fs.readlinkSync(at("out/\xff")), "/etc");
  assert.ok(fs.statSync(at("out/pipe")).isFIFO());
});

test("a tar file is sent as it is", async (t) => {
  const { bodies, ramet } = await start(t);
  const progress = [];
  await ramet.createVolume("data", LARGE, { onProgress: (sent) => progress.push(sent) });
  await ramet.createVolume("data");
  assert.deepEqual([bodies[0].equals(LARGE), bodies[1].length], [true, 0]);
  assert.deepEqual([progress.length > 1, progress.at(-1)], [true, LARGE.length]);
});

test("an upload that fails is never completed", async (t) => {
  const { folder, bodies, ramet } = await start(t);
  const large = join(folder, "large");
  fs.writeFileSync(large, LARGE);
  await assert.rejects(ramet.createVolume("data", join(folder, "absent")), NotFoundError);
  await assert.rejects(ramet.createVolume("data", large), InvalidRequestError);
  const giveUp = () => Promise.reject(new URIError());
  await assert.rejects(ramet.createVolume("data", folder, { onProgress: giveUp }), URIError);
  const shorten = (sent) => sent > LARGE.length / 2 && fs.truncateSync(large);
  await assert.rejects(ramet.createVolume("data", folder, { onProgress: shorten }), FileFailedError);
  assert.deepEqual(bodies, []);
});
