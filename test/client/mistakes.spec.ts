import { describe, expect, test } from '@jest/globals';
import { Controller, Injectable } from '@nestjs/common';
import { MessagePattern } from '@nestjs/microservices';
import { Exclude, Expose, Transform } from 'class-transformer';
import { lastValueFrom, of } from 'rxjs';
import { MqPublish } from '../../libs/mq-client/src/index.js';
import { consumerOf, createApp, failureOf, startApp, testBroker } from './app.js';

const NO_BROKER = 'amqp://127.0.0.1:1';
/** What plain JavaScript, or options from a file, can get past the compiler. */
const untyped = (options: object) => options as never;

describe('an unknown option warns with the nearest real name', () => {
  test.each<[object, string]>([
    [{ publishTimeout: 1 }, '"publishTimeout". Did you mean "publishTimeoutMs"?'],
    [{ queues: { jobs: { maxpriority: 1 } } }, '"queues.jobs.maxpriority". Did you mean "maxPriority"?'],
    [{ exchanges: { shop: { typ: 'direct' } } }, '"exchanges.shop.typ". Did you mean "type"?'],
    [{ consumers: { jobs: { concurency: 2 } } }, '"consumers.jobs.concurency". Did you mean "concurrency"?'],
    [{ consumers: { jobs: { batch: { size: 1, wait: 1 } } } }, 'batch.wait". Did you mean "maxWaitMs"?'],
    [
      { consumers: { jbos: { concurrency: 2 } } },
      'has "jbos", and no decorated handler takes that queue. Did you mean "jobs"?',
    ],
    [
      { consumers: { job: { queue: 'prod.jobs' } } },
      'has "job", and no decorated handler takes that queue. Did you mean "jobs"?',
    ],
    [{ constructor: 1 }, '"constructor". The options are url, connection,'],
  ])('in the module: %j', async (options, warning) => {
    const { app, logs } = await createApp(
      { url: NO_BROKER, ...options },
      { controllers: [consumerOf('jobs', {})] },
    );
    await app.init();
    expect(logs).toEqual([expect.stringContaining(warning)]);
  });

  test("not for what is the user's to name, or is undefined", async () => {
    const options = {
      url: NO_BROKER,
      queues: { jobs: { arguments: { any: 1 } } },
      consumers: { jobs: { queue: 'prod.jobs', concurrency: 2 }, outbox: { queue: 'prod.outbox' } },
      tls: { servername: 'mq' },
      absent: undefined,
    };
    const { app, logs } = await createApp(options, { controllers: [consumerOf('jobs', {})] });
    await app.init();
    expect(logs).toEqual([]);
  });

  test("not for amqplib's options of a queue, which take effect", async () => {
    const broker = await testBroker();
    const { mq, logs } = await startApp({ url: broker.url, queues: { out: untyped({ maxLength: 1 }) } });
    for (const id of [1, 2]) await mq.publish('out', { id });
    expect((await mq.get('out'))?.payload).toEqual({ id: 2 });
    expect(logs).toEqual([]);
  });

  test('in the decorators at boot, in a publish or request once, and all of them go on', async () => {
    @Injectable()
    class Orders {
      @MqPublish(untyped({ queue: 'jobs', dedupID: () => 1 }))
      async place() {
        return 'placed';
      }
    }
    const broker = await testBroker();
    const seen: unknown[] = [];
    const controllers = [consumerOf('jobs', untyped({ concurency: 2 }), (job) => seen.push(job))];
    const { app, mq, logs } = await startApp({ url: broker.url }, { controllers, providers: [Orders] });
    expect(logs.splice(0)).toEqual([
      'warn: @MqConsumer on Jobs.run ignores the unknown option "concurency". Did you mean "concurrency"?',
      'warn: @MqPublish on Orders.place ignores the unknown option "dedupID". Did you mean "dedupId"?',
    ]);
    await app.get(Orders).place();
    for (const job of [1, 2]) {
      const options = { delay: 5, jobId: 'j', attempts: 3, correlationId: 'c', properties: { replyto: 'r' } };
      await mq.publish(untyped({ queue: 'jobs', routingkey: 'k' }), job, untyped(options));
    }
    await mq.request('jobs', 3, untyped({ timeout: 5 }));
    expect(seen).toEqual(['placed', 1, 2, 3]);
    expect(logs.map((line) => line.replace(/^warn: MqClient.| ignores the unknown option/g, ''))).toEqual([
      'publish "target.routingkey". Did you mean "routingKey"?',
      'publish "delay". Did you mean "delayMs"?',
      'publish "jobId". Only enqueue makes a job. Did you mean "dedupId", which drops a repeat, or "messageId"?',
      expect.stringMatching(/^publish "attempts". Retries are set by the consumer's "retry"/),
      'publish "correlationId". Did you mean "properties.correlationId"?',
      'publish "properties.replyto". Did you mean "replyTo"?',
      'request "timeout". Did you mean "timeoutMs"?',
    ]);
  });
});

test('the default serializer refuses a payload that JSON would lose', async () => {
  const broker = await testBroker();
  const { mq } = await startApp(
    { url: broker.url, queues: { out: {} } },
    { controllers: [consumerOf('ask', {}, () => new Map())] },
  );
  const cyclic = { items: [{}] };
  cyclic.items.push(cyclic);
  const refusals: [unknown, string][] = [
    [Promise.resolve(1), 'payload is a Promise'],
    [new Map([[1, 2]]), 'payload is a Map'],
    [new Set([1]), 'payload is a Set'],
    [Object.assign(new TypeError('lost'), { code: 1 }), 'payload is an Error'],
    [of(1), 'payload is an Observable'],
    [new ArrayBuffer(1), 'payload is an ArrayBuffer'],
    [new Map().keys(), 'payload is an iterator'],
    [cyclic, 'circular'],
  ];
  for (const [payload, reason] of refusals)
    expect(await failureOf(mq.publish('out', payload))).toMatchObject({
      outcome: 'not-sent',
      message: expect.stringContaining(reason),
    });
  expect((await failureOf(lastValueFrom(mq.proxy('out').emit('x', new Set())))).outcome).toBe('not-sent');
  expect((await failureOf(mq.request('ask', 1))).name).toBe('MqRemoteError');

  await mq.publish('out', {
    at: new Date(0),
    ids: Object.assign(new Set([1]), { toJSON: () => [1] }),
    empty: {},
  });
  expect((await mq.get('out'))?.payload).toEqual({ at: '1970-01-01T00:00:00.000Z', ids: [1], empty: {} });
  expect(await mq.get('out')).toBeUndefined();
});

test('a payload that only holds what JSON would lose is sent, and the place is named once', async () => {
  const broker = await testBroker();
  const { mq, logs } = await startApp({ url: broker.url, queues: { out: {} } });
  const line = { id: 1, tags: new Set(['gift']) };
  for (const lines of [[line], [{}, line]]) await mq.publish('out', { lines });
  expect((await mq.get('out'))?.payload).toEqual({ lines: [{ id: 1, tags: {} }] });
  expect(logs).toEqual([expect.stringMatching(/^warn: .* "payload.lines\[].tags", which is a Set/)]);
});

describe('a field that @Exclude() hides', () => {
  class User {
    @Expose({ name: 'login' }) name = 'ada';
    @Exclude() password?: string;
  }
  const user = () => Object.assign(new User(), { password: 'secret' });

  @Injectable()
  class Users {
    @MqPublish('out') async create() {
      return { users: [user()] };
    }
  }

  @Controller()
  class Directory {
    @MessagePattern('find') find() {
      return user();
    }
  }

  async function start(classSerializer?: boolean) {
    const { url } = await testBroker();
    const metadata = { providers: [Users], controllers: [Directory, consumerOf('ask', {}, user)] };
    const started = await startApp(
      { url, classSerializer, patternQueue: 'directory', queues: { out: {} } },
      metadata,
    );
    return {
      ...started,
      users: started.app.get(Users),
      next: async () => (await started.mq.get('out'))?.payload,
    };
  }

  test('stays out of publishes and replies with classSerializer', async () => {
    const { mq, users, next, logs } = await start(true);
    expect((await users.create()).users[0].password).toBe('secret');
    expect(await next()).toEqual({ users: [{ login: 'ada' }] });
    await lastValueFrom(mq.proxy('out').emit('created', user()));
    expect(await next()).toEqual({ pattern: 'created', data: { login: 'ada' } });
    await mq.publish('out', Buffer.from('raw'));
    expect(await next()).toEqual(Buffer.from('raw'));
    expect(await mq.request('ask', 1)).toEqual({ login: 'ada' });
    expect(await lastValueFrom(mq.proxy('directory').send('find', 1))).toEqual({ login: 'ada' });
    expect((await failureOf(mq.publish('out', new Error('lost')))).outcome).toBe('not-sent');
    expect(logs).toEqual([]);
  });

  test('is sent without it, and named once', async () => {
    class Fragile {
      @Transform(() => JSON.parse('{')) value = 1;
    }
    const { mq, users, next, logs } = await start();
    await mq.publish('out', [new User(), new Fragile()]);
    expect([await next(), logs]).toEqual([[{ name: 'ada' }, { value: 1 }], []]);
    await users.create();
    await users.create();
    expect(await next()).toEqual({ users: [{ name: 'ada', password: 'secret' }] });
    expect(logs).toEqual([
      expect.stringMatching(/^warn: A message carries "password" of User.*classSerializer: true/),
    ]);
  });

  test('is sent in silence with classSerializer: false', async () => {
    const { mq, logs } = await start(false);
    expect([await mq.request('ask', 1), logs]).toEqual([{ name: 'ada', password: 'secret' }, []]);
  });
});
