// Finds the private daemon of a home, and has `ramet start` start it if need be.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { connect, type Socket } from "node:net";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { MissingToolError, UnavailableError } from "./errors.js";
import { abortable, describe } from "./retry.js";
import type { ErrorData } from "./schemas.js";
import { decode, errorFrom } from "./wire.js";

const UNLOCK_LIMIT_MS = 10_000;
const UNLOCK_POLL_MS = 5;

/** No daemon listens on the home's socket. */
export class NotListening extends Error {}

/** The daemon of one home, which need not be running. */
export class PrivateDaemon {
  readonly #home: string;
  readonly #binary: string;
  /** The run of `ramet start` that is under way, which all the calls that find no daemon share. */
  #starting: Promise<void> | undefined;

  constructor(home?: string, binary?: string) {
    const { env } = process;
    const stateFolder = () => env.XDG_STATE_HOME || join(homedir(), ".local", "state");
    this.#home = resolve(home || env.RAMET_HOME || join(stateFolder(), "ramet"));
    this.#binary = binary || env.RAMET_BIN || "ramet";
  }

  /** Connects to the daemon, or throws NotListening. */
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

  /** Returns once a daemon listens. The signal ends only the wait, and not the start. */
  start(signal: AbortSignal): Promise<void> {
    this.#starting ??= this.#runStart().finally(() => {
      this.#starting = undefined;
    });
    return abortable(this.#starting, signal);
  }

  async running(): Promise<boolean> {
    try {
      const socket = await this.dial();
      socket.destroy();
      return true;
    } catch {
      return this.#homeIsLocked();
    }
  }

  /**
   * Waits until a daemon that is ending has given up its home.
   * The wait is limited, because another client may start the next daemon at once.
   */
  async ended(signal?: AbortSignal): Promise<void> {
    const deadline = performance.now() + UNLOCK_LIMIT_MS;
    while ((await this.#homeIsLocked()) && performance.now() < deadline) {
      await abortable(sleep(UNLOCK_POLL_MS), signal);
    }
  }

  /**
   * Guesses from /proc/locks whether a daemon holds the home's lock, because Node has no fcntl to ask with.
   * Only the inode is compared, since btrfs and overlayfs tell stat another device than they show there.
   */
  async #homeIsLocked(): Promise<boolean> {
    try {
      const { ino } = await stat(join(this.#home, "lock"), { bigint: true });
      const locks = await readFile("/proc/locks", "utf8");
      return new RegExp(`OFDLCK +ADVISORY +WRITE .*:${ino.toString()} 0 EOF`).test(locks);
    } catch {
      return false;
    }
  }

  /** Runs `ramet start`, and throws the error that the command reports. */
  async #runStart(): Promise<void> {
    let command;
    try {
      // In a session of its own, the command does not get a Ctrl-C that this program may handle.
      command = spawn(this.#binary, ["start", "--json"], {
        env: { ...process.env, RAMET_HOME: this.#home },
        detached: true,
        stdio: ["ignore", "pipe", "pipe"],
      });
      await once(command, "spawn");
    } catch (error) {
      const hint = "Install ramet on PATH, or set RAMET_BIN or RAMET_URL.";
      throw new MissingToolError(`cannot start the daemon: ${describe(error)}`, hint);
    }
    const [stdout, stderr] = await Promise.all([text(command.stdout), text(command.stderr), once(command, "exit")]);
    if (command.exitCode === 0) return;

    const report = decode(stdout) as { error?: ErrorData } | undefined;
    if (report?.error) throw errorFrom(report.error);
    const hint = "Check that RAMET_BIN, or the ramet on PATH, is Ramet's program.";
    throw new UnavailableError(`\`${this.#binary} start\` failed: ${stderr.trim()}`, hint);
  }
}
