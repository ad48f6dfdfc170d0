// Joins the TypeScript SDK to the conformance runner, as README.md describes.
import { createInterface } from "node:readline";
import * as sdk from "ramet";

const GREETING_BYTES = 4;

/** The results that steps have saved, by name. */
const saved = new Map();

const camel = (name) => name.replace(/_([a-z])/g, (_, letter) => letter.toUpperCase());
const snake = (name) => name.replace(/[A-Z]/g, (letter) => "_" + letter.toLowerCase());

/** Renames and converts an object's fields. The maps whose keys are the user's own stay as they are. */
function mapFields(object, rename, convert) {
  const isMap = (name) => ["env", "labels", "metadata", "args"].includes(name);
  const fields = Object.entries(object).map(([name, value]) => [rename(name), isMap(name) ? value : convert(value)]);
  return Object.fromEntries(fields);
}

/** Turns JSON from the runner into the value that the SDK takes. */
function fromRunner(value) {
  if (Array.isArray(value)) return value.map(fromRunner);
  if (typeof value !== "object" || value === null) return value;
  if ("$bytes" in value) return Buffer.from(value.$bytes, "base64");
  if ("$at" in value) return sdk.at(fromRunner(value.$at));
  if ("$ref" in value) {
    const [name, ...steps] = value.$ref;
    return steps.reduce((found, step) => found[camel(String(step))], saved.get(name));
  }
  return mapFields(value, camel, fromRunner);
}

/** Turns a value that the SDK returned into what the runner takes as JSON. */
function toRunner(value) {
  if (Array.isArray(value)) return value.map(toRunner);
  if (value instanceof Buffer) return value.toString("base64");
  if (typeof value !== "object" || value === null) return value;
  return mapFields(value, snake, toRunner);
}

async function collect(iterable, count = Infinity) {
  const items = [];
  for await (const item of iterable) {
    items.push(item);
    if (items.length === count) break;
  }
  return items;
}

const driverCalls = {
  connect: (_, options) => new sdk.Ramet(options),
  leave: (_, branch, { release }) => (release ? branch.releasing() : branch)[Symbol.asyncDispose](),
  take: (watcher, { count }) => collect(watcher, count),

  async talk(socket, { data }) {
    if (data) socket.end(data);
    let got = Buffer.alloc(0);
    for await (const chunk of socket) {
      got = Buffer.concat([got, chunk]);
      if (!data && got.length >= GREETING_BYTES) return got.subarray(0, GREETING_BYTES);
    }
    return got;
  },

  async follow(execution, count) {
    const streams = Array.from({ length: count }, () => execution.text());
    const firsts = await Promise.all(streams.map((stream) => stream.next()));
    const all = Promise.all(streams.map(async (stream, i) => [firsts[i].value, ...(await collect(stream))]));
    // A bare promise would be awaited now, and not by join.
    return () => all;
  },

  async join(streams) {
    const stdout = (pieces) => pieces.map(({ stream, text }) => (stream === "stdout" ? text : "")).join("");
    return [...new Set((await streams()).map(stdout))];
  },
};

async function answer({ on, call, args, options, save }) {
  const target = saved.get(on);
  const values = fromRunner([...args, options]);
  // This call's first argument is metadata, whose keys are the user's own.
  if (call === "find_commits") values[0] = args[0];
  const progress = [];
  if (options.on_progress) values.at(-1).onProgress = (message) => progress.push(toRunner(message));
  try {
    let value = await (call in driverCalls ? driverCalls[call](target, ...values) : target[camel(call)](...values));
    if (value?.[Symbol.toStringTag] === "AsyncGenerator") value = await collect(value);
    saved.set(save, value);
    return { value: call.startsWith("dial") ? null : toRunner(value), progress };
  } catch (error) {
    if (!(error instanceof sdk.RametError) || error.constructor !== sdk[camel(`_${error.code}_error`)]) throw error;
    return { error, progress };
  }
}

for await (const line of createInterface(process.stdin)) {
  const reply = await answer(JSON.parse(line));
  console.log(JSON.stringify(reply));
}
