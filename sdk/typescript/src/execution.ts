import { constants } from "node:buffer";
import { StringDecoder } from "node:string_decoder";
import { InvalidRequestError } from "./errors.js";
import { type ChangeOptions, json, query, type ReadOptions, withBody } from "./request.js";
import { abortable } from "./retry.js";
import type { Exec, Frame } from "./schemas.js";
import type { StreamOptions, Transport } from "./transport.js";
import { errorFrom } from "./wire.js";

/** A command that ended, with any exit code, and all that it printed. As a ref, it stands for its commit. */
export interface Result extends Exec {
  exitCode: number;
  commitId: string;
  /** The output as UTF-8, with U+FFFD in place of invalid bytes. */
  stdout: string;
  stderr: string;
  stdoutBytes: Buffer;
  stderrBytes: Buffer;
}

/** A piece of output that ends on a whole character. */
export interface TextPiece {
  stream: Frame["stream"];
  text: string;
}

/** A command that was started. Its fields are a snapshot, which is never updated. */
export type Execution = Readonly<Exec> & Controls;

/** An execution that is being started. Await it for the start, or go straight on to its output. */
export type PendingExecution = Promise<Execution> & Pick<Controls, "result" | "frames" | "text">;

const MAX_STDIN_CHUNK = 1 << 20;

/** The methods of an Execution. */
class Controls {
  readonly #transport: Transport;
  readonly #route: string[];
  /** How many bytes of input the command has had. It is undefined if the count is unknown. */
  #offset: number | undefined;
  /** Settles when the last write or close of the input has ended. */
  #input: Promise<unknown> = Promise.resolve();
  #result: Result | undefined;

  constructor(transport: Transport, exec: Exec, offset?: number) {
    this.#transport = transport;
    this.#route = ["branches", exec.branch, "execs", exec.id];
    this.#offset = offset;
  }

  /** Waits for the command's end, and keeps its output in memory. It throws if the branch is put to sleep. */
  async result(options?: ReadOptions): Promise<Result> {
    if (this.#result) return this.#result;
    const printed = { stdout: [] as Buffer[], stderr: [] as Buffer[] };
    // A for await loop would drop the final state, which the generator returns.
    const frames = this.frames({ signal: options?.signal });
    let next = await frames.next();
    while (!next.done) {
      printed[next.value.stream].push(next.value.data);
      next = await frames.next();
    }
    const stdoutBytes = Buffer.concat(printed.stdout);
    const stderrBytes = Buffer.concat(printed.stderr);
    this.#result = withText({ ...next.value, stdoutBytes, stderrBytes });
    return this.#result;
  }

  /** Gives the output as it comes, and returns the final state. It throws if the exec was interrupted or failed. */
  async *frames(options: StreamOptions = {}): AsyncGenerator<Frame, Exec> {
    const exec = (yield* this.#transport.frames([...this.#route, "stream"], options)) as Exec;
    if (exec.error) throw errorFrom(exec.error);
    return exec;
  }

  /** Gives the output as text. A character that lies in two frames stays whole. */
  async *text(options?: StreamOptions): AsyncGenerator<TextPiece, void> {
    const decoders = { stdout: new StringDecoder(), stderr: new StringDecoder() };
    for await (const { stream, data } of this.frames(options)) {
      const text = decoders[stream].write(data);
      if (text) yield { stream, text };
    }
    for (const stream of ["stdout", "stderr"] as const) {
      const text = decoders[stream].end();
      if (text) yield { stream, text };
    }
  }

  /**
   * Writes to the input of a command that was started with `stdin`, as fast as it reads, and in the order of the
   * calls.
   */
  async write(data: string | Uint8Array, { idempotencyKey, signal }: ChangeOptions = {}): Promise<void> {
    const bytes = typeof data === "string" ? Buffer.from(data) : data;
    if (!(bytes instanceof Uint8Array)) throw new InvalidRequestError("the input is not a string or a Uint8Array");
    await this.#inTurn(signal, async () => {
      for (let start = 0; start < bytes.length; start += MAX_STDIN_CHUNK) {
        const body = bytes.subarray(start, start + MAX_STDIN_CHUNK);
        const offset = this.#offset;
        const key = idempotencyKey && start > 0 ? `${idempotencyKey}+${start}` : idempotencyKey;
        const request = query("POST", [...this.#route, "stdin"], { offset, signal, idempotencyKey: key });
        // If this fails, any part may have arrived, and the daemon would skip that much of a later write
        // at the same offset.
        this.#offset = undefined;
        await this.#transport.call(withBody(request, "application/octet-stream", body));
        if (offset !== undefined) this.#offset = offset + body.length;
      }
    });
  }

  /** Ends the input, after the writes that came before. */
  async closeStdin(options?: ChangeOptions): Promise<void> {
    await this.#inTurn(options?.signal, () =>
      this.#transport.call(query("DELETE", [...this.#route, "stdin"], options)),
    );
  }

  /** Sends the command a signal, given by name or number: "TERM", "SIGTERM" or 15. */
  async sendSignal(signal: string | number, options?: ChangeOptions): Promise<void> {
    // The API's field `signal` has the name of the option for an AbortSignal, so the body is made here.
    const request = json("POST", [...this.#route, "signal"], options);
    await this.#transport.call({ ...request, body: Buffer.from(JSON.stringify({ signal: String(signal) })) });
  }

  async resizeTerminal(rows: number, cols: number, options?: ChangeOptions): Promise<void> {
    await this.#transport.call(json("PUT", [...this.#route, "terminal"], { ...options, rows, cols }));
  }

  /** Runs work on the input after all the earlier work on it has ended. */
  #inTurn(signal: AbortSignal | undefined, work: () => Promise<unknown>): Promise<unknown> {
    const turn = this.#input.then(work);
    this.#input = turn.catch(() => undefined);
    return abortable(turn, signal);
  }
}

/** Adds the output as text. For output that is too long for a string, only reading that field throws. */
function withText(exec: Exec & Pick<Result, "stdoutBytes" | "stderrBytes">): Result {
  for (const stream of ["stdout", "stderr"] as const) {
    const bytes = exec[`${stream}Bytes`];
    if (bytes.length > constants.MAX_STRING_LENGTH) {
      Object.defineProperty(exec, stream, { get: () => bytes.toString() });
    } else {
      Object.assign(exec, { [stream]: bytes.toString() });
    }
  }
  return exec as Result;
}

/** `offset` is 0 for the client that started the command. A client that joins later has none, and appends input. */
export function execution(transport: Transport, exec: Exec, offset?: number): Execution {
  return Object.assign(new Controls(transport, exec, offset), exec);
}

/** Gives a promise the methods that read output. They wait for the start, and by default obey its `signal`. */
export function pending(started: Promise<Execution>, signal?: AbortSignal): PendingExecution {
  // The caller may await the start later, or only through the methods, so its failure is not an unhandled one.
  started.catch(() => undefined);
  return Object.assign(started, {
    async result(options?: ReadOptions) {
      const command = await abortable(started, options?.signal);
      return command.result({ signal, ...options });
    },
    async *frames(options?: StreamOptions) {
      const command = await abortable(started, options?.signal);
      return yield* command.frames({ signal, ...options });
    },
    async *text(options?: StreamOptions) {
      const command = await abortable(started, options?.signal);
      yield* command.text({ signal, ...options });
    },
  });
}
