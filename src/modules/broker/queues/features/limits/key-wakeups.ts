import { SlidingMap } from '../../../../../common/sliding-map.js';
import type { MemoryAccount } from '../../../flow/memory-account.js';
import { DueHeap } from '../delays/due-heap.js';

/** This is roughly what a key's entries here take in memory. */
const WAKEUP_BYTES = 80;

/**
 * When to look again at each key that waits for its rate. A key is listed once, by its name, since a TTL or a
 * length limit can empty and refill it any number of times while it waits.
 */
export class KeyWakeups {
  private heap = new DueHeap();
  /** The heap holds only numbers, so it has a ticket for each name. */
  private readonly namesByTicket = new SlidingMap<string>();
  private readonly names = new Set<string>();
  private lastTicket = 0;

  constructor(private readonly memory: MemoryAccount) {}

  get size(): number {
    return this.names.size;
  }

  get firstDueAtMs(): number {
    return this.heap.firstDueAtMs;
  }

  /** A key that is listed keeps its time. If that proves too early, it is added again then. */
  add(name: string, atMs: number): void {
    if (this.names.has(name)) return;
    this.names.add(name);
    this.namesByTicket.add(++this.lastTicket, name);
    this.heap.push(atMs, this.lastTicket);
    this.memory.features += WAKEUP_BYTES;
  }

  pop(): string {
    const name = this.namesByTicket.take(this.heap.pop())!;
    this.names.delete(name);
    this.memory.features -= WAKEUP_BYTES;
    return name;
  }

  clear(): void {
    this.memory.features -= this.size * WAKEUP_BYTES;
    this.heap = new DueHeap();
    this.namesByTicket.clear();
    this.names.clear();
  }
}
