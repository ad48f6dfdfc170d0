import type { Branch } from "./branch.js";
import { DesktopCalls } from "./desktop.js";
import { lend } from "./lending.js";
import { defaultFolderId, findFolder, outerIgnores } from "./local.js";
import type { BuildOptions, SyncOptions } from "./options.js";
import { idOf, type Ref } from "./ref.js";
import { type ChangeOptions, query, type Request } from "./request.js";
import type * as api from "./schemas.js";
import type { Transport } from "./transport.js";

/** The client's calls that build images from a folder on this computer, or sync such a folder. */
export abstract class FolderCalls extends DesktopCalls {
  readonly #http: Transport;

  protected constructor(http: Transport, branch: (request: Request) => Promise<Branch>) {
    super(http, branch);
    this.#http = http;
  }

  /**
   * Builds an image from a Dockerfile and a local folder, of which only the files that it needs are sent.
   * If a step fails, it throws `BuildFailedError`, whose `commit` can be forked.
   */
  async build(folder: string, options: BuildOptions = {}): Promise<api.Build> {
    const { signal, onProgress, ...request } = options;
    const found = await findFolder(folder);
    return lend(this.#http, { route: ["builds"], request, folder: found, writable: false, signal, onProgress });
  }

  /** Removes the cache mounts, and the steps of builds that did not lead to a stored image. */
  async pruneBuilds(options?: ChangeOptions): Promise<api.Pruned> {
    return this.#http.call(query("POST", ["builds", "prune"], options));
  }

  /**
   * Carries the changes of a local folder into a folder of a branch's machine, as one commit. It follows .gitignore
   * files. A conflict is no error: the result names it, and the rest is carried. With `watch`, each pass's result goes
   * to `onProgress`, and the call ends only with an error, such as the signal's reason.
   */
  async syncTo(branch: Ref, local: string, remote: string, options?: SyncOptions): Promise<api.SyncResult> {
    return this.#sync("to_machine", branch, local, remote, options);
  }

  /** Is `syncTo` in the other direction. It makes the local folder if that is missing, and makes no commit. */
  async syncFrom(branch: Ref, remote: string, local: string, options?: SyncOptions): Promise<api.SyncResult> {
    return this.#sync("from_machine", branch, local, remote, options);
  }

  async #sync(
    direction: api.SyncRequest["direction"],
    branch: Ref,
    local: string,
    remote: string,
    { signal, onProgress, folderId, ...fields }: SyncOptions = {},
  ): Promise<api.SyncResult> {
    const route = ["branches", idOf(branch), "sync"];
    const writable = direction === "from_machine";
    const folder = await findFolder(local, writable);
    folderId ||= await defaultFolderId(folder);
    const request = { ...fields, direction, path: remote, folderId, outerIgnores: await outerIgnores(folder) };
    return lend(this.#http, { route, request, folder, writable, endless: fields.watch, signal, onProgress });
  }
}
