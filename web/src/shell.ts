// A shell in a machine, over the exec routes.
import { ApiError, bytesOf, call, get, isTemporary, pause, stream, v1 } from "./http";
import type { Exec, OutputPage } from "./schemas";
import { stored } from "./stored";

/** When the user returns to a shell, it shows its output from this many of the branch's last frames. */
const scrollback = 500;
const chunkBytes = 256 << 10;
const mostRemembered = 100;
const retryMs = 1000;

/** The shells that this browser has opened, as pairs of branch and exec. */
const opened = stored<[string, string][]>("localStorage", "shells", []);

interface Size {
  rows: number;
  cols: number;
}

export class Shell {
  /** Input that waits for the call under way to end. */
  private pending: Uint8Array<ArrayBuffer>[] = [];
  private writing = false;
  private resizing = Promise.resolve();

  private constructor(
    private readonly branch: string,
    readonly id: string,
    /** The frames up to this number were printed before the terminal was opened. */
    private readonly oldUpTo: number,
    private readonly signal: AbortSignal,
  ) {}

  /** Wakes the branch, and returns to this browser's shell there, or else starts one. */
  static async open(branch: string, terminal: Size, signal: AbortSignal): Promise<Shell> {
    const last = opened.get().find(([each]) => each === branch)?.[1];
    const exec = last && (await get<Exec>(v1`/branches/${branch}/execs/${last}`, signal).catch(() => undefined));
    if (exec && exec.state === "running") {
      await call("POST", v1`/branches/${branch}/resume`, { signal });
      // A page beyond the end is empty, but gives the number of the newest frame.
      const page = await get<OutputPage>(v1`/refs/${branch}/output?after_seq=${Number.MAX_SAFE_INTEGER}`, signal);
      return new Shell(branch, exec.id, page.head_seq, signal);
    }
    signal.throwIfAborted();
    const body = { shell: true, stdin: true, terminal, env: { TERM: "xterm-256color" } };
    // This call does not take the signal, so that a shell which has started is always remembered.
    const { id } = await call<Exec>("POST", v1`/branches/${branch}/execs`, { body });
    const others = opened.get().filter(([each]) => each !== branch);
    opened.set([...others.slice(-mostRemembered), [branch, id]]);
    return new Shell(branch, id, 0, signal);
  }

  /** Passes the output to `show`, no faster than `show` takes it, and returns how the shell ended. */
  async follow(show: (data: Uint8Array[], old: boolean) => Promise<void>): Promise<Exec | undefined> {
    let after = Math.max(this.oldUpTo - scrollback, 0);
    for (;;) {
      try {
        const path = v1`/branches/${this.branch}/execs/${this.id}/stream?after_seq=${after}`;
        for await (const batch of stream(path, this.signal)) {
          const frames = batch.flatMap((line) => line.frame ?? []);
          const old = frames.filter((frame) => frame.seq <= this.oldUpTo).map((frame) => bytesOf(frame.data));
          const fresh = frames.filter((frame) => frame.seq > this.oldUpTo).map((frame) => bytesOf(frame.data));
          if (old.length > 0) await show(old, true);
          if (fresh.length > 0) await show(fresh, false);
          after = frames.at(-1)?.seq ?? after;
          const last = batch.at(-1);
          if (last?.error) throw new ApiError(last.error);
          if (last?.end) return last.exec;
        }
      } catch (error) {
        if (!isTemporary(error)) throw error;
        await pause(retryMs, this.signal);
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
        for (let start = 0; start < all.size; start += chunkBytes) {
          await this.send("POST", "stdin", all.slice(start, start + chunkBytes));
        }
      }
    } finally {
      this.pending = [];
      this.writing = false;
    }
  }

  resize({ rows, cols }: Size): void {
    // A failure is ignored here, because follow reports the end of the shell.
    this.resizing = this.resizing.then(() => this.send("PUT", "terminal", { rows, cols })).catch(() => undefined);
  }

  /** Repeats a change under one idempotency key, until it succeeds or fails for good. */
  private async send(method: string, part: string, body: object): Promise<void> {
    const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
    for (;;) {
      try {
        await call(method, v1`/branches/${this.branch}/execs/${this.id}/${part}`, { body, key, signal: this.signal });
        return;
      } catch (error) {
        if (!isTemporary(error)) throw error;
        await pause(retryMs, this.signal);
      }
    }
  }
}
