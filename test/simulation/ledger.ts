import assert from 'node:assert/strict';
import type { FieldTable } from '../../src/codec/field-table.js';
import { FAIR_QUEUE, LimitLedger, LIMITS, THROTTLED_QUEUE } from './limits.js';

export const DEDUP_WINDOW_MS = 3000;

/** A queue with its dead-letter queue. Until a client ends it, a message is in exactly one of the two. */
export interface Family {
  readonly name: string;
  readonly arguments: FieldTable;
  readonly deadQueue?: string;
  /** First deliveries come in the order of publishing, within each priority and fair key. */
  readonly fifo?: boolean;
  readonly fanOut?: boolean;
  /** Most of its messages have a fair key. */
  readonly fair?: boolean;
}

const deadLettering = (name: string, more: FieldTable): Family => ({
  name,
  deadQueue: `${name}.dead`,
  arguments: { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': `${name}.dead`, ...more },
});

export const FAMILIES: readonly Family[] = [
  { name: 'plain', arguments: {}, fifo: true, fanOut: true },
  { name: 'mixed', arguments: {}, fifo: true },
  { name: 'priority', arguments: { 'x-max-priority': 2 }, fifo: true, fanOut: true },
  { name: 'dedup', arguments: { 'x-dedup-window': DEDUP_WINDOW_MS } },
  { name: 'delayed', arguments: {} },
  { name: 'retry', arguments: { 'x-retry-delays': [5, 300] }, deadQueue: 'retry.dlq' },
  { name: 'keyed', arguments: { 'x-retry-delays': [5, 50, 5] }, deadQueue: 'keyed.dlq' },
  deadLettering('rejecting', {}),
  {
    ...deadLettering('quorum', { 'x-queue-type': 'quorum', 'x-delivery-limit': 2 }),
    fifo: true,
    fanOut: true,
  },
  { ...deadLettering('expiring', { 'x-message-ttl': 150 }), fifo: true },
  { ...deadLettering('limited', { 'x-max-length': 5 }), fifo: true },
  { name: FAIR_QUEUE, arguments: {}, fifo: true, fair: true },
  {
    ...deadLettering('mixed-fair', { 'x-message-ttl': 400, 'x-max-length': 12, 'x-max-priority': 2 }),
    fifo: true,
    fair: true,
  },
  {
    name: THROTTLED_QUEUE,
    arguments: { ...LIMITS, 'x-retry-delays': [5, 50] },
    deadQueue: `${THROTTLED_QUEUE}.dlq`,
    fair: true,
  },
];

/** One publish in one family, as its clients know it. */
export interface Copy {
  readonly family: Family;
  readonly serial: number;
  readonly body: Buffer;
  readonly persistent: boolean;
  readonly priority: number;
  readonly key: string | undefined;
  readonly fairKey: string | undefined;
  readonly publishedAtMs: number;
  dueAtMs: number;
  /** It was confirmed, or found after a restart. */
  confirmed: boolean;
  /** `asked`: an ack, a purge or a deletion may have ended it. `done`: that is on disk. */
  ending: 'no' | 'asked' | 'done';
  /** The refusals that are on disk. */
  failures: number;
  /** A delivery is on disk, so the next must be marked as a redelivery. */
  delivered: boolean;
}

/** The model of the clients: what they were promised, whatever the broker does to keep it. */
export class Ledger {
  readonly copies = new Map<string, Copy>();
  /** Fan-outs and transactions that are not confirmed. */
  readonly groups = new Set<{ published: Copy[]; acked: Copy[] }>();
  /** Publishes with a deduplication id that may be sent again. */
  resendable: Copy[] = [];
  readonly limits = new LimitLedger();
  lastSerial = 0;

  add(copy: Copy) {
    this.copies.set(`${copy.family.name}#${copy.serial}`, copy);
  }

  of(family: Family) {
    return [...this.copies.values()].filter((copy) => copy.family === family);
  }

  delivered(family: Family, serial: number) {
    const copy = this.copies.get(`${family.name}#${serial}`);
    assert.ok(copy && copy.ending !== 'done', `${family.name}#${serial} is delivered, and should not exist`);
    return copy;
  }

  /** Holds what a restart found, as `family#serial`, against the promises, and takes it as the new truth. */
  audit(found: readonly string[], halfDeleted: readonly Family[]) {
    const present = new Set(found);
    const isPresent = ({ family, serial }: Copy) => present.has(`${family.name}#${serial}`);
    assert.equal(
      present.size,
      found.length,
      `${found.find((name, at) => found.indexOf(name) < at)} is there twice`,
    );
    for (const name of present) {
      const copy = this.copies.get(name);
      assert.ok(copy, `${name} is there, and was never published or was gone before`);
      assert.ok(copy.ending !== 'done', `${name} has come back`);
    }
    for (const { published, acked } of this.groups) {
      const outcomes = published.filter(({ ending }) => ending === 'no').map(isPresent);
      if (acked.some(isPresent) && !halfDeleted.length) outcomes.push(false);
      assert.ok(new Set(outcomes).size < 2, `a part of the group of #${published[0]?.serial} is there`);
    }
    this.groups.clear();
    this.limits.restarted();
    this.resendable = this.resendable.filter((copy) => copy.confirmed || copy.ending === 'no');
    for (const [name, copy] of this.copies) {
      const owed = copy.confirmed && copy.persistent && copy.ending === 'no';
      assert.ok(present.has(name) || !owed, `${name} was confirmed, and is lost`);
      if (present.has(name)) Object.assign(copy, { confirmed: true, ending: 'no' });
      else if (copy.confirmed || copy.ending !== 'no') copy.ending = 'done';
      else this.copies.delete(name);
    }
  }
}
