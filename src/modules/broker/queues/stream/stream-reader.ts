import { KIB } from '../../limits.js';
import type { BrokerContext } from '../../context.js';
import type { Subscriber } from '../queue-handle.js';
import type { Selector } from './selection.js';
import type { StreamPages } from './stream-pages.js';
import type { StreamMessage, StreamPage } from './stream-read.js';

const [MIN_READ_BYTES, MAX_READ_BYTES] = [8 * KIB, 256 * KIB];
/** This is roughly what the objects around a message take, so a page of tiny ones is no larger than any other. */
const MESSAGE_OVERHEAD_BYTES = 256;
const NO_MESSAGES: readonly StreamMessage[] = [];

/** What a reader needs of its stream. */
export interface ReaderOwner {
  readonly context: BrokerContext;
  readonly pages: StreamPages;
  readonly isPaused: boolean;
  /** Says whether the stream has a message from `offset` on. If not, it wakes the reader when it has. */
  hasMoreFor(reader: StreamReader, offset: number): boolean;
  deliver(subscriber: Subscriber, next: StreamMessage): void;
}

/** One consumer's place in a stream. It holds one page at most, and none while memory is short. */
export class StreamReader {
  /** A page is on its way, or the start is being looked for. */
  isReading = true;
  /** Where the next page starts. */
  private offset = 0;
  private page = NO_MESSAGES;
  private deliveredCount = 0;
  private heldBytes = 0;
  private readBytes = MIN_READ_BYTES;
  private isClosed = false;

  constructor(
    private readonly owner: ReaderOwner,
    private readonly subscriber: Subscriber,
    private readonly selector: Selector | undefined,
  ) {}

  start(offset: number): void {
    this.offset = offset;
    this.isReading = false;
  }

  /** Delivers what the consumer has room for, and then reads on. */
  wake(): void {
    if (this.isReading || this.isClosed) return;
    const { owner, subscriber, page } = this;
    while (!owner.isPaused && subscriber.ready()) {
      if (this.deliveredCount === page.length) return this.readOn();
      owner.deliver(subscriber, page[this.deliveredCount++]!);
    }
    const { memory } = owner.context;
    const mayStay =
      this.heldBytes <= memory.smallReadBytes || memory.hasRoomForReady(this.heldBytes, 0, false);
    if (!mayStay) this.readBytes = MIN_READ_BYTES;
    if (!mayStay || this.deliveredCount === page.length) this.dropPage();
  }

  close(): void {
    this.isClosed = true;
    this.dropPage();
  }

  private readOn(): void {
    const { owner } = this;
    this.dropPage();
    if (!owner.hasMoreFor(this, this.offset)) return;
    const hasRoom = owner.context.memory.hasRoomForReady(0, 2 * this.readBytes, false);
    const bytes = hasRoom ? this.readBytes : MIN_READ_BYTES;
    this.readBytes = Math.min(2 * bytes, MAX_READ_BYTES);
    this.isReading = true;
    void owner.pages
      .read(this.offset, { bytes, messages: bytes / MESSAGE_OVERHEAD_BYTES }, this.selector)
      .then((page) => this.take(page));
  }

  private take({ messages, resumeOffset }: StreamPage): void {
    if (this.isClosed) return;
    const { memory, clock } = this.owner.context;
    this.page = messages;
    this.heldBytes = messages.reduce((sum, { message }) => sum + message.size + MESSAGE_OVERHEAD_BYTES, 0);
    memory.ready += this.heldBytes;
    clock.defer(() => {
      this.start(resumeOffset);
      this.wake();
    });
  }

  /** What was not delivered is read again later. */
  private dropPage(): void {
    this.offset = this.page[this.deliveredCount]?.offset ?? this.offset;
    this.owner.context.memory.ready -= this.heldBytes;
    this.page = NO_MESSAGES;
    this.deliveredCount = this.heldBytes = 0;
  }
}
