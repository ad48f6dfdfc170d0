// Checks the names in a lent folder, and describes what they stand for. A path is a Buffer, since it need not be UTF-8.
import type { BigIntStats } from "node:fs";
import fs from "node:fs/promises";

export interface FolderEntry {
  name: string;
  type: "file" | "folder" | "symlink" | "other";
  mode: number;
  size: number;
  modified_ns: string;
  target?: string;
  stamp: string;
  age_ms: number;
}

/** Windows takes these for a separator, a stream, a device, or another name. */
const RESERVED_ON_WINDOWS = /[\\:]|[. ]$|^(con|conin\$|conout\$|prn|aux|nul|com\d|lpt\d) *(\.|$)/i;
const SLASH = Buffer.from("/");

export const changed = () => Object.assign(new Error("it changed meanwhile"), { code: "EEXIST" });
export const lstat = (local: Buffer) => fs.lstat(local, { bigint: true });
export const join = (folder: Buffer, name: Buffer) => Buffer.concat([folder, SLASH, name]);
export const beside = (local: Buffer, name: Buffer) => join(local.subarray(0, local.lastIndexOf(SLASH)), name);

/** Gives undefined if the work fails because a path does not exist. */
export async function unlessMissing<T>(work: Promise<T>): Promise<T | undefined> {
  try {
    return await work;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw error;
  }
}

/** Returns the names in a path from the wire, none of which leads out of the folder that holds it. */
export function split(encoded: string): Buffer[] {
  // In Latin-1 each byte is one character.
  const path = Buffer.from(encoded, "base64").toString("latin1");
  const names = path ? path.split("/") : [];
  for (const name of names) {
    const isReserved = process.platform === "win32" && RESERVED_ON_WINDOWS.test(name);
    if (["", ".", ".."].includes(name) || name.includes("\0") || isReserved) {
      throw new Error(`${JSON.stringify(path)} is not a path inside the folder`);
    }
  }
  return names.map((name) => Buffer.from(name, "latin1"));
}

function typeOf(info: BigIntStats): FolderEntry["type"] {
  if (info.isFile()) return "file";
  if (info.isDirectory()) return "folder";
  return info.isSymbolicLink() ? "symlink" : "other";
}

export function stampOf(info: BigIntStats): string {
  if (info.isDirectory()) return "folder";
  return [info.ino, info.size, info.mtimeNs, info.ctimeNs].map((number) => number.toString(32)).join(":");
}

export async function entryOf(folder: Buffer, name: Buffer, nowMs: number): Promise<FolderEntry> {
  const local = join(folder, name);
  const info = await lstat(local);
  return {
    name: name.toString("base64"),
    type: typeOf(info),
    mode: Number(info.mode) & 0o7777,
    size: Number(info.size),
    modified_ns: String(info.mtimeNs),
    target: info.isSymbolicLink() ? (await fs.readlink(local, "buffer")).toString("base64") : undefined,
    stamp: stampOf(info),
    age_ms: nowMs - Number(info.ctimeMs),
  };
}
