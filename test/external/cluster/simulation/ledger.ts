import assert from 'node:assert/strict';
import type { FieldTable } from '../../../../src/codec/field-table.js';

/** A queue with its dead-letter queue. Until a consumer acks it, a message is in at least one of the two. */
export interface Family {
  readonly name: string;
  readonly arguments: FieldTable;
  readonly deadQueue?: string;
  readonly keyed?: boolean;
  /** Its messages have fair keys, and its consumers ask for these limits. */
  readonly limits?: FieldTable;
  readonly fanOut?: boolean;
  /** The queue is a consumer group. Publishes go to its stream, which has these arguments. */
  readonly stream?: FieldTable;
  /** An operator sends it back to the start of its stream now and then. */
  readonly seeks?: boolean;
  /** Retention may pass it, and it then owes all but as many messages as it says that it has missed. */
  readonly mayMiss?: boolean;
  readonly autoDelete?: boolean;
  /** It goes with its node, and its messages go when it moves. */
  readonly transient?: boolean;
}

const deadLettering = (name: string, more: FieldTable): Family => ({
  name,
  deadQueue: `${name}.dead`,
  arguments: { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': `${name}.dead`, ...more },
});

export const streamOf = ({ name }: Family) => `${name}.stream`;

const following = (name: string, stream: FieldTable, more: FieldTable = {}): Family => ({
  name,
  stream: { 'x-queue-type': 'stream', ...stream },
  arguments: { 'x-follow': `${name}.stream`, ...more },
});

export const FAMILIES: readonly Family[] = [
  { name: 'plain', arguments: {}, fanOut: true },
  { name: 'keyed', arguments: {}, keyed: true },
  { name: 'single', arguments: { 'x-single-active-consumer': true }, keyed: true },
  { name: 'local', arguments: { 'x-queue-storage': 'local' }, keyed: true },
  { name: 'fair', arguments: {}, keyed: true, limits: { 'x-key-rate-limit': 5, 'x-key-rate-window': 100 } },
  {
    name: 'throttled',
    arguments: { 'x-retry-delays': [5], 'x-rate-limit': 10, 'x-rate-window': 100 },
    deadQueue: 'throttled.dlq',
    limits: { 'x-max-active': 5, 'x-key-max-active': 2, 'x-concurrency': 3, 'x-paced': true },
  },
  { name: 'delayed', arguments: {} },
  { name: 'retry', arguments: { 'x-retry-delays': [5, 800] }, deadQueue: 'retry.dlq' },
  { ...deadLettering('quorum', { 'x-queue-type': 'quorum', 'x-delivery-limit': 2 }), fanOut: true },
  deadLettering('expiring', { 'x-message-ttl': 500 }),
  { ...following('group', {}), keyed: true },
  { ...following('replayed', {}), seeks: true },
  {
    ...following(
      'retained',
      { 'x-max-length-bytes': 1000, 'x-stream-max-segment-size-bytes': 300 },
      { 'x-max-length': 1, 'x-overflow': 'reject-publish' },
    ),
    mayMiss: true,
  },
];

/** One publish in one family, as its clients know it. */
export interface Copy {
  readonly family: Family;
  readonly serial: number;
  readonly body: Buffer;
  readonly key: string | undefined;
  /** The channel that carried it. */
  readonly publisher: object;
  /** The last serial that was given out before its confirm came. */
  confirmedAfter?: number;
  /** A later message of its key that was delivered before it was acked. */
  overtakenBy?: number;
  wasDelivered?: boolean;
}

export const isReplicated = ({ name, transient }: Family) => name !== 'local' && !transient;

/** Two publishes have an order if one channel carried both, or if the second waited for a confirm. */
const precedes = (first: Copy, second: Copy) =>
  first.family === second.family &&
  first.key === second.key &&
  first.serial < second.serial &&
  (first.publisher === second.publisher || (first.confirmedAfter ?? Infinity) < second.serial);

const nameOf = ({ family, serial }: Copy) => `${family.name}#${serial}`;

/** The model of the clients: what they were promised, whatever the cluster does to keep it. */
export class Ledger {
  lastSerial = 0;
  /** The queues that go with their consumer, while they have one, and the lease of its node. */
  readonly inUse = new Map<Family, number>();
  readonly transactions: Array<{ readonly published: readonly Copy[]; readonly acked: Copy | undefined }> =
    [];
  /** How many messages each consumer group has said that it missed. */
  readonly missed = new Map<Family, number>();
  readonly endedLeases = new Set<number>();
  private readonly copies = new Map<string, Copy>();
  private readonly unacked = new Set<Copy>();
  /** The first serial that no standby can have, while there is none. */
  private unreplicatedFrom = Infinity;

  constructor(readonly families: readonly Family[]) {}

  /** The confirmed messages that no consumer has acked. */
  get owed() {
    const isOwed = (copy: Copy) =>
      copy.confirmedAfter !== undefined && !copy.family.transient && this.mustExist(copy.family);
    const owed = this.outstanding.filter(isOwed);
    const isExcused = ({ family }: Copy) =>
      family.mayMiss &&
      owed.filter((copy) => copy.family === family).length <= (this.missed.get(family) ?? 0);
    return owed.filter((copy) => !isExcused(copy)).map(nameOf);
  }

  /** The messages that have not come, although another of their transaction has. */
  get missingParts() {
    const parts = new Set(this.committed.flatMap(({ published }) => published));
    return this.outstanding.filter((copy) => parts.has(copy)).map(nameOf);
  }

  /** The messages that neither a consumer nor a transaction has acked. */
  private get outstanding() {
    const ackedInTransactions = new Set(this.committed.map(({ acked }) => acked));
    return [...this.unacked].filter((copy) => !ackedInTransactions.has(copy));
  }

  /** A delivery shows that a transaction took effect, whatever its client was told. */
  private get committed() {
    return this.transactions.filter(({ published }) => published.some(({ wasDelivered }) => wasDelivered));
  }

  mustExist(family: Family) {
    return this.families.includes(family) || this.inUse.has(family);
  }

  published(copy: Copy) {
    this.copies.set(nameOf(copy), copy);
    this.unacked.add(copy);
  }

  setReplicating(isReplicating: boolean) {
    this.unreplicatedFrom = isReplicating ? Infinity : Math.min(this.unreplicatedFrom, this.lastSerial + 1);
  }

  confirmed(copy: Copy) {
    const needsStandby = isReplicated(copy.family) && this.mustExist(copy.family);
    assert.ok(
      !needsStandby || copy.serial < this.unreplicatedFrom,
      `${nameOf(copy)} is confirmed without a standby`,
    );
    copy.confirmedAfter = this.lastSerial;
    this.checkOrder(copy);
  }

  delivered(family: Family, serial: number, body: Buffer) {
    const copy = this.copies.get(`${family.name}#${serial}`);
    assert.ok(copy, `${family.name}#${serial} is delivered, and was never published`);
    assert.ok(body.equals(copy.body), `${nameOf(copy)} has another body`);
    copy.wasDelivered = true;
    for (const earlier of copy.key ? this.unacked : []) {
      if (!precedes(earlier, copy)) continue;
      earlier.overtakenBy = serial;
      this.checkOrder(earlier);
    }
    return copy;
  }

  /** A message may come again, but not to a client that has since got a later one of its key. */
  checkRewind(copy: Copy, latest: Copy | undefined) {
    if (!latest || copy.confirmedAfter === undefined) return;
    assert.ok(!precedes(copy, latest), `${nameOf(copy)} comes again after #${latest.serial} of its key`);
  }

  acked(copy: Copy) {
    this.unacked.delete(copy);
  }

  leaseEnded(epoch: number) {
    this.endedLeases.add(epoch);
    for (const [family, holder] of this.inUse) if (holder === epoch) this.inUse.delete(family);
  }

  queueOrphaned(name: string) {
    for (const family of this.inUse.keys()) if (family.name === name) this.inUse.delete(family);
  }

  queueDeleted(name: string) {
    const needed = [...this.families, ...this.inUse.keys()];
    const isNeeded = needed.some((family) => family.name === name || family.deadQueue === name);
    assert.ok(!isNeeded, `the queue ${name} is deleted while it is in use`);
  }

  /** A message without a confirm may be missing, so only a confirm shows that it was passed. */
  private checkOrder(copy: Copy) {
    assert.ok(
      copy.confirmedAfter === undefined || copy.overtakenBy === undefined,
      `${nameOf(copy)} is overtaken within its key by #${copy.overtakenBy}`,
    );
  }
}
