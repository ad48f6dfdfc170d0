import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdirSync, openSync } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { connect, type Socket } from "node:net";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { HostUnsupportedError, MissingToolError, UnavailableError } from "./errors.js";
import { abortable, describe } from "./retry.js";
import type { ErrorData } from "./schemas.js";
import { decode, errorFrom } from "./wire.js";

/**
 * How long a daemon may hold a home and not listen. One that is starting or ending does so for a moment,
 * and one whose socket was deleted for about two seconds.
 */
const SOCKET_PATIENCE_MS = 30_000;

export class NotListening extends Error {}

/** Finds or starts the daemon of one home. */
export class PrivateDaemon {
  readonly #home: string;
  readonly #log: string;
  readonly #binary: string;
  #launching: Promise<void> | undefined;

  constructor(home?: string, binary?: string) {
    const { env } = process;
    this.#home = resolve(home || env.RAMET_HOME || join(env.XDG_STATE_HOME || join(homedir(), ".local", "state"), "ramet"));
    this.#log = join(this.#home, "daemon.log");
    this.#binary = binary || env.RAMET_BIN || "ramet";
  }

  async dial(): Promise<Socket> {
    let folder: number | undefined;
    try {
      // The home's own name may exceed the 107 bytes that a socket address holds.
      folder = openSync(this.#home, "r");
      const socket = connect(`/proc/self/fd/${folder}/ramet.sock`);
      await once(socket, "connect");
      return socket;
    } catch (error) {
      throw new NotListening(describe(error));
    } finally {
      if (folder !== undefined) closeSync(folder);
    }
  }

  #listens(): Promise<boolean> {
    return this.dial().then((socket) => socket.destroy().destroyed, () => false);
  }

  /**
   * Guesses whether a daemon holds the home's lock, since Node has no fcntl to ask with.
   * The device is not compared: btrfs and overlayfs give another one to stat.
   */
  async #locked(): Promise<boolean> {
    try {
      const { ino } = await stat(join(this.#home, "lock"), { bigint: true });
      return new RegExp(`OFDLCK +ADVISORY +WRITE .*:${ino.toString()} 0 EOF`).test(await readFile("/proc/locks", "utf8"));
    } catch {
      return false;
    }
  }

  async running(): Promise<boolean> {
    return (await this.#listens()) || this.#locked();
  }

  /** The lock is the last thing that a daemon gives up. Another may take it at once, so the wait has an end. */
  async ended(signal?: AbortSignal): Promise<void> {
    for (const deadline = performance.now() + 10_000; (await this.#locked()) && performance.now() < deadline; ) {
      await abortable(sleep(5), signal);
    }
  }

  /** Returns once a daemon listens. */
  async start(signal: AbortSignal): Promise<void> {
    const deadline = performance.now() + SOCKET_PATIENCE_MS;
    for (let turn = 1; !(await this.#listens()); turn++) {
      signal.throwIfAborted();
      if (performance.now() > deadline) {
        const hint = `If it is starting, try again. Otherwise send it SIGTERM, which loses nothing. ${this.#log} has its pid.`;
        throw new UnavailableError(`the daemon of ${this.#home} does not answer`, hint);
      }
      // Now and then it launches one anyway, in case the guess about the lock is wrong.
      if (this.#launching || turn % 250 === 0 || !(await this.#locked())) {
        await abortable((this.#launching ??= this.#launch().finally(() => (this.#launching = undefined))), signal);
      }
      await sleep(20);
    }
  }

  /** Runs the daemon, which prints one line: null once it listens, or the error that stopped it. */
  async #launch(): Promise<void> {
    let log: number;
    try {
      mkdirSync(this.#home, { recursive: true, mode: 0o700 });
      log = openSync(this.#log, "a", 0o600);
    } catch (error) {
      throw new HostUnsupportedError(`cannot use the state folder: ${describe(error)}`, "Set RAMET_HOME to a folder that you can write.");
    }
    let announcement: Readable;
    try {
      const env = { ...process.env, RAMET_HOME: this.#home };
      const child = spawn(this.#binary, ["serve", "--announce", "--private"], { env, detached: true, stdio: ["ignore", "pipe", log] });
      child.unref();
      await once(child, "spawn");
      announcement = child.stdout as Readable;
    } catch (error) {
      throw new MissingToolError(`cannot start the daemon: ${describe(error)}`, "Install ramet on PATH, or set RAMET_BIN or RAMET_URL.");
    } finally {
      closeSync(log);
    }
    const line = String((await createInterface(announcement)[Symbol.asyncIterator]().next()).value);
    announcement.destroy();
    if (line === "null") return;
    const failure = decode(line) as ErrorData | undefined;
    if (!failure?.code) throw new UnavailableError("the daemon ended while it started", `Read ${this.#log}.`);
    if (failure.code !== "already_running") throw errorFrom(failure);
  }
}
