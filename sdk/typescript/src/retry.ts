// Decides whether, and when, what failed is tried again, and ties attempts to AbortSignals.
import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { RametError, UnavailableError } from "./errors.js";

// The wait between attempts doubles from the first of these up to the second.
const FIRST_BACKOFF_MS = 10;
const MAX_BACKOFF_MS = 1000;

/** Returns the message of anything that was thrown. */
export function describe(error: unknown): string {
  // Node reports a host with several addresses as an AggregateError, which has no message of its own.
  if (error instanceof AggregateError) return describe(error.errors[0]);
  return error instanceof Error ? error.message.trim() : String(error);
}

/** A failure after which a call may or may not have taken effect, and may succeed if it is repeated. */
export class Lost extends Error {
  constructor(
    cause: unknown,
    readonly leastWaitMs = 0,
  ) {
    super(describe(cause), { cause });
  }
}

/** Backs off between the attempts at one call or stream, and gives up once they make no progress for too long. */
export class Patience {
  readonly #limitMs: number;
  readonly #signal: AbortSignal | undefined;
  #failingSince: number | undefined;
  #backoffMs = 0;

  constructor(limitMs: number, signal?: AbortSignal) {
    this.#limitMs = limitMs;
    this.#signal = signal;
  }

  /** Records progress, after which the limit and the backoff start again. */
  progress(): void {
    this.#failingSince = undefined;
  }

  /** Returns when it is time for the next attempt, or throws if there is to be none. */
  async after(error: unknown): Promise<void> {
    this.#signal?.throwIfAborted();
    if (!(error instanceof Lost)) throw error;
    this.#backoffMs =
      this.#failingSince === undefined ? FIRST_BACKOFF_MS : Math.min(2 * this.#backoffMs, MAX_BACKOFF_MS);
    this.#failingSince ??= performance.now();
    if (performance.now() - this.#failingSince >= this.#limitMs) {
      if (error.cause instanceof RametError) throw error.cause;
      throw new UnavailableError(
        `lost the connection to the daemon: ${error.message}`,
        "Run `ramet status`, and look at the branch before you try again.",
      );
    }
    const pause = sleep(Math.max(this.#backoffMs, error.leastWaitMs), undefined, { signal: this.#signal });
    // By itself, sleep would throw an AbortError and not the signal's reason.
    await abortable(pause, this.#signal);
  }
}

/** Calls back once when the signal aborts, or now if it has aborted. The returned function cancels the callback. */
export function onAbort(signal: AbortSignal | undefined, callback: () => void): () => void {
  if (signal?.aborted) callback();
  // One signal may serve hundreds of streams, and Node would warn of a leak.
  if (signal) setMaxListeners(0, signal);
  signal?.addEventListener("abort", callback, { once: true });
  return () => signal?.removeEventListener("abort", callback);
}

/** Stops waiting when the signal aborts, and leaves the work to go on. */
export function abortable<T>(work: Promise<T>, signal?: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const forget = onAbort(signal, () => reject(signal?.reason as Error));
    void work.then(resolve, reject).finally(forget);
  });
}

const attemptEnded = new Error("the attempt is over");

/** One attempt at a request. It owns a connection, which is cut if it is still in use when the attempt ends. */
export class Attempt extends AbortController {
  readonly #unlink: () => void;

  constructor(parent?: AbortSignal) {
    super();
    this.#unlink = onAbort(parent, () => this.abort(parent?.reason));
  }

  /** Waits for a read of the connection, which is lost if that fails or outlasts silenceMs. */
  async read<T>(next: Promise<T>, silenceMs?: number): Promise<T> {
    const work = next.catch((error: unknown) => {
      this.signal.throwIfAborted();
      throw new Lost(error);
    });
    return silenceMs === undefined ? work : this.within(silenceMs, work);
  }

  /** Waits for work, and aborts the attempt as lost if the work takes longer than silenceMs. */
  async within<T>(silenceMs: number, work: Promise<T>): Promise<T> {
    const timer = setTimeout(() => this.abort(new Lost(`it was silent for ${silenceMs} ms`)), silenceMs);
    try {
      return await work;
    } finally {
      clearTimeout(timer);
    }
  }

  end(): void {
    this.#unlink();
    this.abort(attemptEnded);
  }
}
