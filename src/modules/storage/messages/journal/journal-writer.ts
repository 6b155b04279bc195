import { dirname } from 'node:path';
import { closeOnFailure, type WritableFile } from '../disk/disk.js';
import { FRAME_HEADER_BYTES } from '../format/frames.js';
import type { StoreContext } from '../store-context.js';
import { type JournalFile, journalPath } from './journal-file.js';
import type { SpareFiles } from './spare-files.js';

/** Writes one journal file's image to disk, and syncs it. */
export class JournalWriter {
  readonly path: string;
  syncedSize = 0;
  /** The file was a spare one, so what follows the written bytes is left from its earlier use. */
  isReused = false;
  private writtenSize = 0;
  private paddedSize = 0;
  /** The header at this offset is blank on disk, since its entry was still open. */
  private blankHeaderAt: number | undefined = undefined;
  private handle: WritableFile | undefined = undefined;

  constructor(
    private readonly context: StoreContext,
    readonly file: JournalFile,
  ) {
    this.path = journalPath(context.root, file.number);
  }

  get isOpen(): boolean {
    return this.handle !== undefined;
  }

  async open(spares: SpareFiles): Promise<void> {
    if (spares.count > 0 && !this.isReused) {
      this.paddedSize = await spares.moveOneTo(this.path);
      this.isReused = true;
    }
    const handle = await this.context.disk.open(this.path);
    await closeOnFailure(handle, () => this.context.disk.syncDirectory(dirname(this.path)));
    this.handle = handle;
  }

  /**
   * Writes what is new. After a failure it may be called again, and writes the same bytes to the same place.
   */
  write(): void {
    this.writeNew();
    const at = this.blankHeaderAt;
    if (at !== undefined) this.writeRange(at, at + FRAME_HEADER_BYTES);
    this.blankHeaderAt = undefined;
  }

  /** Writes what there is of an entry that is still open, so that little is left to do at its end. */
  writeAhead(): void {
    const openAt = this.file.fixOpenEntry();
    // The header of an earlier long entry is still missing if its write failed.
    if (this.blankHeaderAt !== undefined && this.blankHeaderAt !== openAt) this.write();
    this.blankHeaderAt = openAt;
    this.writeNew();
  }

  /** Writes `bytes` of what is new, unless that is all. It says whether it did, and so has left a rest. */
  writePart(bytes: number): boolean {
    if (this.file.image.size - this.writtenSize <= bytes) return false;
    this.file.endEntry();
    this.writeRange(this.writtenSize, this.writtenSize + bytes);
    this.writtenSize += bytes;
    return true;
  }

  /** Recovery takes any stray byte in a complete file for damage, so the last sync cuts off the old ones. */
  async sync(isLast: boolean): Promise<void> {
    const size = this.writtenSize;
    if (isLast && this.isReused) await this.handle!.truncate(size);
    await this.handle!.sync();
    this.syncedSize = size;
  }

  async close(): Promise<void> {
    await this.handle?.close();
    this.handle = undefined;
  }

  private writeRange(from: number, to: number): void {
    for (const piece of this.file.image.pieces(from, to)) {
      this.handle!.writeNow(piece, from);
      from += piece.length;
    }
  }

  private writeNew(): void {
    const { size } = this.file.image;
    const { journalPaddingBytes } = this.context.limits;
    if (size === this.writtenSize) return;
    this.writeRange(this.writtenSize, size);
    if (size > this.paddedSize && size - this.writtenSize < journalPaddingBytes / 16) {
      this.paddedSize = size + journalPaddingBytes;
      try {
        this.handle!.writeNow(Buffer.alloc(journalPaddingBytes), size);
      } catch {
        // Padding only saves time. On a disk too full for it, the acks that free space must still fit.
      }
    }
    this.writtenSize = size;
  }
}
