// A shell in a machine, over the exec routes.
import { ApiError, bytesOf, call, get, passing, pause, stream, v1 } from "./http";
import { stored } from "./stored";
import type { Exec, OutputPage } from "./schemas";

/** How many of the branch's frames a shell that is taken up again shows. */
const scrollback = 500;
const chunkBytes = 256 << 10;
const mostRemembered = 100;

/** The shells that this browser has opened, as pairs of branch and exec. */
const opened = stored<[string, string][]>("localStorage", "shells", []);

interface Size {
  rows: number;
  cols: number;
}

export class Shell {
  private pending: Uint8Array<ArrayBuffer>[] = [];
  private writing = false;
  private resizing = Promise.resolve();

  private constructor(
    private readonly branch: string,
    readonly id: string,
    /** Frames up to this one were printed before now. */
    private readonly oldUpTo: number,
    private readonly signal: AbortSignal,
  ) {}

  /** Wakes the branch, and returns to this browser's shell there, or else starts one. */
  static async open(branch: string, terminal: Size, signal: AbortSignal): Promise<Shell> {
    const last = opened.get().find(([b]) => b === branch)?.[1];
    const exec = last && (await get<Exec>(v1`/branches/${branch}/execs/${last}`, signal).catch(() => undefined));
    if (exec && exec.state === "running") {
      await call("POST", v1`/branches/${branch}/resume`, { signal });
      const page = await get<OutputPage>(v1`/refs/${branch}/output?after_seq=${Number.MAX_SAFE_INTEGER}`, signal);
      return new Shell(branch, exec.id, page.head_seq, signal);
    }
    signal.throwIfAborted();
    // Without the signal, so that a shell which has started is always remembered.
    const { id } = await call<Exec>("POST", v1`/branches/${branch}/execs`, { body: { shell: true, stdin: true, terminal, env: { TERM: "xterm-256color" } } });
    opened.set([...opened.get().filter(([b]) => b !== branch).slice(-mostRemembered), [branch, id]]);
    return new Shell(branch, id, 0, signal);
  }

  /** Gives show all that is printed, no faster than it takes it, and returns how the shell ended. */
  async follow(show: (data: Uint8Array[], old: boolean) => Promise<void>): Promise<Exec | undefined> {
    for (let after = Math.max(this.oldUpTo - scrollback, 0); ; ) {
      try {
        for await (const batch of stream(v1`/branches/${this.branch}/execs/${this.id}/stream?after_seq=${after}`, this.signal)) {
          const frames = batch.flatMap((line) => line.frame ?? []);
          for (const old of [true, false]) {
            const data = frames.filter((frame) => frame.seq <= this.oldUpTo === old).map((frame) => bytesOf(frame.data));
            if (data.length > 0) await show(data, old);
          }
          after = frames.at(-1)?.seq ?? after;
          const last = batch.at(-1);
          if (last?.error) throw new ApiError(last.error);
          if (last?.end) return last.exec;
        }
      } catch (error) {
        if (!passing(error)) throw error;
        await pause(1000, this.signal);
      }
    }
  }

  /** Sends input in order, and each byte once. What is typed meanwhile goes in one call. */
  async write(data: Uint8Array<ArrayBuffer>): Promise<void> {
    this.pending.push(data);
    if (this.writing) return;
    this.writing = true;
    try {
      while (this.pending.length > 0) {
        const all = new Blob(this.pending.splice(0));
        for (let at = 0; at < all.size; at += chunkBytes) await this.send("POST", "stdin", all.slice(at, at + chunkBytes));
      }
    } finally {
      this.pending = [];
      this.writing = false;
    }
  }

  resize({ rows, cols }: Size): void {
    this.resizing = this.resizing.then(() => this.send("PUT", "terminal", { rows, cols })).catch(() => undefined); // follow reports an end
  }

  private async send(method: string, part: string, body: object): Promise<void> {
    const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
    for (;;) {
      try {
        await call(method, v1`/branches/${this.branch}/execs/${this.id}/${part}`, { body, key, signal: this.signal });
        return;
      } catch (error) {
        if (!passing(error)) throw error;
        await pause(1000, this.signal);
      }
    }
  }
}
