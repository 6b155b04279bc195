import assert from 'node:assert/strict';
import type { Broker } from '../../../../src/modules/broker/broker.js';
import { BrokerError } from '../../../../src/modules/broker/broker-error.js';
import { Message } from '../../../../src/modules/broker/message/message.js';
import type { Connection } from '../../../../src/modules/broker/sessions/connection.js';
import { ACK, type Session } from '../../../../src/modules/broker/sessions/session.js';
import { bind } from '../../../../src/modules/broker/topology/binding-operations.js';
import { declareQueue, deleteQueue } from '../../../../src/modules/broker/topology/queue-operations.js';
import { seekQueue } from '../../../../src/modules/broker/topology/seek-queue.js';
import type { Process } from './event-loop.js';
import type { Host } from './host.js';
import { type Copy, type Family, type Ledger, streamOf } from './ledger.js';
import type { Scene } from './scene.js';

/** One connection to one run of a node. It enters all that it does in the ledger. */
export class Client {
  /** The requests that wait for their answer. */
  readonly waiting = new Set<{ readonly what: string }>();
  /** The family of each queue that it consumes, or has asked to. */
  readonly consumers = new Map<string, Family>();
  /** While it is set, every delivery is acked at once. */
  hurries = false;
  readonly process: Process;
  private readonly epoch: number;
  private readonly connection: Connection;
  private readonly session: Session;
  private readonly subscribed = new Set<string>();
  private readonly latestOfKey = new Map<string, Copy>();
  private ended = false;

  constructor(
    readonly host: Host,
    broker: Broker,
    private readonly scene: Scene,
    private readonly ledger: Ledger,
  ) {
    [this.process, this.epoch] = [host.process, host.epoch];
    const facts = { name: `client of ${host.name}`, protocol: 'none' };
    this.connection = broker.connect(broker.trustedActor('/'), { facts, evict: () => this.close() });
    this.session = this.connection.openSession({ writable: true, failed: scene.loop.fail });
  }

  get isOpen() {
    return !this.ended && !this.process.dead;
  }

  close() {
    this.note('close');
    this.abandon();
    void this.connection.close('closed');
  }

  /** Gives up its queues without a word to the node. */
  abandon() {
    this.ended = true;
    for (const family of this.consumers.values()) this.ledger.inUse.delete(family);
  }

  /** As an operator does. The API answers with whatever error comes. */
  command(command: 'drain' | 'revive' | 'rebalance') {
    const { name, node } = this.host;
    return this.ask(command, () => node!.command(name, command).catch(() => false));
  }

  declare(family: Family) {
    const { name, deadQueue, fanOut, autoDelete = false, transient, stream, arguments: args } = family;
    const { connection } = this;
    const flags = { durable: !transient, exclusive: false, autoDelete };
    return this.ask(`declare ${name}`, async () => {
      if (deadQueue) await declareQueue(connection, { name: deadQueue, ...flags });
      const destination = stream ? streamOf(family) : name;
      if (stream) await declareQueue(connection, { name: destination, ...flags, arguments: stream });
      await declareQueue(connection, { name, ...flags, arguments: args });
      const link = { destination, destinationKind: 'queue', routingKey: name } as const;
      if (fanOut) await bind(connection, { ...link, source: 'amq.fanout' });
      await bind(connection, { ...link, source: 'amq.direct' });
    });
  }

  seek({ name }: Family) {
    return this.ask(`seek ${name}`, async () => {
      assert.equal((await seekQueue(this.connection, name, 'first')).offset, 0);
      this.scene.tally.seeks++;
    });
  }

  /** Enters what a consumer group says that it has missed. */
  inspect(family: Family) {
    return this.ask(`inspect ${family.name}`, async () => {
      const { following } = await this.connection.vhost.queue(family.name).handle.status();
      if (!following) return;
      assert.ok(!following.problems.includes('stream_replaced'), `${family.name} is ahead of its stream`);
      assert.ok(family.mayMiss || following.missed === 0, `${family.name} misses without retention`);
      const { missed } = this.ledger;
      this.scene.tally.missed += Math.max(following.missed - (missed.get(family) ?? 0), 0);
      missed.set(family, Math.max(following.missed, missed.get(family) ?? 0));
    });
  }

  delete(queue: string) {
    return this.ask(`delete ${queue}`, () => deleteQueue(this.connection, queue));
  }

  /** Several families are reached through the fan-out exchange. Resolves with whether it was confirmed. */
  async publish(families: readonly Family[]) {
    const { ledger, session } = this;
    const { copies, message, address, what } = this.newMessage(families, session);
    let routed = true;
    const returned = () => {
      routed = false;
      const mayBeBehind = ledger.endedLeases.has(this.epoch) || !ledger.mustExist(families[0]!);
      assert.ok(mayBeBehind, `${this.host.name} does not know the queue ${address.routingKey}`);
    };
    const accepted = await this.send(`publish ${what}`, () => session.publish(message, address, returned));
    if (accepted && routed) for (const copy of copies) ledger.confirmed(copy);
    return accepted;
  }

  /** Takes a message from `source`, and acks it in one transaction with a publish to each family. */
  async transact(source: Family | undefined, families: readonly Family[]) {
    const { ledger } = this;
    const session = this.connection.openSession({ writable: true, failed: this.scene.loop.fail }, 2);
    let taken: { tag: number; copy: Copy } | undefined;
    if (source) {
      await this.ask(`get ${source.name}`, async () => {
        const { tag = 0, message } = (await session.get(source.name, false)) ?? {};
        if (message)
          taken = { tag, copy: ledger.delivered(source, Number(message.messageId()), message.body()) };
      });
    }
    const transaction = (session.transaction = session.newTransaction());
    const parts = families.map((family) => this.newMessage([family], session));
    const published = parts.flatMap((part) => part.copies);
    ledger.transactions.push({ published, acked: taken?.copy });
    const steps = [...parts.map(({ what }) => what), ...(taken ? [`ack #${taken.copy.serial}`] : [])];
    const accepted = await this.send(`commit ${steps.join(', ')}`, () => {
      for (const { message, address } of parts) void session.publish(message, address);
      if (taken) session.settle(taken.tag, ACK);
      return transaction.commit();
    });
    session.close('closed');
    if (accepted) for (const copy of published) ledger.confirmed(copy);
  }

  async consume(family: Family, queue: string) {
    if (this.consumers.has(queue)) return false;
    const prefetch = this.scene.random.pick([1, 3, 0]);
    const request = {
      queue,
      tag: queue,
      noAck: false,
      exclusive: false,
      prefetch,
      arguments: family.limits ?? {},
    };
    this.consumers.set(queue, family);
    const cancelled = () => {
      this.note(`cancelled ${queue}`);
      // A node that stops tells its consumers so before it closes their connections.
      if (this.host.broker) assert.ok(!this.ledger.mustExist(family), `a consumer of ${queue} is cancelled`);
      this.forget(queue);
    };
    const started = await this.ask(`consume ${queue}`, async () => {
      (await this.session.consume(request)).start({
        deliver: (tag, message) => this.receive(family, queue, tag, message),
        cancelled,
      });
    });
    if (!started) this.consumers.delete(queue);
    if (!this.consumers.has(queue)) return false;
    this.subscribed.add(queue);
    if (!this.ledger.mustExist(family) && !this.ledger.endedLeases.has(this.epoch))
      this.ledger.inUse.set(family, this.epoch);
    return true;
  }

  cancel(queue: string) {
    if (!this.subscribed.has(queue)) return;
    this.note(`cancel ${queue}`);
    this.forget(queue);
    this.session.cancel(queue);
  }

  get(family: Family, queue: string) {
    return this.ask(`get ${queue}`, async () => {
      const fetched = await this.session.get(queue, false);
      if (fetched) this.receive(family, queue, fetched.tag, fetched.message);
    });
  }

  /** Lends its connection to a workload that keeps a ledger of its own. */
  use(what: string, request: (connection: Connection, session: Session) => unknown) {
    return this.ask(what, () => request(this.connection, this.session));
  }

  /** A refusal is a valid answer, but any other error is a mistake of the broker's. */
  async ask(what: string, request: () => unknown) {
    const entry = { what };
    this.waiting.add(entry);
    this.note(what);
    try {
      const accepted = (await request()) !== false;
      this.note(`${what}: ${accepted ? 'ok' : 'nack'}`);
      return accepted && this.isOpen;
    } catch (error) {
      if (!(error instanceof BrokerError) && this.isOpen) throw error;
      this.note(`${what}: ${String(error)}`);
      return false;
    } finally {
      this.waiting.delete(entry);
    }
  }

  private newMessage(families: readonly Family[], publisher: Session) {
    const { random } = this.scene;
    const family = families[0]!;
    const serial = ++this.ledger.lastSerial;
    const body = Buffer.alloc(random.pick([0, 8, 8, 40, random.below(3000)]), `${serial} `);
    const key = family.keyed ? random.pick(['a', 'b', 'c']) : undefined;
    const copies = families.map((each): Copy => ({ family: each, serial, body, key, publisher }));
    for (const copy of copies) this.ledger.published(copy);
    const delayMs = family.name === 'delayed' ? random.pick([1, 400, 3000]) : undefined;
    const fairKey = family.limits && (key ?? random.pick(['a', 'b', undefined]));
    const headers = { 'x-order-key': key, 'x-fair-key': fairKey, 'x-deliver-after': delayMs };
    const address = { exchange: families.length > 1 ? 'amq.fanout' : 'amq.direct', routingKey: family.name };
    const message = Message.of(address, { messageId: String(serial), deliveryMode: 2, headers }, body);
    const what = `${families.map(({ name }) => name).join()}#${serial}${key ? ` key ${key}` : ''}`;
    return { copies, message, address, what };
  }

  private async send(what: string, publish: () => unknown) {
    const accepted = await this.ask(what, () =>
      this.connection.publishGate.pass(() => this.isOpen && publish()),
    );
    this.scene.tally[accepted ? 'confirmed' : 'refused']++;
    return accepted;
  }

  private receive(family: Family, queue: string, tag: number, message: Message) {
    const { random, tally, loop } = this.scene;
    const name = `${queue}#${message.messageId()}`;
    this.note(`receive ${name}`);
    tally.delivered++;
    try {
      const copy = this.ledger.delivered(family, Number(message.messageId()), message.body());
      if (copy.key) this.ledger.checkRewind(copy, this.latestOfKey.get(`${queue} ${copy.key}`));
      this.latestOfKey.set(`${queue} ${copy.key}`, copy);
      const refusals = queue === family.name && family.deadQueue ? ['requeue', 'discard'] : ['requeue'];
      this.process.setTimer(this.hurries ? 1 : random.pick([1, 1, 5, 50, 1500]), () => {
        if (!this.isOpen) return;
        const outcome = this.hurries || random.chance(0.8) ? 'ack' : random.pick(refusals);
        this.note(`${outcome} ${name}`);
        if (outcome === 'ack') this.ledger.acked(copy);
        this.session.settle(tag, outcome === 'ack' ? ACK : { outcome: outcome as 'requeue', by: 'nack' });
      });
    } catch (error) {
      // The broker would take it for a failure of the link.
      loop.fail(error);
    }
  }

  private forget(queue: string) {
    this.ledger.inUse.delete(this.consumers.get(queue)!);
    this.consumers.delete(queue);
    this.subscribed.delete(queue);
  }

  private note(what: string) {
    this.scene.trace.note(`client of ${this.host.name}`, what);
  }
}
