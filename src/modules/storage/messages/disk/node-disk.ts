import { constants, readdirSync, statSync, writeSync } from 'node:fs';
import { type FileHandle, mkdir, open, rename, rm, statfs } from 'node:fs/promises';
import { join, sep } from 'node:path';
import pLimit from 'p-limit';
import { DirectWriter } from './direct-writer.js';
import { closeOnFailure, type DirectoryEntry, type Disk, SyncError, type WritableFile } from './disk.js';

/** Bounds the descriptors that the store uses, however many queues there are. */
const MAX_OPEN_READERS = 128;
/** Node has four threads for files, and this leaves one for the journal's sync. */
const CONCURRENT_READS = 3;

/**
 * Blocks are counted in units of `frsize`, which older versions of Node leave out. `bsize` is usually the
 * same, but is hundreds of times larger on some shared folders of virtual machines.
 */
export function availableBytes(stats: { bavail: number; bsize: number; frsize?: number }): number {
  return stats.bavail * (stats.frsize || stats.bsize);
}

export class NodeDisk implements Disk {
  /** These files are open for reading. The least recently used comes first. */
  private readonly readers = new Map<string, Promise<FileHandle>>();
  private readonly limitReads = pLimit(CONCURRENT_READS);
  private readonly directWriter = new DirectWriter();

  async open(path: string): Promise<WritableFile> {
    const handle = await open(path, constants.O_RDWR | constants.O_CREAT, 0o600);
    return this.directWriter.extend(path, {
      writeNow(bytes, position) {
        for (let done = 0; done < bytes.length;) {
          done += writeSync(handle.fd, bytes, done, bytes.length - done, position + done);
        }
      },
      async write(bytes, position) {
        for (let done = 0; done < bytes.length;) {
          done += (await handle.write(bytes, done, bytes.length - done, position + done)).bytesWritten;
        }
      },
      truncate: (size) => handle.truncate(size),
      sync: () => handle.datasync().catch((error: Error) => Promise.reject(new SyncError(path, error))),
      close: () => handle.close(),
    });
  }

  read(path: string, position: number, size: number): Promise<Buffer> {
    return this.limitReads(async () => {
      const handle = await this.reader(path);
      const buffer = Buffer.allocUnsafeSlow(size);
      let done = 0;
      while (done < size) {
        const { bytesRead } = await handle.read(buffer, done, size - done, position + done);
        if (bytesRead === 0) break;
        done += bytesRead;
      }
      return done === size ? buffer : buffer.subarray(0, done);
    });
  }

  /** This blocks the event loop, which is several times faster. Only start-up lists directories. */
  async list(path: string): Promise<DirectoryEntry[]> {
    if (!statSync(path, { throwIfNoEntry: false })) return [];
    return readdirSync(path).map((name) => {
      const stats = statSync(join(path, name));
      return { name, size: stats.size, isDirectory: stats.isDirectory() };
    });
  }

  async makeDirectory(path: string): Promise<void> {
    await mkdir(path, { recursive: true, mode: 0o700 });
  }

  async syncDirectory(path: string): Promise<void> {
    // Windows cannot open a directory, and NTFS journals its names.
    if (process.platform === 'win32') return;
    const handle = await open(path, 'r');
    await closeOnFailure(handle, () =>
      handle.sync().catch((error: Error) => Promise.reject(new SyncError(path, error))),
    );
    await handle.close();
  }

  rename(from: string, to: string): Promise<void> {
    return rename(from, to);
  }

  async remove(path: string): Promise<void> {
    await this.closeReaders((each) => each === path || each.startsWith(path + sep));
    await rm(path, { recursive: true, force: true });
  }

  async freeBytes(path: string): Promise<number> {
    return availableBytes(await statfs(path));
  }

  close(): Promise<void> {
    return this.closeReaders(() => true);
  }

  private reader(path: string): Promise<FileHandle> {
    let reader = this.readers.get(path);
    if (!reader) (reader = open(path, 'r')).catch(() => this.readers.delete(path));
    this.readers.delete(path);
    this.readers.set(path, reader);
    if (this.readers.size > MAX_OPEN_READERS) void this.closeReader(this.readers.keys().next().value!);
    return reader;
  }

  private async closeReaders(selected: (path: string) => boolean): Promise<void> {
    await Promise.all([...this.readers.keys()].filter(selected).map((path) => this.closeReader(path)));
  }

  /** A handle waits for its running reads before it closes. */
  private async closeReader(path: string): Promise<void> {
    const reader = this.readers.get(path)!;
    this.readers.delete(path);
    await reader.then((handle) => handle.close()).catch(() => undefined);
  }
}
