// What does not depend on the database: the module's options, contracts, traces and shutdown.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { Catch, Logger, UseFilters } from '@nestjs/common';
import { getDataSourceToken, TypeOrmModule } from '@nestjs/typeorm';
import { context, propagation, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { W3CTraceContextPropagator } from '@opentelemetry/core';
import { BasicTracerProvider } from '@opentelemetry/sdk-trace-base';
import { concat, defer, lastValueFrom, of } from 'rxjs';
import { DataSource, EntitySchema } from 'typeorm';
import { z } from 'zod';
import {
  consumerOf,
  defineMessage,
  getMqClientToken,
  MqHealthIndicator,
  MqModule,
  mqOutboxEntities,
  MqOutboxModule,
  startApp,
  until,
} from './app.mjs';
import { DATABASES, stopServers } from './databases.mjs';
import { addEffect, createScene } from './scene.mjs';

Logger.overrideLogger(false);
after(stopServers);

const database = DATABASES.find(({ type }) => type === 'sqljs');
const inScene = (name, body) => void test(name, async (t) => body(await createScene(t, database), t));

for (const name of [undefined, 'orders']) {
  inScene(`it finds the ${name ? 'named' : 'default'} data source of TypeOrmModule`, async (scene) => {
    const entities = mqOutboxEntities(EntitySchema, 'sqljs');
    const { app, outbox } = await startApp({
      mq: { url: scene.broker.url },
      imports: [TypeOrmModule.forRoot({ name, type: 'sqljs', entities, synchronize: true })],
      outbox: name && { dataSource: getDataSourceToken(name) },
    });
    const dataSource = app.get(name ? getDataSourceToken(name) : DataSource);
    await dataSource.transaction((manager) => outbox.publish(manager, 'events', 'last'));
    // Shutdown sends what is left, before the data source closes.
    await app.close();
    assert.deepEqual(await scene.payloads(), ['last']);
  });
}

inScene('mistakes are named at boot, or before anything is written', async (scene) => {
  const withHandler = (options, outbox) =>
    scene.replica({ outbox, controllers: [consumerOf('a', { inbox: true, ...options }, () => undefined)] });
  await assert.rejects(startApp({ mq: { url: scene.broker.url } }), /finds no DataSource/);
  await assert.rejects(withHandler({}, false), /Handlers.run has inbox: true, so the app has to import/);
  await assert.rejects(withHandler({ batch: { size: 2 } }), /inbox rules out batch/);
  await assert.rejects(withHandler({ ack: 'manual' }), /inbox needs ack: 'auto'/);
  await assert.rejects(withHandler({ exchange: 'x', broadcast: true }), /inbox rules out broadcast/);
  await assert.rejects(withHandler({}, { inboxRetentionMs: 0 }), /inboxRetentionMs must be/);
  assert.throws(() => mqOutboxEntities(EntitySchema, 'oracle'), /must be one of postgres, mariadb/);

  const { mq, outbox, commit, logs } = await scene.replica({
    mq: { maxMessageBytes: 10 },
    outbox: { retention: 1 },
  });
  assert.match(logs.join(), /unknown option "retention". Did you mean "inboxRetentionMs"/);
  await assert.rejects(
    mq.subscribe('a', () => undefined, { inbox: true }),
    /needs an @MqConsumer method/,
  );
  await assert.rejects(commit('events', 'far too long'), /over the limit of 10/);
  await assert.rejects(commit('events', 1, { headers: { call() {} } }), /cannot hold a function/);
  const other = (await scene.connect()).dataSource;
  await assert.rejects(
    other.transaction((manager) => outbox.publish(manager, 'events', 1)),
    /another data source/,
  );
  assert.equal((await outbox.backlog()).count, 0);
});

inScene(
  'a contract is checked before the write, and its event carries the trace of its request',
  async (scene, t) => {
    trace.setGlobalTracerProvider(new BasicTracerProvider());
    context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
    propagation.setGlobalPropagator(new W3CTraceContextPropagator());
    t.after(() => [trace, context, propagation].forEach((api) => api.disable()));
    const schema = z.object({ customer: z.string() }).refine(async () => true);
    const Placed = defineMessage({
      exchange: 'shop',
      routingKey: 'placed',
      schema,
      orderKey: (order) => order.customer,
    });
    const seen = [];
    const handle = (order, { headers }) =>
      void seen.push([order, headers['x-order-key'], trace.getActiveSpan().spanContext().traceId]);
    const { commit } = await scene.replica({
      controllers: [consumerOf('a', { message: Placed, inbox: true }, handle)],
    });
    await assert.rejects(commit(Placed, { customer: 7 }), /customer/);
    const request = trace.getTracer('test').startSpan('request');
    await context.with(trace.setSpan(context.active(), request), () => commit(Placed, { customer: 'ada' }));
    await until(() => seen.length > 0);
    assert.deepEqual(seen, [[{ customer: 'ada' }, 'ada', request.spanContext().traceId]]);
  },
);

inScene('a refused event is tried again by itself', async (scene) => {
  const { outbox, commit } = await scene.replica();
  await commit('late', 1);
  await outbox.flush();
  await scene.broker.service.declareQueue('late');
  await until(async () => (await scene.payloads('late')).length === 1);
});

inScene('an app that has never reached its broker still commits events', async (scene) => {
  const proxy = await scene.proxy();
  proxy.close();
  const { commit, stop, dataSource, query } = await scene.replica({
    mq: { url: proxy.url, waitForBroker: false },
  });
  await commit('events', 'waited', { orderKey: 'k' });
  await stop();
  await (await scene.replica({ on: { dataSource, query } })).outbox.flush();
  assert.deepEqual(await scene.payloads(), ['waited']);
});

inScene('all that a handler publishes follows its transaction, awaited or not', async (scene) => {
  const late = [];
  const ended = scene.gate();
  const handle = (name, _, manager) => {
    void mq.publish('events', `${name} unawaited`);
    late.push(ended.opened.then(() => mq.publish('events', `${name} late`)).catch((error) => error.message));
    const emitted = defer(() => lastValueFrom(mq.proxy('events').emit('pattern', name)));
    const finished = defer(() =>
      name === 'bad' ? Promise.reject(new Error('boom')) : addEffect(manager, name),
    );
    return concat(emitted, finished);
  };
  class Swallow {
    catch() {
      return of('swallowed');
    }
  }
  Catch()(Swallow);
  const controllers = [
    consumerOf('a', { inbox: true, retry: { delaysMs: [] } }, handle, UseFilters(Swallow)),
  ];
  const { mq, outbox, effects } = await scene.replica({ controllers });
  for (const name of ['bad', 'good']) await mq.publish('a', name);
  await scene.broker.idle();
  await outbox.flush();
  ended.open();
  assert.match((await Promise.all(late))[0], /its handler was rolled back/);
  assert.deepEqual(await scene.payloads(), [
    'good unawaited',
    { pattern: 'pattern', data: 'good' },
    'good late',
  ]);
  assert.deepEqual(await effects(), ['good']);
});

inScene('a job that a handler enqueues exists only if the handler commits', async (scene) => {
  const handle = async (jobId) => {
    await mq.enqueue('events', jobId, { jobId });
    if (jobId === 'bad') throw new Error('boom');
  };
  const controllers = [consumerOf('a', { inbox: true, retry: { delaysMs: [] } }, handle)];
  const { mq, outbox } = await scene.replica({ controllers });
  for (const name of ['bad', 'good']) await mq.publish('a', name);
  await scene.broker.idle();
  await outbox.flush();
  assert.deepEqual(await scene.payloads(), ['good']);
});

inScene('a result that does not fit its contract rolls the handler back', async (scene) => {
  const Quote = defineMessage({ queue: 'a', schema: z.string(), reply: z.number() });
  const handle = async (name, _, manager) => {
    await addEffect(manager, name);
    return name === 'good' ? 7 : 'seven';
  };
  const { mq, effects } = await scene.replica({
    controllers: [consumerOf('a', { message: Quote, inbox: true }, handle)],
  });
  await assert.rejects(mq.request(Quote, 'bad request'), { name: 'MqRemoteError' });
  const job = await mq.enqueue(Quote, 'bad job');
  await assert.rejects(job.result(), /does not fit the reply/);
  assert.equal(await mq.request(Quote, 'good'), 7);
  assert.deepEqual(await effects(), ['good']);
});

inScene("a failed transaction that has joined a handler's is not committed with it", async (scene) => {
  const handle = async () => {
    const joined = outbox.transaction(async (manager) => {
      await outbox.publish(manager, 'events', 'undone');
      throw new Error('boom');
    });
    await joined.catch(() => undefined);
  };
  const controllers = [consumerOf('a', { inbox: true, retry: { delaysMs: [] } }, handle)];
  const { mq, outbox } = await scene.replica({ controllers });
  await mq.publish('a', null);
  await scene.broker.idle();
  await outbox.flush();
  assert.deepEqual(await scene.payloads(), []);
  assert.match((await scene.broker.messages('a.dlq'))[0].headers['x-error'], /cannot commit.*boom/);
});

inScene("the outbox serves one broker, and a handler's publish to another is refused", async (scene) => {
  const handle = async () => {
    await app.get(getMqClientToken('eu')).publish('events', 'served');
    await assert.rejects(mq.publish('events', 'other'), /serves another broker's connection/);
  };
  const { app, mq } = await scene.replica({
    outbox: false,
    imports: [
      MqModule.forRoot({ url: scene.broker.url, connection: 'eu' }),
      MqOutboxModule.forRootAsync({ connection: 'eu', useFactory: () => ({}) }),
    ],
    controllers: [consumerOf('a', { inbox: true }, handle)],
  });
  await mq.publish('a', null);
  await until(async () => (await scene.payloads()).length > 0);
  assert.deepEqual(await scene.payloads(), ['served']);
});

inScene('health is down when the outbox cannot be read', async (scene) => {
  const { app, query } = await scene.replica();
  await query('DROP TABLE mq_outbox');
  const { mq: health } = await app.get(MqHealthIndicator).isHealthy();
  assert.equal(health.status, 'down');
  assert.match(health.message, /the outbox cannot be read/);
});
