import assert from 'node:assert/strict';
import type { Broker } from '../../src/modules/broker/broker.js';
import { BrokerError } from '../../src/modules/broker/broker-error.js';
import { Message } from '../../src/modules/broker/message/message.js';
import type { Connection } from '../../src/modules/broker/sessions/connection.js';
import type { Subscription } from '../../src/modules/broker/sessions/consumer.js';
import { ACK, type Session } from '../../src/modules/broker/sessions/session.js';
import { bind } from '../../src/modules/broker/topology/binding-operations.js';
import { declareQueue, deleteQueue } from '../../src/modules/broker/topology/queue-operations.js';
import { type Copy, DEDUP_WINDOW_MS, type Family, type Ledger } from './ledger.js';
import { FAIR_QUEUE, THROTTLED_QUEUE, Turns } from './limits.js';
import type { Random } from './random.js';
import type { SimulatedClock } from './simulated-clock.js';

export interface Scene {
  readonly random: Random;
  readonly clock: SimulatedClock;
  readonly ledger: Ledger;
  readonly families: readonly Family[];
  /** The serials that the store holds for a queue now. */
  storedIn(queue: string): number[];
  alive(): boolean;
  /** Whether the disk has given the broker a reason to refuse. */
  troubled(): boolean;
  /** Whether the broker was told to stop, which interrupts what is under way. */
  stopping(): boolean;
  fail(error: unknown): void;
}

interface Held {
  readonly tag: number;
  readonly queue: string;
  readonly copy: Copy;
}

/** What clients do to one run of the broker. Each action is entered in the ledger. */
export class Clients {
  held: Held[] = [];
  /** Actions that wait for their answer. */
  waiting = 0;
  private readonly connection: Connection;
  private readonly session: Session;
  private readonly consumers = new Map<string, Subscription | undefined>();
  private readonly ready = new Set<Family>();
  /** Families under a purge, a redrive or a change of topology. */
  private readonly busy = new Map<Family, string>();
  private readonly seen = new Set<Copy>();
  private readonly lastSerials = new Map<string, number>();
  private readonly turns = new Turns();
  /** What is known once a later publish is confirmed, since the journal keeps its order. */
  private unsynced: Array<() => void> = [];

  constructor(
    private readonly broker: Broker,
    private readonly scene: Scene,
  ) {
    const facts = { name: 'simulation', protocol: 'none' };
    this.connection = broker.connect(broker.trustedActor('/'), { unlisted: true, facts, evict() {} });
    this.session = this.connection.openSession({ writable: true, failed: (error) => scene.fail(error) });
  }

  async declare(family: Family) {
    if (this.ready.has(family) || this.busy.has(family)) return;
    const flags = { durable: true, exclusive: false, autoDelete: false };
    await this.occupy(family, 'declare', async () => {
      // The broker declares a `.dlq` itself.
      if (family.deadQueue?.endsWith('.dead'))
        await declareQueue(this.connection, { name: family.deadQueue, ...flags });
      await declareQueue(this.connection, { name: family.name, ...flags, arguments: family.arguments });
      const link = { source: 'amq.fanout', destination: family.name, routingKey: '' };
      if (family.fanOut) await bind(this.connection, { ...link, destinationKind: 'queue' });
      this.ready.add(family);
    });
  }

  async delete(family: Family) {
    if (this.busy.has(family) || !this.ready.delete(family)) return;
    const { ledger } = this.scene;
    for (const copy of ledger.of(family)) this.mayEnd(copy);
    ledger.resendable = ledger.resendable.filter((copy) => copy.family !== family);
    this.cancel(family.name);
    if (family.name === THROTTLED_QUEUE) ledger.limits.queueDeleted();
    await this.occupy(family, 'delete', async () => {
      const forget = () => (this.held = this.held.filter(({ queue }) => queue !== family.name));
      forget();
      await deleteQueue(this.connection, family.name).finally(forget);
      if (!family.deadQueue && this.scene.alive()) for (const copy of ledger.of(family)) copy.ending = 'done';
    });
  }

  async purge(family: Family) {
    if (this.busy.has(family) || !this.ready.has(family)) return;
    for (const copy of this.scene.ledger.of(family))
      if (!this.held.some((each) => each.copy === copy)) this.mayEnd(copy);
    await this.occupy(family, 'purge', () => this.handle(family.name)!.purge());
  }

  /** No consumer takes dead letters meanwhile, since one that is acked during its redrive exists twice. */
  async redrive(family: Family) {
    const { deadQueue = '', name } = family;
    const handle = this.handle(deadQueue);
    if (!handle || !['retry', 'rejecting'].includes(name) || this.busy.has(family) || !this.ready.has(family))
      return;
    this.cancel(deadQueue);
    if (this.held.some(({ queue }) => queue === deadQueue)) return;
    await this.occupy(family, 'redrive', () => handle.act('redrive', {}, 1 + this.scene.random.below(5)));
  }

  /** As an operator does to one message, by its id. */
  async operate(family: Family, action: 'delete' | 'cancel' | 'release') {
    const { ledger, random } = this.scene;
    if (this.busy.has(family) || !this.ready.has(family)) return;
    const copy = random.pick(ledger.of(family).filter(({ ending }) => ending === 'no')) as Copy | undefined;
    if (!copy) return;
    if (action === 'release') copy.dueAtMs = 0;
    else this.mayEnd(copy);
    ledger.limits.released(copy);
    await this.occupy(family, action, async () => {
      const { done } = await this.handle(family.name)!.act(action, { messageId: String(copy.serial) }, 1);
      if (done > 0 && action !== 'release' && this.scene.alive()) copy.ending = 'done';
    });
  }

  /** As if the consumers had died and come back, which makes suspects of what they held. */
  abandon() {
    for (const { copy } of this.held.splice(0)) if (this.busy.get(copy.family) === 'purge') this.mayEnd(copy);
    this.session.recover('lost');
  }

  async publish(family: Family) {
    if (!this.ready.has(family) || !this.broker.context.flow.checkOpen()) return;
    const { ledger, families, random } = this.scene;
    const all = families.filter(({ fanOut }) => fanOut);
    const fansOut = family.fanOut && all.every((each) => this.ready.has(each)) && random.chance(0.3);
    const published = this.newCopies(fansOut ? all : [family]);
    if (family.name === 'dedup') ledger.resendable.push(published[0]!);
    await this.confirm({ published, acked: [] }, () => this.send(published[0]!, fansOut));
  }

  /** As a publisher does that is not sure of its confirm. */
  async resend() {
    const { ledger, random, clock } = this.scene;
    ledger.resendable = ledger.resendable.filter(
      (copy) => clock.nowMs < copy.publishedAtMs + DEDUP_WINDOW_MS,
    );
    const copy = random.pick(ledger.resendable) as Copy | undefined;
    if (!copy || !this.ready.has(copy.family)) return;
    ledger.add(copy);
    if (this.busy.get(copy.family) === 'purge') this.mayEnd(copy);
    if ((await this.send(copy)) && this.scene.alive()) copy.confirmed = true;
  }

  async transact() {
    const { random } = this.scene;
    if (this.ready.size === 0 || !this.broker.context.store.writable) return;
    const transaction = (this.session.transaction = this.session.newTransaction());
    const published = [0, 1, 2].flatMap(() => this.newCopies([random.pick([...this.ready])], true));
    for (const copy of published) void this.send(copy);
    const acked = this.held.splice(0, random.below(3)).map(({ tag, copy }) => {
      this.session.settle(tag, ACK);
      this.mayEnd(copy);
      return copy;
    });
    this.session.transaction = undefined;
    await this.confirm({ published, acked }, () => transaction.commit().then(() => true));
  }

  async consume(family: Family, queue: string, prefetch: number) {
    if (this.consumers.has(queue) || !this.handle(queue) || !this.ready.has(family) || this.busy.has(family))
      return;
    const request = { queue, tag: queue, noAck: false, exclusive: false, prefetch, arguments: {} };
    this.consumers.set(queue, undefined);
    const subscription = await this.session.consume(request);
    if (!this.consumers.has(queue)) return;
    this.consumers.set(queue, subscription);
    subscription.start({
      deliver: (tag, message, redelivered) => this.receive(family, queue, tag, message, redelivered),
      cancelled: () => this.consumers.delete(queue),
    });
  }

  cancel(queue: string) {
    if (this.consumers.delete(queue)) this.session.cancel(queue);
  }

  settle(index: number, outcome: 'ack' | 'requeue' | 'discard') {
    const [held] = this.held.splice(index, 1);
    if (!held) return;
    const { tag, queue, copy } = held;
    const { family } = copy;
    if (this.busy.get(family) === 'purge') this.mayEnd(copy);
    if (outcome === 'ack' || (outcome === 'discard' && (queue !== family.name || !family.deadQueue))) {
      this.mayEnd(copy);
      this.unsynced.push(() => (copy.ending = 'done'));
    } else if (queue === 'keyed' && outcome === 'requeue') this.unsynced.push(() => copy.failures++);
    if (queue === THROTTLED_QUEUE && outcome === 'requeue' && tag % 3 === 0) return this.defer(held);
    const by = queue === 'retry' && tag % 2 ? 'settle' : 'nack';
    this.session.settle(tag, outcome === 'ack' ? ACK : { outcome, by });
  }

  /** The counts that the queue reports must be those of the store. */
  async count(queue: string) {
    const handle = this.handle(queue);
    if (!handle || queue.startsWith('mixed') || this.busy.size > 0) return;
    const stored = this.scene.storedIn(queue).length;
    const { ready, unsettled, delayed, retrying } = await handle.status();
    assert.equal(ready + unsettled + delayed + retrying, stored, `${queue} counts wrongly`);
  }

  private defer({ tag, copy }: Held) {
    const { random, ledger, clock } = this.scene;
    const scope = random.pick(['queue', 'key', 'key'] as const);
    const afterMs = random.pick([3, 40, scope === 'key' ? 1500 : 200]);
    const hold = this.busy.has(copy.family)
      ? undefined
      : ledger.limits.deferred(copy, scope, clock.nowMs + afterMs);
    // Without an order key the message may be paged out, and is then deferred only after it was read back.
    if (hold && copy.key) this.unsynced.push(() => (hold.isStored = true));
    this.session.settle(tag, { outcome: 'requeue', by: 'settle', afterMs, deferral: { scope } });
  }

  private checkLimits(copy: Copy) {
    const { ledger, clock } = this.scene;
    const active = this.held.filter(({ queue }) => queue === THROTTLED_QUEUE).map((each) => each.copy);
    const delivery = ledger.limits.delivered(copy, clock.nowMs, active);
    // The queue stores its count in a microtask of its own, and not at all while writes fail.
    queueMicrotask(() => this.scene.troubled() || this.unsynced.push(() => (delivery.isStored = true)));
  }

  private checkTurn(copy: Copy) {
    const stored = this.scene
      .storedIn(FAIR_QUEUE)
      .map((serial) => this.scene.ledger.copies.get(`${FAIR_QUEUE}#${serial}`)!);
    this.turns.delivered(
      copy,
      stored.filter((each) => !this.held.some((held) => held.copy === each)),
    );
  }

  private handle(queue: string) {
    return this.connection.vhost.queues.get(queue)?.handle;
  }

  private mayEnd(copy: Copy) {
    if (copy.ending === 'no') copy.ending = 'asked';
  }

  private async occupy(family: Family, reason: string, action: () => Promise<unknown>) {
    this.busy.set(family, reason);
    await this.answered(action);
    this.busy.delete(family);
  }

  /** A refusal is a valid answer, if the disk is in trouble, or if it names a stop that has begun. */
  private async answered(action: () => unknown) {
    this.waiting++;
    try {
      const answer = await action();
      if (answer === false) throw new BrokerError('RESOURCE_ERROR', 'a publish was nacked');
      return this.scene.alive();
    } catch (error) {
      if (this.scene.stopping() && /was closed by a stop/.test(String(error))) return false;
      const refused = error instanceof BrokerError || /deletion could not be written/.test(String(error));
      if (!refused || !this.scene.troubled()) throw error;
      return false;
    } finally {
      this.waiting--;
    }
  }

  private async confirm(group: { published: Copy[]; acked: Copy[] }, send: () => unknown) {
    const { groups } = this.scene.ledger;
    const isDurable = group.published[0]!.persistent;
    const earlier = isDurable ? this.unsynced.splice(0) : [];
    if (isDurable) groups.add(group);
    if (!(await this.answered(send))) return;
    groups.delete(group);
    for (const copy of group.published) copy.confirmed = true;
    for (const copy of group.acked) copy.ending = 'done';
    for (const note of earlier) note();
  }

  private newCopies(families: readonly Family[], persistent = false) {
    const { ledger, random, clock } = this.scene;
    const { name, fair } = families[0]!;
    const fairKey = fair ? random.pick(['a', 'a', 'a', 'b', 'c', undefined]) : undefined;
    const isOrdered = name === THROTTLED_QUEUE && random.chance(0.3);
    const serial = ++ledger.lastSerial;
    const shared = {
      serial,
      body: Buffer.alloc(random.pick([0, 8, 8, 8, 40, 40, random.below(900)]), `${serial} `),
      persistent: persistent || !name.startsWith('mixed') || random.chance(0.4),
      priority: random.below(3),
      key: name === 'keyed' ? random.pick(['a', 'b', 'c']) : isOrdered ? (fairKey ?? 'none') : undefined,
      fairKey,
      publishedAtMs: clock.nowMs,
      dueAtMs: name === 'delayed' ? clock.nowMs + random.pick([1, 20, 400, 3000]) : 0,
    };
    return families.map((family) => {
      const copy: Copy = { ...shared, family, confirmed: false, ending: 'no', failures: 0, delivered: false };
      ledger.add(copy);
      if (this.busy.get(family) === 'purge') this.mayEnd(copy);
      return copy;
    });
  }

  private send({ family, serial, body, persistent, priority, key, fairKey, dueAtMs }: Copy, fansOut = false) {
    const { clock } = this.scene;
    const delayMs = dueAtMs - clock.nowMs;
    const headers = {
      'x-order-key': key,
      'x-fair-key': fairKey,
      'x-dedup-id': family.name === 'dedup' ? `id ${serial}` : undefined,
      ...(dueAtMs > 0 &&
        (serial % 2 ? { 'x-deliver-after': delayMs } : { 'x-deliver-at': clock.wallMs() + delayMs })),
    };
    const address = { exchange: fansOut ? 'amq.fanout' : '', routingKey: family.name };
    const properties = { messageId: String(serial), deliveryMode: persistent ? 2 : 1, priority, headers };
    return this.session.publish(Message.of(address, properties, body), address, () =>
      assert.fail('unrouted'),
    );
  }

  private receive(family: Family, queue: string, tag: number, message: Message, redelivered: boolean) {
    const { ledger, clock } = this.scene;
    if (!this.scene.alive()) return;
    const copy = ledger.delivered(family, Number(message.messageId()));
    const name = `${queue}#${copy.serial}`;
    assert.ok(message.body().equals(copy.body), `${name} has another body`);
    assert.ok(!this.held.some((each) => each.copy === copy), `${name} is out twice`);
    assert.ok(clock.nowMs >= copy.dueAtMs, `${name} is early`);
    if (queue === family.name && family.fifo) {
      const lane = [queue, 'x-max-priority' in family.arguments && copy.priority, copy.fairKey].join();
      assert.ok(redelivered || !copy.delivered, `${name} is not marked as redelivered`);
      this.unsynced.push(() => (copy.delivered = true));
      if (!this.seen.has(copy)) {
        assert.ok(copy.serial > (this.lastSerials.get(lane) ?? 0), `${name} is out of order`);
        this.lastSerials.set(lane, copy.serial);
        this.seen.add(copy);
      }
    }
    if (queue === 'keyed') {
      const isAhead = (serial: number) =>
        serial < copy.serial && ledger.copies.get(`keyed#${serial}`)?.key === copy.key;
      assert.ok(!this.scene.storedIn(queue).some(isAhead), `${name} overtakes within its key`);
      assert.ok(Number(message.header('x-attempt') ?? 1) > copy.failures, `${name} has lost an attempt`);
    }
    if (queue === THROTTLED_QUEUE) this.checkLimits(copy);
    if (queue === FAIR_QUEUE) this.checkTurn(copy);
    this.held.push({ tag, queue, copy });
  }
}
