// Holds the package to the files that define the API.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import * as sdk from "ramet";
import { parse } from "yaml";
import { decode, encode, errorFrom } from "../dist/wire.js";

const read = (path) => readFileSync(new URL(path, import.meta.url), "utf8");
const camel = (name) => name.replace(/_([a-z])/g, (_, letter) => letter.toUpperCase());

test("each code has a class, and an unknown one has the base", () => {
  const codes = [...read("../../../api/errors.go").matchAll(/Code = "(\w+)"/g)].map((match) => match[1]);
  const classes = Object.values(sdk).filter((value) => value.prototype instanceof sdk.RametError);
  assert.deepEqual(classes.map((Class) => Class.code).sort(), codes.sort());
  for (const code of codes) assert.equal(errorFrom({ code, message: "why" }).name, camel(`_${code}_error`));
  const newer = errorFrom({ code: "newer", message: "why", hint: "how" });
  assert.deepEqual([newer.constructor, newer.code, newer.message, newer.hint], [sdk.RametError, "newer", "why", "how"]);
});

test("each field of the OpenAPI file is translated as its type says", () => {
  const types = read("../dist/schemas.d.ts");
  for (const [name, { properties }] of Object.entries(parse(read("../../../api/openapi.yaml")).components.schemas)) {
    if (["WebhookPayload", "FolderRequest", "FolderAnswer", "FolderEntry"].includes(name)) continue;
    for (const [field, schema] of Object.entries(properties)) {
      const sent = schema.additionalProperties ? { my_key: "a", myKey: "b" } : "aGk=";
      const value = decode(JSON.stringify({ [field]: sent }));
      const [[key, got]] = Object.entries(value);
      assert.deepEqual(got, schema.contentEncoding ? Buffer.from("hi") : sent, `${name}.${field}`);
      assert.match(types, new RegExp(` ${key}\\??: ${schema.contentEncoding ? "Buffer" : ""}`), `${name}.${field}`);
      if (name.endsWith("Request")) assert.deepEqual(JSON.parse(encode(value)), { [field]: sent });
    }
  }
});
