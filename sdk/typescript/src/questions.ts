import type { Branch } from "./branch.js";
import { InvalidRequestError } from "./errors.js";
import type { BisectOptions, Command, DiffOptions, DryRunOptions, Path, Racer, TrialOptions } from "./options.js";
import { commitOf, type CommitRef, idOf, optionalCommit, type Ref, startOf } from "./ref.js";
import { json, query, type ReadOptions, type Request } from "./request.js";
import type * as api from "./schemas.js";
import type { Transport } from "./transport.js";
import { VolumeCalls } from "./volumes.js";

const isList = (value: unknown): value is readonly unknown[] => Array.isArray(value);

/** Returns the field of a request that holds a shell line, or a program with its arguments. */
export const commandField = (command: Command) => (typeof command === "string" ? { command } : { argv: command });

/** Returns the API's form of a race's command, with the shared options and then the command's own. */
function racer(given: Command | Racer, shared: object): object {
  const { command, ...own } = typeof given === "string" || isList(given) ? { command: given } : given;
  const defined = Object.entries<unknown>(own).filter(([, value]) => value !== undefined);
  return { ...shared, ...Object.fromEntries(defined), ...commandField(command) };
}

/** The client's calls that question a history, or try commands on throwaway forks. */
export abstract class QuestionCalls extends VolumeCalls {
  readonly #http: Transport;

  protected constructor(http: Transport, branch: (request: Request) => Promise<Branch>) {
    super(http, branch);
    this.#http = http;
  }

  /** Says which files and processes a ref's last step changed, or which differ from `from`. */
  async diff(ref: CommitRef, options?: DiffOptions): Promise<api.Diff> {
    const request = query("GET", ["refs", commitOf(ref), "diff"], { ...options, from: optionalCommit(options?.from) });
    return this.#http.call({ ...request, patient: true });
  }

  /** Lists the commits up to a ref that changed a file, oldest first. */
  async blame(ref: CommitRef, path: Path, options?: ReadOptions): Promise<api.Blame> {
    return this.#http.call({ ...query("GET", ["refs", commitOf(ref), "blame"], { ...options, path }), patient: true });
  }

  /** Gives the programs and system calls of a command that ran with `trace`. */
  async getTrace(ref: CommitRef, options?: ReadOptions): Promise<api.Trace> {
    return this.#http.call(query("GET", ["refs", commitOf(ref), "trace"], options));
  }

  /** Finds the first commit up to a ref at which `check` fails. It has no network without `allowNetwork`. */
  async bisect(ref: CommitRef, check: Command, options: BisectOptions = {}): Promise<api.Bisection> {
    const { signal, idempotencyKey, good, each, allowNetwork, ...rest } = options;
    const fields = {
      signal,
      idempotencyKey,
      check: { ...rest, ...commandField(check) },
      good: optionalCommit(good),
      each,
      allowNetwork,
    };
    return this.#http.call(json("POST", ["refs", startOf(ref), "bisect"], fields));
  }

  /**
   * Says what a command would print and change, and leaves the branch as it is. It has no network without
   * `allowNetwork`.
   */
  async dryRun(branch: Ref, command: Command, options?: DryRunOptions): Promise<api.DryRun> {
    return this.#http.call(
      json("POST", ["branches", idOf(branch), "dry-runs"], { ...options, ...commandField(command) }),
    );
  }

  /**
   * Runs commands at once, each on a fork and with `options`, or its own. The first to exit with 0
   * becomes the branch's next commit, and the others are killed. `winner` is its index, which may be 0.
   */
  async race(branch: Ref, commands: readonly (Command | Racer)[], options: TrialOptions = {}): Promise<api.Race> {
    if (!isList(commands))
      throw new InvalidRequestError("a race takes an array of commands", "Put the command in one.");
    const { signal, idempotencyKey, ...shared } = options;
    const fields = { signal, idempotencyKey, commands: commands.map((command) => racer(command, shared)) };
    return this.#http.call(json("POST", ["branches", idOf(branch), "races"], fields));
  }
}
