import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { RametError, UnavailableError } from "./errors.js";

export const describe = (error: unknown): string =>
  error instanceof AggregateError ? describe(error.errors[0]) : error instanceof Error ? error.message.trim() : String(error);

/** A failure after which a call may or may not have taken effect, and may succeed if it is repeated. */
export class Lost extends Error {
  constructor(
    cause: unknown,
    readonly leastWaitMs = 0,
  ) {
    super(describe(cause), { cause });
  }
}

/** Paces the tries at one call or stream. */
export class Patience {
  readonly #limitMs: number;
  readonly #signal: AbortSignal | undefined;
  #since: number | undefined;
  #waitMs = 0;

  constructor(limitMs: number, signal?: AbortSignal) {
    this.#limitMs = limitMs;
    this.#signal = signal;
  }

  progress(): void {
    this.#since = undefined;
  }

  /** Returns when it is time for the next try, or throws if there is to be none. */
  async after(error: unknown): Promise<void> {
    this.#signal?.throwIfAborted();
    if (!(error instanceof Lost)) throw error;
    this.#waitMs = this.#since === undefined ? 10 : Math.min(2 * this.#waitMs, 1000);
    this.#since ??= performance.now();
    if (performance.now() - this.#since >= this.#limitMs) {
      if (error.cause instanceof RametError) throw error.cause;
      throw new UnavailableError(
        `lost the connection to the daemon: ${error.message}`,
        "Run `ramet status`, and look at the branch before you try again.",
      );
    }
    await abortable(sleep(Math.max(this.#waitMs, error.leastWaitMs), undefined, { signal: this.#signal }), this.#signal);
  }
}

/** Calls back once, if the signal aborts or has, unless the function that it returns is called first. */
export function onAbort(signal: AbortSignal | undefined, callback: () => void): () => void {
  if (signal?.aborted) callback();
  if (signal) setMaxListeners(0, signal); // one signal may serve hundreds of streams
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

const over = new Error("the attempt is over");

/** One try. It owns a connection, which is cut if it is still in use at the end. */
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
    this.abort(over);
  }
}
