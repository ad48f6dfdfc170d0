import { constants } from "node:buffer";
import { StringDecoder } from "node:string_decoder";
import { InvalidRequestError } from "./errors.js";
import { type ChangeOptions, json, query, type ReadOptions } from "./request.js";
import { abortable } from "./retry.js";
import type { Exec, Frame } from "./schemas.js";
import type { StreamOptions, Transport } from "./transport.js";
import { errorFrom } from "./wire.js";

/** A command that ended, with any exit code, and all that it printed. As a ref, it stands for its commit. */
export interface Result extends Exec {
  exitCode: number;
  commitId: string;
  /** As UTF-8, with U+FFFD for the bytes that are not. */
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

/** A command that was started. Its fields are as they were then. */
export type Execution = Readonly<Exec> & Controls;

/** An execution on its way. Await it for the start, or go straight on to its output. */
export type PendingExecution = Promise<Execution> & Pick<Controls, "result" | "frames" | "text">;

const maxStdinChunk = 1 << 20;

class Controls {
  readonly #transport: Transport;
  readonly #route: string[];
  /** How much input the command has had, unless that is not known. */
  #offset: number | undefined;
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
    for (const frames = this.frames({ signal: options?.signal }); ; ) {
      const next = await frames.next();
      if (next.done) {
        const [stdoutBytes, stderrBytes] = [Buffer.concat(printed.stdout), Buffer.concat(printed.stderr)];
        return (this.#result = withText({ ...next.value, stdoutBytes, stderrBytes }));
      }
      printed[next.value.stream].push(next.value.data);
    }
  }

  /** Gives the output as it comes, and returns the final state. It throws if the exec was interrupted or failed. */
  async *frames(options: StreamOptions = {}): AsyncGenerator<Frame, Exec> {
    const exec = (yield* this.#transport.frames([...this.#route, "stream"], options)) as Exec;
    if (exec.error) throw errorFrom(exec.error);
    return exec;
  }

  /** As `frames`, but decoded. A character that lies in two frames stays whole. */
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

  /** Writes to the input of a command that was started with `stdin`, as fast as it reads, and in the order of the calls. */
  async write(data: string | Uint8Array, { idempotencyKey, signal }: ChangeOptions = {}): Promise<void> {
    const bytes = typeof data === "string" ? Buffer.from(data) : data;
    if (!(bytes instanceof Uint8Array)) throw new InvalidRequestError("the input is not a string or a Uint8Array");
    await this.#inTurn(signal, async () => {
      for (let at = 0; at < bytes.length; at += maxStdinChunk) {
        const body = bytes.subarray(at, at + maxStdinChunk);
        const offset = this.#offset;
        const key = idempotencyKey && at > 0 ? `${idempotencyKey}+${at}` : idempotencyKey;
        const request = query("POST", [...this.#route, "stdin"], { offset, signal, idempotencyKey: key });
        // If this fails, any part may have arrived, and a later write at the same offset would lose as much.
        this.#offset = undefined;
        await this.#transport.call({ ...request, headers: { ...request.headers, "Content-Type": "application/octet-stream" }, body });
        if (offset !== undefined) this.#offset = offset + body.length;
      }
    });
  }

  /** Ends the input, after the writes that came before. */
  async closeStdin(options?: ChangeOptions): Promise<void> {
    await this.#inTurn(options?.signal, () => this.#transport.call(query("DELETE", [...this.#route, "stdin"], options)));
  }

  /** Takes a name or a number: "TERM", "SIGTERM" or 15. */
  async sendSignal(signal: string | number, options?: ChangeOptions): Promise<void> {
    // The field has the name of an option, so it cannot go with them.
    const request = json("POST", [...this.#route, "signal"], options);
    await this.#transport.call({ ...request, body: Buffer.from(JSON.stringify({ signal: String(signal) })) });
  }

  async resizeTerminal(rows: number, cols: number, options?: ChangeOptions): Promise<void> {
    await this.#transport.call(json("PUT", [...this.#route, "terminal"], { ...options, rows, cols }));
  }

  #inTurn(signal: AbortSignal | undefined, work: () => Promise<unknown>): Promise<unknown> {
    const turn = this.#input.then(work);
    this.#input = turn.catch(() => undefined);
    return abortable(turn, signal);
  }
}

/** Output may be longer than any string, and then only asking for the text fails. */
function withText(exec: Exec & Pick<Result, "stdoutBytes" | "stderrBytes">): Result {
  for (const stream of ["stdout", "stderr"] as const) {
    const bytes = exec[`${stream}Bytes`];
    if (bytes.length > constants.MAX_STRING_LENGTH) Object.defineProperty(exec, stream, { get: () => bytes.toString() });
    else Object.assign(exec, { [stream]: bytes.toString() });
  }
  return exec as Result;
}

/** `offset` is 0 for the client that started the command. One that joins later appends to the input. */
export function execution(transport: Transport, exec: Exec, offset?: number): Execution {
  return Object.assign(new Controls(transport, exec, offset), exec);
}

export function pending(started: Promise<Execution>, signal?: AbortSignal): PendingExecution {
  started.catch(() => undefined); // it may be awaited later, or only through its methods
  return Object.assign(started, {
    result: async (options?: ReadOptions) => (await abortable(started, options?.signal)).result({ signal, ...options }),
    async *frames(options?: StreamOptions) {
      return yield* (await abortable(started, options?.signal)).frames({ signal, ...options });
    },
    async *text(options?: StreamOptions) {
      yield* (await abortable(started, options?.signal)).text({ signal, ...options });
    },
  });
}
