import { preconditionFailed } from '../../../broker-error.js';
import { Deadline } from '../../../broker-time.js';
import type { BrokerContext } from '../../../context.js';
import type { Message } from '../../../message/message.js';
import type { QueueDefinition } from '../../../ports/topology-store.js';
import { describeResource } from '../../../quote.js';
import type { Consumers } from '../../delivery/consumers.js';
import { type Entry, fairKeyOf } from '../../entry.js';
import type { Hold, KeyHold, QueueHold } from '../../queue-handle.js';
import type { QueueStorage } from '../../queue-storage.js';
import { type KeyLimits, NO_KEY } from '../../ready/fair/fair-keys.js';
import type { FairKey } from '../../ready/fair/key-line.js';
import type { Lanes } from '../../ready/lanes.js';
import type { Limits } from '../../settings/limit-settings.js';
import type { DeferralScope } from '../deferral.js';
import { DeferralHolds } from './deferral-holds.js';
import { KeyWakeups } from './key-wakeups.js';
import { RateWindows } from './rate-windows.js';

/** Every delivery is checked against each, and a deploy needs only two. */
const MAX_CONSUMER_VARIANTS = 32;
const WOKEN_PER_TURN = 5000;

interface LimitsView {
  readonly context: BrokerContext;
  readonly definition: QueueDefinition;
  readonly storage: QueueStorage;
  readonly lanes: Lanes;
  readonly consumers: Consumers;
  readonly unsettled: { readonly size: number };
  readonly pump: () => void;
}

/** Decides when a queue, or one of its fair keys, has to wait: for a rate, for settlements, or for a deferral. */
export class DeliveryLimits implements KeyLimits {
  /** The limits of the queue's arguments, its policy and its consumers, which all apply. */
  inForce: readonly Limits[] = [];
  private ofQueue: readonly Limits[] = [];
  private readonly ofConsumers = new Map<string, { readonly limits: Limits; count: number }>();
  private maxActive = Infinity;
  private keyMaxActive = Infinity;
  private readonly rates: RateWindows;
  private readonly deferrals = new DeferralHolds();
  private readonly wakeups: KeyWakeups;
  private readonly deadline: Deadline;

  constructor(private readonly queue: LimitsView) {
    this.rates = new RateWindows(queue);
    this.wakeups = new KeyWakeups(queue.context.memory);
    this.deadline = new Deadline(queue.context.clock, () => this.ring());
  }

  recover(): Promise<void> {
    return this.rates.recover();
  }

  configure(ofQueue: readonly Limits[]): void {
    this.ofQueue = ofQueue;
    this.merge();
  }

  /** Throws `PRECONDITION_FAILED` if the queue's consumers would differ in too many ways. */
  addConsumer(limits: Limits): void {
    const variant = this.ofConsumers.get(JSON.stringify(limits));
    if (variant) {
      variant.count++;
      return;
    }
    if (this.ofConsumers.size >= MAX_CONSUMER_VARIANTS) {
      const { name, vhost } = this.queue.definition;
      throw preconditionFailed(
        `the consumers of ${describeResource('queue', name, vhost)} already have ${MAX_CONSUMER_VARIANTS} different sets of limits`,
      );
    }
    this.ofConsumers.set(JSON.stringify(limits), { limits, count: 1 });
    this.merge();
  }

  removeConsumer(limits: Limits): void {
    if (--this.ofConsumers.get(JSON.stringify(limits))!.count > 0) return;
    this.ofConsumers.delete(JSON.stringify(limits));
    this.merge();
  }

  /** Says why nothing may be delivered now, if that is so. The queue is pumped when a rate allows more. */
  holdOnQueue(): QueueHold | undefined {
    const { queue, rates } = this;
    if (this.deferrals.holds(null)) return 'deferral';
    if (queue.unsettled.size >= this.maxActive) return 'max-active';
    if (!rates.limitsQueue) return undefined;
    const [atMs, nowMs] = [rates.opensAtMs(null, queue.consumers.wantPace), queue.context.time.nowMs()];
    if (atMs <= nowMs) return undefined;
    this.deadline.noLaterThan(atMs, nowMs);
    return 'rate-limit';
  }

  /** Says why a key may not have a delivery now, if that is so. It changes nothing. */
  holdOnKey(name: string = NO_KEY): KeyHold | undefined {
    const { queue, rates } = this;
    if (this.deferrals.holds(name)) return 'key-deferral';
    if (this.keyMaxActive < Infinity && (queue.lanes.keys!.find(name)?.active ?? 0) >= this.keyMaxActive)
      return 'key-max-active';
    const waits = rates.limitsKeys && this.opensAtMs(name) > queue.context.time.nowMs();
    return waits ? 'key-rate-limit' : undefined;
  }

  hold(key: FairKey): KeyHold | undefined {
    const hold = this.holdOnKey(key.name);
    if (hold !== 'key-rate-limit') return hold;
    this.wakeups.add(key.name, this.opensAtMs(key.name));
    this.deadline.noLaterThan(this.wakeups.firstDueAtMs, this.queue.context.time.nowMs());
    return hold;
  }

  /** What keeps the queue's ready messages from its consumers: a limit of the queue, or the one that holds most keys. */
  heldBy(): Hold | undefined {
    const { lanes } = this.queue;
    if (lanes.count === 0) return undefined;
    const hold = this.holdOnQueue();
    if (hold || lanes.next() || !lanes.keys) return hold;
    const counts = Object.entries(lanes.keys.heldCounts) as Array<[KeyHold, number]>;
    return counts.sort((left, right) => right[1] - left[1])[0]![0];
  }

  delivered({ fairKey = NO_KEY }: Entry): void {
    const { queue, rates } = this;
    if (rates.limitsQueue) rates.count(null, queue.context.time.nowMs());
    if (rates.limitsKeys) rates.count(fairKey, queue.context.time.nowMs());
    // A key that has to wait now leaves the round at once, so that none of its messages is read ahead in vain.
    const key =
      rates.limitsKeys || this.keyMaxActive < Infinity ? queue.lanes.keys!.find(fairKey) : undefined;
    if (key?.waiting) queue.lanes.keys!.isHeld(key);
  }

  /** The message with this id has begun to wait, and holds its scope back until `endDeferral`. */
  beginDeferral(id: number, message: Message, scope: DeferralScope): void {
    if (scope === 'key') this.queue.lanes.fairKeys();
    this.deferrals.begin(id, scope === 'queue' ? null : (fairKeyOf(message) ?? NO_KEY));
  }

  /** Hears of every retry that stops waiting. The caller pumps the queue. */
  endDeferral(id: number): void {
    const name = this.deferrals.end(id);
    if (typeof name === 'string') this.wake(name);
  }

  /** A purge ends the deferrals with their messages. What was delivered still counts towards the rates. */
  purged(): void {
    this.deferrals.clear();
    this.wakeKeys();
  }

  close(): void {
    this.deadline.cancel();
    this.wakeups.clear();
    this.rates.close();
  }

  private opensAtMs(name: string): number {
    return this.rates.opensAtMs(name, this.queue.consumers.wantPace);
  }

  private merge(): void {
    const { lanes, consumers } = this.queue;
    const all = [...this.ofQueue, ...[...this.ofConsumers.values()].map(({ limits }) => limits)];
    this.inForce = all;
    this.maxActive = Math.min(...all.map(({ maxActive = Infinity }) => maxActive));
    this.keyMaxActive = Math.min(...all.map(({ keyMaxActive = Infinity }) => keyMaxActive));
    this.rates.setLimits(
      all.flatMap(({ rate }) => rate ?? []),
      all.flatMap(({ keyRate }) => keyRate ?? []),
    );
    if (this.rates.limitsKeys || this.keyMaxActive < Infinity) lanes.fairKeys();
    consumers.setLimited(all.length > 0);
    this.wakeKeys();
  }

  private wake(name: string): void {
    const keys = this.queue.lanes.keys!;
    const key = keys.find(name);
    if (key) keys.wake(key);
  }

  /** Every key is looked at anew when its turn comes. */
  private wakeKeys(): void {
    this.wakeups.clear();
    this.queue.lanes.keys?.wakeAll();
  }

  private ring(): void {
    const { queue, wakeups } = this;
    const nowMs = queue.context.time.nowMs();
    for (let left = WOKEN_PER_TURN; left > 0 && wakeups.firstDueAtMs <= nowMs; left--)
      this.wake(wakeups.pop());
    if (wakeups.size > 0) this.deadline.noLaterThan(wakeups.firstDueAtMs, nowMs);
    queue.pump();
  }
}
