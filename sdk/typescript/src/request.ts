// Describes HTTP calls. In each builder, `fields` is a method's options with its other arguments.
import { randomUUID } from "node:crypto";
import { InvalidRequestError } from "./errors.js";
import { encode, snake, wellFormed } from "./wire.js";

export interface ReadOptions {
  /** Ends the wait, with the signal's reason. What the daemon has begun may still take effect. */
  signal?: AbortSignal;
}

export interface ChangeOptions extends ReadOptions {
  /** Lets a program that starts again repeat the change, which takes effect once. The default is random. */
  idempotencyKey?: string;
}

/** An upload. A stream can be read only once, so it alone is not sent again after a lost connection. */
export type Content = string | Uint8Array | Blob | AsyncIterable<Uint8Array | string>;

export interface Request {
  method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  /** Escaped, with the query. */
  path: string;
  headers: Record<string, string>;
  body?: Exclude<Content, string>;
  signal?: AbortSignal;
  /** It may take any time to send. */
  uploads?: boolean;
  /** It cannot be sent again. */
  once?: boolean;
  /** It may take long, and a repeat would start from nothing. */
  patient?: boolean;
}

type Fields = ChangeOptions & object;
type Value = string | number | boolean | Uint8Array;

/** Escapes dots too, so that "." and ".." stay names. */
function escape(value: Value): string {
  const bytes = value instanceof Uint8Array ? Buffer.from(value) : Buffer.from(wellFormed(String(value)));
  return bytes.toString("latin1").replace(/[^\w-]/g, (byte) => "%" + Buffer.from(byte, "latin1").toString("hex").toUpperCase());
}

function keyHeader(key: string): string {
  if (key !== key.trim() || /\p{Cc}/u.test(key)) {
    throw new InvalidRequestError(`the key ${JSON.stringify(key)} has a control character, or a space at one end`, "Use printable text.");
  }
  return Buffer.from(key).toString("latin1"); // Node writes a header's characters as bytes
}

/** The daemon splits a pair at its first "=". */
function metadataKey(key: string): string {
  if (key.includes("=")) throw new InvalidRequestError(`${JSON.stringify(key)} cannot be a key of metadata`, "Use one without =.");
  return key;
}

/** A call whose fields go in the query. */
// eslint-disable-next-line @typescript-eslint/no-unnecessary-type-parameters -- it admits any further fields
export function query<F extends Fields>(method: Request["method"], route: (string | number)[], fields?: F): Request {
  const { signal, idempotencyKey, labels, metadata, ...rest } = (fields ?? {}) as ChangeOptions & Partial<Record<"labels" | "metadata", Record<string, string>>>;
  const pairs = [
    ...Object.entries(rest as Record<string, Value | undefined>),
    ...Object.entries(labels ?? {}).map(([name, value]) => ["label", `${name}=${value}`] as const),
    ...Object.entries(metadata ?? {}).map(([name, value]) => ["metadata", `${metadataKey(name)}=${value}`] as const),
  ];
  const search = pairs.flatMap(([name, value]) => (value === undefined ? [] : `${escape(snake(name))}=${escape(value)}`)).join("&");
  return {
    method,
    path: `/v1/${route.map(escape).join("/")}${search && "?"}${search}`,
    headers: method === "GET" ? {} : { "Idempotency-Key": keyHeader(idempotencyKey || randomUUID()) },
    signal,
  };
}

/** A call whose fields go in the body. */
export const json: typeof query = (method, route, fields) => {
  const { signal, idempotencyKey, ...rest } = fields ?? {};
  const request = query(method, route, { signal, idempotencyKey });
  return { ...request, headers: { ...request.headers, "Content-Type": "application/json" }, body: Buffer.from(encode(rest)) };
};

export function upload(request: Request, content: Content): Request {
  const body = typeof content === "string" ? Buffer.from(content) : content;
  const once = !(body instanceof Uint8Array || body instanceof Blob);
  if (once && !(Symbol.asyncIterator in Object(body))) {
    throw new InvalidRequestError("the content is not a string, a Uint8Array, a Blob or a stream");
  }
  return { ...request, headers: { ...request.headers, "Content-Type": "application/octet-stream" }, body, uploads: true, once };
}
