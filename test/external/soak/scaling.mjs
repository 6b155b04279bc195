// Measures how the broker's CPU time grows when an input grows tenfold, and the worst stall meanwhile.
// It needs Linux and a build: node test/external/soak/scaling.mjs [NAME...]
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import amqp from 'amqplib';
import { connectAsync } from 'mqtt';
import { BrokerProcess } from './broker-process.mjs';
import { Bystander } from './bystander.mjs';
import { FramePublisher } from './clients/frame-publisher.mjs';
import { range } from './inputs.mjs';

const BODY = Buffer.alloc(16);
const REPEATS = 20;
const broker = await BrokerProcess.create();
const bystander = await Bystander.start(broker);
const connection = await amqp.connect(`${broker.url}?heartbeat=0`, { noDelay: true });
const channel = await connection.createConfirmChannel();
const holders = new Set();
const cpuMs = () => parseInt(readFileSync(`/proc/${broker.pid}/schedstat`, 'latin1')) / 1e6;
const depth = async (queue) => (await channel.checkQueue(queue)).messageCount;
const send = (exchange, key, options) =>
  new Promise((resolve) => channel.publish(exchange, key, BODY, options, resolve));

async function until(condition) {
  while (!(await condition())) await sleep(100);
}

/** Resolves with the function that commits them. */
async function prepareCommit(queue, count) {
  await channel.assertQueue(queue);
  const publisher = await FramePublisher.connect({ broker, onCleanup() {} });
  await publisher.publish(queue, { id: 1, body: BODY }, count);
  return () => publisher.commit();
}

/** Resolves with a channel that holds `count` messages of the queue, except for those that `acks` picks. */
async function hold(queue, count, acks = () => false) {
  const holder = await connection.createChannel();
  holders.add(holder.once('close', () => holders.delete(holder)));
  let received = 0;
  const { consumerTag } = await holder.consume(queue, (message) => acks(received++) && holder.ack(message));
  await until(() => received >= count);
  await holder.cancel(consumerTag);
  return holder;
}

/** Each has its smaller size, and a function that prepares the work and resolves with it. */
const SCENARIOS = {
  'dead-letter-cycle': [
    8,
    async (name, count) => {
      await channel.assertExchange(name, 'fanout');
      const options = { maxLength: 0, overflow: 'reject-publish-dlx', deadLetterExchange: name };
      for (const index of range(count))
        await channel.bindQueue((await channel.assertQueue(`${name}.${index}`, options)).queue, name, '');
      return async () => {
        for (let left = REPEATS; left > 0; left--) await send(name, '');
      };
    },
  ],
  'cc-keys': [
    400,
    async (name, count) => {
      await channel.assertQueue(name);
      await channel.bindQueue(name, 'amq.headers', '', { name });
      return async () => {
        for (let left = REPEATS; left > 0; left--)
          await send('amq.headers', '', { CC: range(count).map(String), headers: { name } });
      };
    },
  ],
  'redrive-requeued': [
    5000,
    async (name, count) => {
      for (const queue of [name, `${name}.dead`]) await channel.assertQueue(queue);
      const options = { persistent: true, headers: { 'x-original-queue': name } };
      await Promise.all(range(count).map(() => send('', `${name}.dead`, options)));
      await (await hold(`${name}.dead`, count)).close();
      await until(async () => (await depth(`${name}.dead`)) === count);
      return () => broker.api('POST', `queues/%2F/${name}.dead/messages/redrive`, { limit: count / 50 });
    },
  ],
  commit: [80_000, async (name, count) => async () => (await prepareCommit(name, count))()],
  'close-old-channel': [
    10_000,
    async (name, count) => {
      await (
        await prepareCommit(name, count)
      )();
      const holder = await hold(name, count, (index) => index > 0 && index < count - 1);
      return () => holder.close();
    },
  ],
  'purge-beside-unacked': [
    10_000,
    async (name, count) => {
      await (
        await prepareCommit(name, 2 * count)
      )();
      await hold(name, 2 * count, (index) => index % 2 === 0);
      return () => channel.purgeQueue(name);
    },
  ],
  'purge-among-unacked': [
    10_000,
    async (name, count) => {
      await (
        await prepareCommit(name, 2 * count)
      )();
      // The oldest message is ready again, so the purge has to go around every other.
      const first = await channel.get(name);
      await hold(name, 2 * count - 1, (index) => index % 2 === 0);
      channel.nack(first);
      return () => channel.purgeQueue(name);
    },
  ],
  'queues-expire-messages': [
    100,
    async (name, count) => {
      await channel.assertExchange(name, 'fanout');
      for (const index of range(count)) {
        await channel.assertQueue(`${name}.${index}`, { durable: false });
        await channel.bindQueue(`${name}.${index}`, name, '');
      }
      // The others have long expired, but wait behind the first.
      await Promise.all(range(200).map((index) => send(name, '', { expiration: index === 0 ? 15_000 : 1 })));
      return () => until(async () => (await depth(`${name}.${count - 1}`)) === 0);
    },
  ],
  'mqtt-clients-close': [
    100,
    async (name, count) => {
      const clients = [];
      for (const index of range(count)) {
        const options = { keepalive: 0, reconnectPeriod: 0, clientId: `${name}.${index}` };
        clients.push(await connectAsync(`mqtt://127.0.0.1:${broker.ports.mqtt}`, options));
        await clients.at(-1).subscribeAsync(`${name}/${index}`, { qos: 1 });
      }
      const left = () => broker.api('GET', `queues?name=mqtt-subscription-${name}&page=1&page_size=1`);
      return async () => {
        await Promise.all(clients.map(({ stream }) => once(stream.end(), 'close')));
        await until(async () => (await left()).items.length === 0);
      };
    },
  ],
};

async function measure(name, prepare, size) {
  const work = await prepare(name, size);
  const [fromMs, cpuBeforeMs] = [Date.now(), cpuMs()];
  await work();
  const spentMs = cpuMs() - cpuBeforeMs;
  await sleep(200);
  const stalls = bystander.stalls.filter(({ toMs }) => toMs >= fromMs).map((stall) => stall.cpuMs);
  // The broker limits what all consumers hold together, so the next scenario would wait for ever.
  for (const holder of holders) {
    holder.ackAll();
    await holder.close();
  }
  return { spentMs, stallMs: Math.max(0, ...stalls) };
}

for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(SCENARIOS)) {
  const [size, prepare] = SCENARIOS[name];
  await measure(`${name}-warm-up`, prepare, size);
  const small = await measure(`${name}-small`, prepare, size);
  const large = await measure(`${name}-large`, prepare, 10 * size);
  console.log(
    `${name}: ${small.spentMs.toFixed(1)} ms for ${size}, ${large.spentMs.toFixed(1)} ms for ${10 * size}, ` +
      `ratio ${(large.spentMs / small.spentMs).toFixed(1)}; worst stall ${large.stallMs || 'under 20'} ms`,
  );
}
process.exit(0);
