import { constants } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import pLimit from 'p-limit';
import { BLOCK_BYTES, type WritableFile } from './disk.js';

/** This holds a step of a checkpoint. The rest of a longer write goes through the page cache. */
const BUFFER_BYTES = 16 * BLOCK_BYTES;

/** Writes past the page cache with `O_DIRECT`, where the system and the file system have that. */
export class DirectWriter {
  private buffer: Buffer | undefined = undefined;
  /** There is one buffer, so writes take turns. */
  private readonly inTurn = pLimit(1);

  /** Adds `writeUncached` to an open file. Whatever is not written directly goes through its `write`. */
  extend(path: string, file: Omit<WritableFile, 'writeUncached'>): WritableFile {
    let handle: FileHandle | undefined = undefined;
    let isRefused = constants.O_DIRECT === undefined;
    const writeDirectly = async (blocks: Buffer, position: number): Promise<number> => {
      try {
        handle ??= await open(path, constants.O_WRONLY | constants.O_DIRECT);
        return await this.writeBlocks(handle, blocks, position);
      } catch (error) {
        // This is how a file system says that it has no direct writes, or none with this alignment.
        if ((error as NodeJS.ErrnoException).code !== 'EINVAL') throw error;
        isRefused = true;
        return 0;
      }
    };
    return {
      ...file,
      async writeUncached(bytes, position) {
        const start = (BLOCK_BYTES - (position % BLOCK_BYTES)) % BLOCK_BYTES;
        const end = bytes.length - ((position + bytes.length) % BLOCK_BYTES);
        if (end <= start || isRefused) return file.write(bytes, position).then(() => bytes.length);
        await file.write(bytes.subarray(0, start), position);
        const directBytes = await writeDirectly(bytes.subarray(start, end), position + start);
        await file.write(bytes.subarray(start + directBytes), position + start + directBytes);
        return bytes.length - directBytes;
      },
      close: () => file.close().finally(() => handle?.close()),
    };
  }

  /** Resolves with how many bytes it has written. */
  private writeBlocks(handle: FileHandle, blocks: Buffer, position: number): Promise<number> {
    // The memory must be aligned too. A resizable buffer is, because V8 gives it pages of its own.
    const buffer = (this.buffer ??= Buffer.from(
      new ArrayBuffer(BUFFER_BYTES, { maxByteLength: BUFFER_BYTES }),
    ));
    return this.inTurn(
      async () => (await handle.write(buffer, 0, blocks.copy(buffer), position)).bytesWritten,
    );
  }
}
