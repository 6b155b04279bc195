import type { MemoryAccount } from '../../../flow/memory-account.js';
import { MIB } from '../../../limits.js';
import type { StoredMessage } from '../../../ports/message-store.js';

const MAX_BYTES = 8 * MIB;
const OVERHEAD_BYTES = 400;

/** The timed messages that were read shortly before their time. The account counts them as parked. */
export class EarlyReads {
  private readonly byId = new Map<number, StoredMessage>();
  private bytes = 0;

  constructor(private readonly memory: Pick<MemoryAccount, 'parked' | 'hasRoomForParked'>) {}

  /** How many more messages of this size may be read. */
  roomFor(messageBytes: number): number {
    const freeBytes = Math.max(MAX_BYTES - this.bytes, 0);
    return this.memory.hasRoomForParked(freeBytes)
      ? Math.floor(freeBytes / (messageBytes + OVERHEAD_BYTES))
      : 0;
  }

  has(id: number): boolean {
    return this.byId.has(id);
  }

  /** Keeps the message if there still is room. Otherwise it is read again when it is due. */
  add(id: number, stored: StoredMessage): void {
    const bytes = stored.message.size + OVERHEAD_BYTES;
    if (!this.memory.hasRoomForParked(bytes)) return;
    this.byId.set(id, stored);
    this.charge(bytes);
  }

  take(id: number): StoredMessage | undefined {
    const stored = this.byId.get(id);
    if (stored && this.byId.delete(id)) this.charge(-stored.message.size - OVERHEAD_BYTES);
    return stored;
  }

  clear(): void {
    this.byId.clear();
    this.charge(-this.bytes);
  }

  private charge(bytes: number): void {
    this.bytes += bytes;
    this.memory.parked += bytes;
  }
}
