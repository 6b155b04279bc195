import { KIB, MIB } from '../limits.js';

export const MEMORY_HOLDERS = [
  'ready',
  'parked',
  'unsettled',
  'paged',
  'reading',
  'journal',
  'output',
  'unfinished',
  'transactions',
  'plugins',
  'features',
] as const;
export type MemoryHolder = (typeof MEMORY_HOLDERS)[number];
/** These holders can neither page out nor wait for ever, so they refuse. */
export type RefusingHolder = 'unfinished' | 'transactions' | 'plugins';

/** More ready messages than this in memory make nothing faster. */
const MAX_READY_BYTES = 64 * MIB;
/** Shares of the memory for ready messages that one list of them may take. */
const [CONSUMED_SHARE, IDLE_SHARE] = [3 / 8, 1 / 64];
/** However small the account is, no holder refuses below this, and no consumer waits. */
const GUARANTEED_BYTES = 32 * MIB;
/** This holds the index of a million jobs. */
const GUARANTEED_FEATURE_BYTES = 80 * MIB;
/** A journal that keeps up with its checkpoints may hold this much. */
const HEALTHY_JOURNAL_BYTES = 96 * MIB;
/** A consumer that acks in batches must get a whole batch, so one that holds fewer is the last to wait. */
const USUAL_PREFETCH = 1000;

/** A socket with more than this unsent holds a large message. */
export const USUAL_OUTPUT_BYTES = 2 * MIB;
/** A client that takes longer to finish its message no longer keeps the next one waiting. */
const TURN_TO_FINISH_MS = 1000;

/**
 * The memory that one broker holds for messages. Each holder adds to its own field what it takes, subtracts
 * what it gives back, and asks here before it takes more. A message that several holders share counts for each.
 */
export class MemoryAccount implements Record<MemoryHolder, number> {
  /** Messages that are first in line in their queues, requeued ones included. */
  ready = 0;
  /** Messages that wait for their order key. */
  parked = 0;
  unsettled = 0;
  /** What is remembered of unsettled and requeued messages that were paged out. */
  paged = 0;
  /** What the reads that are under way are expected to bring. */
  reading = 0;
  journal = 0;
  /** What sockets have yet to send. */
  output = 0;
  /** Messages of which a part has arrived. */
  unfinished = 0;
  transactions = 0;
  plugins = 0;
  /** What the features of queues remember, such as the index of jobs, and the operations that are unanswered. */
  features = 0;
  /** A queue that has consumers may keep a read of this size, even if the account is spent. */
  readonly smallReadBytes: number;
  private readonly readyLimitBytes: number;
  private readonly assuredBytes: number;
  private largeReads = 0;
  private readonly waitingReads = new Set<() => void>();
  /** What sockets hold beyond `USUAL_OUTPUT_BYTES` each. */
  private largeOutputBytes = 0;
  private waitingForOutput = new Set<() => void>();
  private turnEndsAtMs = 0;

  constructor(
    readonly limitBytes: number,
    private readonly maxMessageBytes: number,
  ) {
    this.readyLimitBytes = Math.min(limitBytes / 4, MAX_READY_BYTES);
    this.smallReadBytes = Math.min(this.readyLimitBytes / 8, 16 * KIB);
    this.assuredBytes = Math.max(limitBytes, GUARANTEED_BYTES);
  }

  get usedBytes(): number {
    const { ready, parked, unsettled, paged, reading, journal, output } = this;
    return (
      ready + parked + unsettled + paged + reading + journal + output + this.features + this.unpageableBytes
    );
  }

  get isSpent(): boolean {
    return this.usedBytes >= this.limitBytes;
  }

  /** The disk takes nothing or too little, and moving more messages would only add to what waits for it. */
  get journalIsOverdrawn(): boolean {
    return this.journal > Math.max(this.limitBytes / 2, HEALTHY_JOURNAL_BYTES);
  }

  get outputIsOverdrawn(): boolean {
    return this.output > this.assuredBytes / 4;
  }

  /** What features remember cannot be paged out, so past this they refuse to remember more. */
  get hasRoomForFeatures(): boolean {
    return this.features < Math.max(this.limitBytes / 2, GUARANTEED_FEATURE_BYTES);
  }

  get readsWaitForOutput(): boolean {
    return this.waitingForOutput.size > 0;
  }

  private get unpageableBytes(): number {
    return this.unfinished + this.transactions + this.plugins;
  }

  private get holdsTooMuchOutput(): boolean {
    return this.largeOutputBytes > this.assuredBytes / 4;
  }

  byHolder(): Record<MemoryHolder, number> {
    const pairs = MEMORY_HOLDERS.map((holder) => [holder, this[holder]]);
    return Object.fromEntries(pairs) as Record<MemoryHolder, number>;
  }

  /** Says whether a list of ready messages that holds `heldBytes` may keep `bytes` more. Idle queues get half at most. */
  hasRoomForReady(heldBytes: number, bytes: number, isConsumed: boolean): boolean {
    const limit = this.readyLimitBytes;
    if (heldBytes + bytes > limit * (isConsumed ? CONSUMED_SHARE : IDLE_SHARE)) return false;
    const total = this.ready + this.reading + bytes;
    // An eighth is theirs in any case, so that no other holder can make every queue crawl.
    return total <= limit / 8 || (total <= (isConsumed ? limit : limit / 2) && !this.isSpent);
  }

  hasRoomForParked(bytes: number): boolean {
    return this.parked + bytes <= this.readyLimitBytes / 2 && !this.isSpent;
  }

  hasRoomForUnsettled(bytes: number): boolean {
    const total = this.unsettled + bytes;
    return total <= this.limitBytes / 16 || (total <= this.limitBytes / 4 && !this.isSpent);
  }

  /** A consumer that holds nothing is always served, so every queue can be drained. */
  admitsDelivery(heldCount: number): boolean {
    const bytes = this.unsettled + this.paged;
    if (bytes <= this.assuredBytes / 2 || heldCount === 0) return true;
    return heldCount < USUAL_PREFETCH && bytes <= this.assuredBytes;
  }

  /** Says whether a holder may take `bytes` more. If not, it refuses its client. */
  admits(holder: RefusingHolder, bytes: number): boolean {
    if (this[holder] + bytes <= GUARANTEED_BYTES + this.maxMessageBytes) return true;
    return this.unpageableBytes + bytes <= this.limitBytes;
  }

  /** Says whether clients other than the one that holds `ownBytes` have so much under way that they must take turns. */
  unfinishedIsOverdrawn(ownBytes: number): boolean {
    return this.unfinished > ownBytes && this.unfinished > this.assuredBytes / 8;
  }

  takeTurnToFinish(nowMs: number): boolean {
    if (nowMs < this.turnEndsAtMs) return false;
    this.turnEndsAtMs = nowMs + TURN_TO_FINISH_MS;
    return true;
  }

  endTurnToFinish(): void {
    this.turnEndsAtMs = 0;
  }

  /** Hears what one socket had unsent, and what it has now. */
  changeOutput(fromBytes: number, toBytes: number): void {
    this.output += toBytes - fromBytes;
    this.largeOutputBytes += Math.max(toBytes, USUAL_OUTPUT_BYTES) - Math.max(fromBytes, USUAL_OUTPUT_BYTES);
    if (!this.readsWaitForOutput || this.holdsTooMuchOutput) return;
    const retries = this.waitingForOutput;
    this.waitingForOutput = new Set();
    // A retry may deliver to the very socket that is in the middle of a write.
    queueMicrotask(() => retries.forEach((retry) => retry()));
  }

  /**
   * Says whether a read of this size may begin. If not, `retry` is called when that may have changed. A small read
   * never waits. Others wait only for other reads, and for sockets, whose time to send is limited meanwhile.
   */
  admitsRead(bytes: number, retry: () => void): boolean {
    if (bytes > USUAL_OUTPUT_BYTES && this.holdsTooMuchOutput) {
      this.waitingForOutput.add(retry);
      return false;
    }
    if (bytes <= this.smallReadBytes || this.reading + bytes <= this.readyLimitBytes / 2) return true;
    if (this.largeReads === 0) return true;
    this.waitingReads.add(retry);
    return false;
  }

  beginRead(bytes: number): void {
    this.reading += bytes;
    if (bytes > this.smallReadBytes) this.largeReads++;
  }

  endRead(bytes: number): void {
    this.reading -= bytes;
    if (bytes <= this.smallReadBytes) return;
    this.largeReads--;
    for (const retry of this.waitingReads) {
      this.waitingReads.delete(retry);
      retry();
      if (this.waitingReads.has(retry)) return;
      if (this.largeReads > 0 && this.reading > this.readyLimitBytes / 2) return;
    }
  }
}
