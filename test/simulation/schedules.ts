import assert from 'node:assert/strict';
import type { Broker } from '../../src/modules/broker/broker.js';
import { BrokerError } from '../../src/modules/broker/broker-error.js';
import type { Message } from '../../src/modules/broker/message/message.js';
import type { StoredMessage } from '../../src/modules/broker/ports/message-store.js';
import { DELETE_SCHEDULE } from '../../src/modules/broker/queues/features/schedules/schedule-operations.js';
import type { Schedule } from '../../src/modules/broker/queues/features/schedules/schedule-records.js';
import { holdsMessages, SERIES } from '../../src/modules/broker/queues/queue-storage.js';
import type { Connection } from '../../src/modules/broker/sessions/connection.js';
import { declareSchedule } from '../../src/modules/broker/sessions/schedule-calls.js';
import { ACK, type Session } from '../../src/modules/broker/sessions/session.js';
import { callOperation } from '../../src/modules/broker/topology/call-operation.js';
import { declareQueue, deleteQueue } from '../../src/modules/broker/topology/queue-operations.js';
import type { Scene } from './clients.js';
import type { Random } from './random.js';

export const SCHEDULED_QUEUE = 'scheduled';
const MAX_SCHEDULES = 3;

/** One schedule, as its clients know it. An id is never used again after its deletion. */
interface Known {
  readonly rules: { id: string; everyMs: number; missed: string; overlap: string };
  /** The times of the ticks that have entered the queue. */
  readonly entered: Set<number>;
  firstAtMs?: number;
  state: 'asked' | 'declared' | 'deleting' | 'deleted';
}

const timeOf = (message: Message) => Number(message.header('x-scheduled-at'));

/** What clients were promised of schedules: each tick either enters once, or is counted as skipped. */
export class ScheduleLedger {
  readonly known = new Map<string, Known>();
  /** A purge takes ticks that nobody has seen, so only some seeds have one. */
  readonly purges: boolean;

  constructor(random: Random) {
    this.purges = random.chance(0.3);
  }

  /** Holds what a restart found in the queue, by series, against the promises. */
  audit(found: ReadonlyArray<[series: number, stored: StoredMessage]>) {
    const records = found.filter(([series]) => series === SERIES.schedules).map(([, stored]) => stored);
    const ticks = found.filter(([series]) => holdsMessages(series)).map(([, stored]) => stored);
    const purgeId = records.find(({ message }) => message.bodySize === 0)?.id ?? 0;
    const stored = new Map<string, Schedule>();
    for (const { id, message } of records.filter((record) => record.id !== purgeId)) {
      const schedule = JSON.parse(message.body().toString()) as Schedule;
      assert.ok(!stored.has(schedule.id), `the schedule ${schedule.id} is there twice`);
      stored.set(schedule.id, { ...schedule, tickId: id > purgeId ? schedule.tickId : null });
    }
    assert.equal(found.filter(([series]) => series === SERIES.scheduleTemplates).length, stored.size);
    for (const [id, known] of this.known) {
      const schedule = stored.get(id);
      assert.ok(
        known.state !== (schedule ? 'deleted' : 'declared'),
        `the schedule ${id} is lost, or has come back`,
      );
      known.state = schedule ? 'declared' : 'deleted';
      if (schedule)
        this.auditTicks(
          known,
          schedule,
          ticks.filter(({ message }) => message.header('x-schedule-id') === id),
        );
    }
  }

  private auditTicks(
    known: Known,
    { id, nextAtMs, lastAtMs, skipped, tickId }: Schedule,
    ticks: StoredMessage[],
  ) {
    const { rules, entered, firstAtMs } = known;
    const times = ticks.map(({ message }) => timeOf(message));
    assert.equal(new Set(times).size, times.length, `a tick of ${id} is there twice`);
    assert.ok(
      times.every((atMs) => atMs < nextAtMs),
      `a tick of ${id} would enter again`,
    );
    assert.ok(rules.overlap === 'allow' || times.length <= 1, `ticks of ${id} overlap`);
    assert.equal(
      tickId,
      ticks[times.indexOf(lastAtMs!)]?.id ?? null,
      `${id} is wrong about its unfinished tick`,
    );
    if (rules.missed === 'all' && rules.overlap === 'allow') assert.equal(skipped, 0);
    // A tick may have been delivered, and yet not have reached the disk.
    for (const atMs of entered) if (atMs >= nextAtMs) entered.delete(atMs);
    for (const atMs of times) entered.add(atMs);
    if (firstAtMs === undefined) return;
    const unexplained = (nextAtMs - firstAtMs) / rules.everyMs - skipped - entered.size;
    assert.ok(Number.isInteger(unexplained) && unexplained >= 0, `${id} has too many ticks, or has drifted`);
    assert.ok(unexplained === 0 || this.purges, `${id} has lost ${unexplained} ticks`);
  }
}

/** What the users of schedules do to one run of the broker. */
export class ScheduleClients {
  private readonly connection: Connection;
  private readonly session: Session;
  private readonly held: Array<{ tag: number; name: string }> = [];
  private readonly acked = new Set<string>();
  private isReady = false;

  constructor(
    broker: Broker,
    private readonly ledger: ScheduleLedger,
    private readonly scene: Scene,
  ) {
    const facts = { name: 'schedules', protocol: 'none' };
    this.connection = broker.connect(broker.trustedActor('/'), { unlisted: true, facts, evict() {} });
    this.session = this.connection.openSession({ writable: true, failed: (error) => scene.fail(error) });
  }

  start() {
    return this.tolerating(async () => {
      const flags = { durable: true, exclusive: false, autoDelete: false };
      await declareQueue(this.connection, {
        name: SCHEDULED_QUEUE,
        ...flags,
        arguments: { 'x-retry-delays': Array(100).fill(20) },
      });
      const request = { queue: SCHEDULED_QUEUE, tag: 't', noAck: false, exclusive: false, arguments: {} };
      const subscription = await this.session.consume({
        ...request,
        prefetch: this.scene.random.pick([1, 5]),
      });
      subscription.start({ deliver: (tag, message) => this.receive(tag, message), cancelled() {} });
      this.isReady = true;
    });
  }

  async act() {
    const { random } = this.scene;
    if (!this.isReady) return;
    if (random.chance(0.5)) this.settle(random.chance(0.85));
    const live = [...this.ledger.known.values()].filter(({ state }) => state === 'declared');
    if (random.chance(0.05) && live.length < MAX_SCHEDULES) await this.create();
    else if (random.chance(0.03) && live.length > 0) await this.declare(random.pick(live));
    else if (random.chance(0.002) && live.length > 0) await this.delete(random.pick(live));
    else if (random.chance(0.02) && this.ledger.purges) await this.tolerating(() => this.handle.purge());
  }

  /** Deleting the schedules and their ticks has to leave nothing in the store. */
  async finish(storedCount: () => number) {
    this.session.close('closed');
    for (const known of this.ledger.known.values()) await this.delete(known);
    await this.handle.purge();
    assert.equal(storedCount(), 0, 'deleted schedules leave records behind');
    await deleteQueue(this.connection, SCHEDULED_QUEUE);
  }

  private get handle() {
    return this.connection.vhost.queue(SCHEDULED_QUEUE).handle;
  }

  private async create() {
    const { random } = this.scene;
    const id = `s${this.ledger.known.size}`;
    const missed = random.pick(['latest', 'none', 'all']);
    const rules = {
      id,
      everyMs: random.pick([30, 200, 900]),
      missed,
      overlap: random.pick(['skip', 'allow']),
    };
    const known: Known = { rules, entered: new Set(), state: 'asked' };
    this.ledger.known.set(id, known);
    await this.declare(known);
  }

  /** Another body replaces the stored schedule, and must not move its ticks. */
  private declare(known: Known) {
    return this.tolerating(async () => {
      const body = this.scene.random.pick(['a', 'b']);
      const { created, schedule } = await declareSchedule(
        this.connection,
        SCHEDULED_QUEUE,
        known.rules,
        {},
        body,
      );
      if (!this.scene.alive() || !created) return;
      assert.equal(known.state, 'asked', `the schedule ${schedule.id} was created twice`);
      [known.state, known.firstAtMs] = ['declared', schedule.nextAtMs];
    });
  }

  private delete(known: Known) {
    return this.tolerating(async () => {
      known.state = 'deleting';
      await callOperation(this.connection, SCHEDULED_QUEUE, DELETE_SCHEDULE, { id: known.rules.id });
      if (this.scene.alive()) known.state = 'deleted';
    });
  }

  private settle(succeeds: boolean) {
    const tick = this.held.shift();
    if (!tick) return;
    if (succeeds) this.acked.add(tick.name);
    this.session.settle(tick.tag, succeeds ? ACK : { outcome: 'requeue', by: 'nack' });
  }

  private receive(tag: number, message: Message) {
    if (!this.scene.alive()) return;
    const [name, id] = [message.messageId()!, message.header('x-schedule-id') as string];
    const { rules, entered } = this.ledger.known.get(id)!;
    const rivals = this.held.filter((each) =>
      rules.overlap === 'skip' ? each.name.startsWith(`${id}:`) : each.name === name,
    );
    if (rivals.length > 0 || this.acked.has(name) || timeOf(message) > this.scene.clock.wallMs())
      this.scene.fail(new Error(`the tick ${name} overlaps another, comes again or is early`));
    entered.add(timeOf(message));
    this.held.push({ tag, name });
  }

  /** A refusal is a valid answer, if the disk is in trouble or the broker is stopping. */
  private async tolerating(action: () => Promise<unknown>) {
    try {
      await action();
    } catch (error) {
      if (!(error instanceof BrokerError && (this.scene.troubled() || this.scene.stopping()))) throw error;
    }
  }
}
