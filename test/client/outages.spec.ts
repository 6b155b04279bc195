import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { describe, expect, jest, test } from '@jest/globals';
import { type MqContext, MqHealthIndicator, MqModule, MqTransport } from '../../libs/mq-client/src/index.js';
import { startBroker } from '../support/broker.js';
import { onCleanup } from '../support/cleanup.js';
import { until } from '../support/until.js';
import { consumerOf, createApp, failureOf, gate, relayTo, startApp, testBroker } from './app.js';

const queues = { jobs: {} };
const idleJobs = () => ({ controllers: [consumerOf('jobs', {})] });

describe('at boot', () => {
  test('the app waits for a broker that is down, and says why', async () => {
    const broker = await testBroker();
    const relay = await relayTo(broker.url);
    relay.down();
    const { app, logs } = await createApp({ url: relay.url }, idleJobs());
    const listening = app.listen();
    await until(() => logs.length > 0);
    expect(logs[0]).toContain(`will keep trying: ${new URL(relay.url).host}`);
    expect(logs[0]).not.toContain('guest');
    relay.up();
    await listening;
    expect((await broker.service.checkQueue('jobs')).consumerCount).toBe(1);
  });

  test('it gives up at the deadline, even on a server that says nothing', async () => {
    const silent = createServer((socket) => socket.resume());
    await once(silent.listen(0, '127.0.0.1'), 'listening');
    onCleanup(() => silent.close());
    const url = `amqp://127.0.0.1:${(silent.address() as AddressInfo).port}`;
    await expect(startApp({ url, connectTimeoutMs: 100 }, idleJobs())).rejects.toThrow(
      'No connection to the broker within 100 ms',
    );
  });

  test.each([
    [{ password: 'wrong' }, /login was refused/],
    [{ pathname: '/nowhere' }, /virtual host "nowhere" does not exist/],
  ])('%j fails at once, for consumers and publishers', async (change, message) => {
    const url = Object.assign(new URL((await testBroker()).url), change).href;
    const patient = { url, connectTimeoutMs: Infinity, publishTimeoutMs: Infinity };
    await expect(startApp(patient, idleJobs())).rejects.toThrow(message);
    const { mq } = await createApp(patient);
    for (const payload of [1, 2]) await expect(mq.publish('jobs', payload)).rejects.toThrow(message);
  });
});

describe('while the broker is away', () => {
  test('publishes wait within a bound, and arrive in order', async () => {
    const broker = await testBroker();
    const relay = await relayTo(broker.url);
    relay.down();
    const { mq } = await createApp({ url: relay.url, queues, maxPendingMessages: 3, maxPendingBytes: 100 });
    const waiting = [mq.publish('jobs', 1), mq.publish('jobs', 2)];
    await expect(mq.publish('jobs', 'x'.repeat(97))).rejects.toThrow('maxPendingBytes is 100');
    waiting.push(mq.publish('jobs', 3));
    expect(await failureOf(mq.publish('jobs', 4))).toMatchObject({
      outcome: 'not-sent',
      message: expect.stringContaining('maxPendingMessages is 3'),
    });
    relay.up();
    await Promise.all(waiting);
    expect((await broker.messages('jobs')).map(({ payload }) => payload)).toEqual([1, 2, 3]);
  });

  test('at the deadline, one that was sent is unknown, and one that was not never arrives', async () => {
    const broker = await testBroker();
    const relay = await relayTo(broker.url);
    const { mq } = await createApp({ url: relay.url, queues, publishTimeoutMs: 1_000 });
    const publishSurely = (payload: string) => until(() => mq.publish('jobs', payload, { dedupId: payload }));
    await publishSurely('before');
    relay.mute();
    const sent = failureOf(mq.publish('jobs', 'sent'));
    await until(async () => (await broker.messages('jobs')).length === 2);
    let status = '';
    mq.status.subscribe((value) => (status = value));
    relay.down();
    await until(() => status === 'disconnected');
    const unsent = failureOf(mq.publish('jobs', 'unsent'));
    expect([(await sent).outcome, (await unsent).outcome]).toEqual(['unknown', 'not-sent']);
    relay.up();
    await publishSurely('after');
    expect((await broker.messages('jobs')).map(({ payload }) => payload)).toEqual([
      'before',
      'sent',
      'after',
    ]);
  });

  test('one that is refused when it is sent again is unknown, since its first copy may have arrived', async () => {
    const broker = await testBroker();
    const relay = await relayTo(broker.url);
    const jobs = { arguments: { 'x-max-length': 2, 'x-overflow': 'reject-publish' } };
    const { mq } = await createApp({ url: relay.url, queues: { jobs } });
    const payloads = async () => (await broker.messages('jobs')).map(({ payload }) => payload);
    await mq.publish('jobs', 'before');
    relay.mute();
    const resent = failureOf(mq.publish('jobs', 'resent'));
    await until(async () => (await payloads()).length === 2);
    relay.cut();
    relay.up();
    expect(await resent).toMatchObject({
      outcome: 'unknown',
      message: expect.stringMatching(/length limit.* An earlier copy got no answer, and may have arrived\.$/),
    });
    expect(await failureOf(mq.publish('jobs', 'after'))).toMatchObject({
      outcome: 'refused',
      message: expect.not.stringContaining('earlier copy'),
    });
    expect(await payloads()).toEqual(['before', 'resent']);
  });

  test('a broker that blocks publishers fails them in time, and still hears acks', async () => {
    const broker = await startBroker();
    const controllers = [consumerOf('jobs', {}, () => slow.opened)];
    const { mq, app } = await startApp({ url: broker.url, publishTimeoutMs: 1_000 }, { controllers });
    const slow = gate();
    await until(() => mq.publish('jobs', 0, { dedupId: 0 }));
    const { flow } = (await broker.runtime.broker()).context;
    const statuses: string[] = [];
    mq.status.subscribe((status) => statuses.push(status));
    flow.setAlarm('disk', true);
    const first = failureOf(mq.publish('jobs', 1));
    await until(() => statuses.includes('blocked'));
    const second = await failureOf(mq.publish('jobs', 2));
    expect([(await first).outcome, second.outcome]).toEqual(['unknown', 'not-sent']);
    expect(second.message).toContain('low on disk');
    expect(await app.get(MqHealthIndicator).isHealthy()).toMatchObject({ mq: { status: 'down' } });

    slow.open();
    await until(async () => (await broker.service.checkQueue('jobs')).unackedCount === 0);
    flow.setAlarm('disk', false);
    await until(() => mq.publish('jobs', 3));
    expect(statuses).toEqual(['connected', 'blocked', 'unblocked']);
  });

  test('a node that the cluster announced takes over, with the same login and virtual host', async () => {
    const broker = await testBroker();
    await broker.service.createVhost('shop');
    const node = await relayTo(broker.url, { 'nestmq.nodes': [new URL(broker.url).host] });
    const { mq } = await createApp({ url: `${node.url}/shop`, queues });
    await mq.publish('jobs', 1);
    node.down();
    await mq.publish('jobs', 2);
    expect(await broker.messages('jobs', { vhost: 'shop' })).toHaveLength(2);
  });

  test('the next address in the list takes over, and status and health follow', async () => {
    const broker = await testBroker();
    const [first, second] = [await relayTo(broker.url), await relayTo(broker.url)];
    second.down();
    const { app, mq } = await startApp({ url: [first.url, second.url] }, idleJobs());
    const events: string[] = [];
    app.status.subscribe((status) => events.push(status));
    app.get(MqTransport).on('disconnect', () => events.push('event'));
    const health = () => app.get(MqHealthIndicator).isHealthy('broker');
    await until(async () => (await health()).broker.status === 'up');
    first.down();
    await until(() => events.includes('event'));
    expect(await health()).toEqual({ broker: { status: 'down', message: expect.any(String) } });
    second.up();
    await until(async () => (await health()).broker.status === 'up');
    await mq.publish('jobs', 1);
    expect(events).toEqual(['connected', 'disconnected', 'event', 'connected']);
  });
});

describe('a consumer', () => {
  test('that outlives its connection is aborted, and its late ack does no harm', async () => {
    const broker = await testBroker();
    const relay = await relayTo(broker.url);
    const contexts: MqContext[] = [];
    const controllers = [consumerOf('jobs', { ack: 'manual' }, (_, context) => contexts.push(context))];
    const { mq } = await startApp({ url: relay.url }, { controllers });
    await mq.publish('jobs', 1);
    const { signal } = await until(() => contexts[0]);
    expect(signal.aborted).toBe(false);
    relay.cut();
    await until(() => contexts.length === 2);
    expect([signal.aborted, contexts[1].signal.aborted, contexts[1].redelivered]).toEqual([
      true,
      false,
      true,
    ]);
    contexts[0].ack();
    await mq.publish('jobs.dlq', 'a round trip');
    expect((await broker.service.checkQueue('jobs')).unackedCount).toBe(1);
    contexts[1].ack();
    await broker.idle();
    expect(contexts).toHaveLength(2);
  });

  test('whose queue is deleted declares and consumes it again, with a warning', async () => {
    const broker = await testBroker();
    const handled: unknown[] = [];
    const controllers = [consumerOf('jobs', { exchange: 'shop' }, (job) => handled.push(job))];
    const { mq, logs } = await startApp({ url: broker.url }, { controllers });
    for (const round of [1, 2]) {
      await broker.service.deleteQueue('jobs');
      await until(async () => (await broker.service.checkQueue('jobs')).consumerCount === 1);
      await mq.publish({ exchange: 'shop' }, round);
      await broker.idle();
    }
    expect(handled).toEqual([1, 2]);
    expect(logs).toEqual(
      Array(2).fill(expect.stringMatching(/^warn: The consumer of "jobs" .*deleted; declaring/)),
    );
  });

  test('whose channel the broker closes consumes again', async () => {
    const broker = await testBroker({ consumerTimeoutMs: 60_000 });
    const contexts: MqContext[] = [];
    const controllers = [consumerOf('jobs', { ack: 'manual' }, (_, context) => contexts.push(context))];
    const { mq } = await startApp({ url: broker.url }, { controllers });
    await mq.publish('jobs', 1);
    await until(() => contexts.length === 1);
    await until(() => broker.advance(60_000).then(() => contexts[0].signal.aborted));
    await until(() => contexts.length === 2);
    expect(contexts[1].redelivered).toBe(true);
  });
});

describe('app.close() with enableGracefulShutdown', () => {
  test('stops waiting at the deadline, aborts the handler, and returns its message', async () => {
    const broker = await testBroker();
    let signal: AbortSignal | undefined;
    const controllers = [consumerOf('jobs', {}, (_, context) => ((signal = context.signal), stuck.opened))];
    const { app, mq, logs } = await startApp({ url: broker.url, shutdownTimeoutMs: 50 }, { controllers });
    const stuck = gate();
    const listeners = process.listenerCount('SIGTERM');
    MqModule.enableGracefulShutdown(app);
    await mq.publish('jobs', 1);
    await until(() => signal);
    await app.close();
    await broker.idle();
    expect([signal?.aborted, process.listenerCount('SIGTERM')]).toEqual([true, listeners]);
    expect(logs).toEqual([expect.stringContaining('still run after 50 ms')]);
    expect(await broker.messages('jobs')).toHaveLength(1);
  });

  test('waits out the deadline once for a publish that is stuck', async () => {
    const relay = await relayTo((await testBroker()).url);
    relay.down();
    const shutdownTimeoutMs = 77;
    const { app, mq } = await createApp({ url: relay.url, publishTimeoutMs: Infinity, shutdownTimeoutMs });
    await app.init();
    MqModule.enableGracefulShutdown(app);
    const stuck = failureOf(mq.publish('jobs', 1));
    let deadlinesPassed = 0;
    const start = globalThis.setTimeout;
    const counting = (run: (value: unknown) => void, delayMs: number, ...rest: unknown[]) =>
      start(() => {
        if (delayMs === shutdownTimeoutMs) deadlinesPassed++;
        run(...(rest as [unknown]));
      }, delayMs);
    const timers = jest.spyOn(globalThis, 'setTimeout').mockImplementation(counting as never);
    await app.close().finally(() => timers.mockRestore());
    expect([deadlinesPassed, (await stuck).outcome]).toEqual([1, 'not-sent']);
  });

  test('waits for publishes that nobody awaited', async () => {
    const broker = await testBroker();
    const { app, mq } = await createApp({ url: broker.url, queues });
    await app.init();
    const publishes = [1, 2].map((payload) => mq.publish('jobs', payload));
    await app.close();
    expect(await broker.messages('jobs')).toHaveLength(2);
    await Promise.all(publishes);
  });
});
