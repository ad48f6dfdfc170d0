import type { Branch } from "./branch.js";
import { findFolder } from "./local.js";
import type { ProgressOptions } from "./options.js";
import { idOf, type Ref } from "./ref.js";
import { type ChangeOptions, type Content, json, query, type ReadOptions, type Request, upload } from "./request.js";
import type * as api from "./schemas.js";
import { StorageCalls } from "./storage.js";
import { packFolder } from "./tar.js";
import type { Transport } from "./transport.js";

const nameOf = (volume: Ref<"name">) => idOf(volume, "name");
const volumesOf = (branch: Ref) => ["branches", idOf(branch), "volumes"];

/** The client's calls on volumes. */
export abstract class VolumeCalls extends StorageCalls {
  readonly #http: Transport;

  protected constructor(http: Transport, branch: (request: Request) => Promise<Branch>) {
    super(http, branch);
    this.#http = http;
  }

  /** Lists the org's volumes, with the versions that each keeps. */
  async listVolumes(options?: ReadOptions): Promise<api.Volume[]> {
    return this.#http.list(query("GET", ["volumes"], options));
  }

  /**
   * Makes a volume with the content of a local folder, or an empty volume without `source`. A string names the folder,
   * and any other content is taken for a tar file. Without `keepOwners`, the files belong to root.
   * `onProgress` gets the bytes sent so far, which count from zero again if the upload is repeated.
   */
  async createVolume(
    name: string,
    source: Content = new Uint8Array(),
    { onProgress, ...options }: { keepOwners?: boolean } & ProgressOptions<number> & ChangeOptions = {},
  ): Promise<api.Volume> {
    const request = { ...query("POST", ["volumes"], { ...options, name }), onProgress };
    if (typeof source === "string") {
      const folder = await findFolder(source);
      // Each attempt packs the folder anew, so this stream can be sent again.
      return this.#http.call({ ...upload(request, { [Symbol.asyncIterator]: () => packFolder(folder) }), once: false });
    }
    // A Uint8Array would be sent in one piece, without progress.
    return this.#http.call(upload(request, onProgress && source instanceof Uint8Array ? new Blob([source]) : source));
  }

  /** Removes a volume with all its versions. The machines and commits that have it attached stay whole. */
  async removeVolume(volume: Ref<"name">, options?: ChangeOptions): Promise<void> {
    await this.#http.call(query("DELETE", ["volumes", nameOf(volume)], options));
  }

  /** Gives a branch its own copy of a volume's latest version, or of `version`, as one commit. */
  async attachVolume(
    branch: Ref,
    volume: Ref<"name">,
    path: string,
    options?: { version?: number } & ChangeOptions,
  ): Promise<api.Commit> {
    return this.#http.call(json("POST", volumesOf(branch), { ...options, name: nameOf(volume), path }));
  }

  /**
   * Makes a branch's copy of a volume the volume's next version, whose number is in the commit's `volumes`.
   * Without `force`, it fails with `VolumeChangedError` if another save came between.
   */
  async saveVolume(
    branch: Ref,
    volume: Ref<"name">,
    options?: api.SaveVolumeRequest & ChangeOptions,
  ): Promise<api.Commit> {
    return this.#http.call(json("POST", [...volumesOf(branch), nameOf(volume), "save"], options));
  }

  /** Takes a volume from a branch, as one commit. Writes that were not saved stay only in the earlier commits. */
  async detachVolume(branch: Ref, volume: Ref<"name">, options?: ChangeOptions): Promise<api.Commit> {
    return this.#http.call(query("DELETE", [...volumesOf(branch), nameOf(volume)], options));
  }
}
