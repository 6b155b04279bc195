import { describe, expect, jest, test } from '@jest/globals';
import type { Message } from 'amqplib';
import { Inspector } from '../../src/modules/broker/queues/features/inspector.js';
import { CANCEL_JOB } from '../../src/modules/broker/queues/features/jobs/job-operations.js';
import { SERIES } from '../../src/modules/broker/queues/queue-storage.js';
import { eventually, until } from '../support/until.js';
import { call } from './operations.js';
import {
  bulky,
  type Client,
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

const job = (id: unknown, more: object = {}, options: object = {}) => ({
  headers: { 'x-nestmq-job-id': id, ...more },
  ...options,
});
const status = (client: Client, id: string, queue = 'q') => call(client, queue, 'job.status', { id });
const ended = (client: Client, id: string, queue = 'q') => call(client, queue, 'job.wait', { id });
const cancel = (client: Client, id: string, queue = 'q') => call(client, queue, 'job.cancel', { id });
const settle = (
  client: Pick<Client, 'publish'>,
  { fields }: Message,
  outcome: string,
  body = '',
  more: object = {},
) =>
  client.publish('amq.nestmq.settle', '', Buffer.from(body), {
    headers: { 'x-delivery-tag': fields.deliveryTag, 'x-outcome': outcome, ...more },
  });

describe('an operation', () => {
  test('is refused with its cause, and the channel stays open', async () => {
    const { client } = await scene();
    await expect(call(client, 'q', 'job.guess')).rejects.toThrow(
      "NOT_IMPLEMENTED: there is no operation 'job.guess'",
    );
    await expect(call(client, 'gone', 'job.status', { id: 'a' })).rejects.toThrow(
      "NOT_FOUND: no queue 'gone'",
    );
    await expect(call(client, 'q', 'job.status', { id: [] })).rejects.toThrow('PRECONDITION_FAILED: id:');
    await expect(call(client, 'q', 'job.status', Buffer.from('{'))).rejects.toThrow('is no JSON');
    await expect(call(client, 'q', 'job.status', Buffer.alloc(2 ** 21))).rejects.toThrow('may have 1048576');
    await client.checkQueue('q');
  });

  test('that waits does not hold up the close of its channel', async () => {
    const { client, channel } = await scene();
    await client.put('q', '', job('a'));
    const waiter = await channel();
    void ended(waiter, 'a');
    await status(waiter, 'a');
    await waiter.close();
    expect(await status(client, 'a')).toMatchObject({ state: 'ready' });
  });
});

describe('a job', () => {
  test('shows each state of its message, also over restarts', async () => {
    const { client: first, advance, reopen, clock } = await scene({ 'x-retry-delays': [HOUR] });
    expect(await status(first, 'a')).toBeNull();
    await first.put('q', 'work', job('a', { 'x-deliver-after': HOUR }, { persistent: false }));
    let client = await reopen();
    const delayed = await status(client, 'a');
    expect(delayed).toEqual({
      id: 'a',
      state: 'delayed',
      attempt: 0,
      enqueuedAtMs: expect.any(Number),
      dueAtMs: expect.any(Number),
    });
    expect(Math.abs(delayed.dueAtMs - delayed.enqueuedAtMs - HOUR)).toBeLessThan(1000);
    await advance(HOUR);
    expect(await status(client, 'a')).toMatchObject({ state: 'ready', attempt: 0 });

    const message = await take(client);
    settle(client, message, 'progress', '{"percent":40}');
    expect(await status(client, 'a')).toMatchObject({
      state: 'active',
      attempt: 1,
      progress: { percent: 40 },
    });
    settle(client, message, 'retry', '', { 'x-error': 'too slow' });
    await status(client, 'a');
    client = await reopen();
    expect(await status(client, 'a')).toMatchObject({
      state: 'retrying',
      attempt: 1,
      error: 'too slow',
      progress: { percent: 40 },
    });

    await advance(HOUR);
    const waiting = ended(client, 'a');
    settle(client, await take(client), 'complete', '{"url":"a.csv"}');
    const completed = await waiting;
    expect(completed).toMatchObject({
      state: 'completed',
      attempt: 2,
      result: { url: 'a.csv' },
      enqueuedAtMs: delayed.enqueuedAtMs,
    });
    expect(Math.abs(completed.endedAtMs - clock.wallMs())).toBeLessThan(MINUTE);
    expect(await status(await reopen(), 'a')).toEqual(completed);
  });

  test('keeps its progress when the broker restarts under it', async () => {
    const { client, advance, reopen, service } = await scene();
    await client.put('q', 'work', job('a'));
    expect(service.progress((await service.get('q'))!, [1])).toBe(true);
    await advance(1000);
    expect(await status(await reopen(), 'a')).toMatchObject({ state: 'ready', attempt: 1, progress: [1] });
  });

  test.each([0, 1000])('loses a progress that is %i ms old when it is delivered again', async (ageMs) => {
    const { client, advance } = await scene();
    await client.put('q', 'work', job('a'));
    const message = await take(client);
    settle(client, message, 'progress', '70');
    await status(client, 'a');
    await advance(ageMs);
    client.nack(message);
    expect(await status(client, 'a')).toMatchObject({ state: 'ready', progress: 70 });
    const again = await take(client);
    expect(await status(client, 'a')).not.toHaveProperty('progress');
    client.ack(again);
    expect(await ended(client, 'a')).not.toHaveProperty('progress');
  });

  test('is not added again while it is unfinished, and runs anew once it has ended', async () => {
    const { client, ready } = await scene();
    for (const body of ['first', 'second']) await client.put('q', body, job(7));
    expect(await ready()).toEqual(['first']);
    settle(client, await take(client), 'complete', '1');
    await client.put('q', 'once', job('7', { 'x-nestmq-job-once': true }));
    expect(await status(client, '7')).toMatchObject({ state: 'completed' });
    await client.put('q', 'third', job('7'));
    expect([await ready(), await status(client, '7')]).toEqual([
      ['third'],
      { id: '7', state: 'ready', attempt: 0, enqueuedAtMs: expect.any(Number) },
    ]);
  });

  test('is forgotten a day after its end, or as a policy says, and gives its memory back', async () => {
    const { client, advance, setPolicy, runtime, reopen } = await scene();
    for (const id of 'ab') await client.put('q', id, job(id));
    await client.get('q', { noAck: true });
    await advance(23 * HOUR);
    expect(await status(client, 'a')).toMatchObject({ state: 'completed' });
    await advance(HOUR);
    expect([await status(client, 'a'), (await status(client, 'b')).state]).toEqual([null, 'ready']);
    await client.get('q', { noAck: true });
    await setPolicy({ 'job-retention': MINUTE });
    await advance(2 * MINUTE);
    await eventually(async () => expect((await runtime.broker()).context.memory.features).toBe(0));
    await setPolicy();
    expect(await status(await reopen(), 'b')).toBeNull();
  });

  test('ends truthfully on every way that its message can', async () => {
    const { client, advance, service } = await scene({ ...TO_DEAD, 'x-max-length': 2 });
    const fate = async (id: string) => {
      const { state, error } = await ended(client, id);
      return error ? `${state}: ${error}` : state;
    };
    await client.put('q', '', job('expires', {}, { expiration: MINUTE }));
    await advance(2 * MINUTE);
    expect(await fate('expires')).toBe('failed: it expired');
    for (const id of ['overflows', 'rejected', 'dead']) await client.put('q', '', job(id));
    expect(await fate('overflows')).toBe('failed: its queue was over the length limit');
    client.reject(await take(client), false);
    expect(await fate('rejected')).toBe('failed: a consumer rejected it');
    settle(client, await take(client), 'dead', '', { 'x-error': 'no such user' });
    expect(await fate('dead')).toBe('failed: no such user');
    expect(await status(client, 'dead', 'dead')).toBeNull();
    await client.put('q', '', job('deleted', { 'x-deliver-after': HOUR }, { messageId: 'm' }));
    await service.deleteMessage('q', 'm');
    expect(await fate('deleted')).toBe('cancelled');
    await client.put('q', '', job('unacked'));
    const { consumerTag } = await client.collect('q', { noAck: true });
    expect(await fate('unacked')).toBe('completed');
    await client.cancel(consumerTag);
    await client.put('q', '', job('gone'));
    const waiting = expect(ended(client, 'gone')).rejects.toThrow("NOT_FOUND: no queue 'q'");
    await client.deleteQueue('q');
    await waiting;
  });

  test('is cancelled by a purge, unless a consumer holds it', async () => {
    const { client: first, service, reopen } = await scene();
    await Promise.all(range(4500).map((id) => first.put('q', '', job(id))));
    await take(first);
    const waiting = ended(first, '4000');
    await first.purgeQueue('q');
    expect(await waiting).toMatchObject({ state: 'cancelled', error: 'its queue was purged' });
    await first.put('q', 'again', job(1));
    await reopen();
    const { jobs, next } = await service.listJobs('q', { state: 'ready' });
    expect([jobs.map(({ id }) => id), next]).toEqual([['0', '1'], null]);
  });

  test('ends with its ack when its message was packed or paged out', async () => {
    const { client, service } = await scene({}, { messageMemoryBytes: 2 ** 20 });
    await Promise.all(range(2300).map((id) => client.put('q', id % 20 ? '' : bulky(id), job(id))));
    const { all } = await client.collect('q');
    await until(() => all.length === 2300);
    for (const id of ['2280', '2299']) expect(await service.cancelJob('q', id)).toBe(true);
    client.ackAll();
    await ended(client, '2298');
    const states: string[] = [];
    for (let after: number | null = 0; after !== null;) {
      const page = await service.listJobs('q', { after, limit: 1000 });
      states.push(...page.jobs.map(({ state }) => state));
      after = page.next;
    }
    expect(states).toEqual(range(2300).map((id) => (id === 2280 || id === 2299 ? 'cancelled' : 'completed')));
  });

  test('runs again under its record when its dead letter is redriven', async () => {
    const { client, service } = await scene({ 'x-retry-delays': [] });
    await client.put('q', 'work', job('a'));
    client.nack(await take(client));
    expect(await ended(client, 'a')).toMatchObject({ state: 'failed' });
    await service.redrive('q.dlq');
    expect(await status(client, 'a')).toMatchObject({ state: 'ready', attempt: 0 });
    service.ack((await service.get('q'))!, { result: 'done' });
    expect(await service.getJob('q', 'a')).toMatchObject({ state: 'completed', result: 'done' });
  });

  test('is served and cancelled under a fair key too', async () => {
    const { client: first, reopen } = await scene({ 'x-retry-delays': [0] });
    for (const id of ['a1', 'a2', 'a3', 'b1']) await first.put('q', id, job(id, { 'x-fair-key': id[0] }));
    const client = await reopen();
    expect(await cancel(client, 'a2')).toMatchObject({ state: 'cancelled' });
    client.nack(await take(client));
    for (let left = 3; left > 0; left--) client.ack(await take(client));
    const jobs = await Promise.all(['a1', 'a3', 'b1'].map((id) => ended(client, id)));
    expect(jobs.map(({ state, attempt }) => `${state} ${attempt}`).sort()).toEqual([
      'completed 1',
      'completed 1',
      'completed 2',
    ]);
  });

  test('fails once its queue is empty, if its message has vanished from the store', async () => {
    const { client, reopen, runtime, service, advance } = await scene();
    await client.put('q', 'work', job('a'));
    const [message] = await service.browse('q');
    const { context, topology } = await runtime.broker();
    context.store.durable(topology.vhost('/').queue('q').definition).series(0).remove(message!.sequence, 4);
    const second = await reopen();
    await advance(10_000);
    expect(await ended(second, 'a')).toMatchObject({
      state: 'failed',
      error: 'its message is missing from the store',
    });
  });

  test('is part of a transaction, on a queue that is not durable too', async () => {
    const { client } = await scene();
    await client.assertQueue('brief', { durable: false });
    const tx = await transactionalChannel(client);
    for (const id of 'ab') tx.sendToQueue('brief', Buffer.alloc(0), job(id));
    expect(await status(client, 'a', 'brief')).toBeNull();
    await tx.commit();
    tx.ack((await tx.get('brief')) as Message);
    expect(await status(client, 'a', 'brief')).toMatchObject({ state: 'active' });
    await tx.commit();
    const { jobs } = await call(client, 'brief', 'job.list');
    expect(jobs).toMatchObject([
      { id: 'a', state: 'completed' },
      { id: 'b', state: 'ready' },
    ]);
  });

  test.each([
    { 'x-nestmq-children': { q: 1 } },
    { 'x-nestmq-parent-token': 'id:1:q', 'x-nestmq-position': 0 },
    { 'x-nestmq-job-once': true },
  ])('is refused with %j but no id', async (headers) => {
    const { channel, has } = await scene();
    expect(await refusal(await channel(), (own) => own.put('q', '', { headers }))).toMatch(
      /needs the header 'x-nestmq-job-id'/,
    );
    await has({ messageCount: 0, delayedCount: 0 });
  });

  test('is stored together with other acks only when it completes', async () => {
    const { client, runtime } = await scene();
    const begin = jest.spyOn((await runtime.broker()).context.store, 'begin');
    const acksBegun = () => begin.mock.calls.filter(([isAck]) => isAck).length;
    for (const id of ['failed', 'completed', 'cancelled']) await client.put('q', id, job(id));
    client.reject(await take(client), false);
    await cancel(client, 'cancelled');
    expect([(await ended(client, 'failed')).state, acksBegun()]).toEqual(['failed', 0]);
    client.ack(await take(client));
    expect([(await ended(client, 'completed')).state, acksBegun()]).toEqual(['completed', 1]);
  });

  test('is refused past its limits, each by name', async () => {
    const { client, channel, runtime, logs } = await scene();
    const refused = async (act: (client: Client) => unknown) => refusal(await channel(), act);
    const reporting = (outcome: string, body: string) =>
      refused(async (own) => settle(own, await take(own), outcome, body));
    await client.put('q', '', job('a'));
    expect(await refused((own) => own.put('q', '', job('x'.repeat(256))))).toMatch(
      /x-nestmq-job-id.*1 to 255 bytes/,
    );
    expect(await reporting('complete', `"${'x'.repeat(256 * 1024 - 1)}"`)).toMatch(
      /result may have 262144 bytes/,
    );
    expect(await reporting('complete', '{')).toMatch(/result must be JSON/);
    expect(await reporting('progress', '['.repeat(200) + ']'.repeat(200))).toMatch(/nested 128 levels/);
    settle(client, await take(client), 'complete', `"${'x'.repeat(256 * 1024 - 2)}"`);
    expect((await ended(client, 'a')).result).toHaveLength(256 * 1024 - 2);

    const { memory } = (await runtime.broker()).context;
    memory.features += memory.limitBytes;
    await expect(client.put('q', '', job('b'))).rejects.toThrow(/nack/);
    memory.features -= memory.limitBytes;
    expect(logs.join()).toMatch(/refuses new jobs.*x-job-retention/);
  });
});

describe('a cancel', () => {
  test('removes a job wherever it waits, and leaves one that has ended', async () => {
    const { client, has, ready, reopen } = await scene({ 'x-retry-delays': [HOUR] });
    for (const id of ['completed', 'retrying']) await client.put('q', id, job(id));
    client.ack(await take(client));
    client.nack(await take(client));
    await client.put('q', 'delayed', job('delayed', { 'x-deliver-after': HOUR }));
    await Promise.all(range(400).map((id) => client.put('q', bulky(id), job(id))));
    for (const id of ['retrying', 'delayed', '0', '399'])
      expect(await cancel(client, id)).toMatchObject({ state: 'cancelled' });
    expect([await cancel(client, 'completed'), await cancel(client, 'none')]).toMatchObject([
      { state: 'completed' },
      null,
    ]);
    await reopen();
    await has({ messageCount: 398, delayedCount: 0, retryingCount: 0 });
    expect((await ready()).at(-1)).toBe('398');
  });

  test('shares its reads with the others that are under way', async () => {
    const { client, has, runtime } = await scene();
    const waits = [{}, { 'x-deliver-after': HOUR }, { 'x-fair-key': 'k' }];
    const ids = range(600).map(String);
    await Promise.all(ids.map((id, at) => client.put('q', id, job(id, waits[at % 3]))));
    const { context, topology } = await runtime.broker();
    const { handle, definition } = topology.vhost('/').queue('q');
    const starts = context.store.durable(definition).series(SERIES.jobStarts);
    const [searches, fetches] = [jest.spyOn(Inspector.prototype, 'act'), jest.spyOn(starts, 'fetch')];
    const cancelled = [...ids.slice(3), '3'];
    const answers = await Promise.all(cancelled.map((id) => handle.call(CANCEL_JOB, { id })));
    expect(answers).toMatchObject(cancelled.map((id) => ({ id, state: 'cancelled' })));
    expect([searches.mock.calls.length, fetches.mock.calls.length]).toEqual([2, 2]);
    searches.mockRestore();
    await has({ messageCount: 2, delayedCount: 1 });
  });

  test('tells the consumer of a running job, which keeps its order key and is not retried', async () => {
    const { client, has } = await scene({ 'x-retry-delays': [0] });
    for (const id of 'ab') await client.put('q', id, job(id, { 'x-order-key': 'k' }));
    const { all } = await client.collect('q', { arguments: { 'x-notify-cancel': true } });
    const told: unknown[] = [];
    client.on('return', ({ properties }) => told.push(properties.headers?.['x-cancelled-tag']));
    await until(() => all.length > 0);
    expect(await cancel(client, 'a')).toMatchObject({ state: 'cancelled', attempt: 1 });
    expect([told[0], all.map(text)]).toEqual([all[0]!.fields.deliveryTag, ['a']]);
    client.nack(all[0]!);
    await until(() => all.length > 1);
    client.ack(all[1]!);
    await has({ messageCount: 0, unackedCount: 0, retryingCount: 0 });
    expect([all.map(text), (await status(client, 'a')).state]).toEqual([['a', 'b'], 'cancelled']);
  });
});

describe('a job with children', () => {
  async function family(counts: Record<string, number>) {
    const broker = await scene({ 'x-job-retention': MINUTE });
    const { client } = broker;
    for (const queue of ['other', 'merge']) await client.assertQueue(queue);
    await client.put('merge', 'after', job('p', { 'x-nestmq-children': counts }));
    const { token } = await call(client, 'merge', 'job.parent', { id: 'p' });
    const child = (position: number) =>
      job(`p:${position}`, { 'x-nestmq-parent-token': token, 'x-nestmq-position': position });
    return { ...broker, child };
  }

  test('is ready once all have ended, and keeps their outcomes longer than they do', async () => {
    const { client: first, child, reopen, advance, has, service } = await family({ q: 2, other: 1 });
    await first.put('q', '', child(0));
    settle(first, await take(first), 'complete', '"page"');
    await first.put('q', '', child(0));
    await first.put('q', '', child(1));
    settle(first, await take(first), 'dead', '', { 'x-error': 'no ink' });
    await ended(first, 'p:1');
    const client = await reopen();
    await eventually(async () =>
      expect(await status(client, 'p', 'merge')).toMatchObject({
        state: 'delayed',
        children: { total: 3, ended: 2 },
      }),
    );
    await advance(HOUR);
    expect(await call(client, 'merge', 'job.parent', { id: 'p' })).toMatchObject({
      isWaiting: true,
      ended: [0, 1],
    });
    await client.put('other', '', child(2));
    await cancel(client, 'p:2', 'other');
    client.ack(await take(client, 'merge'));
    expect(await service.listJobChildren('merge', 'p')).toEqual({
      children: [
        { position: 0, queue: 'q', id: 'p:0', state: 'completed', result: 'page' },
        { position: 1, queue: 'q', id: 'p:1', state: 'failed', error: 'no ink' },
        { position: 2, queue: 'other', id: 'p:2', state: 'cancelled' },
      ],
      next: null,
    });
    await client.put('merge', 'after', job('p', { 'x-nestmq-children': { q: 2, other: 1 } }));
    await has({ messageCount: 0, delayedCount: 0, unackedCount: 0 }, 'merge');
  });

  test('does not have a child run again whose record ran out before its end was reported', async () => {
    const { client, child, runtime, clock, has } = await family({ q: 1 });
    await client.put('q', '', child(0));
    const { handle } = (await runtime.broker()).topology.vhost('/').queue('q');
    handle.settle((await handle.get())!.id, { outcome: 'ack' });
    clock.skip(HOUR);
    await client.put('q', '', child(0));
    await take(client, 'merge');
    await has({ messageCount: 0 });
  });

  test("is not left waiting by a purge or the deletion of a child's queue", async () => {
    const { client, child, advance } = await family({ q: 1, other: 1 });
    await client.put('q', '', child(0));
    await client.put('other', '', child(1));
    await client.purgeQueue('q');
    await client.deleteQueue('other');
    await client.assertQueue('other');
    await advance(1000);
    await take(client, 'merge');
    expect((await call(client, 'merge', 'job.children', { id: 'p' })).children).toMatchObject([
      { state: 'cancelled', error: 'its queue was purged' },
      { state: 'cancelled', error: 'its queue was deleted' },
    ]);
  });

  test('is refused if it could wait for ever', async () => {
    const { client, child, channel } = await family({ q: 1 });
    await client.assertQueue('brief', { durable: false });
    const parent = async (counts: unknown) =>
      refusal(await channel(), (own) => own.put('merge', '', job('x', { 'x-nestmq-children': counts })));
    expect(await parent({ brief: 1 })).toMatch(/'brief' cannot hold children/);
    expect(await parent({ missing: 1 })).toMatch(/no queue 'missing'/);
    expect(await parent({ q: 9000, other: 1001 })).toMatch(/may have 10000 children/);
    await client.put('q', 'a stranger with its id', job('p:0'));
    await expect(client.put('q', '', child(0))).rejects.toThrow(/nack/);
  });
});
