// The last argument of the calls that have options of their own.
import type { Location } from "./endpoint.js";
import type { CommitRef, Ref } from "./ref.js";
import type { ChangeOptions, ReadOptions } from "./request.js";
import type * as api from "./schemas.js";
import type { StreamOptions } from "./transport.js";

/** A line for the shell, or a program and its arguments. */
export type Command = string | readonly string[];

/** A path in a machine. Bytes are for a name that is not UTF-8. */
export type Path = string | Uint8Array;

/** A point on a screen, from 0,0 at the top left. */
export type Pixel = readonly [x: number, y: number] | api.Point;

export interface RametOptions extends Location {
  /** How long the daemon may send nothing before its connection counts as lost. The default is 30 seconds. */
  silenceMs?: number;
  /** How long a call or a stream is tried again without progress. The default is 30 seconds. */
  patienceMs?: number;
  /**
   * It is called when a reply is less than was asked for, as when a commit is read from its disk alone.
   * What it throws fails the call. The default is `process.emitWarning`, with the type RametWarning.
   */
  onWarning?: (message: string) => void;
}

export type SpawnOptions = api.SpawnRequest & ChangeOptions;
export type ForkOptions = Omit<api.ForkRequest, "ref" | "count"> & ChangeOptions;
export type ExecOptions = Omit<api.ExecRequest, "command" | "argv" | "shell"> & ChangeOptions;
export type RunOptions = Omit<ExecOptions, "stdin" | "terminal">;
export type TrialOptions = Omit<RunOptions, "rollbackOnFailure">;

export interface DryRunOptions extends TrialOptions {
  /** Give the command its branch's network, so that what it sends is real. Otherwise it has none. */
  allowNetwork?: boolean;
}

/** A command of a race, with options that replace those of the race. */
export interface Racer extends Omit<TrialOptions, keyof ChangeOptions> {
  command: Command;
}

export interface BisectOptions extends Omit<DryRunOptions, "metadata" | "trace"> {
  /** An ancestor at which the check should pass. No earlier commit is tried. */
  good?: CommitRef;
  /** Run the check at every commit. */
  each?: boolean;
}

export interface DiffOptions extends ReadOptions {
  /** The default is the machine before the last step. */
  from?: CommitRef;
  /** Only this file or folder. */
  path?: Path;
  /** Leave the patches out. */
  stat?: boolean;
}

export interface RestoreOptions extends Omit<api.RestoreRequest, "ref" | "hibernate">, ChangeOptions {
  /** A branch to hibernate once the new branch runs. */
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

export interface FileChangeOptions extends ChangeOptions {
  /** The commit carries it, and can be found by it. */
  metadata?: Record<string, string>;
}

export interface WriteFileOptions extends FileChangeOptions {
  /** As for chmod, such as 0o755. By default an existing file keeps its mode, and a new file gets 0o644. */
  mode?: number;
}

export interface ProgressOptions<Progress> extends ReadOptions {
  /** The call waits for a promise that this returns. What it throws ends the call, as the signal does. */
  onProgress?: (progress: Progress) => unknown;
}

export type BuildOptions = api.BuildRequest & ProgressOptions<api.BuildProgress>;

export interface SyncOptions
  extends Omit<api.SyncRequest, "direction" | "path" | "folderId" | "outerIgnores">,
    ProgressOptions<api.SyncProgress> {
  /**
   * Names the local folder in the machine's record of the sync. By default it is made from the computer's name and
   * id, and the folder's path. Set it where those change, as in a container.
   */
  folderId?: string;
}

export interface ActOptions extends Omit<api.DesktopRequest, "at" | "to">, ChangeOptions {
  /** Where to click, move, scroll or start a drag. By default, where the pointer is. */
  at?: Pixel | null;
  /** Where a drag ends. */
  to?: Pixel;
}

export type DesktopOptions = Pick<ActOptions, "waitMs" | "metadata"> & ChangeOptions;
export type ClickOptions = Pick<ActOptions, "button" | "clicks" | "hold"> & DesktopOptions;
export type DragOptions = Pick<ActOptions, "button" | "hold"> & DesktopOptions;
export type ScrollOptions = Pick<ActOptions, "at" | "dx" | "dy" | "hold"> & DesktopOptions;

export interface UsageFilter extends ReadOptions {
  /** A branch must have all of these. */
  labels?: Record<string, string>;
  /** The report has a line for each value of this label. By default it has a line for each branch. */
  by?: string;
}

export interface DeliveryFilter extends ReadOptions {
  state?: api.Delivery["state"];
  /** The `next` of the page before. */
  before?: string;
  limit?: number;
}
