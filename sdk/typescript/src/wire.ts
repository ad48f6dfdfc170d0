// Translates between JavaScript's values and the API's JSON.
import * as errors from "./errors.js";
import type { ErrorData } from "./schemas.js";

/** The fields whose keys are the user's own. */
const tables = new Set(["env", "labels", "metadata"]);
const base64 = new Set(["data", "name_bytes", "path_bytes", "target_bytes"]);

export const snake = (name: string) => name.replace(/[A-Z]/g, (letter) => "_" + letter.toLowerCase());
const camel = (name: string) =>
  name === "sandbox" ? "sandboxId" : name.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());

function rename(value: unknown, to: (name: string) => string): unknown {
  if (Array.isArray(value)) return value.map((item) => rename(item, to));
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(
    Object.entries(value).map(([name, field]: [string, unknown]) => {
      if (base64.has(name) && typeof field === "string") return [to(name), Buffer.from(field, "base64")];
      return [to(name), tables.has(name) ? field : rename(field, to)];
    }),
  );
}

/** Refuses half of a surrogate pair, which would be replaced silently. The text may be a secret, so it is not quoted. */
export function wellFormed(text: string): string {
  if (/\p{Surrogate}/u.test(text)) {
    throw new errors.InvalidRequestError("a string has half of a surrogate pair", "Send raw bytes as a file, or on standard input.");
  }
  return text;
}

export function encode(fields: object): string {
  return JSON.stringify(rename(fields, snake), (name, value: unknown) => {
    wellFormed(name);
    return typeof value === "string" ? wellFormed(value) : value;
  });
}

/** Returns undefined for what is not a JSON object. */
export function decode(text: string): object | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return typeof value === "object" && value !== null && !Array.isArray(value) ? (rename(value, camel) as object) : undefined;
  } catch {
    return undefined;
  }
}

export function errorFrom({ code, message, hint }: ErrorData): errors.RametError {
  const Class = Object.values(errors).find((candidate) => candidate.code === code) ?? errors.RametError;
  return new Class(message, hint, code);
}
