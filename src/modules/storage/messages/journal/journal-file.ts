import { join } from 'node:path';
import type { Message } from '../../../broker/message/message.js';
import type { StoredMessage } from '../../../broker/ports/message-store.js';
import { OP, SERIES_KEY_BYTES } from '../format/operations.js';
import { HEAD_BYTES, idAt, writeCounts, writeHead } from '../format/records.js';
import type { JournalImage } from './journal-image.js';

export const JOURNAL_DIRECTORY = 'journal';
/** Acks join an entry until it has this size, which bounds what one damaged byte can cost. */
const MAX_SHARED_ENTRY_BYTES = 4096;
/** A smaller content is summed again faster than its sum is joined to another. */
const MIN_SUMMED_BYTES = 160;

/** No sum is known of a small or a recovered content. One whose sum happens to be this is only summed again. */
export const NO_SUM = 0;

export interface JournalContent {
  readonly message: Message;
  readonly at: number;
  /** Its own CRC-32, so that a checkpoint need not sum it again for each of its queues. */
  readonly sum: number;
}

export function journalPath(root: string, number: number): string {
  return join(root, JOURNAL_DIRECTORY, `${number}.log`);
}

/**
 * One file of the journal. Until its checkpoint, a copy of all its bytes is in memory, and is called its
 * image. Operations are encoded straight into the image, which then serves writes, reads and the checkpoint,
 * so a stored message needs no object of its own.
 */
export class JournalFile {
  /** These queues have operations in the file, so its checkpoint must visit them. */
  readonly queueIds = new Set<string>();
  /** The acks in this file will free about this many bytes in queue files. */
  freedBytes = 0;
  /** The content of the latest `append`. */
  content: JournalContent | undefined = undefined;
  /** The atomic change under way is an ack, such as one with the end of its job, and so needs no entry of its own. */
  isInAck = false;
  /** An atomic change has put something into the open entry, which therefore must not end before it does. */
  private entryMustStayOpen = false;
  /**
   * A queue may store a record of its own, such as a deduplication id, in the middle of a fan-out.
   * Remembering the content before that record saves writing the message again for the next queue.
   */
  private previousContent: JournalContent | undefined = undefined;
  private lastRemoveKey: DataView | undefined = undefined;

  constructor(
    readonly number: number,
    readonly image: JournalImage,
  ) {}

  /**
   * Returns the offset of the record's head. A message that goes to many queues in one entry is written once.
   */
  append(key: DataView, stored: StoredMessage): number {
    this.enter(true);
    const { content, previousContent } = this;
    if (content?.message !== stored.message) {
      const isPrevious = previousContent?.message === stored.message;
      this.code(isPrevious ? OP.previousContent : OP.content);
      this.content = isPrevious ? previousContent : this.appendContent(stored.message);
      this.previousContent = content;
    }
    const at = this.operation(OP.append, key, HEAD_BYTES);
    writeHead(this.image.tail.view, at, stored);
    return this.image.tailAt + at;
  }

  /** A removal that continues the one before it extends that range, so acks in order take no more room. */
  remove(key: DataView, firstId: number, lastId: number, atomic: boolean): void {
    this.enter(atomic);
    const { image } = this;
    if (this.lastRemoveKey !== key || idAt(image.tail.view, image.tail.size - 8) !== firstId - 1) {
      const at = this.operation(OP.remove, key, 16);
      image.tail.view.setFloat64(at, firstId, true);
      this.lastRemoveKey = key;
    }
    image.tail.view.setFloat64(image.tail.size - 8, lastId, true);
  }

  update(key: DataView, stored: StoredMessage, atomic: boolean): void {
    this.enter(atomic);
    const at = this.operation(OP.update, key, 16);
    this.image.tail.view.setFloat64(at, stored.id, true);
    writeCounts(this.image.tail.view, at + 8, stored);
  }

  delivered(key: DataView, id: number): void {
    this.enter(false);
    const at = this.operation(OP.delivered, key, 8);
    this.image.tail.view.setFloat64(at, id, true);
  }

  destroy(key: DataView): void {
    this.enter(true);
    this.operation(OP.destroy, key, 0);
  }

  synced(throughOffset: number): void {
    this.enter(false);
    this.code(OP.synced);
    const at = this.image.reserve(8);
    this.image.tail.view.setFloat64(at, throughOffset, true);
  }

  /**
   * Lets the open entry be written before its end, and returns the offset of its header. That is blank until
   * then, so recovery takes the entry for a torn write. No other byte of it changes any more.
   */
  fixOpenEntry(): number | undefined {
    if (!this.entryMustStayOpen) this.endEntry();
    const { frameAt } = this.image;
    if (frameAt === undefined) return undefined;
    this.lastRemoveKey = undefined;
    this.image.sumUpTo(this.image.size);
    return frameAt;
  }

  endAtomicChange(): void {
    if (this.entryMustStayOpen && !this.isInAck) this.endEntry();
    this.entryMustStayOpen = this.isInAck = false;
  }

  endEntry(): void {
    if (this.image.frameAt !== undefined) this.image.seal();
    this.entryMustStayOpen = false;
    this.content = this.previousContent = this.lastRemoveKey = undefined;
  }

  /**
   * Makes sure that an entry is open for the next operation. An entry survives a crash whole or not at all.
   */
  private enter(atomic: boolean): void {
    if (this.entryMustStayOpen) return;
    const { frameAt, size } = this.image;
    if (frameAt === undefined || (atomic && !this.isInAck) || size - frameAt >= MAX_SHARED_ENTRY_BYTES) {
      this.endEntry();
      this.image.beginFrame(this.number);
    }
    this.entryMustStayOpen = atomic;
  }

  private appendContent(message: Message): JournalContent {
    const at = this.image.appendContent(message);
    return { message, at, sum: message.size < MIN_SUMMED_BYTES ? NO_SUM : this.image.sumFrom(at) };
  }

  private code(code: number): void {
    const at = this.image.reserve(1);
    this.image.tail.bytes[at] = code;
    this.lastRemoveKey = undefined;
  }

  /** Writes an operation's code and key, and returns where its arguments go in the image's tail. */
  private operation(code: number, key: DataView, argumentBytes: number): number {
    this.code(code);
    const at = this.image.reserve(SERIES_KEY_BYTES + argumentBytes);
    this.image.tail.put(at, key, 0, SERIES_KEY_BYTES);
    return at + SERIES_KEY_BYTES;
  }
}
