import { copyBytes, viewOf } from '../../../../codec/copy-bytes.js';
import { KIB, MIB } from '../../limits.js';
import { Message } from '../../message/message.js';
import { Entry } from '../entry.js';

const PAGE_BYTES = 64 * KIB;
/** The size of a slot is a multiple of this. */
const GRAIN_BYTES = 64;
const MAX_SLOT_BYTES = 4 * KIB;
/** A smaller arena is not worth moving out of, however little of it is used. */
const MIN_SPARSE_BYTES = 4 * MIB;
/** Where each field is in a slot. The message's address, properties and body follow. */
const AT = { enqueuedAtMs: 0, lane: 8, addressEnd: 10, propertiesEnd: 12, size: 14, message: 16 };

/** A page is divided into slots of one size. */
class Page {
  readonly bytes = Buffer.allocUnsafeSlow(PAGE_BYTES);
  readonly view = viewOf(this.bytes);
}

/** Entries as bytes, in slots that are used again. Only copies come out, so a freed slot is safe to overwrite. */
export class EntryArena {
  usedBytes = 0;
  private readonly pages: Page[] = [];
  /** The slot size of each page. It is kept outside the pages, so that freeing a slot causes no cache miss. */
  private readonly grainsOfPage: number[] = [];
  /** The addresses of free slots, listed by the size of the slot in grains. */
  private readonly freeSlots: number[][] = Array.from({ length: MAX_SLOT_BYTES / GRAIN_BYTES + 1 }, () => []);

  /** Whether it is small, and has no state beyond what a slot records. */
  static takes({
    message,
    orderKey,
    fairKey,
    deliveryCount,
    failedAttempts,
    suspectedPoison,
  }: Entry): boolean {
    const isFresh = deliveryCount === 0 && failedAttempts === 0 && !suspectedPoison;
    const isSmall = AT.message + message.size <= MAX_SLOT_BYTES && !message.bodyChunks;
    return isFresh && isSmall && orderKey === undefined && fairKey === undefined;
  }

  get isSparse(): boolean {
    return this.pages.length * PAGE_BYTES > Math.max(8 * this.usedBytes, MIN_SPARSE_BYTES);
  }

  /** Copies an entry into a slot, and returns the slot's address. */
  put({ message, enqueuedAtMs, lane }: Entry): number {
    const { size, bodySize } = message;
    const address = this.allocate(size);
    const { bytes, view } = this.pages[pageOf(address)]!;
    const at = offsetOf(address);
    message.copyTo(bytes, at + AT.message);
    view.setFloat64(at + AT.enqueuedAtMs, enqueuedAtMs, true);
    view.setUint16(at + AT.lane, lane, true);
    view.setUint16(at + AT.addressEnd, message.addressEnd - message.addressStart, true);
    view.setUint16(at + AT.propertiesEnd, size - bodySize, true);
    view.setUint16(at + AT.size, size, true);
    return address;
  }

  read(address: number, id: number): Entry {
    const { bytes, view } = this.pages[pageOf(address)]!;
    const at = offsetOf(address);
    const addressEnd = view.getUint16(at + AT.addressEnd, true);
    const bodyStart = view.getUint16(at + AT.propertiesEnd, true);
    const size = view.getUint16(at + AT.size, true);
    const copy = Buffer.allocUnsafe(size);
    copyBytes(bytes, at + AT.message, at + AT.message + size, copy, 0);
    const message = new Message(
      copy,
      0,
      addressEnd,
      addressEnd,
      bodyStart,
      bodyStart,
      size - bodyStart,
      undefined,
    );
    return new Entry(
      id,
      message,
      view.getFloat64(at + AT.enqueuedAtMs, true),
      view.getUint16(at + AT.lane, true),
    );
  }

  free(address: number): void {
    const grains = this.grainsOfPage[pageOf(address)]!;
    this.freeSlots[grains]!.push(address);
    this.usedBytes -= grains * GRAIN_BYTES;
  }

  private allocate(messageBytes: number): number {
    const grains = Math.ceil((AT.message + messageBytes) / GRAIN_BYTES);
    const slotBytes = grains * GRAIN_BYTES;
    const free = this.freeSlots[grains]!;
    if (free.length === 0) {
      const base = this.pages.length * PAGE_BYTES;
      this.pages.push(new Page());
      this.grainsOfPage.push(grains);
      for (let slot = Math.floor(PAGE_BYTES / slotBytes); slot-- > 0;) free.push(base + slot * slotBytes);
    }
    this.usedBytes += slotBytes;
    return free.pop()!;
  }
}

function pageOf(address: number): number {
  return Math.floor(address / PAGE_BYTES);
}

function offsetOf(address: number): number {
  return address & (PAGE_BYTES - 1);
}
