// Repeats calls and resumes streams, within the limits of the client's settings silenceMs and patienceMs.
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

/** No reply came, though the daemon answers other requests. A repeat joins the call that is under way. */
class Slow extends Lost {}

/** Node treats any longer delay as 1 ms. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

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
    this.silenceMs = Math.min(silenceMs, LONGEST_TIMER_MS);
  }

  /** Makes a request, and decodes its reply. A reply that is not `valid` is taken for another server's. */
  call<T>(request: Request, valid: (value: T) => boolean = () => true): Promise<T> {
    return this.#repeat(request, async (reply, attempt) => {
      const body = await this.#readBody(reply, attempt);
      const value = (reply.statusCode === 204 ? {} : decode(body.toString())) as T | undefined;
      if (value === undefined || !valid(value)) throw this.endpoint.notRamet(reply);
      return value;
    });
  }

  /** Makes a request whose reply is a list. */
  async list<T>(request: Request): Promise<T[]> {
    return (await this.call<{ items: T[] }>(request, (page) => Array.isArray(page.items))).items;
  }

  /** Makes a request, and repeats it until it has the reply's whole body. */
  bytes(request: Request): Promise<Buffer> {
    return this.#repeat(request, (reply, attempt) => this.#readBody(reply, attempt));
  }

  /** Gives a reply's body as it comes. The request is repeated only until the reply begins. */
  download(request: Request): Promise<Readable> {
    async function* reportCut(chunks: AsyncIterable<Buffer>) {
      try {
        yield* chunks;
      } catch (error) {
        if (!(error instanceof Lost)) throw error;
        throw new InterruptedError(
          "the transfer was cut short",
          "Try again. The machine may have slept. If it recurs, run `ramet check`.",
        );
      }
    }
    return this.#repeat(request, (reply, attempt) => {
      const stream = Readable.from(reportCut(this.#chunks(reply, attempt)), { objectMode: false });
      // The generator cannot be ended before its first read, nor during a read, so destroying the stream
      // ends the attempt directly.
      const destroy = stream._destroy.bind(stream);
      stream._destroy = (error, done) => {
        attempt.end();
        destroy(error, done);
      };
      return stream;
    });
  }

  /** Makes a request whose connection becomes a byte stream. */
  tunnel(route: (string | number)[], { signal }: ReadOptions = {}): Promise<Socket> {
    const request = {
      ...query("POST", route, { signal }),
      headers: { Connection: "Upgrade", Upgrade: "ramet-stream" },
    };
    return this.#repeat(request, (reply, attempt) => {
      if (reply.statusCode !== 101) {
        throw new UnavailableError(
          `${this.endpoint.name} did not switch protocols`,
          "Have the proxy in between pass the Upgrade header on.",
        );
      }
      attempt.end();
      return reply.socket;
    });
  }

  /** Reads a stream, resumes it wherever it is cut, and returns the exec of its last line. */
  async *frames(route: string[], options: StreamOptions): AsyncGenerator<Frame, Exec | undefined> {
    const patience = new Patience(this.patienceMs, options.signal);
    let { afterSeq } = options;
    for (;;) {
      const attempt = new Attempt(options.signal);
      try {
        const request = query("GET", route, { ...options, afterSeq });
        const reply = await attempt.within(this.silenceMs, this.endpoint.send(request, attempt.signal));
        if (!reply.headers["content-type"]?.startsWith("application/x-ndjson")) throw this.endpoint.notRamet(reply);
        const lines = this.#lines(reply, attempt);
        for await (const text of lines) {
          attempt.signal.throwIfAborted();
          const line = decode(text) as StreamLine | undefined;
          if (!line) throw new Lost("a line is not JSON");
          patience.progress();
          if (line.error) throw this.endpoint.refused(line.error);
          // A notice does not go to onWarning, which may throw and would then end the wait.
          if (line.notice) process.emitWarning(line.notice, "RametNotice");
          if (line.end) {
            // Only a reply that is read to its end leaves its connection for reuse.
            if (reply.complete) await lines.next();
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

  /** Gives a reply's lines. Only the waits for the daemon count as silence, and not the time that the reader takes. */
  async *#lines(reply: IncomingMessage, attempt: Attempt): AsyncGenerator<string> {
    const chunks = reply.setEncoding("utf8")[Symbol.asyncIterator]() as AsyncIterator<string>;
    let rest = "";
    for (;;) {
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

  async #readBody(reply: IncomingMessage, attempt: Attempt): Promise<Buffer> {
    const chunks = [];
    for await (const chunk of this.#chunks(reply, attempt)) chunks.push(chunk);
    attempt.end();
    return Buffer.concat(chunks);
  }

  /** Repeats a request until `take` returns for a reply. From then on, `take` owns that attempt and must end it. */
  async #repeat<T>(request: Request, take: (reply: IncomingMessage, attempt: Attempt) => T | Promise<T>): Promise<T> {
    // A stream's failure shows when the stream is read. Until then it must not become an uncaught error.
    const source = request.body instanceof Readable ? request.body.on("error", () => undefined) : undefined;
    const patience = new Patience(request.once ? 0 : this.patienceMs, request.signal);
    const costlyToRepeat = request.uploads || request.once || request.patient;
    let warned: string | undefined;
    let waitMs = this.silenceMs;
    for (;;) {
      const attempt = new Attempt(request.signal);
      try {
        const sending = this.endpoint.send(request, attempt.signal);
        const reply = await this.#guard(attempt, sending, costlyToRepeat ? undefined : waitMs);
        const warning = reply.headers["ramet-warning"]?.toString();
        if (warning && warning !== warned) {
          warned = warning;
          this.#warn(warning);
        }
        return await take(reply, attempt);
      } catch (error) {
        attempt.end();
        source?.destroy();
        if (error instanceof Slow) {
          waitMs = Math.min(2 * waitMs, LONGEST_TIMER_MS);
          patience.progress();
        }
        await patience.after(error);
      }
    }
  }

  /**
   * Waits for work that may take minutes, for as long as the daemon answers health checks beside it.
   * With `repeatAfterMs`, it aborts the attempt as Slow after that time, so that the request is repeated.
   */
  async #guard<T>(attempt: Attempt, work: Promise<T>, repeatAfterMs?: number): Promise<T> {
    // A Unix socket cannot go silent, because it closes when the daemon ends.
    if (this.endpoint.daemon) return work;
    let waiting = true;
    const timer = setTimeout(() => {
      void this.#isSilent(attempt.signal).then((silent) => {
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

  /** Says whether a health check times out. Any other failure is not silence. */
  async #isSilent(signal: AbortSignal): Promise<boolean> {
    const probe = new Attempt(signal);
    const check = this.endpoint.send({ method: "GET", path: "/healthz", headers: {} }, probe.signal);
    await probe.within(this.silenceMs, check).catch(() => undefined);
    const { aborted } = probe.signal;
    probe.end();
    return aborted;
  }
}
