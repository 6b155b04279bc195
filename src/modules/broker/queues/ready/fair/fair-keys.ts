import type { BrokerContext } from '../../../context.js';
import type { Message } from '../../../message/message.js';
import type { QueueDefinition } from '../../../ports/topology-store.js';
import { describeResource } from '../../../quote.js';
import { fairKeyOf } from '../../entry.js';
import type { KeyHold, QueueStatus } from '../../queue-handle.js';
import { IdPool } from './id-queue.js';
import { FairKey } from './key-line.js';

/** The name under which the messages without a key count as one key. No real key is empty. */
export const NO_KEY = '';
/** This is roughly what a key and its line take in memory, beside its name. */
const KEY_BYTES = 300;
const WARNING_INTERVAL_MS = 60_000;

/** What may keep a key from its turn. */
export interface KeyLimits {
  /** Says why the key has to wait, if it does, and then sees to it that the key is woken. */
  hold(key: FairKey): KeyHold | undefined;
}

export interface FairKeysOwner {
  readonly context: BrokerContext;
  readonly definition: QueueDefinition;
  readonly limits: KeyLimits | undefined;
}

/** A queue's fair keys, with what each has waiting and unsettled, and whether it is held back. */
export class FairKeys {
  /** Its messages are in the plain lanes, so only its `active` and `heldBy` are kept. */
  readonly unkeyed = new FairKey(NO_KEY);
  readonly pool = new IdPool((bytes) => this.charge(bytes));
  /** How many keys each kind of limit holds back. */
  readonly heldCounts: Record<KeyHold, number> = {
    'key-rate-limit': 0,
    'key-max-active': 0,
    'key-deferral': 0,
  };
  /** The sum of the held keys' `waiting`. */
  heldWaiting = 0;
  parkedCount = 0;
  private readonly byName = new Map<string, FairKey>();
  private memoryBytes = 0;
  private warnedAtMs = -Infinity;

  constructor(
    private readonly owner: FairKeysOwner,
    unsettledCount: number,
  ) {
    this.unkeyed.active = unsettledCount;
  }

  get size(): number {
    return this.byName.size;
  }

  get figures(): QueueStatus['fairKeys'] {
    return { count: this.size, held: Object.values(this.heldCounts).reduce((sum, count) => sum + count) };
  }

  get isFull(): boolean {
    return this.size >= this.owner.context.limits.maxFairKeys;
  }

  /** Says whether the message would bring one key too many. */
  refuses(message: Message): boolean {
    if (!this.isFull || this.find(fairKeyOf(message) ?? NO_KEY)) return false;
    this.warnOfLimit();
    return true;
  }

  warnOfLimit(): void {
    const { clock, log } = this.owner.context;
    if (clock.monotonicMs() < this.warnedAtMs + WARNING_INTERVAL_MS) return;
    this.warnedAtMs = clock.monotonicMs();
    const { name, vhost } = this.owner.definition;
    log.warn(
      `The ${describeResource('queue', name, vhost)} refuses messages with a new x-fair-key: it has ${this.size} keys. ` +
        'Its delayed messages wait until it has fewer.',
    );
  }

  /** Every key but `unkeyed`. It stays valid while keys come and go. */
  all(): IterableIterator<FairKey> {
    return this.byName.values();
  }

  find(name: string): FairKey | undefined {
    return name === NO_KEY ? this.unkeyed : this.byName.get(name);
  }

  /** The caller must count something for the key, or it would never be forgotten. */
  named(name: string): FairKey {
    let key = this.byName.get(name);
    if (!key) {
      this.byName.set(name, (key = new FairKey(name)));
      this.charge(KEY_BYTES + name.length);
    }
    return key;
  }

  countWaiting(key: FairKey, change: number): void {
    if (key.heldBy) this.heldWaiting += change;
    if ((key.waiting += change) > 0) return;
    this.wake(key);
    this.forgetIfIdle(key);
  }

  countParked(name: string, change: 1 | -1): void {
    const key = this.named(name);
    key.parked += change;
    this.parkedCount += change;
    this.forgetIfIdle(key);
  }

  countActive(name: string | undefined, change: 1 | -1): void {
    const key = name === undefined ? this.unkeyed : this.named(name);
    key.active += change;
    if (change > 0) return;
    if (key.heldBy === 'key-max-active') this.wake(key);
    this.forgetIfIdle(key);
  }

  /** Asks the limits, unless the key is known to be held. A key that has to wait gets no turn until `wake`. */
  isHeld(key: FairKey): boolean {
    if (key.heldBy) return true;
    const hold = this.owner.limits?.hold(key);
    if (!hold) return false;
    key.heldBy = hold;
    this.heldCounts[hold]++;
    this.heldWaiting += key.waiting;
    for (let line = key.firstLine; line; line = line.sibling) line.sleep();
    return true;
  }

  /** Gives a key its turns again. The limits are asked anew when its first one comes. */
  wake(key: FairKey): void {
    if (!key.heldBy) return;
    this.heldCounts[key.heldBy]--;
    this.heldWaiting -= key.waiting;
    key.heldBy = undefined;
    for (let line = key.firstLine; line; line = line.sibling) line.wake();
  }

  wakeAll(): void {
    this.wake(this.unkeyed);
    if (this.heldWaiting > 0) for (const key of this.byName.values()) this.wake(key);
  }

  /** Forgets all that is ready, together with every lane. Keys that have unsettled messages stay. */
  clear(): void {
    this.wake(this.unkeyed);
    for (const key of this.byName.values()) {
      key.firstLine = undefined;
      key.parked = 0;
      this.countWaiting(key, -key.waiting);
    }
    this.parkedCount = 0;
    this.pool.clear();
  }

  close(): void {
    this.byName.clear();
    this.pool.clear();
    this.charge(-this.memoryBytes);
  }

  private forgetIfIdle(key: FairKey): void {
    if (key.waiting + key.parked + key.active === 0 && this.byName.delete(key.name))
      this.charge(-KEY_BYTES - key.name.length);
  }

  private charge(bytes: number): void {
    this.memoryBytes += bytes;
    this.owner.context.memory.features += bytes;
  }
}
