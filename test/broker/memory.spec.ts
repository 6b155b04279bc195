import { describe, expect, it } from '@jest/globals';
import type { Message } from 'amqplib';
import { KIB, MIB } from '../../src/modules/broker/limits.js';
import { eventually, until } from '../support/until.js';
import { after, HOUR, keyed, MINUTE, range, scene, TO_DEAD, transactionalChannel } from './scene.js';

/** The least memory that a broker gives its messages. A quarter is for ready ones, and a quarter for unsettled ones. */
const ACCOUNT_BYTES = 16 * MIB;
const body = (label: number, bytes: number) => Buffer.from(String(label).padEnd(bytes));
const labelOf = ({ content }: { content: Buffer }) => Number(content.toString('latin1', 0, 8));

async function smallBroker(queueArguments: object = {}, settings: object = {}) {
  const stage = await scene(queueArguments, { ...settings, messageMemoryBytes: ACCOUNT_BYTES });
  const account = () => stage.runtime.running!.context.memory;
  /** Resolves once only the journal holds anything, which it does until its next checkpoint. */
  const isEmptied = () =>
    eventually(async () => {
      const held = Object.entries(account().byHolder()).filter(
        ([holder, bytes]) => holder !== 'journal' && bytes !== 0,
      );
      expect(held).toEqual([]);
    });
  /** Every other message is persistent. */
  const fill = (count: number, bytes: number, options: object = {}) =>
    Promise.all(
      range(count).map((label) =>
        stage.client.put('q', body(label, bytes), { persistent: label % 2 === 0, ...options }),
      ),
    );
  const hold = async (count: number, queue = 'q') => {
    const channel = await stage.channel();
    const { all, consumerTag } = await channel.collect(queue);
    await until(() => all.length >= count);
    await channel.cancel(consumerTag);
    return { channel, all };
  };
  return { ...stage, account, isEmptied, fill, hold };
}

describe('a large message to many idle queues', () => {
  const QUEUES = range(8).map((index) => `idle${index}`);

  it.each([true, false])('is journalled once, and stays on disk (persistent: %s)', async (persistent) => {
    const broker = await smallBroker();
    let { client } = broker;
    await client.assertExchange('all', 'fanout');
    for (const name of QUEUES) {
      await client.assertQueue(name, { messageTtl: HOUR });
      await client.bindQueue(name, 'all', '');
    }
    client.publish('all', '', body(7, 2 * MIB), { persistent });
    await client.waitForConfirms();
    await until(() => broker.account().journal > 0);
    expect(broker.account().journal).toBeLessThan(3 * MIB);
    if (persistent) client = await broker.reopen();
    await until(async () => {
      const queues = [...broker.runtime.running!.topology.allQueues()];
      return (await Promise.all(queues.map(({ handle }) => handle.status()))).every(({ busy }) => !busy);
    });
    await broker.isEmptied();

    for (const name of QUEUES.slice(1)) {
      const message = (await client.get(name, { noAck: true })) as Message;
      expect(message.content.equals(body(7, 2 * MIB))).toBe(true);
    }
    broker.clock.skip(HOUR + 1);
    await broker.has({ messageCount: 0 }, QUEUES[0]);
    await broker.isEmptied();
  });
});

it('a transient delivery that has to be paged out waits while the disk is behind', async () => {
  const broker = await smallBroker();
  await broker.client.put('q', body(1, 5 * MIB), { persistent: false });
  const { flow } = broker.runtime.running!.context;
  await until(() => broker.account().journal > 0 && !flow.congested);
  flow.setCongested(true);
  const { all } = await broker.client.collect('q');
  await broker.client.checkQueue('q');
  expect([broker.account().reading, broker.account().paged, all.length]).toEqual([0, 0, 0]);
  flow.setCongested(false);
  broker.client.ack(await until(() => all[0]));
  await broker.isEmptied();
});

describe('a consumer that takes more than the account holds', () => {
  const [COUNT, BYTES] = [200, 100 * KIB];

  it('gets it all, and what it leaves returns in order without filling memory', async () => {
    const broker = await smallBroker();
    await broker.fill(COUNT, BYTES);
    const { channel } = await broker.hold(COUNT);
    expect(broker.account().unsettled).toBeLessThanOrEqual(ACCOUNT_BYTES / 4);
    const unsettled = await broker.service.browse('q', { state: 'unsettled', limit: COUNT });
    expect(unsettled.map((each) => labelOf({ content: each.body }))).toEqual(range(COUNT));
    await channel.close();
    await until(() => broker.account().unsettled === 0 && broker.account().reading === 0);
    expect(await broker.ready()).toEqual(range(COUNT).map(String));
    expect(broker.account().ready).toBeLessThanOrEqual(ACCOUNT_BYTES / 64);

    const again = await broker.hold(COUNT);
    expect(again.all.map(labelOf)).toEqual(range(COUNT));
    expect(again.all.every(({ fields, content }) => fields.redelivered && content.length === BYTES)).toBe(
      true,
    );
    again.channel.ackAll();
    await broker.isEmptied();
    expect((await (await broker.reopen()).checkQueue('q')).messageCount).toBe(0);
  });

  it('can reject messages that were paged out', async () => {
    const broker = await smallBroker(TO_DEAD);
    await broker.fill(COUNT, BYTES);
    (await broker.hold(COUNT)).channel.nackAll(false);
    const dead = await broker.hold(COUNT, 'dead');
    expect(dead.all.map(labelOf)).toEqual(range(COUNT));
    dead.channel.ackAll();
    await broker.isEmptied();
  });

  it.each(['purgeQueue', 'deleteQueue'] as const)('leaves nothing in the account after %s', async (end) => {
    const broker = await smallBroker();
    await broker.fill(COUNT, BYTES);
    await (await broker.hold(COUNT)).channel.close();
    expect(await broker.client[end]('q')).toMatchObject({ messageCount: COUNT });
    await broker.isEmptied();
  });
});

it('parked and delayed messages stay within the account, and all arrive', async () => {
  const broker = await smallBroker();
  const { all } = await broker.client.collect('q');
  await broker.fill(60, 100 * KIB, keyed('one'));
  await broker.fill(20, 100 * KIB, after(10 * MINUTE));
  await until(() => broker.account().parked > 0);
  expect(broker.account().parked).toBeLessThanOrEqual(ACCOUNT_BYTES / 8);
  for (const index of range(80)) {
    if (index === 60) broker.clock.skip(10 * MINUTE);
    broker.client.ack(await until(() => all[index]));
  }
  expect(all.map(labelOf)).toEqual([...range(60), ...range(20)]);
  await broker.isEmptied();
});

describe('a purge right after a requeue of messages that were paged out', () => {
  async function requeuedUnderCongestion() {
    const broker = await smallBroker();
    const { flow } = broker.runtime.running!.context;
    await broker.fill(100, 100 * KIB, { persistent: true });
    const { channel } = await broker.hold(100);
    flow.setCongested(true);
    await channel.close();
    await broker.has({ messageCount: 100 });
    return { ...broker, flow };
  }

  it('takes them too while the disk is behind', async () => {
    const { client, service, flow, isEmptied } = await requeuedUnderCongestion();
    const purged = service.purge('q');
    await client.checkQueue('q');
    flow.setCongested(false);
    expect(await purged).toBe(100);
    await isEmptied();
  });

  it('does not wait for a disk that is full', async () => {
    const { service, flow, has } = await requeuedUnderCongestion();
    flow.setAlarm('disk', true);
    const count = await service.purge('q');
    flow.setCongested(false);
    await has({ messageCount: 100 - count, unackedCount: 0 });
  });
});

describe('a transaction', () => {
  it('is refused when all transactions together have spent the account', async () => {
    const broker = await smallBroker({}, { maxMessageBytes: MIB });
    const [first, second] = [
      await transactionalChannel(broker.client),
      await transactionalChannel(broker.client),
    ];
    const failure = new Promise<Error>((resolve) => second.on('error', resolve));
    for (const label of range(20)) first.sendToQueue('q', body(label, MIB));
    await first.checkQueue('q');
    for (const label of range(20)) second.sendToQueue('q', body(label, MIB));
    expect((await failure).message).toContain('no memory left for open transactions');
    await first.commit();
    expect(await broker.client.purgeQueue('q')).toMatchObject({ messageCount: 20 });
    await broker.isEmptied();
  });

  it('may have only so many steps, one for each queue that a message reaches', async () => {
    const broker = await smallBroker({}, { maxTransactionSteps: 10 });
    for (const name of ['q', 'dead']) await broker.client.bindQueue(name, 'amq.fanout', '');
    const channel = await transactionalChannel(broker.client);
    const failure = new Promise<Error>((resolve) => channel.on('error', resolve));
    for (const label of range(5)) channel.publish('amq.fanout', '', body(label, 1));
    await channel.commit();
    for (const label of range(6)) channel.publish('amq.fanout', '', body(label, 1));
    expect((await failure).message).toContain('a transaction may have at most 10 steps');
    await broker.has({ messageCount: 5 });
    expect(broker.account().transactions).toBe(0);
  });
});

it('clients that send large messages at once take turns, and none is refused', async () => {
  const broker = await smallBroker({}, { maxMessageBytes: 4 * MIB });
  const clients = await Promise.all(range(12).map(() => broker.channel()));
  await Promise.all(clients.map((client, label) => client.put('q', body(label, 4 * MIB))));
  expect(await broker.client.purgeQueue('q')).toMatchObject({ messageCount: 12 });
  await broker.isEmptied();
});
