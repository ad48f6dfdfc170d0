// Translates between JavaScript's values and the API's JSON. No field is named here but "sandbox":
// fields.ts, which is generated, lists those that need more than a new name.
import * as errors from "./errors.js";
import { bytesFields, mapFields } from "./fields.js";
import type { ErrorData } from "./schemas.js";

/** Returns the name that a field has on the wire. */
export const snake = (name: string) => name.replace(/[A-Z]/g, (letter) => "_" + letter.toLowerCase());

/** Returns the name that a field has in the SDK. */
function camel(name: string): string {
  if (name === "sandbox") return "sandboxId";
  return name.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
}

/** Converts the values of a map, and leaves its keys, which are the user's own. */
function mapValues(map: unknown, convert: (value: unknown) => unknown): unknown {
  if (typeof map !== "object" || map === null || Array.isArray(map)) return convert(map);
  return Object.fromEntries(Object.entries(map).map(([key, value]) => [key, convert(value)]));
}

function toWire(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(toWire);
  if (typeof value !== "object" || value === null) return value;
  const fields = Object.entries<unknown>(value as Record<string, unknown>).map(([sdkName, field]) => {
    const name = snake(sdkName);
    if (bytesFields.has(name) && field instanceof Uint8Array) return [name, Buffer.from(field).toString("base64")];
    return [name, mapFields.has(name) ? mapValues(field, toWire) : toWire(field)];
  });
  return Object.fromEntries(fields);
}

function fromWire(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(fromWire);
  if (typeof value !== "object" || value === null) return value;
  const fields = Object.entries<unknown>(value as Record<string, unknown>).map(([name, field]) => {
    if (bytesFields.has(name) && typeof field === "string") return [camel(name), Buffer.from(field, "base64")];
    return [camel(name), mapFields.has(name) ? mapValues(field, fromWire) : fromWire(field)];
  });
  return Object.fromEntries(fields);
}

/**
 * Returns the text, or throws if it has half of a surrogate pair, which encoding would replace silently.
 * The error does not quote the text, which may be a secret.
 */
export function wellFormed(text: string): string {
  if (/\p{Surrogate}/u.test(text)) {
    const hint = "Send raw bytes as a file, or on standard input.";
    throw new errors.InvalidRequestError("a string has half of a surrogate pair", hint);
  }
  return text;
}

/** Returns the JSON of a request. */
export function encode(fields: object): string {
  return JSON.stringify(toWire(fields), (name, value: unknown) => {
    wellFormed(name);
    return typeof value === "string" ? wellFormed(value) : value;
  });
}

/** Reads the JSON of a reply. It returns undefined if the text is not a JSON object. */
export function decode(text: string): object | undefined {
  try {
    const value: unknown = JSON.parse(text);
    const isObject = typeof value === "object" && value !== null && !Array.isArray(value);
    return isObject ? (fromWire(value) as object) : undefined;
  } catch {
    return undefined;
  }
}

/** Returns an error of the code's class, or of the base class for a code that is newer than this package. */
export function errorFrom({ code, message, hint, commit }: ErrorData): errors.RametError {
  const Class = Object.values(errors).find((candidate) => candidate.code === code) ?? errors.RametError;
  return new Class(message, hint, code, commit);
}
