import assert from 'node:assert/strict';
import { SERIES } from '../../../../src/modules/broker/queues/queue-storage.js';
import type { Client } from './client.js';
import type { SimulatedDatabase } from './database.js';
import type { Host } from './host.js';
import type { Ledger } from './ledger.js';
import type { Scene } from './scene.js';
import { queuesOf, type Traffic } from './traffic.js';

/** A connection that went silent is noticed only by its timeout, and a node may meet several in a row. */
const LIMIT_MS = 90_000;
const CHECK_MS = 500;
/** A stream keeps its messages, and a consumer group its position. */
const LASTING_SERIES = [SERIES.streamMessages, SERIES.streamBoundaries, SERIES.followPosition];
const QUEUES = `
  SELECT json_agg(json_build_array(name, EXISTS (SELECT FROM chunks WHERE queue = id::uuid AND series NOT IN (${LASTING_SERIES.join()}))) ORDER BY name) FROM queues`;

/** The time after the faults have ended, in which everything has to be served again. */
export class Recovery {
  private readonly proven = new Set<Host>();
  private readonly proving = new Set<Client>();

  constructor(
    private readonly scene: Scene,
    private readonly hosts: readonly Host[],
    private readonly database: SimulatedDatabase,
    private readonly traffic: Traffic,
    private readonly ledger: Ledger,
  ) {}

  /** Resolves with the time that it took. */
  async await() {
    const { loop, trace } = this.scene;
    const startMs = loop.nowMs;
    trace.note('FAULT', 'all are over');
    for (;;) {
      for (const host of this.hosts) this.traffic.on(host, (client) => this.use(client));
      await loop.sleep(CHECK_MS);
      const problems = this.problems();
      if (problems.length === 0) problems.push(...(await this.leftovers()));
      if (problems.length === 0) break;
      assert.ok(loop.nowMs - startMs < LIMIT_MS, `it does not recover: ${problems.join('; ')}`);
    }
    for (const client of this.traffic.open) client.hurries = false;
    return loop.nowMs - startMs;
  }

  private problems() {
    const { owed, missingParts } = this.ledger;
    return [
      ...this.hosts.flatMap((host) => {
        const alarms = [...(host.broker?.context.flow.alarms ?? [])];
        if (!host.broker) return `${host.name} is down`;
        if (alarms.length > 0) return `${host.name} has the alarm ${alarms.join()}`;
        return this.proven.has(host) ? [] : `${host.name} refuses its client`;
      }),
      ...this.traffic.open.flatMap(({ host, waiting }) =>
        [...waiting].slice(0, 3).map(({ what }) => `${host.name} does not answer ${what}`),
      ),
      ...(owed.length > 0 ? [`confirmed messages are lost or stuck: ${owed.slice(0, 10).join(' ')}`] : []),
      ...missingParts.map((name) => `a transaction lacks its part ${name}`),
    ];
  }

  /** Holds the database against the nodes, and against what the clients have done. */
  private async leftovers() {
    const stored: Array<[string, boolean]> = JSON.parse(await this.database.lockstep.query(QUEUES));
    const names = stored.map(([name]) => name).join();
    const knows = ({ broker }: Host) =>
      [...(broker?.topology.vhost('/').queues.keys() ?? [])].sort().join() === names;
    return [
      ...this.hosts.filter((host) => !knows(host)).map(({ name }) => `${name} has another topology`),
      ...stored.flatMap(([name, hasMessages]) => {
        if (/^(jobs\.|scheduled|standing\.|stream\.)/.test(name)) return [];
        if (!name.startsWith('temporary')) return hasMessages ? `${name} still stores acked messages` : [];
        return name.includes('expiring') && !this.hasConsumer(name) ? `${name} does not expire` : [];
      }),
    ];
  }

  private hasConsumer(queue: string) {
    return this.traffic.open.some(({ consumers }) => consumers.has(queue));
  }

  /** A queue gets a new consumer only if it has none, so one that the faults have left idle is noticed. */
  private async use(client: Client) {
    const { families } = this.ledger;
    client.hurries = true;
    for (const family of families)
      for (const queue of queuesOf(family))
        if (!this.hasConsumer(queue)) client.consume(family, queue).catch(this.scene.loop.fail);
    if (client.host === this.hosts[0])
      for (const family of families) if (family.stream) client.inspect(family).catch(this.scene.loop.fail);
    if (this.proven.has(client.host) || this.proving.has(client)) return;
    this.proving.add(client);
    const name = `probe.${client.host.name}`;
    const answers = await Promise.all([
      ...families.map((family) => client.publish([family])),
      client.declare({ name, arguments: {} }).then((declared) => declared && client.delete(name)),
    ]);
    this.proving.delete(client);
    if (answers.every(Boolean)) this.proven.add(client.host);
  }
}
