import { inspect } from "node:util";
import type { Branch } from "./branch.js";
import { InvalidRequestError } from "./errors.js";
import type { ActOptions, ClickOptions, DesktopOptions, DragOptions, Pixel, ScrollOptions } from "./options.js";
import { QuestionCalls } from "./questions.js";
import { commitOf, type CommitRef, idOf, type Ref } from "./ref.js";
import { json, query, type ReadOptions, type Request } from "./request.js";
import type * as api from "./schemas.js";
import type { Transport } from "./transport.js";

/** Returns a point in either of its forms as the API has it, or throws. */
function point(given: Pixel | null | undefined): api.Point | undefined {
  if (given === undefined || given === null) return undefined;
  const pair: readonly number[] = Array.isArray(given) ? given : [(given as api.Point).x, (given as api.Point).y];
  if (pair.length !== 2 || !pair.every(Number.isInteger)) {
    throw new InvalidRequestError(`${inspect(given)} is not a point`, "Give [x, y] or { x, y } in whole pixels.");
  }
  const [x, y] = pair as [number, number];
  return { x, y };
}

/** The client's calls on a branch's desktop. */
export abstract class DesktopCalls extends QuestionCalls {
  readonly #http: Transport;

  protected constructor(http: Transport, branch: (request: Request) => Promise<Branch>) {
    super(http, branch);
    this.#http = http;
  }

  /**
   * Does an action that is given as data, as from a model's tool call.
   * Like every action, it wakes the branch, and gives a commit whose picture `getScreenshot` reads.
   */
  async act(branch: Ref, options: ActOptions): Promise<api.Commit> {
    const fields = { ...options, at: point(options.at), to: point(options.to) };
    return this.#http.call(json("POST", ["branches", idOf(branch), "desktop", "actions"], fields));
  }

  /** Commits a branch with its screen, and sends no input. */
  async takeScreenshot(branch: Ref, options?: DesktopOptions): Promise<api.Commit> {
    return this.act(branch, { ...options, action: "screenshot" });
  }

  /** Clicks at a point, or where the pointer is. */
  async click(branch: Ref, at?: Pixel | null, options?: ClickOptions): Promise<api.Commit> {
    return this.act(branch, { at, ...options, action: "click" });
  }

  async movePointer(branch: Ref, at: Pixel, options?: DesktopOptions): Promise<api.Commit> {
    return this.act(branch, { ...options, action: "move", at });
  }

  /** Presses at one point, or with null where the pointer is, and lets go at another. */
  async drag(branch: Ref, at: Pixel | null, to: Pixel, options?: DragOptions): Promise<api.Commit> {
    return this.act(branch, { at, ...options, action: "drag", to });
  }

  /** Turns the wheel by `dx` notches to the right and `dy` down. */
  async scroll(branch: Ref, options: ScrollOptions): Promise<api.Commit> {
    return this.act(branch, { ...options, action: "scroll" });
  }

  /** Types text in any writing system. A line break presses Enter, and a tab Tab. */
  async typeText(branch: Ref, text: string, options?: DesktopOptions): Promise<api.Commit> {
    return this.act(branch, { ...options, action: "type", text });
  }

  /** Presses keys or combinations that are separated by spaces, such as "ctrl+a Delete". */
  async pressKeys(branch: Ref, keys: string, options?: DesktopOptions): Promise<api.Commit> {
    return this.act(branch, { ...options, action: "key", keys });
  }

  /** Gives the PNG that an action's commit holds. A branch stands for its last step, not for its screen now. */
  async getScreenshot(ref: CommitRef, options?: ReadOptions): Promise<Buffer> {
    return this.#http.bytes(query("GET", ["refs", commitOf(ref), "screenshot"], options));
  }

  /** Gives a running branch's screen as a PNG. It makes no commit, and neither wakes the branch nor keeps it awake. */
  async getScreen(branch: Ref, options?: ReadOptions): Promise<Buffer> {
    return this.#http.bytes(query("GET", ["branches", idOf(branch), "desktop", "screen"], options));
  }
}
