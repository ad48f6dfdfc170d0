// Finds and names a folder on this computer.
import { createHash } from "node:crypto";
import fs from "node:fs/promises";
import { hostname } from "node:os";
import { basename, dirname, join } from "node:path";
import { unlessMissing } from "./entries.js";
import { FileFailedError, InvalidRequestError, NotFoundError } from "./errors.js";
import { describe } from "./retry.js";

/** Returns a folder's absolute path, without symlinks. */
export async function findFolder(path: string, mayBeMissing = false): Promise<Buffer> {
  const info = await unlessMissing(fs.stat(path)).catch((error: unknown) => {
    throw new FileFailedError(describe(error), "Check the path.");
  });
  if (!info && !(mayBeMissing && path)) {
    throw new NotFoundError(`there is no folder ${JSON.stringify(path)} on this computer`, "Check the path.");
  }
  if (info && !info.isDirectory()) {
    throw new InvalidRequestError(`${path} is not a folder`, "Give the folder that holds it.");
  }
  return realPath(path);
}

/** Makes a path absolute, and resolves the symlinks in as much of it as exists. */
async function realPath(path: string): Promise<Buffer> {
  // The top of a path, such as ".", has nothing above it to try.
  if (dirname(path) === path) return fs.realpath(path, "buffer");
  const resolved = await unlessMissing(fs.realpath(path, "buffer"));
  if (resolved) return resolved;
  // In Latin-1 each byte is one character.
  const above = (await realPath(dirname(path))).toString("latin1");
  return Buffer.from(join(above, Buffer.from(basename(path)).toString("latin1")), "latin1");
}

/** Names a folder in the same way as every other SDK, so that they share the record of its syncs. */
export async function defaultFolderId(realPath: Buffer): Promise<string> {
  const machineId = await fs.readFile("/etc/machine-id", "utf8").catch(() => "");
  return createHash("sha256").update(`${hostname()}\0${machineId.trim()}\0`).update(realPath).digest("hex");
}
