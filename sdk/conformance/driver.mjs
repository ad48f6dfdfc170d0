// Joins the TypeScript SDK to the conformance runner, as README.md describes.
import { createInterface } from "node:readline";
import * as sdk from "ramet";

const saved = new Map();

const camel = (name) => name.replace(/_([a-z])/g, (_, letter) => letter.toUpperCase());
const snake = (name) => name.replace(/[A-Z]/g, (letter) => "_" + letter.toLowerCase());

function mapFields(object, rename, convert) {
  const own = (name) => ["env", "labels", "metadata"].includes(name);
  return Object.fromEntries(Object.entries(object).map(([name, value]) => [rename(name), own(name) ? value : convert(value)]));
}

function native(value) {
  if (Array.isArray(value)) return value.map(native);
  if (typeof value !== "object" || value === null) return value;
  if ("$bytes" in value) return Buffer.from(value.$bytes, "base64");
  if ("$at" in value) return sdk.at(native(value.$at));
  if ("$ref" in value) return value.$ref.slice(1).reduce((found, step) => found[camel(String(step))], saved.get(value.$ref[0]));
  return mapFields(value, camel, native);
}

function plain(value) {
  if (Array.isArray(value)) return value.map(plain);
  if (value instanceof Buffer) return value.toString("base64");
  if (typeof value !== "object" || value === null) return value;
  return mapFields(value, snake, plain);
}

async function collect(iterable, count = Infinity) {
  const items = [];
  for await (const item of iterable) if (items.push(item) === count) break;
  return items;
}

const own = {
  connect: (_, options) => new sdk.Ramet(options),
  leave: (_, branch, { release }) => (release ? branch.releasing() : branch)[Symbol.asyncDispose](),
  take: (watcher, { count }) => collect(watcher, count),

  async talk(socket, { data }) {
    if (data) socket.end(data);
    let got = Buffer.alloc(0);
    for await (const chunk of socket) {
      got = Buffer.concat([got, chunk]);
      if (!data && got.length >= 4) return got.subarray(0, 4);
    }
    return got;
  },

  async follow(execution, count) {
    const streams = Array.from({ length: count }, () => execution.text());
    const firsts = await Promise.all(streams.map((stream) => stream.next()));
    const all = Promise.all(streams.map(async (stream, i) => [firsts[i].value, ...(await collect(stream))]));
    return () => all;
  },

  async join(streams) {
    const stdout = (pieces) => pieces.map(({ stream, text }) => (stream === "stdout" ? text : "")).join("");
    return [...new Set((await streams()).map(stdout))];
  },
};

async function answer({ on, call, args, options, save }) {
  const target = saved.get(on);
  const values = native([...args, options]);
  if (call === "find_commits") values[0] = args[0]; // its keys are the user's own
  try {
    let value = await (call in own ? own[call](target, ...values) : target[camel(call)](...values));
    if (value?.[Symbol.toStringTag] === "AsyncGenerator") value = await collect(value);
    saved.set(save, value);
    return { value: call.startsWith("dial") ? null : plain(value) };
  } catch (error) {
    if (!(error instanceof sdk.RametError) || error.constructor !== sdk[camel(`_${error.code}_error`)]) throw error;
    return { error };
  }
}

for await (const line of createInterface(process.stdin)) console.log(JSON.stringify(await answer(JSON.parse(line))));
