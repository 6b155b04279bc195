import { describe, expect, it } from '@jest/globals';
import type { Message } from 'amqplib';
import { until } from '../support/until.js';
import { keyed, range, scene, text, TO_DEAD, transactionalChannel } from './scene.js';

/** Far more than a queue keeps as objects, and enough bytes that a few survivors are packed again. */
const COUNT = 6000;
const bodyOf = (index: number) => String(index).padEnd([0, 60, 1000, 3900, 4100, 2500][index % 6]!);
const describeMessage = ({ content, properties }: Message) => [
  String(content),
  properties.messageId,
  properties.headers?.n,
];
const sent = (index: number) => [bodyOf(index), `m${index}`, index];

/** A consumer holds every message of `q`. Every other one is persistent, and a few have an order key. */
async function holding(queueArguments: object = {}) {
  const broker = await scene(queueArguments);
  const consumer = await broker.channel();
  const { all, consumerTag } = await consumer.collect('q');
  for (const index of range(COUNT)) {
    broker.client.publish('', 'q', Buffer.from(bodyOf(index)), {
      messageId: `m${index}`,
      persistent: index % 2 === 0,
      priority: index % 3,
      headers: { n: index, ...(index % 500 === 0 && keyed(index).headers) },
    });
  }
  await until(() => all.length === COUNT);
  await consumer.cancel(consumerTag);
  return {
    ...broker,
    consumer,
    held: all.toSorted((left, right) => Number(text(left)) - Number(text(right))),
  };
}

async function drain(
  { client }: Pick<Awaited<ReturnType<typeof scene>>, 'client'>,
  count: number,
  queue = 'q',
) {
  const { all } = await client.collect(queue, { noAck: true });
  await until(() => all.length >= count);
  return all;
}

describe('thousands of unacked messages', () => {
  it('return whole, by priority and in order, when their consumer leaves', async () => {
    const broker = await holding({ 'x-max-priority': 2 });
    await broker.consumer.close();
    const returned = await drain(broker, COUNT);
    const order = range(COUNT).toSorted((left, right) => (right % 3) - (left % 3));
    expect(returned.map(describeMessage)).toEqual(order.map(sent));
    expect(returned.every(({ fields }) => fields.redelivered)).toBe(true);
  });

  it('leave the stragglers intact when the rest are acked out of order', async () => {
    const broker = await holding(TO_DEAD);
    const stays = (index: number) => index % 97 === 0;
    const scrambled = range(COUNT).map((index) => (index * 2741) % COUNT);
    for (const index of scrambled) if (!stays(index)) broker.consumer.ack(broker.held[index]!);
    const stragglers = range(COUNT).filter(stays);
    await broker.has({ unackedCount: stragglers.length });
    broker.consumer.nackAll(false);
    expect((await drain(broker, stragglers.length, 'dead')).map(describeMessage)).toEqual(
      stragglers.map(sent),
    );
  });

  it('survive a purge and a restart, if they are persistent and not acked', async () => {
    const broker = await holding();
    for (const message of broker.held.slice(3000, 5000)) broker.consumer.ack(message);
    await broker.has({ unackedCount: COUNT - 2000 });
    await broker.client.purgeQueue('q');
    const client = await broker.reopen();
    const kept = range(COUNT).filter((index) => index % 2 === 0 && (index < 3000 || index >= 5000));
    expect((await client.checkQueue('q')).messageCount).toBe(kept.length);
    expect((await drain({ client }, kept.length)).map(describeMessage)).toEqual(kept.map(sent));
  });

  it('survive a purge of those that were requeued between them, and of newer ones', async () => {
    const broker = await holding();
    const returns = (index: number) => index > 1000 && index % 500 !== 0 && index % 14 === 2;
    const returned = range(COUNT).filter(returns);
    for (const index of returned) broker.consumer.nack(broker.held[index]!);
    broker.client.publish('', 'q', Buffer.from('newer'), { persistent: true });
    await broker.has({ unackedCount: COUNT - returned.length, messageCount: returned.length + 1 });
    expect((await broker.client.purgeQueue('q')).messageCount).toBe(returned.length + 1);
    const client = await broker.reopen();
    const kept = range(COUNT).filter((index) => index % 2 === 0 && !returns(index));
    expect((await client.checkQueue('q')).messageCount).toBe(kept.length);
    expect((await drain({ client }, kept.length)).map(describeMessage)).toEqual(kept.map(sent));
  });

  it('can be browsed in order', async () => {
    const { service } = await holding();
    const browsed = await service.browse('q', { state: 'unsettled', limit: 3000 });
    expect(browsed.map(({ body }) => String(body))).toEqual(range(3000).map(bodyOf));
  });

  it('keep their age, and so expire on their return', async () => {
    const broker = await holding({ ...TO_DEAD, 'x-message-ttl': 60_000 });
    await broker.advance(60_001);
    broker.consumer.nackAll(true);
    await broker.has({ messageCount: COUNT }, 'dead');
  });

  it('are unacked again after a rollback', async () => {
    const broker = await scene();
    const channel = await transactionalChannel(broker.client);
    const held: Message[] = [];
    await channel.consume('q', (message) => held.push(message!));
    for (const index of range(3000)) broker.client.publish('', 'q', Buffer.from(String(index)));
    await until(() => held.length === 3000);
    channel.ackAll();
    await channel.rollback();
    channel.ack(held[2499]!, true);
    await channel.commit();
    await channel.close();
    expect(await broker.ready()).toEqual(range(3000).slice(2500).map(String));
  });
});

it('a settlement of more than one turn can take keeps its order, and counts before what follows it', async () => {
  const [count, acked] = [36_000, 18_000];
  const { client, channel, service, runtime } = await scene();
  const consumer = await channel();
  const { all } = await consumer.collect('q');
  await Promise.all(range(count).map((index) => service.publish('', 'q', Buffer.from(String(index)))));
  await until(() => all.length === count);
  const successor = await client.collect('q', { noAck: true });
  consumer.ack(all[acked - 1]!, true);
  await consumer.close();
  await until(() => successor.all.length >= count - acked);
  expect(successor.all.map(text)).toEqual(range(count).slice(acked).map(String));
  expect(runtime.running!.context.memory).toMatchObject({ ready: 0, unsettled: 0, paged: 0 });
}, 60_000);

describe('more unacked messages than one turn can take', () => {
  const count = 34_000;

  async function holdingAll(transactional: boolean) {
    const broker = await scene();
    const client = await broker.channel();
    const channel = transactional ? await transactionalChannel(client) : client;
    const held: Message[] = [];
    await channel.consume('q', (message) => held.push(message!));
    await Promise.all(range(count).map((index) => broker.service.publish('', 'q', Buffer.from(`${index}`))));
    await until(() => held.length === count);
    const { topology, connections } = broker.runtime.running!;
    const { deliveries } = [...connections.all]
      .flatMap(({ sessions }) => [...sessions])
      .find((session) => session.deliveries.count === count)!;
    /** The numbers of unsettled deliveries that the session has in each turn, until `isDone`. */
    const countsUntil = async (isDone: () => boolean | Promise<boolean>) => {
      const counts = new Set<number>();
      do {
        await new Promise(setImmediate);
        counts.add(deliveries.count);
      } while (!(await isDone()));
      return [...counts];
    };
    return { ...broker, channel, held, deliveries, countsUntil, queues: topology.vhost('/').queues };
  }

  it('are all acked before the publish that follows their ack', async () => {
    const { channel, queues, countsUntil } = await holdingAll(false);
    channel.ackAll();
    channel.sendToQueue('dead', Buffer.from('next'));
    const counts = await countsUntil(async () => (await queues.get('dead')!.handle.status()).ready > 0);
    expect(counts.at(-1)).toBe(0);
  }, 60_000);

  it('enter a transaction and leave it over several turns, and none is lost', async () => {
    const { channel, held, deliveries, countsUntil, clock, has, ready } = await holdingAll(true);
    const transaction = channel as Awaited<ReturnType<typeof transactionalChannel>>;
    const isPart = (each: number) => each > 0 && each < count;
    // Every look at the time finds the turn's slice used up.
    const monotonicMs = clock.monotonicMs.bind(clock);
    let extraMs = 0;
    clock.monotonicMs = () => monotonicMs() + (deliveries.count % count === 0 ? extraMs : (extraMs += 5));

    channel.ackAll();
    expect((await countsUntil(() => deliveries.count === 0)).some(isPart)).toBe(true);
    const [counts] = await Promise.all([
      countsUntil(() => deliveries.count === count),
      transaction.rollback(),
    ]);
    expect(counts.some(isPart)).toBe(true);

    channel.ack(held[99]!, true);
    await transaction.commit();
    channel.ackAll();
    await channel.close();
    await has({ messageCount: count - 100, unackedCount: 0 });
    expect((await ready()).slice(0, 2)).toEqual(['100', '101']);
  }, 60_000);
});
