import assert from 'node:assert/strict';
import { ACK } from '../../../../src/modules/broker/sessions/session.js';
import { StreamLedger, STREAMS } from '../../../simulation/stream-ledger.js';
import type { Client } from './client.js';
import type { Scene } from './scene.js';

const MAX_READERS = 4;
/** Nodes take their time from the database, and do not follow it to the millisecond. */
const SKEW_MS = 1000;

interface Reading {
  readonly client: Client;
  readonly stream: StreamLedger;
  readonly reader: Awaited<ReturnType<StreamLedger['consume']>>;
}

/** Streams with and without retention, whose readers have to go on in order through every change of owner. */
export class Streams {
  readonly ledgers: StreamLedger[];
  private readings: Reading[] = [];

  constructor(private readonly scene: Scene) {
    this.ledgers = Object.keys(STREAMS).map((name) => new StreamLedger(name, scene.random, SKEW_MS));
  }

  async start(client: Client) {
    for (const stream of this.ledgers) assert.ok(await client.declare(stream));
  }

  act(client: Client) {
    const { random } = this.scene;
    const stream = random.pick(this.ledgers);
    if (random.chance(0.2)) return this.replaceReader(client, stream);
    return Promise.all([1, 2, 3].map(() => this.publish(client, stream)));
  }

  /** Resolves with what is not yet as it has to be once the faults are over. */
  async problems(client: Client) {
    const problems: string[] = [];
    for (const stream of this.ledgers) {
      const answered = await client.use(`check ${stream.name}`, async ({ vhost }) => {
        const wallMs = () => vhost.context.clock.wallMs();
        problems.push(...(await stream.problems(vhost.queue(stream.name).handle, wallMs)));
      });
      if (!answered) problems.push(`${stream.name} does not answer`);
    }
    for (const { client: own, stream, reader } of this.readings) {
      const mustFollow = own.isOpen && !reader.isFiltered && stream.name !== 'stream.aged';
      if (mustFollow && (reader.offset ?? Infinity) < stream.nextOffset)
        problems.push(`a reader of ${stream.name} on ${own.host.name} is stuck at ${reader.offset}`);
    }
    return problems;
  }

  private async publish(client: Client, stream: StreamLedger) {
    const { message, address, confirm } = stream.newMessage();
    const accepted = await client.use(
      `publish ${stream.name}#${message.messageId()}`,
      (connection, session) =>
        connection.publishGate.pass(() => client.isOpen && session.publish(message, address)),
    );
    if (accepted) confirm();
    this.scene.tally.streamed += Number(accepted);
  }

  private replaceReader(client: Client, stream: StreamLedger) {
    const { random, loop } = this.scene;
    this.readings = this.readings.filter((each) => each.client.isOpen);
    const own = this.readings.findIndex((each) => each.client === client);
    if (this.readings.length >= MAX_READERS && own >= 0)
      this.readings.splice(own, 1)[0]!.reader.subscription.cancel();
    return client.use(`read ${stream.name}`, async (_connection, session) => {
      const ackLater = (tag: number) =>
        client.process.setTimer(random.pick([1, 1, 5, 200]), () => client.isOpen && session.settle(tag, ACK));
      this.readings.push({ client, stream, reader: await stream.consume(session, ackLater, loop.fail) });
    });
  }
}
