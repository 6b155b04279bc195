// How fast the relay moves events from PostgreSQL to the broker, how soon after a commit, and what it costs when idle.
// After a build, with PostgreSQL installed: node bench/client/outbox.mjs [EVENTS]
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { setTimeout as pause } from 'node:timers/promises';
import { connect } from 'amqplib';
import { DataSource } from 'typeorm';
import { LocalPostgres } from '../../scripts/local-cluster/postgres.mjs';
import { MqOutboxMigration, startApp } from '../../test/external/outbox/app.mjs';
import { BrokerProcess } from '../../test/external/outbox/broker-process.mjs';

const events = Number(process.argv[2] ?? 50_000);
const PAYLOAD = { text: 'x'.repeat(200) };
const WRITERS = 4;
const EVENTS_PER_TRANSACTION = 100;
const COMMITS = 300;
const IDLE_SECONDS = 5;

/** Takes the relay's turn, so that a backlog builds up as in an outage, and then times its relay. */
async function relayBacklog(name, count, keyOf) {
  await channel.assertQueue(name);
  const turn = dataSource.createQueryRunner();
  await turn.startTransaction();
  await turn.query(`SELECT pg_advisory_xact_lock(${0x6e6d716f}, 'mq_outbox'::regclass::oid::int)`);
  let next = 0;
  const write = async (manager) => {
    // Writers that take their keys in rising order cannot deadlock.
    const first = next;
    const end = (next = Math.min(first + EVENTS_PER_TRANSACTION, count));
    for (let n = first; n < end; n++) await outbox.publish(manager, name, PAYLOAD, { orderKey: keyOf(n) });
  };
  const writer = async () => {
    while (next < count) await dataSource.transaction(write);
  };
  await Promise.all(Array.from({ length: WRITERS }, writer));
  const [startMs, startCpu] = [performance.now(), process.cpuUsage()];
  await turn.commitTransaction().finally(() => turn.release());
  await outbox.flush({ timeoutMs: 300_000 });
  const seconds = (performance.now() - startMs) / 1000;
  const { user, system } = process.cpuUsage(startCpu);
  assert.equal((await channel.deleteQueue(name)).messageCount, count);
  console.log(
    `${name}: ${Math.round(count / seconds)} events/s, ${Math.round((user + system) / count)} µs of the app's CPU each`,
  );
}

async function timeCommits() {
  await channel.assertQueue('latency');
  await channel.consume('latency', () => channel.emit('arrived'), { noAck: true });
  const delaysMs = [];
  for (let n = 0; n < COMMITS; n++) {
    const arrived = once(channel, 'arrived');
    await dataSource.transaction((manager) => outbox.publish(manager, 'latency', PAYLOAD, { orderKey: n }));
    const committedMs = performance.now();
    await arrived;
    delaysMs.push(performance.now() - committedMs);
    await pause(10);
  }
  delaysMs.sort((a, b) => a - b);
  const at = (share) => delaysMs[Math.floor(share * COMMITS)].toFixed(1);
  console.log(`from commit to consumer: ${at(0.5)} ms at the median, ${at(0.99)} ms at the 99th percentile`);
}

async function countIdleQueries() {
  await pause(500);
  let queries = 0;
  dataSource.subscribers.push({ beforeQuery: () => queries++ });
  await pause(IDLE_SECONDS * 1000);
  console.log(`idle: ${queries / IDLE_SECONDS} queries/s`);
}

const [postgres, broker] = await Promise.all([
  LocalPostgres.start({ standby: false }),
  BrokerProcess.create(),
]);
const dataSource = new DataSource({ type: 'postgres', url: postgres.url(), migrations: [MqOutboxMigration] });
let app, outbox, connection, channel;
try {
  await Promise.all([broker.start(), dataSource.initialize()]);
  await dataSource.runMigrations();
  ({ app, outbox } = await startApp({ mq: { url: broker.url }, dataSource }));
  connection = await connect(broker.url);
  channel = await connection.createChannel();
  await relayBacklog('no key', events, () => undefined);
  await relayBacklog('1,000 keys', events, (n) => n % 1_000);
  await relayBacklog('one key', Math.ceil(events / 20), () => 'key');
  await timeCommits();
  await countIdleQueries();
} finally {
  await Promise.allSettled([connection?.close(), app?.close()]);
  if (dataSource.isInitialized) await dataSource.destroy();
  await Promise.all([broker.remove(), postgres.stop()]);
}
