import { describe, expect, it } from '@jest/globals';
import { until } from '../support/until.js';
import {
  bulky,
  consumeAll,
  HOUR,
  MINUTE,
  range,
  refusal,
  scene,
  take,
  text,
  TO_DEAD,
  transactionalChannel,
} from './scene.js';

describe('over a restart', () => {
  it('the shorter TTL runs on, and its dead letter tells the story', async () => {
    const { client, advance, has, reopen } = await scene({ 'x-message-ttl': HOUR, ...TO_DEAD });
    await client.put('q', 'own', { expiration: 10 * MINUTE });
    await client.put('q', 'queue', { expiration: 2 * HOUR });
    await advance(5 * MINUTE);
    await reopen();
    await advance(5 * MINUTE);
    await has({ messageCount: 1 }, 'dead');
    const { properties } = await take(await reopen(), 'dead');
    expect(properties.expiration).toBeUndefined();
    expect(properties.headers).toMatchObject({
      'x-death': [{ count: 1, queue: 'q', reason: 'expired', 'original-expiration': '600000' }],
      'x-first-death-reason': 'expired',
      'x-last-death-queue': 'q',
    });
    await has({ messageCount: 1 });
    await advance(50 * MINUTE);
    await has({ messageCount: 0 });
  });

  it('priorities and a length limit hold for a backlog on disk', async () => {
    const { client, reopen } = await scene({
      'x-max-priority': 2,
      'x-max-length-bytes': 900 * 4000,
      'x-overflow': 'reject-publish',
    });
    await Promise.all(range(900).map((index) => client.put('q', bulky(index), { priority: index % 3 })));
    const reader = await reopen();
    await expect(reader.put('q', 'x')).rejects.toThrow('nack');
    expect(await consumeAll(reader, 900)).toEqual(
      range(900)
        .sort((a, b) => (b % 3) - (a % 3))
        .map(String),
    );
  });

  it('a web of exchanges routes as before, and what was transient is gone', async () => {
    const { client, service, reopen } = await scene();
    await client.assertExchange('outer', 'direct', { alternateExchange: 'amq.fanout' });
    await client.assertExchange('inner', 'x-consistent-hash', { internal: true });
    await client.bindExchange('inner', 'outer', 'in');
    await client.bindQueue('q', 'inner', '1');
    await client.bindQueue('dead', 'amq.fanout', '');
    await client.assertQueue('transient', { durable: false });
    const writer = await reopen();
    await writer.send('outer', 'elsewhere', 'copied', { BCC: ['in'] });
    await writer.send('outer', 'elsewhere', 'alternate');
    expect([await writer.drain('q'), await writer.drain('dead')]).toEqual([['copied'], ['alternate']]);
    expect(await refusal(writer, () => writer.send('inner', '', ''))).toContain('internal');
    await expect(service.checkQueue('transient')).rejects.toMatchObject({ code: 'NOT_FOUND' });
  });

  it('a quorum queue keeps transient messages, and counts deliveries up to its limit', async () => {
    const { client, has, reopen } = await scene({
      'x-queue-type': 'quorum',
      'x-delivery-limit': 2,
      ...TO_DEAD,
    });
    await client.put('q', 'a', { persistent: false });
    let reader = client;
    for (const count of [undefined, 1, 2]) {
      const message = await take(reader);
      expect(message.properties.headers!['x-delivery-count']).toBe(count);
      reader.nack(message);
      await has({ unackedCount: 0 });
      if (count !== 2) reader = await reopen();
    }
    await has({ messageCount: 1 }, 'dead');
  });

  it('a commit has happened whole, and an open transaction not at all', async () => {
    const { client, reopen, ready } = await scene();
    for (const body of ['committed', 'open']) await client.put('q', body);
    const transactional = await transactionalChannel(client);
    for (const body of ['committed', 'open']) {
      await transactional.get('q');
      transactional.ackAll();
      transactional.sendToQueue('dead', Buffer.from(body), { persistent: true });
      await (body === 'committed' ? transactional.commit() : transactional.checkQueue('q'));
    }
    expect(await take(await reopen())).toMatchObject({
      content: Buffer.from('open'),
      fields: { redelivered: true },
    });
    expect(await ready('dead')).toEqual(['committed']);
  });

  it('one consumer is active at a time, and an unused queue expires', async () => {
    const { channel, service, advance, reopen } = await scene({
      'x-single-active-consumer': true,
      'x-expires': HOUR,
    });
    const [first, second] = [await reopen(), await channel()];
    const [active, standby] = [await first.collect('q'), await second.collect('q', { noAck: true })];
    for (const body of ['a', 'b']) await second.put('q', body);
    await until(() => active.all.length === 2);
    await first.close();
    expect([text(await standby.next()), text(await standby.next())]).toEqual(['a', 'b']);
    await second.close();
    await advance(HOUR);
    await until(() => service.deleteMessage('q', '').then(() => false, Boolean));
    await expect(service.checkQueue('q')).rejects.toMatchObject({ code: 'NOT_FOUND' });
  });
});

describe('a quorum queue', () => {
  it('offers a requeued message to a consumer before its length limit drops it', async () => {
    const { client, has } = await scene({ 'x-queue-type': 'quorum', 'x-max-length': 1, ...TO_DEAD });
    await client.prefetch(1);
    const { next, consumerTag } = await client.collect('q');
    for (const body of ['a', 'b']) await client.put('q', body);
    client.nack(await next());
    const again = await next();
    await client.cancel(consumerTag);
    client.nack(again);
    await has({ messageCount: 1 }, 'dead');
    expect([text(again), await client.drain('q')]).toEqual(['a', ['b']]);
  });

  it('makes a consumer of higher priority the active one, once the last holds nothing', async () => {
    const { client, has } = await scene({ 'x-queue-type': 'quorum', 'x-single-active-consumer': true });
    const low = await client.collect('q');
    await client.put('q', 'a');
    const [middle, high] = [
      await client.collect('q', { priority: 1 }),
      await client.collect('q', { priority: 2 }),
    ];
    await client.put('q', 'b');
    await has({ messageCount: 1, unackedCount: 1 });
    client.ack(await low.next());
    client.ack(await high.next());
    await client.cancel(high.consumerTag);
    await client.put('q', 'c');
    await middle.next();
    expect([low, high, middle].map(({ bodies }) => bodies())).toEqual([['a'], ['b'], ['c']]);
  });

  it('serves the active consumer again when the one that outranked it leaves', async () => {
    const { client } = await scene({ 'x-queue-type': 'quorum', 'x-single-active-consumer': true });
    const low = await client.collect('q');
    await client.put('q', 'a');
    const high = await client.collect('q', { priority: 1 });
    await client.put('q', 'b');
    await client.cancel(high.consumerTag);
    expect([text(await low.next()), text(await low.next())]).toEqual(['a', 'b']);
  });

  it('ignores that a consumer asks to be exclusive', async () => {
    const { client, has } = await scene({ 'x-queue-type': 'quorum', 'x-delivery-limit': -5 });
    for (const exclusive of [true, true, false]) await client.collect('q', { exclusive });
    await has({ consumerCount: 3 });
  });

  it('with a single active consumer refuses basic.get', async () => {
    const { client } = await scene({ 'x-queue-type': 'quorum', 'x-single-active-consumer': true });
    expect(await refusal(client, () => client.get('q'))).toMatch(/405.*single active consumer/);
  });
});

it('a redeclaration is compared on the arguments that its type of queue has', async () => {
  const { client } = await scene();
  await client.assertQueue('q', { arguments: { 'x-delivery-limit': 5, 'x-retry-delays': [1] } });
  const moved = { arguments: { 'x-queue-leader-locator': 'balanced' } };
  expect(await refusal(client, () => client.assertQueue('q', moved))).toContain(
    "inequivalent arg 'x-queue-leader-locator'",
  );
});

it.each(['classic', 'quorum'])(
  'what a get and a consumer held returns in its first order (%s)',
  async (type) => {
    const { client } = await scene({ 'x-queue-type': type });
    for (const body of ['a', 'b', 'c']) await client.put('q', body);
    await take(client);
    const { all, bodies } = await client.collect('q');
    await until(() => all.length === 2);
    await client.recover();
    await until(() => all.length === 5);
    expect(bodies().slice(2)).toEqual(['a', 'b', 'c']);
  },
);

it('a prefetch for each consumer lifts the one that the channel shares', async () => {
  const { client, has } = await scene();
  await Promise.all(range(9).map(() => client.put('q', 'a')));
  await client.prefetch(5);
  await client.prefetch(2, true);
  await client.collect('q');
  await has({ unackedCount: 2 });
  await client.prefetch(7);
  await has({ unackedCount: 5 });
});

it('a headers exchange takes bytes for the string that they spell', async () => {
  const { client } = await scene({ 'x-queue-type': 'undefined' });
  await client.bindQueue('q', 'amq.headers', '', { kind: 'paid', region: Buffer.from('eu') });
  for (const kind of ['paid', 'open'])
    await client.send('amq.headers', '', kind, { headers: { kind: Buffer.from(kind), region: 'eu' } });
  expect(await client.drain('q')).toEqual(['paid']);
});

it("a stream's arguments are refused on a queue, since they would promise a retention that there is not", async () => {
  const { client, channel } = await scene();
  const retained = { arguments: { 'x-max-age': '7D' } };
  expect(await refusal(client, () => client.assertQueue('log', retained))).toContain("'x-max-age'");
  const replaying = { arguments: { 'x-stream-offset': 'first' } };
  expect(await refusal(await channel(), (other) => other.collect('q', replaying))).toContain(
    "'x-stream-offset'",
  );
});
