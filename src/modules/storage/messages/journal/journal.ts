import assert from 'node:assert/strict';
import { Deadline } from '../../../broker/broker-time.js';
import { errorMessage } from '../../../../common/error-message.js';
import { SyncError } from '../disk/disk.js';
import { fileHeader } from '../format/file-header.js';
import type { StoreContext } from '../store-context.js';
import { JournalFile } from './journal-file.js';
import { JournalImage } from './journal-image.js';
import { JournalWriter } from './journal-writer.js';
import { SpareFiles } from './spare-files.js';

/**
 * Acks are written at once, but nobody waits for their sync. It is put off this long, so that it does not
 * delay the sync of a publish.
 */
const UNAWAITED_SYNC_MS = 200;
const WRITE_RETRY_MS = 250;
/** Publishers wait while more files than this await their checkpoint, since each is held in memory. */
const MAX_FULL_FILES = 3;
/** A file ends only between two writes, and so usually goes somewhat over its limit. */
const USUAL_OVERSIZE = 1.25;

export interface JournalObserver {
  /** A file is complete and synced, so it is ready for its checkpoint. */
  filled(): void;
  congested(active: boolean): void;
  failed(error: Error): void;
  /** `heldBytes` may have changed. */
  resized?(): void;
  synced?(durationMs: number): void;
}

/** The changes that one sync or write covers. All who wait for them share its promise. */
class Batch {
  resolve!: (stored: boolean) => void;
  readonly promise = new Promise<boolean>((resolve) => (this.resolve = resolve));
}

/** The write-ahead log that all queues share. One sync covers every change since the last began. */
export class Journal {
  /** These files are complete and await their checkpoint. The oldest comes first. */
  readonly full: JournalFile[] = [];
  readonly spares: SpareFiles;
  /**
   * This counts the calls of `begin` that await their `commit`. While it is above zero, changes share one
   * entry.
   */
  depth = 0;
  writable = true;
  failed = false;
  private writer: JournalWriter;
  /** There are changes that no started sync covers. */
  private changed = false;
  private nextBatch: Batch | undefined = undefined;
  private nextWrite: Batch | undefined = undefined;
  private lastOutcome = Promise.resolve(true);
  private flushing: Promise<void> | undefined = undefined;
  /** An atomic change that spans turns is open. It is written as it grows, but nothing is synced. */
  private isInLongChange = false;
  private scheduled = false;
  private rotationWanted = false;
  private isCongested = false;
  private readonly deferredWrites: Array<() => void> = [];
  private readonly timer: Deadline;

  constructor(
    private readonly context: StoreContext,
    private readonly observer: JournalObserver,
  ) {
    this.timer = new Deadline(context.clock, () => {
      void this.synced();
      this.schedule();
    });
    this.spares = new SpareFiles(context.disk);
    this.writer = this.newWriter(1);
  }

  get current(): JournalFile {
    return this.writer.file;
  }

  /** How much of the current file is on disk. */
  get syncedSize(): number {
    return this.writer.syncedSize;
  }

  /** Some file still has bytes of one that is retired. */
  get holdsRetiredBytes(): boolean {
    return this.spares.count > 0 || this.writer.isReused;
  }

  /** The bytes of all files that are in memory. */
  get heldBytes(): number {
    return this.current.image.size + this.fullBytes;
  }

  /** Begins one level of an atomic change. The outermost says whether all of it is an ack. */
  begin(isAck: boolean): void {
    if (this.depth++ === 0) this.current.isInAck = isAck;
  }

  /** Ends one level of an atomic change. */
  commit(): void {
    assert(this.depth > 0, 'a commit needs a begin');
    if (--this.depth === 0) this.current.endAtomicChange();
  }

  /** Begins an atomic change that spans turns of the event loop. */
  beginLong(): void {
    assert(!this.isInLongChange, 'long changes must not overlap');
    this.isInLongChange = true;
    this.depth++;
  }

  commitLong(): void {
    this.isInLongChange = false;
    this.commit();
    this.schedule();
  }

  /** Takes over the files that recovery found, and starts a new one after them. */
  resumeAfter(recovered: readonly JournalFile[]): void {
    this.full.push(...recovered);
    if (recovered.length > 0) this.writer = this.newWriter(recovered.at(-1)!.number + 1);
  }

  /** Schedules a write. It must be called after every operation that was put into `current`. */
  noteChange(): void {
    if (this.depth === 0) this.current.endAtomicChange();
    this.changed = true;
    this.schedule();
    if (!this.isCongested && this.unsyncedBytes > this.context.limits.journalBytes) this.updateCongestion();
  }

  /** Runs `write` just before the next write to disk. This suits a value of which only the latest matters. */
  deferWrite(write: () => void): void {
    this.deferredWrites.push(write);
    this.schedule();
  }

  synced(): Promise<boolean> {
    if (!this.changed || this.failed) return this.lastOutcome;
    if (!this.nextBatch) this.schedule();
    return (this.nextBatch ??= new Batch()).promise;
  }

  written(): Promise<boolean> {
    if (!this.changed || this.failed) return this.lastOutcome;
    this.schedule();
    return (this.nextWrite ??= new Batch()).promise;
  }

  /** Completes the current file, if it holds anything. */
  async rotate(): Promise<void> {
    if (this.current.queueIds.size > 0 || this.deferredWrites.length > 0 || this.writer.isReused)
      this.rotationWanted = this.changed = true;
    // The wait is needed even if this file is empty, since the one before it may still be syncing.
    await this.synced();
  }

  /** Forgets the oldest full file, whose checkpoint is done. */
  retire(): void {
    this.full.shift()!.image.release();
    this.updateCongestion();
  }

  fail(error: Error): void {
    if (this.failed) return;
    this.failed = true;
    this.writable = false;
    this.lastOutcome = Promise.resolve(false);
    this.refuseWaiters();
    this.updateCongestion();
    this.context.log.error(
      `Nothing more is confirmed until a restart, because the disk failed: ${error.message}`,
    );
    this.observer.failed(error);
  }

  /**
   * Closes the file without a sync, so call `rotate` first to keep the latest changes. Afterwards `synced`
   * gives `false`.
   */
  async close(): Promise<void> {
    await this.flushing;
    this.failed = true;
    this.writable = false;
    this.lastOutcome = Promise.resolve(false);
    this.refuseWaiters();
    this.timer.cancel();
    await this.writer.close();
  }

  private get fullBytes(): number {
    return this.full.reduce((sum, { image }) => sum + image.size, 0);
  }

  private get unsyncedBytes(): number {
    return this.current.image.size - this.writer.syncedSize;
  }

  private newWriter(number: number): JournalWriter {
    const image = new JournalImage(fileHeader('journal'), this.context.blocks);
    return new JournalWriter(this.context, new JournalFile(number, image));
  }

  private schedule(): void {
    if (this.scheduled || this.failed) return;
    this.scheduled = true;
    if (!this.flushing) this.deferFlush();
  }

  /** The closure has a method to itself, since V8 allocates for it on every call of the function that holds it. */
  private deferFlush(): void {
    this.context.clock.defer(() => this.startFlush());
  }

  private startFlush(): void {
    // A flush that schedules the next before its first wait has this called twice.
    if (this.flushing || !this.scheduled) return;
    this.scheduled = false;
    if (this.failed) return;
    assert(
      this.depth === Number(this.isInLongChange),
      'only a long change may span a turn of the event loop',
    );
    this.flushing = this.flush().then(() => {
      this.flushing = undefined;
      if (this.scheduled) this.deferFlush();
    });
  }

  private async flush(): Promise<void> {
    const { writer } = this;
    try {
      if (!writer.isOpen) {
        if (!this.changed && this.deferredWrites.length === 0) return;
        await writer.open(this.spares);
      }
      if (this.isInLongChange) {
        writer.writeAhead();
        return this.updateCongestion();
      }
      // Writing blocks the event loop, so a large message takes several turns.
      if (writer.writePart(this.context.limits.journalBytes >> 1)) {
        this.schedule();
        return this.updateCongestion();
      }
      for (const write of this.deferredWrites.splice(0)) write();
      writer.file.endEntry();
      writer.write();
      this.nextWrite?.resolve(true);
      this.nextWrite = undefined;
      this.noteWritable();
      const { journalBytes, journalFreedBytes } = this.context.limits;
      const { image, freedBytes } = writer.file;
      // While checkpoints are under way, they save the latest acks anyway, so the file need not end early.
      const freesEnough = freedBytes >= journalFreedBytes && this.full.length < 2;
      const isFull = this.rotationWanted || image.size >= journalBytes || freesEnough;
      if (this.nextBatch || isFull || this.isCongested) await this.sync(writer, isFull);
      else if (this.changed) this.wakeIn(UNAWAITED_SYNC_MS);
    } catch (error) {
      if (error instanceof SyncError) this.fail(error);
      // Refusing publishes now would cut a long change in two. The write at its end finds the fault again.
      else if (!this.isInLongChange) this.noteUnwritable(writer, error);
    }
    this.updateCongestion();
  }

  private async sync(writer: JournalWriter, isFull: boolean): Promise<void> {
    if (!this.changed && !isFull) return;
    const batch = this.nextBatch ?? new Batch();
    const startedAtMs = this.context.clock.monotonicMs();
    this.nextBatch = undefined;
    this.lastOutcome = batch.promise;
    this.changed = this.rotationWanted = false;
    if (isFull) this.writer = this.newWriter(writer.file.number + 1);
    try {
      await writer.sync(isFull);
    } catch (error) {
      // The journal fails before the waiters hear of it. Otherwise they would take this for a full disk, and
      // go on deleting files.
      this.fail(error as Error);
      return batch.resolve(false);
    }
    this.observer.synced?.(this.context.clock.monotonicMs() - startedAtMs);
    if (isFull) this.full.push(writer.file);
    batch.resolve(!this.failed);
    if (isFull) {
      this.observer.filled();
      return writer.close();
    }
    // This note tells recovery that a bad entry before it is damage, and not a torn tail.
    writer.file.synced(writer.syncedSize);
    this.schedule();
  }

  private refuseWaiters(): void {
    this.nextBatch?.resolve(false);
    this.nextWrite?.resolve(false);
    this.nextBatch = this.nextWrite = undefined;
  }

  private wakeIn(delayMs: number): void {
    const nowMs = this.context.clock.monotonicMs();
    this.timer.noLaterThan(nowMs + delayMs, nowMs);
  }

  private noteUnwritable({ path }: JournalWriter, error: unknown): void {
    if (this.writable) {
      this.context.log.error(
        `Cannot write ${path}, so persistent messages are refused for now: ${errorMessage(error)}`,
      );
    }
    this.writable = false;
    this.refuseWaiters();
    this.wakeIn(WRITE_RETRY_MS);
  }

  private noteWritable(): void {
    if (this.writable || this.failed) return;
    this.writable = true;
    this.context.log.log(`${this.writer.path} can be written again.`);
  }

  /**
   * Publishers wait while the disk is behind. While writes fail they are refused instead, so that they hear
   * of it.
   */
  private updateCongestion(): void {
    const { length } = this.full;
    const { journalBytes } = this.context.limits;
    // Large messages make large files, so fewer of those may wait. The newest waits for another in any case.
    const tooMany =
      length > MAX_FULL_FILES ||
      (length > 1 && this.fullBytes > MAX_FULL_FILES * USUAL_OVERSIZE * journalBytes);
    const behind = this.unsyncedBytes > journalBytes || tooMany;
    this.observer.resized?.();
    if ((behind && this.writable) === this.isCongested) return;
    this.observer.congested((this.isCongested = !this.isCongested));
  }
}
