// Packs a local folder as a tar file in the pax format. A name is a Buffer, since it need not be UTF-8.
import type { BigIntStats } from "node:fs";
import fs from "node:fs/promises";
import { FileFailedError } from "./errors.js";
import { UPLOAD_CHUNK_BYTES } from "./request.js";
import { describe } from "./retry.js";

const BLOCK_BYTES = 512;
const SLASH = Buffer.from("/");
const NANOSECONDS = 1_000_000_000n;

/** These are the type flags of a tar header. */
const TYPE = { file: "0", hardLink: "1", symlink: "2", character: "3", block: "4", folder: "5", pipe: "6", pax: "x" };

/**
 * Gives a tar file of a folder's content, and leaves out sockets. The same files always give the same bytes, as the
 * repeat of an upload must have.
 */
export async function* packFolder(folder: Buffer): AsyncGenerator<Buffer> {
  try {
    yield* new Packer(folder).pack(Buffer.from("."));
  } catch (error) {
    throw new FileFailedError(describe(error), "Check the local path, and its permissions.");
  }
  // Two empty blocks end a tar file.
  yield Buffer.alloc(2 * BLOCK_BYTES);
}

/** Packs the entries of one tar file. */
class Packer {
  readonly #root: Buffer;
  /** For each file with several hard links, by device and inode, this has the entry that holds its content. */
  readonly #firstNames = new Map<string, Buffer>();

  constructor(root: Buffer) {
    this.#root = root;
  }

  /** Gives the entry with a name, and the entries below it. */
  async *pack(name: Buffer): AsyncGenerator<Buffer> {
    const path = Buffer.concat([this.#root, SLASH, name]);
    const info = await fs.lstat(path, { bigint: true });
    if (info.isDirectory()) {
      yield header(TYPE.folder, name, info);
      const children = await fs.readdir(path, "buffer");
      children.sort((a, b) => a.compare(b));
      for (const child of children) yield* this.pack(Buffer.concat([name, SLASH, child]));
    } else if (info.isFile()) {
      yield* this.#packFile(name, path, info);
    } else if (info.isSymbolicLink()) {
      yield header(TYPE.symlink, name, info, await fs.readlink(path, "buffer"));
    } else if (info.isFIFO()) {
      yield header(TYPE.pipe, name, info);
    } else if (!info.isSocket()) {
      yield header(info.isBlockDevice() ? TYPE.block : TYPE.character, name, info);
    }
  }

  async *#packFile(name: Buffer, path: Buffer, info: BigIntStats): AsyncGenerator<Buffer> {
    const inode = `${info.dev}:${info.ino}`;
    const firstName = this.#firstNames.get(inode);
    if (firstName) {
      yield header(TYPE.hardLink, name, info, firstName);
      return;
    }
    if (info.nlink > 1) this.#firstNames.set(inode, name);
    yield header(TYPE.file, name, info);
    yield* content(path, Number(info.size));
  }
}

/** Gives exactly the size that a file's header has promised, and pads it to a whole block. */
async function* content(path: Buffer, size: number): AsyncGenerator<Buffer> {
  const file = await fs.open(path);
  try {
    for (let left = size; left > 0; ) {
      const { buffer, bytesRead } = await file.read(Buffer.alloc(Math.min(left, UPLOAD_CHUNK_BYTES)));
      if (bytesRead === 0) throw new Error(`${path.toString()} became shorter while it was read`);
      left -= bytesRead;
      yield buffer.subarray(0, bytesRead);
    }
  } finally {
    await file.close();
  }
  yield padding(size);
}

function padding(size: number): Buffer {
  return Buffer.alloc((BLOCK_BYTES - (size % BLOCK_BYTES)) % BLOCK_BYTES);
}

/** Returns an entry's header. Whatever might not fit a header's block goes in pax records before that block. */
function header(type: string, name: Buffer, info: BigIntStats, target?: Buffer): Buffer {
  const records = Buffer.concat([
    paxRecord("path", name),
    ...(target ? [paxRecord("linkpath", target)] : []),
    paxRecord("size", type === TYPE.file ? info.size : 0n),
    paxRecord("uid", info.uid),
    paxRecord("gid", info.gid),
    paxRecord("mtime", seconds(info.mtimeNs)),
  ]);
  return Buffer.concat([
    headerBlock(TYPE.pax, { size: records.length }),
    records,
    padding(records.length),
    headerBlock(type, { mode: info.mode & 0o7777n, device: info.rdev }),
  ]);
}

function seconds(nanoseconds: bigint): string {
  if (nanoseconds < 0) return `-${seconds(-nanoseconds)}`;
  return `${nanoseconds / NANOSECONDS}.${String(nanoseconds % NANOSECONDS).padStart(9, "0")}`;
}

/** Returns "LENGTH KEY=VALUE\n", where the length counts its own digits too. */
function paxRecord(key: string, value: Buffer | string | bigint): Buffer {
  const bytes = value instanceof Buffer ? value : Buffer.from(String(value));
  const rest = Buffer.concat([Buffer.from(` ${key}=`), bytes, Buffer.from("\n")]);
  let length = rest.length;
  while (length !== rest.length + String(length).length) length++;
  return Buffer.concat([Buffer.from(String(length)), rest]);
}

/** Returns a ustar header, with a placeholder for the name, and zero in each number that is not given. */
function headerBlock(type: string, { size = 0, mode = 0n, device = 0n }): Buffer {
  const block = Buffer.alloc(BLOCK_BYTES);
  const writeOctal = (offset: number, width: number, value: number | bigint) =>
    block.write(value.toString(8).padStart(width - 1, "0"), offset, width - 1);
  block.write("entry");
  writeOctal(100, 8, mode);
  writeOctal(108, 8, 0); // The owner
  writeOctal(116, 8, 0); // The group
  writeOctal(124, 12, size);
  writeOctal(136, 12, 0); // The time
  block.write(type, 156);
  block.write("ustar\u000000", 257);
  // These are the device's major and minor numbers, as Linux packs them.
  writeOctal(329, 8, (device >> 8n) & 0xfffn);
  writeOctal(337, 8, (device & 0xffn) | ((device >> 12n) & 0xfff00n));
  // The checksum counts its own field as spaces.
  block.fill(" ", 148, 156);
  const checksum = block.reduce((sum, byte) => sum + byte);
  writeOctal(148, 8, checksum);
  return block;
}
