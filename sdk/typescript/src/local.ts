// Finds and names a folder on this computer.
import { createHash } from "node:crypto";
import fs from "node:fs/promises";
import { hostname } from "node:os";
import { basename, dirname, join } from "node:path";
import { unlessMissing } from "./entries.js";
import { FileFailedError, InvalidRequestError, NotFoundError } from "./errors.js";
import { describe } from "./retry.js";
import type { IgnoreFile } from "./schemas.js";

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

/** Returns the ignore files that git applies to a folder from outside it, the weakest first. */
export async function outerIgnores(realPath: Buffer): Promise<IgnoreFile[]> {
  // In Latin-1 each byte is one character.
  const bytesOf = (...names: string[]) => Buffer.from(join(...names), "latin1");
  const candidates = [];
  let dir = realPath.toString("latin1");
  const namesToFolder: string[] = [];
  const candidate = (file: string) => ({
    file: bytesOf(dir, file),
    path: Buffer.from(namesToFolder.join("/"), "latin1").toString(),
  });
  while (!(await fs.lstat(bytesOf(dir, ".git")).catch(() => undefined))) {
    if (dirname(dir) === dir) return [];
    namesToFolder.unshift(basename(dir));
    dir = dirname(dir);
    candidates.unshift(candidate(".gitignore"));
  }
  const files = [];
  for (const { file, path } of [candidate(".git/info/exclude"), ...candidates]) {
    const text = await readIgnoreFile(file);
    if (text !== undefined) files.push({ path, text });
  }
  return files;
}

async function readIgnoreFile(file: Buffer): Promise<string | undefined> {
  try {
    // Git follows no symlink to a .gitignore.
    return (await fs.lstat(file)).isFile() ? await fs.readFile(file, "utf8") : undefined;
  } catch (error) {
    // In a worktree or a submodule, .git is a file.
    if (["ENOENT", "ENOTDIR"].includes((error as NodeJS.ErrnoException).code ?? "")) return undefined;
    throw new FileFailedError(describe(error), "A sync must read it to know what to leave out.");
  }
}
