/**
 * A sync failed. The operating system may have dropped the data, and may still report the next sync as good,
 * so it must not be tried again.
 */
export class SyncError extends Error {
  override readonly name = 'SyncError';

  constructor(path: string, cause: Error) {
    super(`cannot sync ${path}: ${cause.message}`, { cause });
  }
}

/** A multiple of every usual size of a page and of a disk's sector. */
export const BLOCK_BYTES = 65_536;

export interface WritableFile {
  /**
   * Writes without leaving the event loop, which for the journal is faster than a trip through the thread
   * pool.
   */
  writeNow(bytes: Buffer, position: number): void;
  write(bytes: Buffer, position: number): Promise<void>;
  /**
   * As `write`, but the whole blocks among the bytes may stay out of the page cache, though they still need `sync`.
   * Resolves with how many bytes went into the cache.
   */
  writeUncached(bytes: Buffer, position: number): Promise<number>;
  truncate(size: number): Promise<void>;
  /** Makes the file's bytes durable, but not its name. It rejects with `SyncError`. */
  sync(): Promise<void>;
  close(): Promise<void>;
}

export interface DirectoryEntry {
  readonly name: string;
  readonly size: number;
  readonly isDirectory: boolean;
}

/** The message store does every file operation through this, so that tests can tear, drop and fail them. */
export abstract class Disk {
  /** Creates the file if it is missing, and keeps what it holds. */
  abstract open(path: string): Promise<WritableFile>;
  /** Gives fewer bytes only at the end of the file. */
  abstract read(path: string, position: number, size: number): Promise<Buffer>;
  /** Gives an empty list if the directory is missing. */
  abstract list(path: string): Promise<DirectoryEntry[]>;
  /** Makes missing parents too. */
  abstract makeDirectory(path: string): Promise<void>;
  /** Makes the names in a directory durable. Rejects with `SyncError`. */
  abstract syncDirectory(path: string): Promise<void>;
  abstract rename(from: string, to: string): Promise<void>;
  /** Removes a file, or a directory with all that is in it. A missing one is no error. */
  abstract remove(path: string): Promise<void>;
  abstract freeBytes(path: string): Promise<number>;
  abstract close(): Promise<void>;
}

export async function withFile<Result>(
  disk: Disk,
  path: string,
  use: (file: WritableFile) => Promise<Result>,
): Promise<Result> {
  const file = await disk.open(path);
  const result = await closeOnFailure(file, () => use(file));
  await file.close();
  return result;
}

/** Rejects with the error of `work`. That may be a failed sync, which an error from closing must not hide. */
export async function closeOnFailure<Result>(
  file: Pick<WritableFile, 'close'>,
  work: () => Promise<Result>,
): Promise<Result> {
  try {
    return await work();
  } catch (error) {
    await file.close().catch(() => undefined);
    throw error;
  }
}

/** Makes `bytes` the end of the file from `position` on, without syncing. */
export async function writeTail(file: WritableFile, bytes: Buffer, position: number): Promise<void> {
  await file.write(bytes, position);
  await file.truncate(position + bytes.length);
}
