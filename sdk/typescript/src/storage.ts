import type { Readable } from "node:stream";
import type { Branch } from "./branch.js";
import { type CommitRef, startOf } from "./ref.js";
import { type ChangeOptions, type Content, query, type ReadOptions, type Request, upload } from "./request.js";
import type * as api from "./schemas.js";
import type { Transport } from "./transport.js";

/** The client's calls that free, check, move and back up what is stored. */
export abstract class StorageCalls {
  readonly #http: Transport;
  readonly #branch: (request: Request) => Promise<Branch>;

  /** `branch` makes a call whose reply is a branch. */
  protected constructor(http: Transport, branch: (request: Request) => Promise<Branch>) {
    this.#http = http;
    this.#branch = branch;
  }

  /** Frees what no living branch, tag or volume keeps. */
  async gc(options?: ChangeOptions): Promise<api.Collected> {
    return this.#http.call(query("POST", ["gc"], options));
  }

  /** Says what releasing each branch would free. It walks all that the org stores. */
  async getStorage(options?: ReadOptions): Promise<api.Storage> {
    return this.#http.call(query("GET", ["storage"], options));
  }

  /**
   * Looks for damage in the structure of what the org stores or, with `readData`, in every byte. Damage that it
   * finds is in the result, and is not an error.
   */
  async check(options?: { readData?: boolean } & ChangeOptions): Promise<api.Inspection> {
    return this.#http.call(query("POST", ["check"], options));
  }

  /**
   * Gives a commit with its ancestors and their output, as one file that is not encrypted.
   * The stream fails with `InterruptedError` if it is cut short.
   */
  async exportHistory(ref: CommitRef, options?: ReadOptions): Promise<Readable> {
    return this.#http.download(query("GET", ["refs", startOf(ref), "export"], options));
  }

  /** Makes a hibernated branch of an exported file. Without `name`, it keeps its old name if that is free. */
  async importHistory(data: Content, options?: { name?: string } & ChangeOptions): Promise<Branch> {
    return this.#branch(upload(query("POST", ["import"], options), data));
  }

  /**
   * Gives a tar file with a copy of the home, without its master key. It is for the operator, and
   * fails with `KeyNotSavedError` until `ramet save-key` has copied that key out of the home.
   * The stream fails with `InterruptedError` if it is cut short.
   */
  async backup(options?: ReadOptions): Promise<Readable> {
    return this.#http.download(query("GET", ["backup"], options));
  }

  /** Seals the data keys with a new master key. It is for the operator. */
  async rotateKey(options?: ChangeOptions): Promise<api.Rotation> {
    return this.#http.call(query("POST", ["rotate-key"], options));
  }
}
