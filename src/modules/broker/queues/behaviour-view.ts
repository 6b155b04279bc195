import type { Log } from '../../../common/log.js';
import { Deadline } from '../broker-time.js';
import type { Message } from '../message/message.js';
import type { StoredMessage } from '../ports/message-store.js';
import type { Gate } from './delivery/gate.js';
import type { DeadLetters } from './features/dead-letters/dead-letters.js';
import type { DeathReason } from './features/dead-letters/death-headers.js';
import { Entry } from './entry.js';
import type { QueueCore } from './queue-core.js';
import type { QueueView } from './queue-feature.js';
import type { LaneFront } from './ready/lane.js';
import type { Setting } from './settings/setting.js';
import type { QueueTraits } from './types/queue-traits.js';

/** Implements `QueueView` over the parts of a queue, which behaviours cannot reach themselves. */
export class BehaviourView implements QueueView {
  readonly name: string;
  readonly type: QueueTraits;
  readonly log: Log;

  constructor(
    private readonly core: QueueCore,
    private readonly gate: Gate,
    private readonly deadLetters: DeadLetters,
  ) {
    this.name = core.definition.name;
    this.type = core.settings.type;
    this.log = core.context.log;
  }

  get readyCount(): number {
    return this.core.readyCount;
  }

  get readyBytes(): number {
    return this.core.readyBytes;
  }

  get unsettledCount(): number {
    return this.core.unsettled.size;
  }

  get consumerCount(): number {
    return this.core.consumers.count;
  }

  get canDeliver(): boolean {
    const next = this.core.lanes.next()?.head();
    if (!(next instanceof Entry) || next.suspectedPoison) return false;
    return this.gate.isOpenFor(next) && this.gate.nextConsumer() !== undefined;
  }

  setting<Value>(setting: Setting<Value>): Value | undefined {
    return this.core.settings.get(setting);
  }

  nowMs(): number {
    return this.core.context.time.nowMs();
  }

  ttlMsOf(enqueuedAtMs: number): number {
    return this.core.ttls.ttlMsOf(enqueuedAtMs);
  }

  deadline(ring: () => void): Deadline {
    return new Deadline(this.core.context.clock, ring);
  }

  dispatch(): void {
    this.core.pump();
  }

  dropOldest(count: number, reason: DeathReason): boolean {
    const { keys, lanes } = this.core;
    if (!this.deadLetters.admitsDrop()) return true;
    // Messages that are parked behind an order key came before all that are still in the lanes.
    if (keys?.parkedCount) return keys.evict(count, (entry) => this.deadLetters.sendOrDrop(entry, reason));
    const lane = lanes.oldest();
    const entry = lane && this.firstToDrop(lane);
    if (!entry) return false;
    lanes.shiftOldest(entry);
    this.deadLetters.sendOrDrop(entry, reason);
    return true;
  }

  dropFirstIf(test: (first: StoredMessage) => boolean, reason: DeathReason): boolean {
    for (const lane of this.core.lanes.fronts()) {
      const head = lane.head();
      const entry = head && test(head) && this.firstToDrop(lane);
      if (!entry) continue;
      if (!this.deadLetters.admitsDrop()) return true;
      lane.shift();
      this.deadLetters.sendOrDrop(entry, reason);
      return true;
    }
    return false;
  }

  deadLetter(message: Message, reason: DeathReason): void {
    this.deadLetters.sendRefused(message, reason);
  }

  deleteIfUnused(): void {
    const { host, definition } = this.core;
    host.retireQueue(definition.name, definition.id, 'expired');
  }

  /** Gives the lane's first message if it is in memory, and otherwise reads it as soon as it could be moved. */
  private firstToDrop(lane: LaneFront): Entry | undefined {
    const { settings, throttle } = this.core;
    const head = lane.head();
    if (!head || head instanceof Entry) return head;
    return settings.deadLetterExchange === undefined || throttle.admitsRead(head.size)
      ? lane.peek()
      : undefined;
  }
}
