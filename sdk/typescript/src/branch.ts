import { BranchReleasedError, NotFoundError } from "./errors.js";
import type { BranchData } from "./schemas.js";

// Node defines Symbol.asyncDispose only from version 20.5 on, and then as this symbol.
(Symbol as { asyncDispose?: symbol }).asyncDispose ??= Symbol.for("nodejs.asyncDispose");

/** A branch as it was when a call gave it. The end of its `await using` hibernates it. */
export interface Branch extends BranchData, AsyncDisposable {
  /** Gives the same branch, to be released at the end of its `await using`. */
  releasing(): Branch;
}

type Leave = (id: string) => Promise<unknown>;

/**
 * Makes a Branch, whose `await using` ends with a call of `leave`.
 * Its methods are not enumerable, so it prints, compares and serializes as its data.
 */
export function disposable(data: BranchData, leave: Leave, release: Leave): Branch {
  async function dispose() {
    try {
      await leave(data.id);
    } catch (error) {
      // A released branch is not found once it has been collected.
      if (!(error instanceof BranchReleasedError || error instanceof NotFoundError)) throw error;
    }
  }
  return Object.defineProperties({ ...data } as Branch, {
    [Symbol.asyncDispose]: { value: dispose },
    releasing: { value: () => disposable(data, release, release) },
  });
}
