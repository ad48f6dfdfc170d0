// Calls the daemon.
import type { Failure, StreamLine } from "./schemas";
import { session } from "./session";

export class ApiError extends Error {
  readonly code: string;
  readonly hint: string;

  constructor(failure: Failure) {
    super(failure.message);
    this.code = failure.code;
    this.hint = failure.hint ?? "";
  }
}

/** Returns the code of the daemon's error, or "" for any other error. */
export const codeOf = (error: unknown) => (error instanceof ApiError ? error.code : "");

/** Whether the same call may work in a moment. */
export const isTemporary = (error: unknown) => ["unavailable", "rate_limited"].includes(codeOf(error));

const unreachable = () =>
  new ApiError({
    code: "unavailable",
    message: "the daemon does not answer",
    hint: "If it was stopped, run `ramet ui` again.",
  });

interface Options {
  body?: object;
  signal?: AbortSignal;
  /** A ticket or an API key, in place of the session's token. */
  secret?: string;
  /** An idempotency key. */
  key?: string;
}

/** Builds a path under /v1, with each value escaped. */
export const v1 = (parts: TemplateStringsArray, ...values: (string | number)[]) =>
  "../v1" + String.raw(parts, ...values.map(encodeURIComponent));

const rateLimitTries = 5;
const rateLimitWaitMs = 1000;

/**
 * Returns the reply if it is a success. A call that the org's rate limit refuses has had no effect, and is
 * repeated.
 */
async function send(method: string, path: string, options: Options, triesLeft = rateLimitTries): Promise<Response> {
  const { body, signal, secret, key } = options;
  const headers = new Headers({ Authorization: `Bearer ${secret ?? session.token}` });
  const raw = body instanceof Blob;
  if (body) headers.set("Content-Type", raw ? "application/octet-stream" : "application/json");
  if (key) headers.set("Idempotency-Key", key);
  const request: RequestInit = {
    method,
    headers,
    signal,
    credentials: "omit",
    body: raw ? body : JSON.stringify(body),
  };
  const reply = await fetch(path, request).catch(() => {
    signal?.throwIfAborted();
    throw unreachable();
  });
  if (reply.ok) return reply;
  const failure = (await reply.json().catch(() => null)) as Failure | null;
  // A failure without Ramet's body comes from a proxy in between.
  const error = failure?.code ? new ApiError(failure) : unreachable();
  if (error.code === "unauthorized" && secret === undefined) session.end(error);
  if (error.code !== "rate_limited" || triesLeft === 1) throw error;
  await pause(rateLimitWaitMs, signal);
  return send(method, path, options, triesLeft - 1);
}

export async function call<T>(method: string, path: string, options: Options = {}): Promise<T> {
  const reply = await send(method, path, options);
  const value: unknown = reply.status === 204 ? undefined : await reply.json();
  options.signal?.throwIfAborted();
  return value as T;
}

export const get = <T>(path: string, signal?: AbortSignal) => call<T>("GET", path, { signal });

/** Returns a reply's bytes. It throws a temporary error if the reply is cut. */
export async function download(path: string, signal: AbortSignal): Promise<Blob> {
  const reply = await send("GET", path, { signal });
  const bytes = await reply.arrayBuffer().catch(() => undefined);
  signal.throwIfAborted();
  if (!bytes) throw unreachable();
  return new Blob([bytes]);
}

/** Yields a stream's lines in batches, as they come. It throws a temporary error if the stream is cut. */
export async function* stream(path: string, signal: AbortSignal): AsyncGenerator<StreamLine[]> {
  const reply = await send("GET", path, { signal });
  const reader = reply.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (;;) {
    const chunk = await reader?.read().catch(() => undefined);
    signal.throwIfAborted();
    if (!chunk || chunk.done) throw unreachable();
    const whole = (rest + chunk.value).split("\n");
    rest = whole.pop() ?? "";
    yield whole.map((line) => JSON.parse(line) as StreamLine);
  }
}

export const bytesOf = (base64: string) => Uint8Array.from(atob(base64), (c) => c.charCodeAt(0));

/** Waits, or throws once signal is aborted. */
export function pause(ms: number, signal = new AbortController().signal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const abort = () => reject(signal.reason as Error);
    signal.addEventListener("abort", abort);
    setTimeout(() => {
      signal.removeEventListener("abort", abort);
      resolve();
    }, ms);
  });
}
