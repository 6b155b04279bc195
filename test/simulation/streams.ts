import assert from 'node:assert/strict';
import type { Broker } from '../../src/modules/broker/broker.js';
import { BrokerError } from '../../src/modules/broker/broker-error.js';
import type { Connection } from '../../src/modules/broker/sessions/connection.js';
import { ACK, type Session } from '../../src/modules/broker/sessions/session.js';
import { declareQueue, deleteQueue } from '../../src/modules/broker/topology/queue-operations.js';
import type { Scene } from './clients.js';
import type { StreamLedger } from './stream-ledger.js';

const MAX_READERS = 4;

/** What clients do to the streams in one run of the broker. */
export class StreamClients {
  private readonly connection: Connection;
  private readonly session: Session;
  private readonly readers: Array<{
    stream: StreamLedger;
    reader: Awaited<ReturnType<StreamLedger['consume']>>;
  }> = [];
  private readonly held: number[] = [];

  constructor(
    private readonly broker: Broker,
    private readonly streams: readonly StreamLedger[],
    private readonly scene: Scene,
  ) {
    const facts = { name: 'streams', protocol: 'none' };
    this.connection = broker.connect(broker.trustedActor('/'), { unlisted: true, facts, evict() {} });
    this.session = this.connection.openSession({ writable: true, failed: (error) => scene.fail(error) });
  }

  async start() {
    for (const { name, arguments: args } of this.streams) {
      const flags = { durable: true, exclusive: false, autoDelete: false };
      await declareQueue(this.connection, { name, ...flags, arguments: args });
    }
    for (const stream of this.streams) await this.checkEnd(stream);
  }

  async act() {
    const { random, clock } = this.scene;
    const stream = random.pick(this.streams);
    const draw = random.fraction();
    try {
      await this.checkEnd(stream);
      if (draw < 0.25)
        await Promise.all(Array.from({ length: random.pick([1, 1, 4, 20]) }, () => this.publish(stream)));
      else if (draw < 0.33)
        await stream.probe(
          this.handleOf(stream),
          () => clock.wallMs(),
          () => this.isServed,
        );
      else if (draw < 0.37) await this.replaceReader(stream);
      else for (const tag of this.held.splice(0, random.below(4))) this.session.settle(tag, ACK);
    } catch (error) {
      if (!(error instanceof BrokerError && this.scene.stopping())) throw error;
    }
  }

  /** Every reader has to reach the end, and retention has to catch up. It deletes the streams, and counts their offsets. */
  async finish() {
    const { clock } = this.scene;
    for (let quietRounds = 0; quietRounds < 8; quietRounds++) {
      await clock.sleep(this.held.length > 0 ? 20 : 500);
      if (this.held.length > 0) quietRounds = 0;
      for (const tag of this.held.splice(0)) this.session.settle(tag, ACK);
    }
    for (const stream of this.streams) {
      assert.deepEqual(await stream.problems(this.handleOf(stream), () => clock.wallMs()), []);
      for (const { reader } of this.readers.filter(
        (each) => each.stream === stream && stream.name !== 'stream.aged',
      ))
        assert.ok(
          reader.isFiltered || (reader.offset ?? stream.nextOffset) === stream.nextOffset,
          'a reader is stuck',
        );
      await deleteQueue(this.connection, stream.name);
    }
    return this.streams.reduce((sum, { nextOffset }) => sum + nextOffset, 0);
  }

  private get isServed() {
    return this.scene.alive() && !this.scene.stopping();
  }

  private handleOf({ name }: StreamLedger) {
    return this.connection.vhost.queue(name).handle;
  }

  /** What the stream has once said to be on disk must be there after any crash. */
  private async checkEnd(stream: StreamLedger) {
    const known = stream.nextOffset;
    const { nextOffset } = (await this.handleOf(stream).status()).stream!;
    assert.ok(nextOffset >= known, `the end of ${stream.name} goes back from ${known} to ${nextOffset}`);
    if (this.scene.alive()) stream.nextOffset = Math.max(stream.nextOffset, nextOffset);
  }

  private async publish(stream: StreamLedger) {
    if (!this.broker.context.flow.checkOpen()) return;
    const { message, address, confirm } = stream.newMessage();
    const accepted = await this.session.publish(message, address);
    if (!this.scene.alive()) return;
    if (accepted) confirm();
    else assert.ok(this.scene.troubled() || this.scene.stopping(), `${stream.name} refuses a publish`);
  }

  private async replaceReader(stream: StreamLedger) {
    if (this.readers.length >= MAX_READERS) this.readers.shift()!.reader.subscription.cancel();
    const reader = await stream.consume(
      this.session,
      (tag) => this.held.push(tag),
      (error) => this.scene.fail(error),
    );
    this.readers.push({ stream, reader });
  }
}
