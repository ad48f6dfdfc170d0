// Reads a file of a lent folder as pieces, without its blocks of zeros.
import { constants } from "node:fs";
import fs from "node:fs/promises";
import { changed, lstat } from "./entries.js";

const MAX_PIECE_BYTES = 256 << 10;
/** A piece starts with its offset in the file. */
export const OFFSET_BYTES = 8;
/** This has the size of the smallest hole. */
const ZERO_BLOCK = Buffer.alloc(4096);
/** Neither a link nor a pipe that has just taken a file's place may be opened as that file. */
const READ_FLAGS = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;

/** Gives a file's pieces, and returns its size. Node cannot ask where the holes are, so it reads them as zeros. */
export async function* readPieces(local: Buffer, signal: AbortSignal): AsyncGenerator<Buffer, number> {
  let offset = 0;
  for await (const data of readChunks(local, signal)) {
    yield* withoutZeros(offset, data);
    offset += data.length;
  }
  return offset;
}

/**
 * Gives a regular file up to the size that it had at the start, so that a growing file ends.
 * Each chunk overwrites the chunk before it.
 */
export async function* readChunks(local: Buffer, signal: AbortSignal): AsyncGenerator<Buffer, void> {
  const info = await lstat(local);
  if (!info.isFile()) throw new Error("not a regular file");
  const size = Number(info.size);
  const buffer = Buffer.allocUnsafe(Math.min(MAX_PIECE_BYTES, size));
  const file = await fs.open(local, READ_FLAGS);
  try {
    for (let offset = 0; offset < size; ) {
      signal.throwIfAborted();
      const { bytesRead } = await file.read(buffer, 0, Math.min(buffer.length, size - offset), offset);
      if (bytesRead === 0) throw changed();
      yield buffer.subarray(0, bytesRead);
      offset += bytesRead;
    }
  } finally {
    await file.close();
  }
}

/** Gives the parts of the data that lie between its blocks of zeros, as pieces. */
function* withoutZeros(offset: number, data: Buffer): Generator<Buffer> {
  let start = 0;
  for (let at = 0; start < data.length; at += ZERO_BLOCK.length) {
    // The empty block after the end counts as zeros, and so ends the last piece.
    const block = data.subarray(at, at + ZERO_BLOCK.length);
    if (!block.equals(ZERO_BLOCK.subarray(0, block.length))) continue;
    if (start < at) {
      const header = Buffer.alloc(OFFSET_BYTES);
      header.writeBigUInt64BE(BigInt(offset + start));
      yield Buffer.concat([header, data.subarray(start, at)]);
    }
    start = at + ZERO_BLOCK.length;
  }
}
