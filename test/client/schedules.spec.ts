import { Controller } from '@nestjs/common';
import { describe, expect, test } from '@jest/globals';
import { MqConsumer, type MqConsumerOptions, type MqContext } from '../../libs/mq-client/src/index.js';
import { until } from '../support/until.js';
import { consumerOf, failureOf, relayTo, startApp, testBroker } from './app.js';

const HOUR = 3_600_000;
const DAY = 24 * HOUR;

const boot = (url: string, options: MqConsumerOptions, handle?: Parameters<typeof consumerOf>[2]) =>
  startApp({ url }, { controllers: [consumerOf('reports', options, handle)] });

describe("a handler's schedule", () => {
  test('runs once for all replicas, which get the time of the tick', async () => {
    const broker = await testBroker();
    const calls: unknown[] = [];
    const record = (payload: unknown, { scheduleId, scheduledAt }: MqContext) =>
      void calls.push([payload, scheduleId, scheduledAt]);
    const schedule = { cron: '0 2 * * *', timeZone: 'Asia/Tokyo' };
    const replicas = await Promise.all([1, 2, 3].map(() => boot(broker.url, { schedule }, record)));
    const [{ nextAt } = { nextAt: new Date(NaN) }] = await broker.service.listSchedules('reports');
    for (let day = 0; day < 2; day++) {
      await broker.advance(DAY);
      await broker.idle();
    }
    expect(nextAt.getUTCHours()).toBe(17);
    expect(calls).toEqual([0, DAY].map((laterMs) => [{}, 'default', new Date(nextAt.getTime() + laterMs)]));
    expect(replicas.flatMap(({ logs }) => logs)).toEqual([]);
  });

  test('reaches its own handler, among those of a queue', async () => {
    const broker = await testBroker();
    const calls: string[] = [];
    @Controller()
    class Reports {
      @MqConsumer('reports', { exchange: 'e', routingKey: 'a', schedule: { id: 'a', everyMs: DAY } })
      daily() {
        calls.push('daily');
      }

      @MqConsumer('reports', { schedule: { id: 'b', everyMs: HOUR } })
      hourly() {
        calls.push('hourly');
      }
    }
    await startApp({ url: broker.url }, { controllers: [Reports] });
    await broker.advance(DAY);
    await broker.idle();
    expect(calls).toEqual(['hourly', 'daily']);
  });

  test('outlives its code, with a warning at the boot of its own app, until it is unscheduled', async () => {
    const broker = await testBroker();
    const start = (name: string | undefined, queue?: string, options: MqConsumerOptions = {}) =>
      startApp({ url: broker.url, name }, { controllers: queue ? [consumerOf(queue, options)] : [] });
    const warnedOf = async ({ mq, logs }: Awaited<ReturnType<typeof start>>) => {
      // This waits for the disk, so it is answered after the boot's question.
      await mq.schedule('reports', 'by-hand', { everyMs: DAY });
      return logs.map(
        (line) => /The schedule "default" of the queue "(\w+)" came from a decorator/.exec(line)?.[1],
      );
    };
    const schedule = { everyMs: DAY };
    const first = await Promise.all([
      start('shop', 'reports', { schedule }),
      start(undefined, 'mails', { schedule }),
    ]);
    expect(await warnedOf(await start('shop'))).toEqual([]);
    await Promise.all(first.map(({ app }) => app.close()));
    await broker.restart();

    expect(await warnedOf(await start('billing'))).toEqual([]);
    expect(await warnedOf(await start(undefined, 'other'))).toEqual([]);
    expect(await warnedOf(await start('shop'))).toEqual(['reports']);
    expect(await warnedOf(await start('billing', 'reports'))).toEqual([]);
    expect(await warnedOf(await start('shop', 'reports'))).toEqual(['reports']);
    expect(await warnedOf(await start(undefined, 'mails'))).toEqual(['mails']);
    await broker.service.unschedule('reports', 'default');
    expect(await warnedOf(await start('shop', 'reports'))).toEqual([]);
    await broker.service.deleteQueue('mails');
    expect(await warnedOf(await start(undefined, 'mails'))).not.toContain('mails');
  });

  test('is not put back by an old replica that reconnects, but returns with its deleted queue', async () => {
    const broker = await testBroker();
    const intervals = async () =>
      (await broker.service.listSchedules('reports').catch(() => [])).map(({ everyMs }) => everyMs);
    await boot(broker.url, { schedule: { everyMs: DAY } });
    await (await boot(broker.url, { schedule: { everyMs: HOUR } })).app.close();
    await broker.restart();
    await broker.idle();
    expect(await intervals()).toEqual([HOUR]);
    await broker.service.deleteQueue('reports');
    await until(async () => (await intervals())[0] === DAY);
  });

  test('fails the boot if it is wrong, naming the handler and the cause', async () => {
    const { url } = await testBroker();
    await expect(boot(url, { schedule: { cron: '0 25 * * *' } })).rejects.toThrow(/Jobs\.run.*hour: 25/);
    await expect(boot(url, { schedule: { everyMs: DAY }, exchange: 'e', broadcast: true })).rejects.toThrow(
      'Jobs.run: a schedule needs a shared queue',
    );
  });
});

describe('MqClient.schedule', () => {
  test('gives each id its payload, and replaces or ends it', async () => {
    const broker = await testBroker();
    const { mq } = await startApp({ url: broker.url, queues: { digests: {} } });
    const daily = (id: number, payload: object = { id }) =>
      mq.schedule('digests', `user-${id}`, { everyMs: DAY }, payload, { key: id });
    const [first] = await Promise.all([daily(1), daily(2), daily(3)]);
    await broker.advance(HOUR);
    expect(await daily(1, { id: 1, format: 'pdf' })).toEqual(first);
    expect([await mq.unschedule('digests', 'user-2'), await mq.unschedule('digests', 'user-2')]).toEqual([
      true,
      false,
    ]);
    await broker.advance(DAY);
    const ticks = await broker.messages('digests');
    expect(Object.fromEntries(ticks.map(({ headers, payload }) => [headers['x-key'], payload]))).toEqual({
      1: { id: 1, format: 'pdf' },
      3: { id: 3 },
    });

    expect(await failureOf(mq.schedule('missing', 's', { everyMs: DAY }))).toMatchObject({
      code: 'NOT_FOUND',
    });
    await expect(
      mq.schedule('digests', 's', { everyMs: DAY }, {}, { headers: { at: new Date() } }),
    ).rejects.toThrow('must be JSON');
  });

  test('is refused by name on another broker, as is the decorator', async () => {
    const { url } = await relayTo((await testBroker()).url, { capabilities: {} });
    const { mq } = await startApp({ url });
    await expect(mq.schedule('q', 's', { everyMs: DAY })).rejects.toThrow(/^schedule failed .* needs NestMQ/);
    await expect(mq.unschedule('q', 's')).rejects.toThrow(/^unschedule failed .* needs NestMQ/);
    await expect(boot(url, { schedule: { everyMs: DAY } })).rejects.toThrow('schedule needs NestMQ');
  });
});
