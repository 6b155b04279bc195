import { MIB } from '../../../limits.js';
import type { Message } from '../../../message/message.js';
import type { ReadLimit } from '../../../ports/message-store.js';
import type { QueueInternals } from '../../queue-component.js';
import { MAX_LENGTH, MAX_LENGTH_BYTES } from '../length-limit.js';

/** A group copies this much ahead of its consumers, and reads again when half of it has gone. */
const WINDOW: ReadLimit = { messages: 256, bytes: MIB };
/** Copies that wait for their key or for a retry are outside the window. Without a limit, they could be the whole stream. */
const MAX_BLOCKED: ReadLimit = { messages: 250_000, bytes: 256 * MIB };

/** Decides how much a consumer group may copy. A length limit holds the copying back, and so drops nothing. */
export class CopyWindow {
  private maxLength = Infinity;
  private maxBytes = Infinity;
  /** The size of the next message, if the length limit had no room for it. */
  private neededBytes = 0;
  /** The sizes of retries are not kept, so they are taken to be like the latest copies. */
  private meanBytes = 0;
  /** Reads grow with the run of unselected messages, or a low length limit would have them read one by one. */
  private passedCount = 0;

  constructor(private readonly queue: Pick<QueueInternals, 'core' | 'delays'>) {}

  /** So many copies are blocked that the group takes no more. */
  get isBlocked(): boolean {
    const { core, delays } = this.queue;
    const retrying = delays.count('retrying');
    // While the disk is nearly full, the group copies only what keeps its consumers going.
    const limit = core.context.flow.alarms.has('disk') ? WINDOW : MAX_BLOCKED;
    return (
      core.readyCount - core.lanes.unheldCount + retrying >= limit.messages ||
      core.readyBytes - core.lanes.unheldBytes + retrying * this.meanBytes >= limit.bytes
    );
  }

  configure(): void {
    const { settings } = this.queue.core;
    this.maxLength = settings.get(MAX_LENGTH) ?? Infinity;
    this.maxBytes = settings.get(MAX_LENGTH_BYTES) ?? Infinity;
  }

  /** What the next read may bring, or `undefined` if it is not time for one. */
  room(): ReadLimit | undefined {
    const { lanes, readyCount } = this.queue.core;
    const { unheldCount: count, unheldBytes: bodyBytes } = lanes;
    if (2 * count > WINDOW.messages || 2 * bodyBytes > WINDOW.bytes) return undefined;
    if (!this.fits(this.neededBytes) || this.isBlocked) return undefined;
    const messages = Math.min(
      WINDOW.messages - count,
      Math.max(this.maxLength - readyCount, this.passedCount, 1),
    );
    return { messages, bytes: WINDOW.bytes - bodyBytes };
  }

  passedOver(count: number): void {
    this.passedCount += count;
  }

  /** Says whether a message that was read may be copied now. */
  admits({ bodySize }: Message): boolean {
    const fits = this.fits(bodySize);
    this.passedCount = 0;
    this.neededBytes = fits ? 0 : bodySize;
    this.meanBytes += (bodySize - this.meanBytes) / 16;
    return fits;
  }

  /** An empty queue takes any message, or one that is over the limit by itself would stop the group for good. */
  private fits(bodySize: number): boolean {
    const { readyCount, readyBytes } = this.queue.core;
    return readyCount === 0 || (readyCount < this.maxLength && readyBytes + bodySize <= this.maxBytes);
  }
}
