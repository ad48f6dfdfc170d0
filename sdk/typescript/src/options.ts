// The last argument of the calls that have options of their own.
import type { Location } from "./endpoint.js";
import type { Ref } from "./ref.js";
import type { ChangeOptions, ReadOptions } from "./request.js";
import type * as api from "./schemas.js";
import type { StreamOptions } from "./transport.js";

export interface RametOptions extends Location {
  /** How long the daemon may send nothing before its connection counts as lost. The default is 30 seconds. */
  silenceMs?: number;
  /** How long a call or a stream is tried again without progress. The default is 30 seconds. */
  patienceMs?: number;
}

export type SpawnOptions = api.SpawnRequest & ChangeOptions;
export type ForkOptions = Omit<api.ForkRequest, "ref" | "count"> & ChangeOptions;
export type ExecOptions = Omit<api.ExecRequest, "command" | "argv" | "shell"> & ChangeOptions;
export type RunOptions = Omit<ExecOptions, "stdin" | "terminal">;

export interface RestoreOptions extends Omit<api.RestoreRequest, "ref" | "hibernate">, ChangeOptions {
  /** A branch to hibernate once the new one runs. */
  hibernate?: Ref;
}

export interface BranchFilter extends ReadOptions {
  /** The default is all but the released. */
  state?: api.BranchData["state"];
  /** A branch must have all of these. */
  labels?: Record<string, string>;
}

export interface PageOptions extends ReadOptions {
  /** The `nextSeq` of the page before. */
  afterSeq?: number;
  limit?: number;
}

export interface ReplayOptions extends StreamOptions {
  /** Wait for more until the branch is released. */
  follow?: boolean;
}

export interface WriteFileOptions extends ChangeOptions {
  /** As for chmod, such as 0o755. By default a file keeps its own, and a new one has 0o644. */
  mode?: number;
}

export interface UsageFilter extends ReadOptions {
  /** A branch must have all of these. */
  labels?: Record<string, string>;
  /** A label, for each of whose values there is a line. Otherwise each branch has one. */
  by?: string;
}

export interface DeliveryFilter extends ReadOptions {
  state?: api.Delivery["state"];
  /** The `next` of the page before. */
  before?: string;
  limit?: number;
}
