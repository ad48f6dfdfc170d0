// Lends a folder to the daemon, by answering simple requests about it. docs/reference/lending.md is the protocol.
// The messages keep the names and forms that they have on the wire. A path is a Buffer, since it need not be UTF-8.
import { createHash, randomBytes } from "node:crypto";
import fs, { type FileHandle } from "node:fs/promises";
import { getSystemErrorMap } from "node:util";
import { beside, changed, entryOf, type FolderEntry, join, lstat, split, stampOf, unlessMissing } from "./entries.js";
import { OFFSET_BYTES, readChunks, readPieces } from "./pieces.js";
import { describe } from "./retry.js";

export interface FolderRequest {
  op: string;
  path?: string;
  paths?: string[];
  mode?: number;
  size?: number;
  target?: string;
  stamp?: string;
  digest?: string;
}

export interface FolderAnswer {
  entries?: FolderEntry[];
  digest?: string;
  size?: number;
  failure?: string;
  reason?: string;
}

/** A file that is being received under a temporary name, beside the path that it is for. */
interface StagedFile {
  path: string;
  temporaryName: Buffer;
  file: FileHandle;
  /** The first failure to add a piece. */
  error?: Error;
}

/** This leaves out the bits that would let another user run a file as its owner. */
const PERMISSIONS = 0o777;
/** More would keep the program's other work waiting, in the event loop and in its pool of threads. */
const ENTRIES_AT_ONCE = 64;

const REASONS: Partial<Record<string, string>> = { ENOENT: "missing", EEXIST: "changed", ENOTEMPTY: "changed" };

/**
 * Answers requests about one folder, one at a time. Whatever they ask, it does not leave the folder, and follows no
 * symlink in it. The signal cuts a long request short.
 */
export class Lender {
  readonly #root: Buffer;
  readonly #writable: boolean;
  readonly #signal: AbortSignal;
  #staged: StagedFile | undefined;

  constructor(folder: Buffer, writable: boolean, signal: AbortSignal) {
    this.#root = folder;
    this.#writable = writable;
    this.#signal = signal;
  }

  /** Carries out a request as it is iterated. It gives the pieces of a file that is read, and then the answer. */
  async *serve(request: FolderRequest): AsyncGenerator<Buffer | FolderAnswer, void> {
    const { op, path = "", paths = [] } = request;
    let answer: FolderAnswer = {};
    try {
      if (op === "list") answer.entries = await this.#list(path);
      else if (op === "summarize") answer.digest = await this.#summarize(paths);
      else if (op === "digest") answer.digest = await this.#digest(await this.#locate(path));
      else if (op === "read") answer.size = yield* readPieces(await this.#locate(path), this.#signal);
      else await this.#change(request);
    } catch (error) {
      this.#signal.throwIfAborted();
      answer = failure(error);
    }
    yield answer;
  }

  /** Writes a binary message to the staged file. A failure shows in the answer to that file's `write`. */
  async addPiece(piece: Buffer): Promise<void> {
    const staged = this.#staged;
    if (!staged || staged.error) return;
    try {
      const offset = Number(piece.readBigUInt64BE());
      // Node would take such an offset for the file's current position.
      if (!Number.isSafeInteger(offset)) throw new Error("the piece's offset is too large");
      const data = piece.subarray(OFFSET_BYTES);
      for (let done = 0; done < data.length; ) {
        done += (await staged.file.write(data, done, data.length - done, offset + done)).bytesWritten;
      }
    } catch (error) {
      staged.error = error as Error;
    }
  }

  /** Removes a file that was staged and never written. */
  close(): Promise<void> {
    return this.#dropStaged();
  }

  /** Returns the local path of the folder that the names lead to, each of which must be a real folder. */
  async #locateFolder(names: Buffer[]): Promise<Buffer> {
    let local = this.#root;
    for (const name of names) {
      local = join(local, name);
      if (!(await lstat(local)).isDirectory()) throw new Error("not a directory");
    }
    return local;
  }

  /** Returns the local path of an entry inside the folder. The entry itself may be missing, or a symlink. */
  async #locate(path: string): Promise<Buffer> {
    const names = split(path);
    const last = names.pop();
    if (!last) throw new Error("is a directory");
    return join(await this.#locateFolder(names), last);
  }

  // These operations only read.

  async #list(path: string): Promise<FolderEntry[]> {
    const folder = await this.#locateFolder(split(path));
    const nowMs = Date.now();
    const names = await fs.readdir(folder, "buffer");
    const entries = [];
    for (let start = 0; start < names.length; start += ENTRIES_AT_ONCE) {
      this.#signal.throwIfAborted();
      const some = names.slice(start, start + ENTRIES_AT_ONCE);
      entries.push(...(await Promise.all(some.map((name) => unlessMissing(entryOf(folder, name, nowMs))))));
    }
    return entries.filter((entry) => entry !== undefined);
  }

  async #summarize(paths: string[]): Promise<string> {
    const summary = createHash("sha256");
    const linesOf = (entries: FolderEntry[]) =>
      entries.map(({ name, mode, stamp }) => `${name} ${mode} ${stamp}`).sort();
    for (const path of paths) {
      this.#signal.throwIfAborted();
      summary.update(JSON.stringify([path, await this.#list(path).then(linesOf, failure)]));
    }
    return summary.digest("hex");
  }

  async #digest(local: Buffer): Promise<string> {
    const digest = createHash("sha256");
    for await (const data of readChunks(local, this.#signal)) digest.update(data);
    return digest.digest("hex");
  }

  // These operations make a change. Each takes effect whole or not at all.

  async #change(request: FolderRequest): Promise<void> {
    if (!this.#writable) throw new Error("the folder is lent only for reading");
    const { op, path = "", mode = 0, target = "" } = request;
    switch (op) {
      case "stage":
        return this.#stage(path);
      case "write":
        return this.#write(request).finally(() => this.#dropStaged());
      case "mkdir":
        if (path) return mkdir(await this.#locateUnchanged(request), mode);
        await fs.mkdir(this.#root, { recursive: true });
        return;
      case "symlink":
        return symlink(await this.#locateUnchanged(request), Buffer.from(target, "base64"));
      case "chmod":
        return chmod(await this.#locateUnchanged(request), mode);
      case "remove":
        return remove(await this.#locateUnchanged(request));
      default:
        throw new Error(`there is no operation ${JSON.stringify(op)}`);
    }
  }

  /** Returns the local path of a change's entry, if the change's condition holds. */
  async #locateUnchanged({ path = "", stamp = "", digest }: FolderRequest): Promise<Buffer> {
    const local = await this.#locate(path);
    if (digest && digest !== (await this.#digest(local).catch(() => undefined))) throw changed();
    // The stamp comes last, which leaves the least time for a change that nothing sees.
    const info = await unlessMissing(lstat(local));
    if (stamp !== (info ? stampOf(info) : "")) throw changed();
    return local;
  }

  async #stage(path: string): Promise<void> {
    await this.#dropStaged();
    const name = temporaryName();
    const file = await fs.open(beside(await this.#locate(path), name), "wx", 0o600);
    this.#staged = { path, temporaryName: name, file };
  }

  async #write(request: FolderRequest): Promise<void> {
    const staged = this.#staged;
    if (!staged || staged.path !== request.path) throw new Error("no file is staged for this path");
    if (staged.error) throw staged.error;
    await staged.file.truncate(request.size ?? 0);
    await staged.file.chmod((request.mode ?? 0) & PERMISSIONS);
    await staged.file.close();
    const local = await this.#locateUnchanged(request);
    await fs.rename(beside(local, staged.temporaryName), local);
    this.#staged = undefined;
  }

  async #dropStaged(): Promise<void> {
    const staged = this.#staged;
    if (!staged) return;
    this.#staged = undefined;
    // Nothing can be done about a failure here. A later sync removes a temporary file that is left.
    await staged.file.close().catch(() => undefined);
    await this.#locate(staged.path)
      .then((local) => fs.unlink(beside(local, staged.temporaryName)))
      .catch(() => undefined);
  }
}

const temporaryName = () => Buffer.from(".ramet-sync-" + randomBytes(8).toString("hex"));

function failure(error: unknown): FolderAnswer {
  const { errno = 0, code = "" } = error as NodeJS.ErrnoException;
  // The daemon knows the path, and the name of a temporary file would only confuse.
  return { failure: getSystemErrorMap().get(errno)?.[1] ?? describe(error), reason: REASONS[code] };
}

async function mkdir(local: Buffer, mode: number): Promise<void> {
  await fs.mkdir(local, mode & PERMISSIONS);
  // The umask may have taken bits away.
  await chmod(local, mode);
}

async function symlink(local: Buffer, target: Buffer): Promise<void> {
  const temporary = beside(local, temporaryName());
  await fs.symlink(target, temporary);
  try {
    await fs.rename(temporary, local);
  } catch (error) {
    await fs.unlink(temporary);
    throw error;
  }
}

async function chmod(local: Buffer, mode: number): Promise<void> {
  if ((await lstat(local)).isSymbolicLink()) throw changed();
  await fs.chmod(local, mode & PERMISSIONS);
}

async function remove(local: Buffer): Promise<void> {
  if ((await lstat(local)).isDirectory()) await fs.rmdir(local);
  else await fs.unlink(local);
}
