import assert from 'node:assert';
import { Deadline } from '../../broker-time.js';
import { KIB } from '../../limits.js';
import type { Message } from '../../message/message.js';
import type { MessageSeries, ReadLimit } from '../../ports/message-store.js';
import type { QueueCore } from '../queue-core.js';
import { SERIES } from '../queue-storage.js';
import { type Boundary, BOUNDARY_BODY_BYTES, decodeBoundary, encodeBoundary, ORIGIN } from './boundary.js';

/** A record takes this much in a file beside its message. */
const RECORD_OVERHEAD_BYTES = 54;
const SYNC_RETRY_MS = 250;
/** A start reads this much of the newest segment, to learn its size. */
const MAX_MEASURED_BYTES = 64 * KIB;
/** A read of this size costs little more than one of a single record. */
export const PROBE: ReadLimit = { messages: 256, bytes: 16 * KIB };

/** A segment takes no more messages once it is this large, or its first is this old. */
export interface SegmentLimits {
  readonly bytes: number;
  readonly spanMs: number;
}

/**
 * A stream's messages, each stored with its offset plus one as its id, and the boundaries that divide them into
 * segments. Memory holds only the two ends. The newest boundary is never removed, so a stream that retention has
 * emptied still knows its next offset.
 */
export class StreamLog {
  readonly messages: MessageSeries;
  readonly boundaries: MessageSeries;
  /** Where the oldest segment starts. */
  first: Readonly<Boundary> = ORIGIN;
  /** Where the newest segment starts, which takes the new messages. */
  last: Readonly<Boundary> = ORIGIN;
  readonly end: Boundary = { offset: 0, atMs: 0, bodyBytes: 0, sizeBytes: 0 };
  /** The messages before this offset are on disk. Readers see no others, since a crash would give their offsets out again. */
  syncedOffset = 0;
  /** The sync that covers the newest message, until it has ended. */
  pendingSync: { readonly outcome: Promise<boolean>; offset: number } | undefined = undefined;
  segmentLimits: SegmentLimits = { bytes: Infinity, spanMs: Infinity };
  private segmentBeganAtMs = 0;
  private readonly syncRetry: Deadline;

  constructor(
    private readonly queue: Pick<QueueCore, 'context' | 'storage' | 'closed' | 'atomically'>,
    /** Hears that `syncedOffset` has risen. */
    private readonly grown: () => void,
  ) {
    this.messages = queue.storage.series(SERIES.streamMessages, true);
    this.messages.markAsHistory?.();
    this.boundaries = queue.storage.series(SERIES.streamBoundaries, true);
    this.syncRetry = new Deadline(queue.context.clock, () => void this.sync());
  }

  get count(): number {
    return this.end.offset - this.first.offset;
  }

  get bodyBytes(): number {
    return Math.max(this.end.bodyBytes - this.first.bodyBytes, 0);
  }

  get sizeBytes(): number {
    return Math.max(this.end.sizeBytes - this.first.sizeBytes, 0);
  }

  /** Reads a few records at the ends, however long the stream is. */
  async recover(): Promise<void> {
    const { messages, boundaries, end } = this;
    const [[oldest], [newest], [first], [last]] = await Promise.all([
      messages.read(0, PROBE),
      messages.read(Math.max(messages.lastId - 1, 0), PROBE),
      boundaries.read(0, PROBE),
      boundaries.read(Math.max(boundaries.lastId - 1, 0), PROBE),
    ]);
    if (first) [this.first, this.last] = [decodeBoundary(first), decodeBoundary(last ?? first)];
    // A boundary that was lost to damage must not hide the messages after it.
    if (oldest && oldest.id <= this.first.offset) this.first = { ...this.first, offset: oldest.id - 1 };
    this.syncedOffset = end.offset = Math.max(messages.lastId, boundaries.lastId - 1);
    this.segmentBeganAtMs =
      (this.last.offset === this.first.offset && oldest?.enqueuedAtMs) || this.last.atMs;
    end.atMs = newest?.enqueuedAtMs ?? this.last.atMs;
    end.bodyBytes = Math.max(this.first.bodyBytes + messages.recovered.bodyBytes, this.last.bodyBytes);
    const overheadBytes =
      (end.offset - this.last.offset) * RECORD_OVERHEAD_BYTES + (await this.measureHeaders());
    end.sizeBytes = this.last.sizeBytes + end.bodyBytes - this.last.bodyBytes + overheadBytes;
    // These reads must not be taken for those of a consumer that lags.
    messages.markAsHistory?.();
  }

  /** Resolves with whether the message is on disk. */
  append(message: Message): Promise<boolean> {
    const { end, segmentLimits } = this;
    // Times never fall, or they could not be searched. The clocks of two nodes may differ a little.
    const atMs = Math.max(this.queue.context.time.nowMs(), end.atMs);
    const isFull = end.sizeBytes - this.last.sizeBytes >= segmentLimits.bytes;
    if (isFull || atMs - this.segmentBeganAtMs >= segmentLimits.spanMs) this.endSegment();
    if (end.offset === this.last.offset) this.segmentBeganAtMs = atMs;
    const id = ++end.offset;
    this.messages.append({
      id,
      message,
      enqueuedAtMs: atMs,
      dueAtMs: 0,
      deliveryCount: 0,
      failedAttempts: 0,
    });
    end.atMs = atMs;
    end.bodyBytes += message.bodySize;
    end.sizeBytes += message.size + RECORD_OVERHEAD_BYTES;
    return this.sync();
  }

  /** Starts a new segment, unless the newest is empty. */
  endSegment(): void {
    const { boundaries, end } = this;
    if (end.offset === this.last.offset || end.offset < boundaries.lastId) return;
    this.queue.atomically(() => {
      if (boundaries.lastId === 0) boundaries.append(encodeBoundary(ORIGIN));
      boundaries.append(encodeBoundary((this.last = { ...end })));
    });
  }

  /** Removes the `segmentCount` segments before a boundary that is on disk. */
  dropBefore(boundary: Boundary, segmentCount: number): void {
    const { offset, bodyBytes } = boundary;
    const dropped = { count: offset - this.first.offset, bodyBytes: bodyBytes - this.first.bodyBytes };
    this.queue.atomically(() => {
      this.messages.removeThrough(offset, dropped);
      this.boundaries.removeThrough(offset, {
        count: segmentCount,
        bodyBytes: segmentCount * BOUNDARY_BODY_BYTES,
      });
    });
    this.first = boundary;
  }

  close(): void {
    this.syncRetry.cancel();
  }

  checkInvariants(): void {
    const { first, last, end, syncedOffset } = this;
    assert(first.offset <= last.offset && last.offset <= end.offset, 'the boundaries are out of order');
    assert(first.offset <= syncedOffset && syncedOffset <= end.offset, 'the synced offset is out of bounds');
    assert(this.count > 0 || this.sizeBytes === 0, 'an empty stream has a size');
  }

  /**
   * Adds up the addresses and properties in the newest segment, since a store counts only bodies. Those past its
   * first pages are left out: a size that is too low keeps a little more, but one that is too high loses messages.
   */
  private async measureHeaders(): Promise<number> {
    let [afterId, readBytes, headerBytes] = [this.last.offset, 0, 0];
    while (afterId < this.end.offset && readBytes < MAX_MEASURED_BYTES) {
      const page = await this.messages.read(afterId, PROBE);
      for (const { message } of page) {
        readBytes += message.size + RECORD_OVERHEAD_BYTES;
        headerBytes += message.size - message.bodySize;
      }
      afterId = page.at(-1)?.id ?? Infinity;
    }
    return headerBytes;
  }

  private sync(): Promise<boolean> {
    const outcome = this.queue.context.store.synced();
    if (this.pendingSync?.outcome === outcome) this.pendingSync.offset = this.end.offset;
    else this.watch((this.pendingSync = { outcome, offset: this.end.offset }));
    return outcome;
  }

  private watch(sync: NonNullable<StreamLog['pendingSync']>): void {
    void sync.outcome.then((isStored) => {
      if (this.pendingSync === sync) this.pendingSync = undefined;
      if (this.queue.closed) return;
      // A store writes what it has taken once it can, and then readers must hear of it.
      if (!isStored) return this.syncRetry.noLaterThan(SYNC_RETRY_MS, 0);
      this.syncedOffset = Math.max(this.syncedOffset, sync.offset);
      this.grown();
    });
  }
}
