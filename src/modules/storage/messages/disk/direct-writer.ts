import { constants } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import pLimit from 'p-limit';
import { BLOCK_BYTES, type WritableFile } from './disk.js';

/** What a write has beyond this goes through the page cache. A step of a checkpoint is about half as large. */
const BUFFER_BYTES = 16 * BLOCK_BYTES;

/** Writes past the page cache with `O_DIRECT`, where the system and the file system have that. */
export class DirectWriter {
  private isSupported = constants.O_DIRECT !== undefined;
  private buffer: Buffer | undefined = undefined;
  /** There is one buffer, so writes take turns. */
  private readonly inTurn = pLimit(1);

  /** Adds `writeUncached` to an open file. Whatever is not written directly goes through its `write`. */
  extend(path: string, file: Omit<WritableFile, 'writeUncached'>): WritableFile {
    let handle: FileHandle | undefined = undefined;
    const openDirect = async (): Promise<FileHandle> =>
      (handle ??= await open(path, constants.O_WRONLY | constants.O_DIRECT));
    return {
      ...file,
      writeUncached: async (bytes, position) => {
        const start = (BLOCK_BYTES - (position % BLOCK_BYTES)) % BLOCK_BYTES;
        const end = bytes.length - ((position + bytes.length) % BLOCK_BYTES);
        if (end <= start || !this.isSupported) return file.write(bytes, position);
        await file.write(bytes.subarray(0, start), position);
        const blocks = bytes.subarray(start, end);
        const done = start + (await this.inTurn(() => this.write(openDirect, blocks, position + start)));
        await file.write(bytes.subarray(done), position + done);
      },
      close: () => file.close().finally(() => handle?.close()),
    };
  }

  /** Resolves with how many bytes it has written. */
  private async write(
    openDirect: () => Promise<FileHandle>,
    blocks: Buffer,
    position: number,
  ): Promise<number> {
    // The memory must be aligned too. A resizable buffer is, because V8 gives it pages of its own.
    const buffer = (this.buffer ??= Buffer.from(
      new ArrayBuffer(BUFFER_BYTES, { maxByteLength: BUFFER_BYTES }),
    ));
    try {
      const handle = await openDirect();
      return (await handle.write(buffer, 0, blocks.copy(buffer), position)).bytesWritten;
    } catch (error) {
      // This is how a file system says that it has no direct writes, or none with this alignment.
      if ((error as NodeJS.ErrnoException).code !== 'EINVAL') throw error;
      this.isSupported = false;
      return 0;
    }
  }
}
