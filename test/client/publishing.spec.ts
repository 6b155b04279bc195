import { gunzipSync, gzipSync } from 'node:zlib';
import { describe, expect, test } from '@jest/globals';
import { Controller, ParseIntPipe } from '@nestjs/common';
import { Payload, RpcException } from '@nestjs/microservices';
import {
  MqConsumer,
  MqPublishError,
  type MqPublishOptions,
  MqRemoteError,
  type MqSerializer,
} from '../../libs/mq-client/src/index.js';
import { openChannel } from '../support/broker.js';
import { until } from '../support/until.js';
import { consumerOf, failureOf, gate, relayTo, startApp, testBroker } from './app.js';

const queues = { jobs: {} };
const full = { arguments: { 'x-max-length': 0, 'x-overflow': 'reject-publish' } };

describe('publish', () => {
  test('sends persistent JSON with an id, or a Buffer as it is, and declares a listed queue', async () => {
    const broker = await testBroker();
    const { mq } = await startApp({ url: broker.url, queues: { jobs: { maxPriority: 5 } } });
    const { messageId } = await mq.publish(
      'jobs',
      { a: 1 },
      { tag: 't', headers: { own: 1, at: new Date(5_000), log: [{ at: new Date(6_000) }] } },
    );
    await mq.publish({ queue: 'jobs' }, Buffer.from([0, 255]), { priority: 3 });
    await broker.restart();
    const [json, bytes] = await broker.messages('jobs');
    expect(bytes.properties.priority).toBe(3);
    expect([bytes.body, bytes.properties.contentType]).toEqual([
      Buffer.from([0, 255]),
      'application/octet-stream',
    ]);
    expect(json).toMatchObject({
      payload: { a: 1 },
      properties: { messageId, contentType: 'application/json' },
    });
    expect(json.headers).toEqual({
      'x-tag': 't',
      own: 1,
      at: new Date(5_000),
      log: [{ at: new Date(6_000) }],
    });
  });

  test('delays, expires and deduplicates, but not by headers copied from another message', async () => {
    const broker = await testBroker();
    const { mq } = await startApp({ url: broker.url, queues });
    const ready = async () => (await broker.messages('jobs')).map(({ payload }) => payload);
    await mq.publish('jobs', 'brief', { ttlMs: 500_000 });
    await mq.publish('jobs', 'delayed', { delayMs: 900_000 });
    await mq.publish('jobs', 'dated', { deliverAt: new Date(Date.now() + 1_800_000) });
    for (const payload of ['first', 'repeat']) await mq.publish('jobs', payload, { dedupId: 7 });
    await mq.publish('jobs', 'copied', { headers: { 'x-dedup-id': '7', 'x-deliver-after': 900_000 } });
    expect(await ready()).toEqual(['brief', 'first', 'copied']);
    await broker.advance(900_000);
    expect(await ready()).toEqual(['first', 'copied', 'delayed']);
    await broker.advance(900_000);
    expect(await ready()).toContain('dated');
  });

  test('a mistyped queue or routing key rejects, and says how to fix it', async () => {
    const broker = await testBroker();
    const { mq } = await startApp({ url: broker.url, queues });
    const same = { messageId: 'same' };
    const [queue, key] = await Promise.all([
      failureOf(mq.publish('jbos', 1, same)),
      failureOf(mq.publish({ exchange: 'shop', routingKey: 'odrer' }, 1, same)),
      mq.publish('jobs', 1, same),
      mq.publish({ exchange: 'shop', routingKey: 'odrer' }, 1, { allowUnrouted: true }),
    ]);
    expect(queue).toBeInstanceOf(MqPublishError);
    expect([queue.outcome, key.outcome]).toEqual(['refused', 'refused']);
    expect(queue.message).toMatch(/queue "jbos": there is no such queue.*list it in MqModule's "queues"/);
    expect(key.message).toMatch(/routing key "odrer": no queue is bound.*allowUnrouted/);
  });

  test('one that is invalid, too large or refused rejects, and no other does', async () => {
    const broker = await testBroker({ maxMessageBytes: 1_000 });
    await broker.service.declareExchange('fan', 'fanout');
    const exchanges = { absent: { declare: false } };
    const { mq } = await startApp({ url: broker.url, queues: { ...queues, full }, exchanges });
    const circular: unknown[] = [];
    circular.push(circular);
    const cases: Array<[Parameters<typeof mq.publish>, string, RegExp]> = [
      [['jobs', circular], 'not-sent', /serialise.*circular/],
      [['jobs', 1n], 'not-sent', /serialise.*BigInt/],
      [['jobs', undefined], 'not-sent', /JSON has no undefined/],
      [['jobs', 'x'.repeat(1_000)], 'not-sent', /1002 bytes are over the limit of 1000/],
      [['jobs', 1, { headers: { large: 'x'.repeat(70_000) } }], 'not-sent', /headers/],
      [['jobs', 1, { delayMs: -1 }], 'not-sent', /delayMs must be/],
      [['jobs', 1, { deliverAt: new Date(NaN) }], 'not-sent', /deliverAt must be/],
      [['jobs', 1, { orderKey: '' }], 'not-sent', /orderKey must be/],
      [['x'.repeat(256), 1], 'not-sent', /queue must be/],
      [['full', 1], 'refused', /length limit/],
      [[{ exchange: 'fan' }, 1], 'refused', /fanout.*"exchanges"/],
      [[{ exchange: 'absent' }, 1], 'refused', /NOT.FOUND/],
    ];
    const good = (index: number) => mq.publish('jobs', index);
    const outcomes = await Promise.all([
      ...cases.map(([args], index) => Promise.all([good(index), failureOf(mq.publish(...args))])),
      good(cases.length),
    ]);
    for (const [index, [, outcome, message]] of cases.entries()) {
      expect(outcomes[index]).toMatchObject([{}, { outcome, message: expect.stringMatching(message) }]);
    }
    expect((await broker.messages('jobs')).map(({ payload }) => payload)).toEqual([
      ...cases.keys(),
      cases.length,
    ]);
  });

  test('one that makes the broker close the channel rejects, and good ones beside it arrive', async () => {
    const broker = await testBroker();
    await broker.service.declareExchange('inner', 'topic', { internal: true });
    const exchanges = { inner: { declare: false } };
    const { mq } = await startApp({ url: broker.url, queues: { ...queues, full }, exchanges });
    const good = (index: number) => mq.publish('jobs', index, { dedupId: index });
    const bad = () => failureOf(mq.publish({ exchange: 'inner' }, 1));
    const [, overflow, forbidden] = await Promise.all([
      good(1),
      failureOf(mq.publish('full', 1)),
      bad(),
      good(2),
    ]);
    // Answers leave in order, so those behind a sync are lost if the channel closes before the disk is done.
    const outcome = expect.stringMatching(/^(refused|unknown)$/);
    expect(overflow).toMatchObject({ outcome, message: expect.stringContaining('length limit') });
    expect(forbidden).toMatchObject({ outcome, message: expect.stringContaining('internal') });
    expect((await broker.messages('jobs')).map(({ payload }) => payload)).toEqual([1, 2]);
    expect(await bad()).toMatchObject({ outcome: 'refused' });
  });

  test('of two with one id and address, the one that no queue took is refused', async () => {
    const broker = await testBroker();
    const controllers = [consumerOf('paid', { exchange: 'shop', tags: ['paid'] })];
    const { mq } = await startApp({ url: broker.url }, { controllers });
    const publish = (options: MqPublishOptions) =>
      mq.publish({ exchange: 'shop' }, 1, { messageId: 'order 1', ...options });
    for (const first of [{ tag: 'paid' }, { tag: 'lost', allowUnrouted: true }]) {
      const outcomes = await Promise.allSettled([publish(first), publish({ tag: 'lost' })]);
      expect(outcomes.map(({ status }) => status)).toEqual(['fulfilled', 'rejected']);
    }
  });

  test('one that makes the broker close the connection rejects, and no other does', async () => {
    const broker = await testBroker();
    const { mq } = await startApp({ url: `${broker.url}?frameMax=8192`, queues, publishTimeoutMs: 5_000 });
    const good = (index: number) => mq.publish('jobs', index, { dedupId: index });
    const bad = () => failureOf(mq.publish('jobs', 0, { headers: { large: 'x'.repeat(9_000) } }));
    const [, error] = await Promise.all([good(1), bad(), good(2)]);
    expect(error.message).toMatch(/^Cannot publish to queue "jobs": Connection closed: 501/);
    expect((await broker.messages('jobs')).map(({ payload }) => payload)).toEqual([1, 2]);
  });

  test('arguments that cannot be encoded fail the publishes that need them, and no other', async () => {
    const broker = await testBroker();
    const odd = { arguments: { 'x-max-length': 10n } };
    const options = { queues: { ...queues, odd }, exchanges: { odd }, publishTimeoutMs: 5_000 };
    const { mq } = await startApp({ url: broker.url, ...options });
    const [queue, exchange] = await Promise.all([
      failureOf(mq.publish('odd', 1)),
      failureOf(mq.publish({ exchange: 'odd' }, 1)),
      mq.publish('jobs', 1),
    ]);
    expect([queue, exchange]).toMatchObject(
      ['queues', 'exchanges'].map((option) => ({
        outcome: 'not-sent',
        message: expect.stringMatching(`bigint.*"${option}"`),
      })),
    );
  });

  test('an exchange that was deleted is declared again', async () => {
    const broker = await testBroker();
    const { mq } = await startApp({ url: broker.url });
    const publish = () => mq.publish({ exchange: 'shop' }, 1, { allowUnrouted: true });
    await publish();
    await broker.service.deleteExchange('shop');
    await expect(publish()).resolves.toHaveProperty('messageId');
  });

  test('a serializer shapes messages and replies', async () => {
    const serializer: MqSerializer = {
      serialize: (payload) => ({ body: gzipSync(String(payload)), contentType: 'application/gzip' }),
      deserialize: (body) => BigInt(gunzipSync(body).toString()),
    };
    const { url } = await testBroker();
    const { mq } = await startApp(
      { url, serializer },
      { controllers: [consumerOf('double', {}, (value) => (value as bigint) * 2n)] },
    );
    expect(String(await mq.request('double', 2n ** 70n))).toBe(String(2n ** 71n));
  });

  test('a bad URL is refused without showing its password', async () => {
    const error = await failureOf(startApp({ url: 'localhost:5672?secret' }));
    expect(error.message).toMatch(/^MqModule's url must look like amqp:/);
    expect(error.message).not.toContain('secret');
  });
});

describe('request', () => {
  test('resolves with the result, or rejects at once with what the caller may know', async () => {
    @Controller()
    class Stock {
      @MqConsumer('stock', { concurrency: 10 })
      reserve(@Payload(ParseIntPipe) count: number) {
        if (count === 13) throw new Error('password=secret');
        if (count > 100) throw new RpcException({ message: 'too many', left: 100 });
        return count > 3 ? { count } : [undefined, null, 1n, 'x'.repeat(2_000)][count];
      }
    }
    const broker = await testBroker({ maxMessageBytes: 1_000 });
    const { mq } = await startApp({ url: broker.url }, { controllers: [Stock] });
    const ask = (count: unknown) => mq.request('stock', count);
    expect(await Promise.all([5, 0, 1, 6].map(ask))).toEqual([{ count: 5 }, undefined, null, { count: 6 }]);

    const [hidden, meant, invalid, unwritable, large] = await Promise.all(
      [13, 101, 'x', 2, 3].map((count) => failureOf(ask(count))),
    );
    expect(hidden).toBeInstanceOf(MqRemoteError);
    for (const error of [hidden, unwritable, large]) {
      expect(error).toMatchObject({ message: 'Internal server error', details: undefined });
    }
    expect(meant).toMatchObject({ message: 'too many', details: { left: 100 } });
    expect(invalid).toMatchObject({
      message: expect.stringContaining('numeric string'),
      details: { statusCode: 400 },
    });
    await broker.idle();
    expect(await broker.service.checkQueue('stock')).toMatchObject({ messageCount: 0, retryingCount: 0 });
    expect(await broker.messages('stock.dlq')).toEqual([]);
  });

  test('times out if nobody answers, and a late reply reaches no other request', async () => {
    const broker = await testBroker();
    const controllers = [consumerOf('slow', {}, (value) => slow.opened.then(() => value))];
    const { mq, logs } = await startApp({ url: broker.url, queues }, { controllers });
    const slow = gate();
    await failureOf(mq.request('mistyped', 0));
    const errors = await Promise.all(
      ['slow', 'jobs'].map((queue) => failureOf(mq.request(queue, 'old', { timeoutMs: 300 }))),
    );
    expect(errors).toMatchObject([{ reason: 'timeout' }, { reason: 'timeout' }]);
    const next = mq.request('slow', 'new');
    slow.open();
    expect(await next).toBe('new');
    await broker.advance(300);
    expect([await broker.messages('jobs'), logs]).toEqual([[], []]);
  });

  test('is not sent again when the connection is lost', async () => {
    const broker = await testBroker();
    const relay = await relayTo(broker.url);
    const { mq } = await startApp({ url: relay.url, queues });
    const asking = failureOf(mq.request('jobs', 1));
    await until(async () => (await broker.messages('jobs')).length === 1);
    await mq.publish('jobs', 2);
    relay.cut();
    expect(await asking).toMatchObject({ reason: 'disconnected' });
    await mq.publish('jobs', 3);
    expect((await broker.messages('jobs')).map(({ payload }) => payload)).toEqual([1, 2, 3]);
  });

  test("another client's reply queue is answered, and its failed request is kept", async () => {
    const broker = await testBroker();
    await startApp(
      { url: broker.url },
      { controllers: [consumerOf('jobs', {}, (value) => (value as string).toUpperCase())] },
    );
    const channel = await openChannel(broker.url);
    await channel.assertQueue('replies');
    const replies = await channel.collect('replies', { noAck: true });
    for (const body of ['"a"', '1'])
      await channel.put('jobs', body, { replyTo: 'replies', correlationId: body });
    await until(() => replies.all.length === 2);
    expect(replies.all.map(({ properties }) => properties.correlationId)).toEqual(['"a"', '1']);
    expect(replies.bodies()).toEqual(['"A"', '{"message":"Internal server error"}']);
    await broker.idle();
    expect(await broker.messages('jobs.dlq')).toMatchObject([{ payload: 1 }]);
  });
});

test('get pulls one message, which is acked, retried or returned', async () => {
  const broker = await testBroker();
  const { mq, app } = await startApp({
    url: broker.url,
    queues,
    consumers: { jobs: { retry: { delaysMs: [60_000] } } },
  });
  expect(await mq.get('jobs')).toBeUndefined();
  await broker.service.publish('', 'jobs', '{');
  for (const payload of ['done', 'failed', 'kept']) await mq.publish('jobs', payload);
  const [done, failed, kept] = [await mq.get('jobs'), await mq.get('jobs'), await mq.get('jobs')];
  expect([done, failed, kept].map((message) => message?.payload)).toEqual(['done', 'failed', 'kept']);
  await expect(mq.get('missing')).rejects.toThrow(/Cannot get a message from "missing": .*NOT.FOUND/);

  failed!.nack();
  await until(async () => (await broker.service.checkQueue('jobs')).retryingCount === 1);
  await broker.advance(60_000);
  const again = await until(() => mq.get('jobs'));
  expect(again).toMatchObject({ payload: 'failed', attempt: 2 });
  again.nack(new Error('still no'));
  done!.ack();
  await app.close();
  await broker.idle();
  expect(await broker.messages('jobs')).toMatchObject([{ payload: 'kept' }]);
  expect((await broker.messages('jobs.dlq')).map(({ body }) => body.toString())).toEqual(['{', '"failed"']);
});
