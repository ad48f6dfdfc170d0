// Repeats calls and resumes streams, within the silence and the patience of docs/sdks.md.
import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import { Readable } from "node:stream";
import type { Endpoint } from "./endpoint.js";
import { InterruptedError, UnavailableError } from "./errors.js";
import { query, type ReadOptions, type Request } from "./request.js";
import { Attempt, Lost, Patience } from "./retry.js";
import type { Exec, Frame, StreamLine } from "./schemas.js";
import { decode } from "./wire.js";

export interface StreamOptions extends ReadOptions {
  /** Start after this frame. */
  afterSeq?: number;
}

/** The daemon is there, so only the reply may be lost. A repeat joins the call that is under way. */
class Slow extends Lost {}

/** Node takes a longer delay for 1 ms. */
const longestTimerMs = 2 ** 31 - 1;

export class Transport {
  readonly silenceMs: number;
  readonly #warn: (message: string) => void;

  constructor(
    readonly endpoint: Endpoint,
    silenceMs: number,
    readonly patienceMs: number,
    warn: (message: string) => void,
  ) {
    this.#warn = warn;
    this.silenceMs = Math.min(silenceMs, longestTimerMs);
  }

  call<T>(request: Request, valid: (value: T) => boolean = () => true): Promise<T> {
    return this.#repeat(request, async (reply, attempt) => {
      const body = await this.#whole(reply, attempt);
      const value = (reply.statusCode === 204 ? {} : decode(body.toString())) as T | undefined;
      if (value === undefined || !valid(value)) throw this.endpoint.notRamet(reply);
      return value;
    });
  }

  async list<T>(request: Request): Promise<T[]> {
    return (await this.call<{ items: T[] }>(request, (page) => Array.isArray(page.items))).items;
  }

  bytes(request: Request): Promise<Buffer> {
    return this.#repeat(request, (reply, attempt) => this.#whole(reply, attempt));
  }

  download(request: Request): Promise<Readable> {
    async function* reportCut(chunks: AsyncIterable<Buffer>) {
      try {
        yield* chunks;
      } catch (error) {
        if (!(error instanceof Lost)) throw error;
        throw new InterruptedError("the transfer was cut short", "Try again. The machine may have slept. If it recurs, run `ramet check`.");
      }
    }
    return this.#repeat(request, (reply, attempt) => {
      const stream = Readable.from(reportCut(this.#chunks(reply, attempt)), { objectMode: false });
      // The generator cannot be ended before its first read, nor during one.
      const destroy = stream._destroy.bind(stream);
      stream._destroy = (error, done) => {
        attempt.end();
        destroy(error, done);
      };
      return stream;
    });
  }

  tunnel(route: (string | number)[], { signal }: ReadOptions = {}): Promise<Socket> {
    const request = { ...query("POST", route, { signal }), headers: { Connection: "Upgrade", Upgrade: "ramet-stream" } };
    return this.#repeat(request, (reply, attempt) => {
      if (reply.statusCode !== 101) {
        throw new UnavailableError(`${this.endpoint.name} did not switch protocols`, "Have the proxy in between pass the Upgrade header on.");
      }
      attempt.end();
      return reply.socket;
    });
  }

  /** Reads a stream, resumes it wherever it is cut, and returns the exec of its last line. */
  async *frames(route: string[], options: StreamOptions): AsyncGenerator<Frame, Exec | undefined> {
    const patience = new Patience(this.patienceMs, options.signal);
    for (let { afterSeq } = options; ; ) {
      const attempt = new Attempt(options.signal);
      try {
        const reply = await attempt.within(this.silenceMs, this.endpoint.send(query("GET", route, { ...options, afterSeq }), attempt.signal));
        if (!reply.headers["content-type"]?.startsWith("application/x-ndjson")) throw this.endpoint.notRamet(reply);
        const lines = this.#lines(reply, attempt);
        for await (const text of lines) {
          attempt.signal.throwIfAborted();
          const line = decode(text) as StreamLine | undefined;
          if (!line) throw new Lost("a line is not JSON");
          patience.progress();
          if (line.error) throw this.endpoint.refused(line.error);
          if (line.notice) process.emitWarning(line.notice, "RametNotice"); // not onWarning, which may throw
          if (line.end) {
            if (reply.complete) await lines.next(); // a reply that is read to its end leaves its connection for reuse
            return line.exec;
          }
          if (line.frame) {
            afterSeq = line.frame.seq;
            yield line.frame;
          }
        }
        throw new Lost("the stream was cut");
      } catch (error) {
        attempt.end();
        await patience.after(error);
      } finally {
        attempt.end();
      }
    }
  }

  /** Only the waits for the daemon count as silence, and not the time that the reader takes. */
  async *#lines(reply: IncomingMessage, attempt: Attempt): AsyncGenerator<string> {
    const chunks = reply.setEncoding("utf8")[Symbol.asyncIterator]() as AsyncIterator<string>;
    for (let rest = ""; ; ) {
      const next = await attempt.read(chunks.next(), this.silenceMs);
      if (next.done) return;
      const lines = (rest + next.value).split("\n");
      rest = lines.pop() ?? "";
      yield* lines;
    }
  }

  async *#chunks(reply: IncomingMessage, attempt: Attempt): AsyncGenerator<Buffer> {
    const chunks = reply[Symbol.asyncIterator]() as AsyncIterator<Buffer>;
    for (;;) {
      const next = await this.#guard(attempt, attempt.read(chunks.next()));
      if (next.done) return;
      yield next.value;
    }
  }

  async #whole(reply: IncomingMessage, attempt: Attempt): Promise<Buffer> {
    const chunks = [];
    for await (const chunk of this.#chunks(reply, attempt)) chunks.push(chunk);
    attempt.end();
    return Buffer.concat(chunks);
  }

  /** Tries until `take` returns, which from then on owns the attempt. */
  async #repeat<T>(request: Request, take: (reply: IncomingMessage, attempt: Attempt) => T | Promise<T>): Promise<T> {
    // Its failure shows when it is read, and must not be an uncaught one before that.
    const source = request.body instanceof Readable ? request.body.on("error", () => undefined) : undefined;
    const patience = new Patience(request.once ? 0 : this.patienceMs, request.signal);
    const waits = request.uploads || request.once || request.patient;
    let warned: string | undefined;
    for (let waitMs = this.silenceMs; ; ) {
      const attempt = new Attempt(request.signal);
      try {
        const reply = await this.#guard(attempt, this.endpoint.send(request, attempt.signal), waits ? undefined : waitMs);
        const warning = reply.headers["ramet-warning"]?.toString();
        if (warning && warning !== warned) this.#warn((warned = warning));
        return await take(reply, attempt);
      } catch (error) {
        attempt.end();
        source?.destroy();
        if (error instanceof Slow) {
          waitMs = Math.min(2 * waitMs, longestTimerMs);
          patience.progress();
        }
        await patience.after(error);
      }
    }
  }

  /** Waits for work that may take minutes, for as long as the daemon answers beside it, or until it is to be repeated. */
  async #guard<T>(attempt: Attempt, work: Promise<T>, repeatAfterMs?: number): Promise<T> {
    if (this.endpoint.daemon) return work;
    let waiting = true;
    const timer = setTimeout(() => {
      void this.#silent(attempt.signal).then((silent) => {
        if (!waiting) return;
        if (silent) {
          const hint = "Check the network, and look at the branch before you try again.";
          attempt.abort(new UnavailableError(`${this.endpoint.name} has gone silent`, hint));
        } else if (repeatAfterMs === undefined) {
          timer.refresh();
        } else {
          attempt.abort(new Slow("no reply"));
        }
      });
    }, repeatAfterMs ?? this.silenceMs);
    try {
      return await work;
    } finally {
      waiting = false;
      clearTimeout(timer);
    }
  }

  async #silent(signal: AbortSignal): Promise<boolean> {
    const probe = new Attempt(signal);
    await probe.within(this.silenceMs, this.endpoint.send({ method: "GET", path: "/healthz", headers: {} }, probe.signal)).catch(() => undefined);
    const { aborted } = probe.signal;
    probe.end();
    return aborted;
  }
}
