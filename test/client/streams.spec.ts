import { describe, expect, it } from '@jest/globals';
import { type MqClient, type MqReadOptions, MqTransport } from '../../libs/mq-client/src/index.js';
import { until } from '../support/until.js';
import { consumerOf, createApp, failureOf, relayTo, startApp, testBroker } from './app.js';

const DAY_MS = 86_400_000;
const streams = { history: { exchange: 'shop', maxAgeMs: 7 * DAY_MS } };
const range = (count: number) => Array.from({ length: count }, (_, index) => index);
const publish = (mq: MqClient, routingKey: string, payload: unknown, options = {}) =>
  mq.publish({ exchange: 'shop', routingKey }, payload, options);

async function payloadsOf(mq: MqClient, options?: MqReadOptions) {
  const payloads: unknown[] = [];
  for await (const { payload } of mq.read('history', options)) payloads.push(payload);
  return payloads;
}

describe('a handler of a stream', () => {
  it('catches up on what a publisher sent before it existed, retries, and knows each offset', async () => {
    const broker = await testBroker();
    await startApp({ url: broker.url, streams });
    const { mq } = await startApp({ url: broker.url });
    await Promise.all(range(600).map((n) => publish(mq, n % 2 ? 'order.paid' : 'user.new', n)));
    const seen: unknown[] = [];
    const search = consumerOf(
      'search',
      { stream: 'history', routingKey: 'order.*', from: 'first' },
      (n, context) => {
        if (n === 1 && context.attempt === 1) throw new Error('not yet');
        seen.push([n, context.offset, context.routingKey]);
      },
    );
    await startApp({ url: broker.url }, { controllers: [search] });
    await broker.idle();
    await broker.advance(1000);
    await broker.idle();
    const odd = range(300).map((n) => 2 * n + 1);
    expect(seen).toEqual([...odd.slice(1), 1].map((n) => [n, n, 'order.paid']));
  });

  it('shares its queue with other handlers, and a deploy changes what they select', async () => {
    const broker = await testBroker();
    const seen: string[] = [];
    const handler = (name: string, options: object) =>
      consumerOf('search', { stream: 'history', from: new Date(), ...options }, (n) =>
        seen.push(`${name} ${String(n)}`),
      );
    const relay = await relayTo(broker.url);
    const queues = { search: { arguments: { 'x-consumer-timeout': 60_000 } } };
    const old = await startApp(
      { url: relay.url, streams, queues },
      { controllers: [handler('old', { routingKey: 'order.*' })] },
    );
    await old.mq.consumer('search').pause();
    const controllers = [
      handler('large', { routingKey: 'order.*', filter: 'total > 10' }),
      handler('user', { routingKey: 'user.#', tags: ['new'], declare: false }),
    ];
    const { mq } = await startApp({ url: broker.url, streams, queues }, { controllers });
    // The old instance comes back, and must not bring its selection with it.
    const reconnected = new Promise((resolve) => old.app.get(MqTransport).on('connect', resolve));
    relay.cut();
    await reconnected;
    await old.mq.consumer('search').resume();
    await until(async () => (await broker.service.checkQueue('search')).consumerCount === 2);
    await old.app.close();

    await publish(mq, 'order.new', 0, { headers: { total: 5 } });
    await publish(mq, 'order.new', 1, { headers: { total: 50 } });
    await publish(mq, 'user.a', 2, { tag: 'new' });
    await publish(mq, 'user.a', 3);
    await broker.idle();
    expect(seen).toEqual(['large 1', 'user 2']);
  });

  it('fails the boot with a cause', async () => {
    const { url } = await testBroker();
    const boot = async (options: object, module = {}) =>
      (await failureOf(startApp({ url, ...module }, { controllers: [consumerOf('search', options)] })))
        .message;
    expect(await boot({ stream: 'history' })).toMatch(/Jobs.run cannot consume "search".*no queue 'history'/);
    expect(await boot({ from: 'first' })).toContain('from needs stream');
    expect(await boot({ stream: 'history', from: -1 })).toContain('from must be');
    expect(await boot({ stream: 'history', exchange: 'shop' })).toContain('stream or exchange, not both');
    expect(await boot({}, { streams: { history: { maxAgeMs: 0 } } })).toContain(
      'streams["history"]: maxAgeMs must be',
    );
    await startApp({ url, streams });
    expect(await boot({}, { streams: { history: { maxAgeMs: DAY_MS } } })).toMatch(
      /"history".*x-max-age.*A policy/,
    );
  });

  it('is refused by name on another broker, as a read is', async () => {
    const { url } = await relayTo((await testBroker()).url, { capabilities: { publisher_confirms: true } });
    const { app } = await createApp(
      { url, streams },
      { controllers: [consumerOf('search', { stream: 'history' })] },
    );
    expect((await failureOf(app.listen())).message).toContain('stream needs NestMQ');
    const { mq } = await startApp({ url, streams });
    expect((await failureOf(payloadsOf(mq))).message).toMatch(/read failed.*needs NestMQ/);
  });
});

describe('MqClient.read', () => {
  it('gives a range of offsets or times, and ends', async () => {
    const broker = await testBroker();
    const { mq, logs } = await startApp({ url: broker.url, streams });
    expect(await payloadsOf(mq)).toEqual([]);
    for (const n of range(4)) {
      await publish(mq, 'order.new', n);
      await broker.advance(DAY_MS);
    }
    const day = (days: number) => new Date(Date.now() + days * DAY_MS);
    expect(await payloadsOf(mq)).toEqual([0, 1, 2, 3]);
    expect(await payloadsOf(mq, { from: 1, to: 3 })).toEqual([1, 2]);
    expect(await payloadsOf(mq, { from: day(0.5), to: day(2.5) })).toEqual([1, 2]);
    expect(await payloadsOf(mq, { from: 2, to: 99 })).toEqual([2, 3]);
    expect(await payloadsOf(mq, { from: 3, to: 1 })).toEqual([]);
    expect(await payloadsOf(mq, { from: 9 })).toEqual([]);
    expect(JSON.stringify(logs)).toContain('from offset 9 starts at 4');
    await broker.advance(8 * DAY_MS);
    await until(async () => (await broker.service.checkQueue('history')).firstOffset === 4);
    expect(await payloadsOf(mq, { from: 1, to: 3 })).toEqual([]);
    expect(JSON.stringify(logs)).toContain('misses 2 messages from offset 1 on');
    expect((await failureOf(mq.read('search').next())).message).toContain("no queue 'search'");
  });

  it('holds few large messages ahead of a slow loop, and no more than its range has', async () => {
    const { service, url } = await testBroker();
    const { mq } = await startApp({ url, streams });
    const held = async () => (await service.checkQueue('history')).unackedCount;
    const sizes = [1, 1, 1, ...range(40).map(() => 2 ** 21)];
    await Promise.all(sizes.map((size) => service.publish('', 'history', Buffer.alloc(size))));
    for await (const _ of mq.read('history', { to: 2 })) expect(await held()).toBeLessThanOrEqual(2);
    await until(async () => (await held()) === 0);
    const lengths: number[] = [];
    for await (const { offset, rawBody } of mq.read('history')) {
      lengths.push(rawBody.length);
      if (offset !== 3) continue;
      // Each answer comes behind the deliveries that the broker has sent so far.
      for (const _ of range(20)) await payloadsOf(mq, { to: 0 });
      expect(await held()).toBeLessThan(20);
    }
    expect(lengths).toEqual(sizes);
  });

  it('goes on after a lost connection and past a bad body, and leaves no consumer behind', async () => {
    const broker = await testBroker();
    const relay = await relayTo(broker.url);
    const { mq } = await startApp({ url: relay.url, streams });
    await broker.service.publish('shop', 'order.new', '{', { contentType: 'application/json' });
    await Promise.all(range(1500).map((n) => publish(mq, 'order.new', n + 1)));
    const payloads: unknown[] = [];
    for await (const message of mq.read('history', { to: Infinity })) {
      if (message.offset === 0) expect(() => message.payload).toThrow(SyntaxError);
      else payloads.push(message.payload);
      if (message.offset === 100) relay.cut();
      if (message.offset === 1500) await publish(mq, 'order.new', 1501);
      if (message.offset === 1501) break;
    }
    expect(payloads).toEqual(range(1501).map((n) => n + 1));
    await until(async () => (await broker.service.checkQueue('history')).consumerCount === 0);
  });
});
