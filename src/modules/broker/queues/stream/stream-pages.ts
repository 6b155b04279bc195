import { Deferred } from '../../../../common/deferred.js';
import { errorMessage } from '../../../../common/error-message.js';
import { atMost } from '../../../../common/timers.js';
import type { Message } from '../../message/message.js';
import type { ReadLimit, StoredMessage } from '../../ports/message-store.js';
import { describeResource } from '../../quote.js';
import { StepBudget } from '../../step-budget.js';
import type { QueueCore } from '../queue-core.js';
import { withOffset } from './offset-header.js';
import type { Selector } from './selection.js';
import type { StreamLog } from './stream-log.js';
import type { StreamMessage, StreamPage, StreamStart } from './stream-read.js';
import { searchByTime } from './time-search.js';

/** A start at the end comes after what was published before it, unless the disk takes longer than this. */
const SYNC_WAIT_MS = 1000;
/** A filter may take as many steps for one message as its routing may. */
const MAX_STEPS_PER_MESSAGE = 1_500_000;
/** A page ends early once its filter has taken this many steps, so that other clients get a turn. */
const MAX_STEPS_PER_PAGE = 100_000;

interface Records {
  readonly records: readonly StoredMessage[];
  /** The records are all that is intact before this offset. */
  readonly endOffset: number;
}

/** Finds places in a stream, and reads pages from them. It keeps nothing of any reader. */
export class StreamPages {
  /** Readers that have caught up all ask for the same page at once, and share one read. */
  private readonly reads = new Map<number, { readonly bytes: number; readonly result: Promise<Records> }>();
  /** The largest message that was seen lately, which a read must expect whatever its limit. */
  private largestBytes = 0;
  private hasWarned = false;

  constructor(
    private readonly queue: Pick<QueueCore, 'context' | 'definition' | 'storage' | 'pager'>,
    private readonly log: StreamLog,
  ) {}

  appended({ size }: Message): void {
    if (size > this.largestBytes) this.largestBytes = size;
  }

  /** As in RabbitMQ, a start that lies outside the stream is moved to its nearer end. */
  async locate(from: StreamStart): Promise<number> {
    const { log } = this;
    const isKnown =
      from === 'first' || (typeof from === 'object' && 'offset' in from && from.offset <= log.syncedOffset);
    if (!isKnown && log.pendingSync)
      await atMost(this.queue.context.clock, SYNC_WAIT_MS, log.pendingSync.outcome);
    const offset = await this.offsetOf(from);
    return Math.max(Math.min(offset, log.syncedOffset), log.first.offset);
  }

  /** Reads from an offset that `locate` gave, or from the oldest message if retention has passed that. */
  async read(offset: number, limit: ReadLimit, selector?: Selector): Promise<StreamPage> {
    const { log } = this;
    const fromOffset = Math.max(offset, log.first.offset);
    if (fromOffset >= log.syncedOffset) return this.emptyPage(fromOffset);
    const records = await this.readShared(fromOffset, { ...limit, messages: Math.max(limit.messages, 1) });
    // The clock spreads deferred calls over turns, however many readers there are.
    const turn = new Deferred<StreamPage>();
    this.queue.context.clock.defer(() => turn.resolve(this.pageOf(fromOffset, records, limit, selector)));
    return turn.promise;
  }

  /** Gives an empty page that ends before the first intact message from `offset` on, and has its time. */
  head(offset: number): Promise<StreamPage> {
    return this.read(offset, { messages: 0, bytes: 1 });
  }

  emptyPage(offset: number): StreamPage {
    return this.pageOf(offset, { records: [], endOffset: offset }, { messages: 0, bytes: 0 }, undefined);
  }

  private async offsetOf(from: StreamStart): Promise<number> {
    const { log } = this;
    const { time, clock } = this.queue.context;
    if (typeof from === 'string') return from === 'first' ? 0 : log.syncedOffset - Number(from === 'last');
    if ('offset' in from) return from.offset;
    const atMs = 'atMs' in from ? from.atMs : clock.wallMs() - from.agoMs;
    const isEarlier = ({ enqueuedAtMs }: StoredMessage): boolean => time.toWallMs(enqueuedAtMs) < atMs;
    const [offset = 0] = await this.queue.storage.readWithRetry(async () => [
      await searchByTime(log, isEarlier),
    ]);
    return offset;
  }

  private readShared(offset: number, limit: ReadLimit): Promise<Records> {
    const running = this.reads.get(offset);
    if (running && running.bytes <= limit.bytes) return running.result;
    const result = this.readRecords(offset, limit).finally(() => this.reads.delete(offset));
    this.reads.set(offset, { bytes: limit.bytes, result });
    return result;
  }

  private readRecords(offset: number, limit: ReadLimit): Promise<Records> {
    const { log, queue } = this;
    const expectedBytes = Math.max(limit.bytes, this.largestBytes);
    return queue.pager.turnToRead(expectedBytes, async () => {
      const { syncedOffset } = log;
      const records = await queue.pager.read(expectedBytes, () => log.messages.read(offset, limit));
      this.largestBytes = records.reduce((most, { message }) => Math.max(most, message.size), 0);
      const endOffset = queue.storage.closed
        ? offset
        : Math.min(records.at(-1)?.id ?? Infinity, syncedOffset);
      return { records, endOffset };
    });
  }

  private pageOf(
    offset: number,
    { records, endOffset }: Records,
    limit: ReadLimit,
    selector?: Selector,
  ): StreamPage {
    const { time } = this.queue.context;
    const firstOffset = this.log.first.offset;
    const fromOffset = Math.max(offset, firstOffset);
    const messages: StreamMessage[] = [];
    let resumeOffset = Math.max(endOffset, fromOffset);
    let headAtMs: number | undefined;
    let steps = 0;
    for (const { id, message, enqueuedAtMs } of records) {
      if (id <= fromOffset || id > endOffset) continue;
      const storedAtMs = time.toWallMs(enqueuedAtMs);
      headAtMs ??= storedAtMs;
      if (messages.length >= limit.messages || steps >= MAX_STEPS_PER_PAGE) {
        resumeOffset = id - 1;
        break;
      }
      if (selector) {
        const budget = new StepBudget(MAX_STEPS_PER_MESSAGE);
        const isSelected = this.selects(selector, message, budget);
        steps += budget.spent;
        if (!isSelected) continue;
      }
      messages.push({ offset: id - 1, storedAtMs, message: withOffset(message, id - 1) });
    }
    const [streamId, nextOffset] = [this.queue.definition.id, this.log.syncedOffset];
    return { streamId, firstOffset, nextOffset, fromOffset, resumeOffset, headAtMs, messages };
  }

  /** A message that a filter cannot decide is given to the reader, since passing it over might lose it. */
  private selects(selector: Selector, message: Message, budget: StepBudget): boolean {
    try {
      return selector(message, budget);
    } catch (error) {
      const { context, definition } = this.queue;
      const stream = describeResource('queue', definition.name, definition.vhost);
      if (!this.hasWarned)
        context.log.warn(`A filter on ${stream} lets a message pass unchecked: ${errorMessage(error)}`);
      return (this.hasWarned = true);
    }
  }
}
