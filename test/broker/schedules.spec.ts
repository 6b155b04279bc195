import { describe, expect, test } from '@jest/globals';
import type { Message } from 'amqplib';
import type { ScheduleTiming } from '../../src/modules/broker/api/types.js';
import { startManaged } from '../management/api-client.js';
import { nestmq } from '../support/broker-process.js';
import { eventually, until } from '../support/until.js';
import { call } from './operations.js';
import { HOUR, MINUTE, range, scene, take, TO_DEAD, YEAR } from './scene.js';

const timeOf = (message: Message) => message.properties.headers!['x-scheduled-at'] as number;

/** A broker whose queue `q` has the hourly schedule `s`. Ticks are named by their hour, from 1. */
async function hourly(rules: ScheduleTiming = {}, queueArguments: object = {}) {
  const broker = await scene(queueArguments, { consumerTimeoutMs: 10 * HOUR });
  const { service, runtime, clock, advance } = broker;
  const { nextAt } = await service.schedule('q', 's', { everyMs: HOUR, ...rules }, 'body');
  const hourOf = (atMs: unknown) => 1 + (Number(atMs) - nextAt.getTime()) / HOUR;
  return {
    ...broker,
    hourOf,
    state: async () => (await service.getSchedule('q', 's'))!,
    hours: async () =>
      (await service.browse('q')).map(({ properties }) => hourOf(properties.headers!['x-scheduled-at'])),
    downFor: async (durationMs: number) => {
      await runtime.stop();
      clock.skip(durationMs);
      await runtime.start();
      await advance(0);
      return broker.channel();
    },
  };
}

describe('a schedule', () => {
  test('is declared by any client, and each tick is its message with its own time', async () => {
    const { client, advance, has } = await scene();
    const properties = { contentType: 'text/plain', headers: { 'x-key': 'k', nested: { a: [1] } } };
    const request = {
      id: 'nightly',
      cron: '0 2 * * *',
      timeZone: 'Asia/Tokyo',
      body: 'aGk=',
      encoding: 'base64',
      properties,
    };
    const answers = await Promise.all(range(3).map(() => call(client, 'q', 'schedule.set', request)));
    expect(answers.map(({ created }) => created)).toEqual([true, false, false]);
    const { nextAtMs } = answers[0].schedule;
    expect(new Date(nextAtMs).toISOString()).toMatch(/T17:00:00.000Z$/);
    await advance(24 * HOUR);
    await has({ messageCount: 1 });
    const tick = await take(client);
    expect([tick.content.toString(), timeOf(tick)]).toEqual(['hi', nextAtMs]);
    expect(tick.properties).toMatchObject({
      ...properties,
      messageId: `nightly:${nextAtMs}`,
      deliveryMode: 2,
    });
    expect((await call(client, 'q', 'schedule.list')).schedules).toMatchObject([
      { id: 'nightly', lastAtMs: nextAtMs, nextAtMs: nextAtMs + 24 * HOUR, unfinished: true },
    ]);
    expect(await call(client, 'q', 'schedule.delete', { id: 'nightly' })).toEqual({ deleted: true });
    client.ack(tick);
    await has({ unackedCount: 0 });
    await advance(48 * HOUR);
    await has({ messageCount: 0 });
  });

  test('keeps its next time unless its timing changes, and outlasts a purge but not its queue', async () => {
    const { service, advance, state, ready, restart } = await hourly();
    const { nextAt } = await state();
    await advance(30 * MINUTE);
    await service.schedule('q', 's', { everyMs: HOUR }, 'body');
    await service.schedule('q', 's', { everyMs: HOUR, overlap: 'allow' }, 'other');
    await service.purge('q');
    await restart();
    expect(await service.listSchedules('q')).toMatchObject([{ nextAt, overlap: 'allow' }]);
    await advance(30 * MINUTE);
    await service.schedule('q', 's', { everyMs: 5 * HOUR, overlap: 'allow' }, 'rare');
    await advance(5 * HOUR);
    expect(await ready()).toEqual(['other', 'rare']);
    await service.deleteQueue('q');
    await service.declareQueue('q');
    expect(await service.listSchedules('q')).toEqual([]);
  });

  test.each([
    ['latest', [3], 2],
    ['none', [], 3],
  ] as const)("with missed: '%s' runs the ticks %j of an outage", async (missed, expected, skippedTicks) => {
    const { downFor, hours, state, hourOf } = await hourly({ missed, overlap: 'allow' });
    await downFor(3.5 * HOUR);
    await downFor(0);
    expect([await hours(), hourOf((await state()).nextAt)]).toEqual([expected, 4]);
    expect(await state()).toMatchObject({ skippedTicks });
  });

  test.each(['skip', 'allow'] as const)(
    "with missed: 'all' runs them in turn, under overlap: '%s'",
    async (overlap) => {
      const { downFor, hours, state, hourOf, advance } = await hourly({ missed: 'all', overlap });
      await downFor(3.5 * HOUR);
      const client = await downFor(0);
      await advance(HOUR);
      for (const hour of [1, 2, 3, 4]) {
        const tick = await take(client);
        await advance(0);
        expect([hourOf(timeOf(tick)), await hours()]).toEqual([hour, []]);
        client.ack(tick);
      }
      await eventually(async () =>
        expect(await state()).toMatchObject({ unfinished: false, skippedTicks: 0 }),
      );
    },
  );

  test('goes on catching up when its message changes, and counts the rest as skipped when its timing does', async () => {
    const { downFor, hours, state, advance, service } = await hourly({ missed: 'all' });
    const client = await downFor(2.5 * HOUR);
    await advance(3 * HOUR);
    for (const hour of [2, 3]) {
      await service.schedule('q', 's', { everyMs: HOUR, missed: 'all' }, `body ${hour}`);
      client.ack(await take(client));
      await eventually(async () => expect(await hours()).toEqual([hour]));
    }
    await service.schedule('q', 's', { everyMs: 2 * HOUR, missed: 'all' }, 'other');
    expect(await state()).toMatchObject({ skippedTicks: 2 });
  });

  test('misses the ticks over which the wall clock leaps, and repeats none when it is set back', async () => {
    const { clock, advance, hours, state } = await hourly({ overlap: 'allow' });
    clock.wallShiftMs = YEAR;
    await advance(1000);
    clock.wallShiftMs -= 2 * HOUR;
    await advance(2.5 * HOUR);
    expect([await hours(), (await state()).skippedTicks]).toEqual([[8760], 8759]);
  });

  test("lets ticks pile up with overlap: 'allow', and counts those that a full queue refuses", async () => {
    const { advance, hours, state } = await hourly(
      { overlap: 'allow' },
      { 'x-max-length': 3, 'x-overflow': 'reject-publish' },
    );
    await advance(5 * HOUR);
    expect([await hours(), (await state()).skippedTicks]).toEqual([[1, 2, 3], 2]);
  });

  test('skips a tick while its predecessor waits, runs or is retried, also over a purge and a restart', async () => {
    const { advance, client, service, hours, state, downFor, has } = await hourly(
      {},
      { 'x-retry-delays': [2.5 * HOUR] },
    );
    await advance(2 * HOUR);
    const tick = await take(client);
    await service.purge('q');
    await advance(HOUR);
    client.nack(tick);
    await has({ retryingCount: 1 });
    const next = await downFor(HOUR);
    await advance(1.5 * HOUR);
    expect([await hours(), (await state()).skippedTicks]).toEqual([[1], 4]);
    next.ack(await take(next));
    await next.put('q', 'other');
    await advance(HOUR);
    expect(await hours()).toEqual([NaN, 6]);
  });

  test('follows a tick that has a fair key through its retry', async () => {
    const { service, client, advance, has } = await scene({ 'x-retry-delays': [90 * MINUTE] });
    await service.schedule('q', 's', { everyMs: HOUR }, 'body', { headers: { 'x-fair-key': 'tenant' } });
    await advance(HOUR);
    client.nack(await take(client));
    await has({ retryingCount: 1 });
    await advance(HOUR);
    await advance(HOUR);
    await service.publish('', 'q', 'other');
    expect(await service.getSchedule('q', 's')).toMatchObject({ unfinished: true, skippedTicks: 2 });
    client.ack(await take(client));
    await until(async () => !(await service.getSchedule('q', 's'))!.unfinished);
    await has({ messageCount: 1 });
  });

  test('goes on however its last tick has left the queue', async () => {
    const { advance, client, service, state, downFor } = await hourly(
      {},
      { ...TO_DEAD, 'x-message-ttl': 40 * MINUTE },
    );
    const endings = [
      async () => client.reject(await take(client), false),
      () => client.get('q', { noAck: true }),
      async () => service.deleteMessage('q', (await service.browse('q'))[0]!.properties.messageId!),
      () => advance(41 * MINUTE),
      () => service.purge('q').then(() => downFor(0)),
    ];
    for (const end of endings) {
      await advance(HOUR);
      expect(await state()).toMatchObject({ unfinished: true, skippedTicks: 0 });
      await end();
      // The queue is not left empty, which alone would show that the tick is gone.
      await service.publish('', 'q', 'other', { messageId: 'other' });
      await until(async () => !(await state()).unfinished);
      await service.deleteMessage('q', 'other');
    }
  });

  test('waits out an alarm, in which it may be declared again but not changed', async () => {
    const { runtime, advance, service, hours } = await hourly();
    const { flow } = (await runtime.broker()).context;
    flow.setAlarm('database', true);
    await advance(HOUR);
    await service.schedule('q', 's', { everyMs: HOUR }, 'body');
    await expect(service.schedule('q', 's', { everyMs: HOUR }, 'other')).rejects.toThrow('blocked');
    expect(await hours()).toEqual([]);
    flow.setAlarm('database', false);
    await advance(1000);
    expect(await hours()).toEqual([1]);
  });

  test('is one of thousands, which are listed in pages, and give their memory back', async () => {
    const { service, advance, has, restart, runtime } = await scene();
    const ids = range(2500).map((index) => `user-${index}`);
    await Promise.all(ids.map((id) => service.schedule('q', id, { everyMs: HOUR }, id)));
    await Promise.all(ids.slice(2100).map((id) => service.unschedule('q', id)));
    await restart();
    await advance(HOUR);
    await has({ messageCount: 2100 });
    expect((await service.listSchedules('q')).map(({ id }) => id)).toEqual(ids.slice(0, 2100));
    const { memory } = (await runtime.broker()).context;
    expect(memory.features).toBeGreaterThan(0);
    await service.deleteQueue('q');
    expect(memory.features).toBe(0);
  });

  test('is declared, run and deleted in the order of the calls', async () => {
    const { service, ready } = await scene();
    const declare = (body: string) => service.schedule('q', 's', { everyMs: HOUR }, body);
    const [, deleted] = await Promise.all([
      declare('old'),
      service.unschedule('q', 's'),
      declare('new'),
      service.runSchedule('q', 's'),
    ]);
    expect([deleted, await ready()]).toEqual([true, ['new']]);
  });

  test('is refused with the cause', async () => {
    const { client } = await scene();
    await client.assertQueue('transient', { durable: false });
    const refusals: Array<[object, string, string?]> = [
      [{ everyMs: undefined }, 'give either cron or everyMs'],
      [{ cron: '* * * * *' }, 'give either cron or everyMs'],
      [{ timeZone: 'UTC' }, 'timeZone needs cron'],
      [{ everyMs: 9 }, 'everyMs'],
      [{ everyMs: undefined, cron: 'daily' }, 'is no cron expression'],
      [{ id: 'é'.repeat(101) }, 'id: expected at most 200 bytes'],
      [{ missed: 'some' }, 'missed'],
      [{ every: 5 }, 'every'],
      [{ body: '?', encoding: 'base64' }, 'not base64'],
      [{ body: 'x'.repeat(2 ** 19 + 1) }, 'is larger than'],
      [{ properties: { messageId: 'm' } }, 'messageId'],
      [{ properties: { expiration: 'soon' } }, 'invalid expiration'],
      [{ properties: { headers: { 'x-order-key': [] } } }, 'x-order-key'],
      [{ properties: { headers: { 'x-dedup-id': 'a' } } }, "cannot have the header 'x-dedup-id'"],
      [{}, 'needs a queue that is durable', 'transient'],
    ];
    for (const [change, cause, queue = 'q'] of refusals) {
      const refused = call(client, queue, 'schedule.set', { id: 's', everyMs: HOUR, ...change });
      await expect(refused).rejects.toThrow(new RegExp(`^PRECONDITION_FAILED: .*${cause}`));
    }
    expect((await call(client, 'q', 'schedule.list')).schedules).toEqual([]);
  });
});

describe('an operator', () => {
  const PATH = 'queues/%2F/q/schedules';

  test("lists, runs and deletes schedules, under the queue's permissions", async () => {
    const { api, service, addUser, root } = await startManaged();
    await service.declareQueue('q');
    const body = {
      cron: '0 2 29 2 *',
      time_zone: 'Europe/Berlin',
      payload: 'hi',
      properties: { content_type: 'text/plain' },
    };
    const id = encodeURIComponent('a/b'.repeat(66));
    expect([
      await api.status('PUT', `${PATH}/${id}`, body),
      await api.status('PUT', `${PATH}/${id}`, body),
    ]).toEqual([201, 204]);
    const { next_tick_at } = await api.get(`${PATH}/${id}`);
    const reader = await addUser('reader', 'management', { read: '.*' });
    const writer = await addUser('writer', 'management', { write: '^q$' });
    const tries = async (user: typeof reader) => [
      await user.status('GET', PATH),
      await user.status('PUT', `${PATH}/x`, body),
      await user.status('POST', `${PATH}/x/run`),
      await user.status('DELETE', `${PATH}/x`),
    ];
    expect([await tries(reader), await tries(writer)]).toEqual([
      [200, 401, 401, 401],
      [401, 401, 401, 404],
    ]);

    const { message_id: messageId } = await api.post(`${PATH}/${id}/run`);
    expect(await service.browse('q')).toMatchObject([
      { properties: { messageId, contentType: 'text/plain' } },
    ]);
    await expect(api.post(`${PATH}/${id}/run`)).rejects.toThrow('has an unfinished tick');
    expect(await api.get(PATH)).toMatchObject({
      items: [{ cron: body.cron, next_tick_at, last_tick_at: expect.any(Number), unfinished: true }],
      next_after: null,
    });
    const metrics = (await api.get(`${root}/metrics`)) as string;
    for (const line of ['schedules', 'ticks_total'])
      expect(metrics).toContain(`nestmq_queue_${line}{vhost="/",queue="q"} 1\n`);
    await api.delete(`${PATH}/${id}`);
    expect(await api.status('GET', `${PATH}/${id}`)).toBe(404);
  });

  test('does the same on the command line', async () => {
    const { service, runtime } = await startManaged();
    await service.declareQueue('q');
    const run = (line: string) =>
      nestmq(line.split(' '), { env: { NESTMQ_DATA_DIR: runtime.dataDir } }).exited;
    await run('set_schedule q s --every-ms 3600000');
    expect((await run('run_schedule q s')).stdout).toContain('Added the tick');
    expect((await run('list_schedules')).stdout).toMatch(/\nq\ts\tevery 3600000 ms\t\S+Z\t\S+Z\ttrue\t0\n$/);
    expect((await run('delete_schedule q s')).code).toBe(0);
    expect(await service.listSchedules('q')).toEqual([]);
  });
});
