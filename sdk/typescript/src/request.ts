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

export const UPLOAD_CHUNK_BYTES = 256 << 10;

export interface Request {
  method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  /** The path is escaped already, and includes the query. */
  path: string;
  headers: Record<string, string>;
  body?: Exclude<Content, string>;
  signal?: AbortSignal;
  /** The body may take any time to send. */
  uploads?: boolean;
  /** Gets the number of the body's bytes that an attempt has sent so far. What it throws ends the call. */
  onProgress?: (sent: number) => unknown;
  /** The call cannot be sent again. */
  once?: boolean;
  /** The call may take long, and a repeat would start from nothing. It is not repeated merely for being slow. */
  patient?: boolean;
}

type Fields = ChangeOptions & object;
type Value = string | number | boolean | Uint8Array;

/** Escapes a value for a URL. It escapes dots too, so that "." and ".." stay names. */
function escape(value: Value): string {
  const bytes = value instanceof Uint8Array ? Buffer.from(value) : Buffer.from(wellFormed(String(value)));
  const percentEncoded = (byte: string) => "%" + Buffer.from(byte, "latin1").toString("hex").toUpperCase();
  return bytes.toString("latin1").replace(/[^\w-]/g, percentEncoded);
}

function keyHeader(key: string): string {
  if (key !== key.trim() || /\p{Cc}/u.test(key)) {
    throw new InvalidRequestError(
      `the key ${JSON.stringify(key)} has a control character, or a space at one end`,
      "Use printable text.",
    );
  }
  // Node writes each character of a header as one byte, so the key is given as its UTF-8 bytes.
  return Buffer.from(key).toString("latin1");
}

/** Refuses a key with "=", because the daemon splits a pair at its first "=". */
function metadataKey(key: string): string {
  if (key.includes("="))
    throw new InvalidRequestError(`${JSON.stringify(key)} cannot be a key of metadata`, "Use one without =.");
  return key;
}

/** The fields that do not go into a query as they are. */
interface SpecialFields extends ChangeOptions {
  labels?: Record<string, string>;
  metadata?: Record<string, string>;
}

/** Returns a request whose fields go in the query, except those that are undefined. */
// eslint-disable-next-line @typescript-eslint/no-unnecessary-type-parameters -- F admits any further fields.
export function query<F extends Fields>(method: Request["method"], route: (string | number)[], fields?: F): Request {
  const { signal, idempotencyKey, labels, metadata, ...rest } = (fields ?? {}) as SpecialFields;
  const pairs = [
    ...Object.entries(rest as Record<string, Value | undefined>),
    ...Object.entries(labels ?? {}).map(([name, value]) => ["label", `${name}=${value}`] as const),
    ...Object.entries(metadata ?? {}).map(([name, value]) => ["metadata", `${metadataKey(name)}=${value}`] as const),
  ];
  const search = pairs
    .flatMap(([name, value]) => (value === undefined ? [] : `${escape(snake(name))}=${escape(value)}`))
    .join("&");
  const path = `/v1/${route.map(escape).join("/")}`;
  return {
    method,
    path: search ? `${path}?${search}` : path,
    headers: method === "GET" ? {} : { "Idempotency-Key": keyHeader(idempotencyKey || randomUUID()) },
    signal,
  };
}

/** Returns a request whose fields go in the body, as JSON. */
export const json: typeof query = (method, route, fields) => {
  const { signal, idempotencyKey, ...rest } = fields ?? {};
  const request = query(method, route, { signal, idempotencyKey });
  return withBody(request, "application/json", Buffer.from(encode(rest)));
};

export function withBody(request: Request, contentType: string, body: Request["body"]): Request {
  return { ...request, headers: { ...request.headers, "Content-Type": contentType }, body };
}

/** Returns the request with content of any size as its body. */
export function upload(request: Request, content: Content): Request {
  const body = typeof content === "string" ? Buffer.from(content) : content;
  const once = !(body instanceof Uint8Array || body instanceof Blob);
  if (once && !(Symbol.asyncIterator in Object(body))) {
    throw new InvalidRequestError("the content is not a string, a Uint8Array, a Blob or a stream");
  }
  return { ...withBody(request, "application/octet-stream", body), uploads: true, once };
}
