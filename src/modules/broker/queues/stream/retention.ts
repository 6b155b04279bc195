import { Deadline } from '../../broker-time.js';
import { KIB, MIB } from '../../limits.js';
import { removalsStored } from '../../ports/message-store.js';
import { MAX_LENGTH_BYTES } from '../features/length-limit.js';
import type { QueueCore } from '../queue-core.js';
import { type Boundary, decodeBoundary } from './boundary.js';
import { PROBE, type StreamLog } from './stream-log.js';
import { MAX_AGE, MAX_SEGMENT_BYTES } from './stream-settings.js';

const [MIN_SEGMENT_BYTES, LARGEST_SEGMENT_BYTES] = [KIB, 8 * MIB];
const [MIN_SEGMENT_SPAN_MS, LONGEST_SEGMENT_SPAN_MS] = [1000, 3_600_000];
/** A segment is at most this share of a limit, so that the stream stays close to it. */
const SEGMENT_SHARE = 1 / 8;
/** One step drops no more than this, since a database deletes it in one statement. */
const MAX_DROPPED_BYTES = 64 * MIB;
const RETRY_MS = 1000;

/** Drops a stream's oldest segments, by `x-max-age` and `x-max-length-bytes`. */
export class Retention {
  private maxAgeMs = Infinity;
  private maxBytes = Infinity;
  /** When the oldest segment is too old. It is infinite while there is none, or no limit. */
  private dueAtMs = Infinity;
  private isRunning = false;
  private isWanted = false;
  private readonly deadline: Deadline;

  constructor(
    private readonly queue: Pick<QueueCore, 'context' | 'storage' | 'settings' | 'closed'>,
    private readonly log: StreamLog,
  ) {
    this.deadline = new Deadline(queue.context.clock, () => void this.run());
  }

  /** Some segment may be past a limit, and is not dropped yet. */
  get overdue(): boolean {
    return this.isRunning || this.dueAtMs <= this.queue.context.time.nowMs();
  }

  configure(): void {
    const { settings } = this.queue;
    this.maxAgeMs = settings.get(MAX_AGE) ?? Infinity;
    this.maxBytes = settings.get(MAX_LENGTH_BYTES) ?? Infinity;
    const wantedBytes = Math.min(settings.get(MAX_SEGMENT_BYTES) ?? Infinity, this.maxBytes * SEGMENT_SHARE);
    this.log.segmentLimits = {
      bytes: clamp(wantedBytes, MIN_SEGMENT_BYTES, LARGEST_SEGMENT_BYTES),
      spanMs: clamp(this.maxAgeMs * SEGMENT_SHARE, MIN_SEGMENT_SPAN_MS, LONGEST_SEGMENT_SPAN_MS),
    };
    this.dueAtMs = Infinity;
    if (this.isRunning) this.isWanted = true;
    else this.grown();
  }

  /** Hears that more messages are on disk. */
  grown(): void {
    const { log } = this;
    const isTooLarge = log.sizeBytes > this.maxBytes && log.first.offset < log.last.offset;
    const needsTimer = this.maxAgeMs < Infinity && this.dueAtMs === Infinity && log.count > 0;
    if (isTooLarge || needsTimer) void this.run();
  }

  close(): void {
    this.deadline.cancel();
  }

  private async run(): Promise<void> {
    this.isWanted = true;
    if (this.isRunning) return;
    this.isRunning = true;
    while (this.isWanted && !this.queue.closed) {
      this.isWanted = false;
      if (await this.step()) this.isWanted = true;
    }
    this.isRunning = false;
  }

  /** Says whether it changed anything, so that another step is worth trying. */
  private async step(): Promise<boolean> {
    const { log, queue } = this;
    const { store, time, clock } = queue.context;
    const stored = await queue.storage.readWithRetry(() => log.boundaries.read(log.first.offset + 1, PROBE));
    if (queue.closed) return false;
    const nowMs = time.nowMs();
    const ends = stored.map(decodeBoundary);
    const cut = this.furthestCut(ends, nowMs);
    // The newest segment goes only by age, and has to be ended first.
    const endsNewest = ends.length === 0 && log.last.offset < log.end.offset && this.isOld(log.end, nowMs);
    if (!cut && !endsNewest) {
      const dueAtMs = log.count > 0 ? (ends[0] ?? log.end).atMs + this.maxAgeMs : Infinity;
      return this.wait(dueAtMs > nowMs ? dueAtMs : nowMs + RETRY_MS);
    }
    if (!cut) log.endSegment();
    // A full database writes removals ahead of the rest, so the boundary that remains has to be there first.
    if (!cut || cut.offset >= log.syncedOffset) {
      if (!(await store.synced())) return this.wait(time.nowMs() + RETRY_MS);
      if (!cut || queue.closed) return true;
      if (cut.offset > log.syncedOffset) return this.wait(time.nowMs() + RETRY_MS);
    }
    const isLarge = cut.sizeBytes - log.first.sizeBytes >= MAX_DROPPED_BYTES;
    log.dropBefore(cut, ends.indexOf(cut) + 1);
    await (isLarge ? removalsStored(store) : new Promise<void>((turn) => clock.defer(turn)));
    return true;
  }

  /** Gives the end of the last segment that has to go now, if any does. */
  private furthestCut(ends: readonly Boundary[], nowMs: number): Boundary | undefined {
    const { first, end, syncedOffset } = this.log;
    let cut: Boundary | undefined;
    for (const boundary of ends) {
      const { sizeBytes } = cut ?? first;
      const isOverSize = end.sizeBytes - sizeBytes > this.maxBytes && boundary.offset < end.offset;
      if (!isOverSize && !this.isOld(boundary, nowMs)) break;
      // What is on disk goes first, since that can make room for the rest.
      if (cut && (boundary.offset >= syncedOffset || sizeBytes - first.sizeBytes >= MAX_DROPPED_BYTES)) break;
      cut = boundary;
    }
    return cut;
  }

  private isOld({ atMs }: Boundary, nowMs: number): boolean {
    return atMs + this.maxAgeMs <= nowMs;
  }

  private wait(untilMs: number): false {
    this.dueAtMs = untilMs;
    if (!this.queue.closed) this.deadline.noLaterThan(untilMs, this.queue.context.time.nowMs());
    return false;
  }
}

function clamp(value: number, min: number, max: number): number {
  return Math.min(Math.max(value, min), max);
}
