import { Socket } from 'node:net';
import { createSecureContext } from 'node:tls';
import { describe, expect, jest, test } from '@jest/globals';
import type { MqContext, MqModuleOptions } from '../../libs/mq-client/src/index.js';
import { tlsFiles } from '../management/certificates.js';
import { startBroker } from '../support/broker.js';
import { until } from '../support/until.js';
import { consumerOf, relayTo, startApp, testBroker } from './app.js';

const echo = () => ({ controllers: [consumerOf('echo', { concurrency: 4 }, (payload) => payload)] });

test.each(['', '?frameMax=4096'])(
  'messages of any size pass the heartbeat thread whole %s',
  async (query) => {
    const { mq } = await startApp({ url: (await testBroker()).url + query }, echo());
    const bodies = [0, 1, 4_087, 4_088, 70_000, 3_000_000, 2].map((size) => Buffer.alloc(size, `${size}`));
    const replies = await Promise.all(bodies.map((body) => mq.request<Buffer>('echo', body)));
    expect(replies.map((reply, index) => reply.equals(bodies[index]))).toEqual(bodies.map(() => true));
  },
);

test('a burst of publishes leaves in a few writes', async () => {
  const { mq } = await startApp({ url: (await testBroker()).url, queues: { jobs: {} } });
  await mq.publish('jobs', 0);
  const writes = (['_write', '_writev'] as const).map((name) => jest.spyOn(Socket.prototype, name));
  await Promise.all(Array.from({ length: 500 }, (_, job) => mq.publish('jobs', job)));
  const count = writes.flatMap(({ mock }) => mock.calls).length;
  jest.restoreAllMocks();
  expect(count).toBeLessThan(100);
});

test('acks that leave together never cover a message that is still held', async () => {
  const broker = await testBroker();
  const held: MqContext[] = [];
  const options = { ack: 'manual', prefetch: 20, retry: { delaysMs: [] } } as const;
  const controllers = [consumerOf('jobs', options, (_, context) => void held.push(context))];
  const { mq, app } = await startApp({ url: broker.url }, { controllers });
  await Promise.all(Array.from({ length: 10 }, (_, job) => mq.publish('jobs', job)));
  await until(() => held.length === 10);
  for (const job of [0, 1, 3]) held[job].ack();
  held[2].nack();
  for (const job of [4, 5, 7, 8, 9]) held[job].ack();
  await app.close();
  await broker.idle();
  const left = async (queue: string) => (await broker.messages(queue)).map(({ payload }) => payload);
  expect([await left('jobs'), await left('jobs.dlq')]).toEqual([[6], [2]]);
});

test('a link that goes silent is given up by both ends, and its message runs again', async () => {
  const broker = await testBroker();
  const relay = await relayTo(broker.url);
  const attempts: number[] = [];
  const controllers = [consumerOf('jobs', { ack: 'manual' }, (_, { attempt }) => attempts.push(attempt))];
  const { mq } = await startApp({ url: `${relay.url}?heartbeat=1` }, { controllers });
  await mq.publish('jobs', 1);
  await until(() => attempts.length === 1);
  relay.silence();
  await until(() => attempts.length === 2);
  expect(attempts).toEqual([1, 2]);
});

test.each([
  ['j%C3%B6rg:p%C3%A4ss%E2%82%AC', 'jörg', 'päss€'],
  ['jörg:100%', 'jörg', '100%'],
  ['j%F6rg:a%3A%40%2F%2541', 'jörg', 'a:@/%41'],
])('the login %s is read as it was meant', async (login, defaultUser, defaultPassword) => {
  const { portOf } = await startBroker({ defaultUser, defaultPassword });
  const { mq } = await startApp({ url: `amqp://${login}@127.0.0.1:${portOf('amqp')}` }, echo());
  expect(await mq.request('echo', 1)).toBe(1);
});

describe('over TLS', () => {
  async function secureBroker() {
    const { authority, settings } = tlsFiles();
    const { portOf } = await startBroker({ ...settings, tlsPort: 0 });
    const url = `amqps://127.0.0.1:${portOf('amqps')}`;
    const start = (tls: MqModuleOptions['tls']) => startApp({ url, tls, connectTimeoutMs: 5_000 }, echo());
    return { ca: Buffer.from(authority.cert), start };
  }

  test("the broker's certificate is checked, by the app's own function too", async () => {
    const { ca, start } = await secureBroker();
    const pinned = (name: string): MqModuleOptions['tls'] => ({
      ca,
      checkServerIdentity: (_host, { subject, raw }) =>
        subject.CN === name && Buffer.isBuffer(raw)
          ? undefined
          : Object.assign(new Error('another name'), { code: 'WRONG_CERT' }),
    });
    await expect(start({})).rejects.toThrow('TLS failed');
    await expect(start(pinned('other'))).rejects.toThrow('TLS failed: another name');
    const { mq, logs } = await start(pinned('broker'));
    expect([await mq.request('echo', 1), logs]).toEqual([1, []]);
  });

  test('options that no other thread can take still connect, with a warning', async () => {
    const { ca, start } = await secureBroker();
    const { mq, logs } = await start({ secureContext: createSecureContext({ ca }) });
    expect(await mq.request('echo', 1)).toBe(1);
    expect(logs).toEqual([expect.stringContaining('Heartbeats cannot be sent from a worker thread')]);
  });
});
