import assert from 'node:assert/strict';
import type { DeferralScope } from '../../src/modules/broker/queues/features/deferral.js';

/** A queue with fair keys and nothing else, in which every turn can be checked. */
export const FAIR_QUEUE = 'fair';
export const THROTTLED_QUEUE = 'throttled';
/** The window for a key is longer than most restarts take. */
export const LIMITS = {
  'x-rate-limit': 12,
  'x-rate-window': 150,
  'x-max-active': 7,
  'x-key-rate-limit': 15,
  'x-key-rate-window': 1500,
  'x-key-max-active': 3,
};

/** What these checks need of a copy in the ledger. */
interface Copy {
  readonly serial: number;
  readonly fairKey: string | undefined;
  readonly ending: 'no' | 'asked' | 'done';
}

/** Something that binds this run of the broker, and later ones too once it is known to be on disk. */
interface Fact {
  readonly copy: Copy;
  readonly atMs: number;
  isStored: boolean;
}

/** What the limits of the throttled queue have promised, over all runs of the broker. */
export class LimitLedger {
  private deliveries: Fact[] = [];
  /** The time of each is its end. */
  private holds: Array<Fact & { scope: DeferralScope }> = [];

  restarted() {
    this.deliveries = this.deliveries.filter(({ isStored }) => isStored);
    this.holds = this.holds.filter(({ isStored }) => isStored);
  }

  queueDeleted() {
    [this.deliveries, this.holds] = [[], []];
  }

  /** `active` are the copies that consumers hold beside this one. */
  delivered(copy: Copy, nowMs: number, active: readonly Copy[]) {
    const name = `${THROTTLED_QUEUE}#${copy.serial}`;
    const hasKey = (other: Copy) => other.fairKey === copy.fairKey;
    const within = (windowMs: number) => this.deliveries.filter(({ atMs }) => atMs + windowMs > nowMs);
    this.deliveries = within(LIMITS['x-key-rate-window']);
    this.holds = this.holds.filter(({ atMs }) => atMs > nowMs);
    const counts = {
      'x-rate-limit': within(LIMITS['x-rate-window']).length,
      'x-key-rate-limit': this.deliveries.filter((each) => hasKey(each.copy)).length,
      'x-max-active': active.length,
      'x-key-max-active': active.filter(hasKey).length,
    };
    for (const [limit, count] of Object.entries(counts))
      assert.ok(count < LIMITS[limit as keyof typeof counts], `${name} passes ${limit}`);
    for (const { copy: deferred, scope } of this.holds) {
      const binds = deferred.ending === 'no' && (scope === 'queue' || hasKey(deferred));
      assert.ok(!binds, `${name} is delivered while #${deferred.serial} holds its ${scope}`);
    }
    const fact = { copy, atMs: nowMs, isStored: false };
    this.deliveries.push(fact);
    return fact;
  }

  deferred(copy: Copy, scope: DeferralScope, untilMs: number) {
    const fact = { copy, scope, atMs: untilMs, isStored: false };
    this.holds.push(fact);
    return fact;
  }

  /** An operator may end its wait. */
  released(copy: Copy) {
    this.holds = this.holds.filter((each) => each.copy !== copy);
  }
}

/** Checks that, in one run of the broker, no key is served twice while another waits. */
export class Turns {
  /** For each key, the messages of other keys that have waited since it was last served. */
  private readonly passed = new Map<string | undefined, Copy[]>();

  delivered(copy: Copy, waiting: readonly Copy[]) {
    const isOfOtherKey = ({ fairKey }: Copy) => fairKey !== copy.fairKey;
    const starved = this.passed.get(copy.fairKey)?.find(({ ending }) => ending === 'no');
    assert.ok(!starved, `${FAIR_QUEUE}#${copy.serial} takes a second turn while #${starved?.serial} waits`);
    for (const [key, copies] of this.passed) this.passed.set(key, copies.filter(isOfOtherKey));
    this.passed.set(copy.fairKey, waiting.filter(isOfOtherKey));
  }
}
