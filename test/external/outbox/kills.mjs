// Three replicas place orders and handle their events, while they and the broker are killed. Each committed order has
// to end with exactly one effect in each of two handlers, in the order of its customer's commits.
// After a build: node kills.mjs [--orders 10000] [--kills 30] [--database postgres|mariadb] [--typeorm 0.3|1] [--seed 1]
import assert from 'node:assert/strict';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { connect } from 'amqplib';
import fc from 'fast-check';
import { LocalPostgres } from '../../../scripts/local-cluster/postgres.mjs';
import { MqOutboxMigration, until } from './app.mjs';
import { BrokerProcess } from './broker-process.mjs';
import { LocalMariaDb } from './local-mariadb.mjs';

const CUSTOMERS = 50;
const ORDERS_AT_ONCE = 4;
const PATIENCE_MS = 120_000;

const defaults = { orders: '10000', kills: '30', database: 'postgres', typeorm: '1', seed: '1' };
const options = Object.entries(defaults).map(([name, value]) => [name, { type: 'string', default: value }]);
const { values: flags } = parseArgs({ options: Object.fromEntries(options) });
const [orderCount, kills, seed] = [flags.orders, flags.kills, flags.seed].map(Number);
const typeorm = flags.typeorm === '1' ? 'typeorm' : 'typeorm-0.3';

const oneIn = (count) => fc.noBias(fc.nat(count - 1)).map((value) => value === 0);
const anyOrder = fc.record({
  customer: fc.noBias(fc.nat(CUSTOMERS - 1)),
  dawdles: oneIn(10),
  rollsBackFirst: oneIn(10),
});
const orders = fc
  .sample(anyOrder, { seed, numRuns: orderCount })
  .map((order, number) => ({ ...order, number }));
const waiting = [...orders];
const progress = { allowed: 0, placed: 0 };

class Replica {
  running = new Set();

  constructor(settings) {
    this.settings = settings;
  }

  async start() {
    this.child = fork(join(import.meta.dirname, 'replica.mjs'), [JSON.stringify(this.settings)]);
    this.exited = once(this.child, 'close');
    await Promise.race([
      once(this.child, 'message'),
      this.exited.then(() => assert.fail('a replica did not start')),
    ]);
    this.isReady = true;
    this.child.on('message', (number) => {
      this.running.delete(orders[number]);
      progress.placed++;
      this.feed();
    });
    this.feed();
  }

  feed() {
    while (this.isReady && this.running.size < ORDERS_AT_ONCE && waiting[0]?.number < progress.allowed) {
      this.running.add(waiting[0]);
      this.child.send(waiting.shift());
    }
  }

  async kill() {
    this.isReady = false;
    this.child?.kill('SIGKILL');
    await this.exited;
    waiting.unshift(...this.running);
    this.running.clear();
  }
}

async function createTables(dataSource) {
  await dataSource.runMigrations();
  const customers = Array.from({ length: CUSTOMERS }, (_, id) => `(${id}, 0)`);
  for (const sql of [
    'CREATE TABLE customers (id int PRIMARY KEY, placed int)',
    `INSERT INTO customers VALUES ${customers.join()}`,
    'CREATE TABLE orders (number int PRIMARY KEY, id char(36), customer int, place int)',
    'CREATE TABLE awards (place serial, id char(36), customer int)',
    'CREATE TABLE receipts (place serial, id char(36), customer int)',
  ])
    await dataSource.query(sql);
}

/** Each kill comes in the middle of its share of the orders, so that there is work under way. */
async function placeAndKill(broker, replicas) {
  for (let kill = 0; kill <= kills; kill++) {
    progress.allowed = Math.ceil(((kill + 1) * orderCount) / (kills + 1));
    for (const replica of replicas) replica.feed();
    if (kill === kills) break;
    await until(() => progress.placed >= progress.allowed - orderCount / (kills + 1) / 2, PATIENCE_MS);
    const victim = kill % 4 === 1 ? broker : replicas[kill % replicas.length];
    console.log(
      `Kill ${kill + 1}: ${victim === broker ? 'the broker' : 'a replica'}, at ${progress.placed} orders`,
    );
    await victim.kill();
    for (const replica of replicas) replica.feed();
    await victim.start();
  }
  await until(() => progress.placed === orderCount, PATIENCE_MS);
}

async function verify(dataSource, url) {
  const count = async (table) => Number((await dataSource.query(`SELECT count(*) AS n FROM ${table}`))[0].n);
  await until(
    async () => (await count('receipts')) >= orderCount && (await count('mq_outbox')) === 0,
    3 * PATIENCE_MS,
  );
  const connection = await connect(url);
  const channel = await connection.createChannel();
  for (const queue of ['awards', 'receipts', 'awards.dlq', 'receipts.dlq'])
    await until(async () => (await channel.checkQueue(queue)).messageCount === 0);
  await connection.close();
  const inOrder = (table) => dataSource.query(`SELECT customer, id FROM ${table} ORDER BY customer, place`);
  const committed = await inOrder('orders');
  assert.equal(committed.length, orderCount);
  for (const table of ['awards', 'receipts']) assert.deepEqual(await inOrder(table), committed);
}

const isPostgres = flags.database === 'postgres';
const server = await (isPostgres ? LocalPostgres.start({ standby: false }) : LocalMariaDb.start());
const broker = await BrokerProcess.create();
const database = { type: flags.database, url: server.url('shop') };
const replicas = [1, 2, 3].map(() => new Replica({ url: broker.url, typeorm, database }));
const { DataSource } = await import(typeorm);
const dataSource = new DataSource({ ...database, migrations: [MqOutboxMigration] });
try {
  await Promise.all([server.query('CREATE DATABASE shop'), broker.start()]);
  await createTables(await dataSource.initialize());
  await Promise.all(replicas.map((replica) => replica.start()));
  await placeAndKill(broker, replicas);
  await verify(dataSource, broker.url);
  const rollbacks = orders.filter(({ rollsBackFirst }) => rollsBackFirst).length;
  console.log(
    `${orderCount} orders, ${rollbacks} rollbacks and ${kills} kills: one effect for each, in order`,
  );
} finally {
  await Promise.all([...replicas.map((replica) => replica.kill()), broker.remove()]);
  if (dataSource.isInitialized) await dataSource.destroy();
  await server.stop();
}
