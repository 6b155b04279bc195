import assert from 'node:assert/strict';
import type { FieldTable } from '../../src/codec/field-table.js';
import type { Broker } from '../../src/modules/broker/broker.js';
import { BrokerError } from '../../src/modules/broker/broker-error.js';
import { Message } from '../../src/modules/broker/message/message.js';
import { holdsMessages, SERIES } from '../../src/modules/broker/queues/queue-storage.js';
import type { Connection } from '../../src/modules/broker/sessions/connection.js';
import { ACK, type Session } from '../../src/modules/broker/sessions/session.js';
import { declareQueue, deleteQueue } from '../../src/modules/broker/topology/queue-operations.js';
import { seekQueue } from '../../src/modules/broker/topology/seek-queue.js';
import type { Scene } from './clients.js';
import type { History } from './history.js';

const STREAM = 'feed';
const FLAGS = { durable: true, exclusive: false, autoDelete: false };
const RETRIES = { 'x-retry-delays': Array.from({ length: 100 }, () => 20) };

/** One consumer group, as its clients know it. Messages are named by their serials. */
class Group {
  /** It owes every selected message from this offset on. Until a declaration is answered, it owes none. */
  startOffset = Infinity;
  /** What it had missed when that was set. */
  missedBefore = 0;
  readonly acked = new Set<number>();
  /** Their acks are on disk, so they must not come again. */
  readonly done = new Set<number>();
  /** A seek found these unsettled, so they may exist twice. */
  readonly spared = new Set<number>();
  /** It rises at both ends of a seek, and is odd during one. */
  seekCount = 0;

  constructor(
    readonly name: string,
    readonly args: FieldTable,
    readonly selects: (serial: number) => boolean = () => true,
  ) {}
}

/** What the clients of a stream's groups were promised, over all lives of the broker. */
export class GroupLedger {
  readonly groups = [
    new Group('feed.all', { 'x-follow-from': 'first', ...RETRIES }),
    new Group(
      'feed.odd',
      { 'x-follow-filter': 'odd', 'x-queue-type': 'quorum', 'x-delivery-limit': -1 },
      (serial) => serial % 2 === 1,
    ),
    // Its small window lets it fall behind.
    new Group('feed.slow', { 'x-max-length': 3, 'x-overflow': 'reject-publish' }),
  ];
  /** The serial at each offset. A crash gives the offsets that were not synced to other messages. */
  readonly serials = new Map<number, number>();
  lastSerial = 0;

  constructor(
    readonly retentionBytes: number | undefined,
    readonly tally: { seeks: number; missed: number },
  ) {}

  static owns(queue: string) {
    return queue.startsWith(STREAM);
  }
}

interface Held {
  readonly tag: number;
  readonly group: Group;
  readonly serial: number;
}

/** What the clients of those groups do to one run of the broker. */
export class GroupClients {
  private readonly connection: Connection;
  private readonly session: Session;
  private readonly ready = new Set<Group>();
  private readonly consumed = new Set<Group>();
  private readonly held: Held[] = [];
  /** The acks of this run, which are on disk once a later publish is confirmed. */
  private unsynced: Array<() => void> = [];
  private readonly ackedInRun = new Map<Group, Set<number>>();

  constructor(
    private readonly broker: Broker,
    private readonly scene: Scene,
    private readonly ledger: GroupLedger,
    private readonly history: History,
  ) {
    const facts = { name: 'groups', protocol: 'none' };
    this.connection = broker.connect(broker.trustedActor('/'), { unlisted: true, facts, evict() {} });
    this.session = this.connection.openSession({ writable: true, failed: (error) => scene.fail(error) });
    for (const group of ledger.groups) {
      group.seekCount += group.seekCount % 2;
      this.ackedInRun.set(group, new Set());
    }
  }

  /** Declares what is missing, and holds what a restart found against the promises. */
  async start() {
    const { retentionBytes, groups } = this.ledger;
    const args = {
      'x-queue-type': 'stream',
      'x-stream-max-segment-size-bytes': 500,
      ...(retentionBytes && { 'x-max-length-bytes': retentionBytes }),
    };
    await this.answered(async () => {
      await declareQueue(this.connection, { name: STREAM, ...FLAGS, arguments: args });
      for (const group of groups) {
        const request = { name: group.name, ...FLAGS, arguments: { 'x-follow': STREAM, ...group.args } };
        await declareQueue(this.connection, request);
        if (!this.scene.alive()) return;
        // Nothing is published until every group is there.
        if (this.ledger.lastSerial === 0) group.startOffset = 0;
        await this.check(group);
      }
      for (const group of groups) this.ready.add(group);
    });
  }

  async act() {
    const { random } = this.scene;
    const group = random.pick(this.ledger.groups);
    if (!this.ready.has(group)) return;
    const actions: Array<[number, () => unknown]> = [
      [30, () => this.publish()],
      // A burst lets retention pass the slow group.
      [1.5, () => Promise.all(Array.from({ length: random.pick([20, 80]) }, () => this.publish()))],
      [70, () => this.settle(random.below(this.held.length), random.chance(0.85))],
      [8, () => this.consume(group, 1 + random.below(12))],
      [2, () => this.consumed.delete(group) && this.session.cancel(group.name)],
      [3, () => this.check(group)],
      [1.5, () => this.seek(group)],
    ];
    let draw = random.fraction() * actions.reduce((sum, [weight]) => sum + weight, 0);
    await actions.find(([weight]) => (draw -= weight) < 0)![1]();
  }

  /** Every group must reach the end of the stream. Then all is deleted, so that the disk can be found empty. */
  async drain() {
    const { groups, tally } = this.ledger;
    for (let quietRounds = 0; quietRounds < 5; quietRounds++) {
      for (const group of groups) await this.consume(group, 0);
      await this.scene.clock.sleep(300);
      // A queue moves nothing while the disk is behind, and the jobs that still run can keep it so for seconds.
      if (this.held.length > 0 || this.broker.context.flow.congested) quietRounds = 0;
      while (this.held.length > 0) this.settle(0, true);
    }
    for (const group of groups) {
      const { lag, missed } = await this.check(group);
      assert.deepEqual([lag, this.storedIn(group)], [0, []], `${group.name} is stuck`);
      tally.missed += missed;
    }
    for (const name of [...groups.map((group) => group.name), STREAM])
      await deleteQueue(this.connection, name);
  }

  private async publish() {
    if (!this.broker.context.flow.checkOpen()) return;
    const { random } = this.scene;
    const serial = ++this.ledger.lastSerial;
    const headers = { odd: serial % 2 === 1, 'x-order-key': random.pick(['a', 'b', undefined]) };
    const properties = { messageId: String(serial), deliveryMode: random.pick([1, 2]), headers };
    const address = { exchange: '', routingKey: STREAM };
    const earlier = this.unsynced.splice(0);
    const accepted = this.session.publish(Message.of(address, properties, Buffer.from(`${serial}`)), address);
    for (const row of this.rowsOf(STREAM))
      if (row.series === SERIES.streamMessages) this.ledger.serials.set(row.id - 1, row.serial);
    if ((await accepted) && this.scene.alive()) for (const note of earlier) note();
  }

  private async consume(group: Group, prefetch: number) {
    if (this.consumed.has(group)) return;
    this.consumed.add(group);
    const request = {
      queue: group.name,
      tag: group.name,
      noAck: false,
      exclusive: false,
      prefetch,
      arguments: {},
    };
    const subscription = await this.session.consume(request);
    if (!this.consumed.has(group)) return;
    subscription.start({ deliver: (tag, message) => this.receive(group, tag, message), cancelled() {} });
  }

  private receive(group: Group, tag: number, message: Message) {
    if (!this.scene.alive()) return;
    const [serial, offset] = [Number(message.messageId()), Number(message.header('x-stream-offset'))];
    const name = `${group.name}#${serial}`;
    if (group.seekCount % 2 === 1) group.spared.add(serial);
    const wasAcked = group.done.has(serial) || this.ackedInRun.get(group)!.has(serial);
    if (!group.selects(serial)) this.scene.fail(new Error(`${name} is not selected`));
    if (this.ledger.serials.get(offset) !== serial) this.scene.fail(new Error(`${name} is not at ${offset}`));
    if (wasAcked && !group.spared.has(serial)) this.scene.fail(new Error(`${name} is taken twice`));
    this.held.push({ tag, group, serial });
  }

  private settle(index: number, isAck: boolean) {
    const [held] = this.held.splice(index, 1);
    if (!held) return;
    const { tag, group, serial } = held;
    if (isAck) {
      const { seekCount } = group;
      group.acked.add(serial);
      this.ackedInRun.get(group)!.add(serial);
      this.unsynced.push(() => group.seekCount === seekCount && group.done.add(serial));
    }
    this.session.settle(tag, isAck ? ACK : { outcome: 'requeue', by: 'nack' });
  }

  /** A seek that is not answered may have happened or not, so the group then owes only what it would either way. */
  private async seek(group: Group) {
    const { random, clock } = this.scene;
    if (group.seekCount % 2 === 1) return;
    const { size } = this.ledger.serials;
    const time = new Date(clock.wallMs() - random.below(3000));
    const from = random.pick(['first', 'next', time, Math.max(size - random.below(40), 0)]);
    const ackedBefore = [...group.acked];
    group.seekCount++;
    group.startOffset = Infinity;
    group.done.clear();
    this.ackedInRun.get(group)!.clear();
    for (const held of this.held) if (held.group === group) group.spared.add(held.serial);
    await this.answered(async () => {
      const { missed } = await this.statusOf(group);
      const { offset } = await seekQueue(this.connection, group.name, from);
      if (!this.scene.alive()) return;
      if (typeof from === 'number' && !this.ledger.retentionBytes) assert.ok(offset <= from);
      [group.startOffset, group.missedBefore] = [offset, missed];
      for (const serial of ackedBefore) if (!group.spared.has(serial)) group.acked.delete(serial);
      this.ledger.tally.seeks++;
    });
    if (this.scene.alive()) group.seekCount++;
  }

  /** Each selected message before the position is in the queue once, or acked, or counted as missed. */
  private async check(group: Group) {
    const { seekCount } = group;
    const status = await this.statusOf(group);
    if (!this.scene.alive() || this.scene.stopping() || group.seekCount !== seekCount) return status;
    const stored = this.storedIn(group);
    const twice = stored.find((serial, at) => stored.indexOf(serial) < at && !group.spared.has(serial));
    assert.equal(twice, undefined, `${group.name}#${twice} is copied twice`);
    const absent: number[] = [];
    for (let offset = group.startOffset; offset < status.offset!; offset++) {
      const serial = this.ledger.serials.get(offset)!;
      if (group.selects(serial) && !group.acked.has(serial) && !stored.includes(serial)) absent.push(serial);
    }
    const missed = status.missed - group.missedBefore;
    assert.ok(absent.length <= missed, `${group.name} has skipped ${absent.join()}, and admits to ${missed}`);
    assert.ok(this.ledger.retentionBytes || status.missed === 0, `${group.name} misses without retention`);
    assert.ok(!status.problems.includes('stream_replaced'), `${group.name} is ahead of its stream`);
    return status;
  }

  private async statusOf({ name }: Group) {
    return (await this.connection.vhost.queue(name).handle.status()).following!;
  }

  private storedIn({ name }: Group) {
    return this.rowsOf(name).flatMap(({ series, serial }) => (holdsMessages(series) ? serial : []));
  }

  private rowsOf(queue: string) {
    const { id } = this.connection.vhost.queue(queue).definition;
    return [...this.history.current.values()].filter(({ queueId }) => queueId === id);
  }

  /** A refusal is a valid answer only if the disk is in trouble, or the broker stops. */
  private async answered(action: () => Promise<void>) {
    try {
      await action();
    } catch (error) {
      if (!(error instanceof BrokerError && (this.scene.troubled() || this.scene.stopping()))) throw error;
    }
  }
}
