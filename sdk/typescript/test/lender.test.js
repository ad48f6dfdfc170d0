// Holds the lender to the cases that every SDK shares. In those, each character of a text is one byte.
import assert from "node:assert/strict";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { test } from "node:test";
import { parse } from "yaml";
import { Lender } from "../dist/lender.js";

const suite = parse(fs.readFileSync(new URL("../../conformance/lending.yaml", import.meta.url), "utf8"));
const SPARSE_BYTES = 1 << 20;

process.umask(0o022);

const raw = (text) => Buffer.from(text, "latin1");
const base64 = (text) => raw(text).toString("base64");
const lenderOf = (folder, writable) => new Lender(raw(folder), writable, new AbortController().signal);

function put(tree) {
  for (const [path, description] of Object.entries(tree)) {
    const [, mode, kind, content] = /^(\d*) ?(\w+) ?(.*)$/s.exec(description);
    if (kind === "symlink") fs.symlinkSync(raw(content), raw(path));
    if (kind === "folder") fs.mkdirSync(raw(path), { recursive: true });
    if (kind === "file") fs.writeFileSync(raw(path), raw(content));
    if (mode) fs.chmodSync(raw(path), mode);
  }
}

function describe(path) {
  const info = fs.lstatSync(raw(path));
  if (info.isSymbolicLink()) return `symlink ${fs.readlinkSync(raw(path), "latin1")}`;
  const mode = (info.mode & 0o7777).toString(8);
  if (info.isDirectory()) return `${mode} folder`;
  if (info.size - info.blocks * 512 >= SPARSE_BYTES) return `${mode} sparse file`;
  return `${mode} file ${fs.readFileSync(raw(path), "latin1")}`;
}

function walk(folder) {
  const paths = fs.readdirSync(raw(folder), "latin1").map((name) => join(folder, name));
  return paths.flatMap((path) => [path, ...(fs.lstatSync(raw(path)).isDirectory() ? walk(path) : [])]);
}

const converters = {
  name: base64,
  path: base64,
  target: base64,
  paths: (paths) => paths.map(base64),
  mode: (octal) => parseInt(octal, 8),
};

/** Gives a case's fields the forms that they have in a message. */
const onWire = (fields) =>
  Object.fromEntries(Object.entries(fields).map(([name, value]) => [name, converters[name]?.(value) ?? value]));

async function ask(lender, step, stamp) {
  const replies = [];
  for await (const reply of lender.serve({ ...onWire(step), stamp })) replies.push(reply);
  const answer = replies.pop();
  return { answer, pieces: replies.map((piece) => [Number(piece.readBigUInt64BE()), piece.length - 8]) };
}

async function stampOf(path) {
  const { answer } = await ask(lenderOf(".", false), { op: "list", path: dirname(path).replace(/^\.$/, "") });
  return answer.entries.find(({ name }) => name === base64(basename(path))).stamp;
}

const holds = (got, want) => Object.entries(onWire(want)).every(([name, value]) => got[name] === value);

function checkReplies(step, { answer, pieces }, summaries) {
  const context = JSON.stringify({ step, answer });
  assert.equal(answer.failure && (answer.reason ?? "other"), step.fails, context);
  assert.deepEqual(pieces, step.pieces ?? [], context);
  assert.ok(holds(answer, step.answer ?? {}), context);
  if (step.names) assert.deepEqual(answer.entries.map(({ name }) => atob(name)).sort(), step.names, context);
  if (step.entry) assert.ok(answer.entries.some((entry) => holds(entry, step.entry)), context);
  if (step.summary) {
    assert.equal(summaries.has(answer.digest) ? "seen" : "new", step.summary, context);
    summaries.add(answer.digest);
  }
}

for (const { name, folder = "lent", read_only: readOnly, steps, changes } of suite.cases) {
  test(name, async (t) => {
    const top = fs.mkdtempSync(join(tmpdir(), "ramet-"));
    t.after(() => fs.rmSync(top, { recursive: true }));
    process.chdir(top);
    const tree = { ...suite.tree };
    put(tree);
    const stamps = {};
    for (const path of Object.keys(tree)) stamps[path] = await stampOf(path);

    const lender = lenderOf(folder, !readOnly);
    const summaries = new Set();
    for (const step of steps) {
      if (step.put) {
        put(step.put);
        Object.assign(tree, step.put);
      } else if (step.piece) {
        const header = Buffer.alloc(8);
        header.writeBigInt64BE(BigInt(step.piece.offset));
        await lender.addPiece(Buffer.concat([header, raw(step.piece.data)]));
      } else {
        checkReplies(step, await ask(lender, step, stamps[step.stamp_of]), summaries);
      }
    }
    await lender.close();

    const want = Object.entries({ ...tree, ...changes }).filter(([, description]) => description);
    assert.deepEqual(Object.fromEntries(walk(".").map((path) => [path, describe(path)])), Object.fromEntries(want));
  });
}
