import { once } from 'node:events';
import { describe, expect, jest, test } from '@jest/globals';
import { type MqChildOutcome, type MqContext, MqReject } from '../../libs/mq-client/src/index.js';
import { Queue } from '../../src/modules/broker/queues/queue.js';
import { eventually, until } from '../support/until.js';
import { failureOf, gate, relayTo, startApp, testBroker } from './app.js';

async function setUp(queues: string[] = ['exports']) {
  const broker = await testBroker();
  const relay = await relayTo(broker.url);
  const app = await startApp({
    url: relay.url,
    queues: Object.fromEntries(queues.map((name) => [name, {}])),
  });
  return { broker, relay, ...app };
}

describe('a job', () => {
  test('shows its progress, and gives its result to every caller', async () => {
    const { mq, logs } = await setUp(['exports', 'copies']);
    const { open, opened } = gate();
    const job = await mq.enqueue('exports', { rows: 3 }, { jobId: 'e1' });
    await mq.enqueue('exports', { rows: 4 }, { jobId: 'e1' });
    expect(await job.status()).toMatchObject({ id: 'e1', state: 'ready', attempt: 0 });
    await mq.subscribe('exports', async (payload, context) => {
      for (let percent = 0; percent <= 40; percent++) context.progress({ percent });
      await mq.publish('copies', payload, { headers: context.headers });
      await opened;
      context.progress({ percent: 100 });
      return [context.jobId, payload];
    });
    await eventually(async () =>
      expect(await job.status()).toMatchObject({ state: 'active', progress: { percent: 40 } }),
    );
    expect(await failureOf(job.result({ timeoutMs: 20 }))).toMatchObject({
      name: 'MqJobError',
      reason: 'timeout',
    });
    const results = Promise.all([job.result(), mq.job('exports', 'e1').result()]);
    open();
    expect(await results).toEqual([
      ['e1', { rows: 3 }],
      ['e1', { rows: 3 }],
    ]);
    expect(await job.status()).toMatchObject({ state: 'completed', progress: { percent: 100 } });
    expect([await job.cancel(), await mq.job('copies', 'e1').status(), logs]).toEqual([false, undefined, []]);
  });

  test('gets a result of its own in a batch, and from a manual ack', async () => {
    const { mq } = await setUp(['exports', 'manual']);
    const jobs = await Promise.all([1, 2, 300_000].map((size) => mq.enqueue('exports', size)));
    const handleAll = (sizes: number[], { items }: MqContext) => {
      for (const at of [0, 2]) items[at]!.complete('x'.repeat(sizes[at]!));
      return 'for nobody';
    };
    await mq.subscribe('exports', handleAll, { batch: { size: 3, maxWaitMs: 60_000 } });
    expect([await jobs[0]!.result(), await jobs[1]!.result()]).toEqual(['x', undefined]);
    expect((await failureOf(jobs[2]!.result())).message).toMatch(/result cannot be stored/);
    const job = await mq.enqueue('manual', 1);
    (await mq.get('manual'))!.complete('done');
    expect(await job.result()).toBe('done');
  });

  test('rejects with why it has no result', async () => {
    const { mq } = await setUp();
    await mq.subscribe('exports', (size: number) => {
      if (size === 0) throw new MqReject('no such user');
      return 'x'.repeat(size);
    });
    const failure = async (size: number) => failureOf((await mq.enqueue('exports', size)).result());
    expect(await failure(0)).toMatchObject({
      reason: 'failed',
      message: expect.stringContaining('failed: no such user'),
    });
    expect((await failure(300_000)).message).toMatch(/result cannot be stored.*may have 262144 bytes/);
    for (const queue of ['exports', 'missing'])
      expect(await failureOf(mq.job(queue, 'none').result())).toMatchObject({ reason: 'unknown' });
    expect((await failureOf(mq.enqueue('exports', 1, { jobId: '' }))).message).toMatch(
      /jobId must be a string of 1 to 255/,
    );
  });

  test('is unknown in a listed queue that has had no message, and a misspelt queue is an error', async () => {
    const { mq } = await setUp();
    const job = mq.job('exports', 'none');
    expect([await job.status(), await job.cancel()]).toEqual([undefined, false]);
    expect(await failureOf(mq.job('exprots', 'none').status())).toMatchObject({ code: 'NOT_FOUND' });
  });

  test('does not wait an hour in silence for a timeout that is given in another way', async () => {
    const { mq, logs } = await setUp();
    const job = mq.job('exports', 'none');
    expect((await failureOf(job.result(5000 as never))).message).toMatch(/such as { timeoutMs }/);
    await failureOf(job.result({ timeout: 5000 } as never));
    expect(logs).toEqual([expect.stringContaining('Did you mean "timeoutMs"?')]);
  });

  test('has its result awaited through a lost connection', async () => {
    const { mq, broker, relay } = await setUp();
    const job = await mq.enqueue('exports', 1);
    const result = job.result();
    await job.status();
    relay.down();
    broker.service.ack((await broker.service.get('exports'))!, { result: 'done' });
    relay.up();
    expect(await result).toBe('done');
  });

  test('loses one attempt when the links of all workers break together', async () => {
    const { mq, relay } = await setUp();
    const attempts: number[] = [];
    const handle = async (_payload: unknown, { attempt, signal }: MqContext) => {
      if (attempts.push(attempt) === 1) await once(signal, 'abort');
    };
    for (let count = 0; count < 5; count++)
      await (await startApp({ url: relay.url })).mq.subscribe('exports', handle);
    const job = await mq.enqueue('exports', 1);
    await until(() => attempts.length > 0);
    relay.cut();
    await job.result();
    expect(attempts).toEqual([1, 2]);
  });

  test('is cancelled while it runs or is prefetched, with no retry and no error in the log', async () => {
    const { mq, broker, logs } = await setUp();
    const started: unknown[] = [];
    const handle = async (payload: unknown, { signal }: MqContext) => {
      started.push(payload);
      if (payload === 'long') await once(signal, 'abort');
      signal.throwIfAborted();
    };
    await mq.subscribe('exports', handle, { concurrency: 1, prefetch: 5, retry: { delaysMs: [0] } });
    const [long, prefetched, last] = await Promise.all(
      ['long', 'prefetched', 'last'].map((name) => mq.enqueue('exports', name)),
    );
    await until(() => started.length > 0);
    expect([await prefetched!.cancel(), await long!.cancel()]).toEqual([true, true]);
    await last!.result();
    await broker.idle();
    expect(await failureOf(long!.result())).toMatchObject({ reason: 'cancelled' });
    expect([started, logs]).toEqual([['long', 'last'], []]);
  });

  test('is refused by name on another broker', async () => {
    const broker = await testBroker();
    const relay = await relayTo(broker.url, { capabilities: {} });
    const { mq } = await startApp({ url: relay.url, queues: { exports: {} } });
    expect((await failureOf(mq.enqueue('exports', 1))).message).toMatch(/enqueue needs NestMQ/);
    expect((await failureOf(mq.enqueueAll([{ queue: 'exports', payload: 1 }]))).message).toMatch(
      /enqueueAll needs NestMQ/,
    );
    expect((await failureOf(mq.job('exports', 'a').result())).message).toMatch(/job.result .* needs NestMQ/);
  });
});

describe('enqueueAll', () => {
  const pages = (count: number) =>
    Array.from({ length: count }, (_, page) => ({ queue: page % 2 ? 'odd' : 'even', payload: page }));
  const after = { queue: 'merge', payload: 'book' };

  test('runs `after` once, with the outcome of each child', async () => {
    const { mq } = await setUp(['even', 'odd', 'merge']);
    const jobs = await mq.enqueueAll(pages(1200), { after });
    await mq.subscribe('merge', async (_payload, context) => {
      const outcomes: MqChildOutcome[] = [];
      for await (const child of context.children()) outcomes.push(child);
      return outcomes.map(({ result, error }) => error ?? result);
    });
    for (const queue of ['even', 'odd']) {
      await mq.subscribe(queue, (page: number) => {
        if (page === 7) throw new MqReject('torn');
        return 2 * page;
      });
    }
    expect(await jobs.after.result()).toEqual(
      pages(1200).map(({ payload }) => (payload === 7 ? 'torn' : 2 * payload)),
    );
    expect(await jobs.children[3]!.result()).toBe(6);
    expect(await (await mq.enqueueAll([], { after })).after.result()).toEqual([]);
  });

  test('leaves no `after` waiting for children that nobody can add', async () => {
    const { mq, broker } = await setUp(['even', 'merge']);
    await broker.service.declareQueue('odd', {
      arguments: { 'x-max-length': 0, 'x-overflow': 'reject-publish' },
    });
    for (const call of [
      mq.enqueueAll([{ queue: 'even', payload: 0, options: { dedupId: 'd' } as object }], { after }),
      mq.enqueueAll(pages(1), { after: { ...after, options: { delayMs: 5 } } }),
    ].map(failureOf))
      expect(await call).toMatchObject({ outcome: 'not-sent' });
    expect(await failureOf(mq.enqueueAll(pages(2), { after }))).toMatchObject({ outcome: 'refused' });
    await eventually(async () =>
      expect((await broker.service.listJobs('merge')).jobs).toMatchObject([{ state: 'cancelled' }]),
    );
  });

  test('outlasts one nack, such as the death of a node causes, unless the job has an order key', async () => {
    const { mq } = await setUp(['even']);
    const enqueue = jest.spyOn(Queue.prototype, 'enqueue');
    const nackedOnce = (options: object) => {
      enqueue.mockReturnValueOnce(false);
      return mq.enqueueAll([{ queue: 'even', payload: 0, options }]);
    };
    expect(await (await nackedOnce({})).children[0]!.status()).toMatchObject({ state: 'ready' });
    expect((await failureOf(nackedOnce({ orderKey: 'k' }))).message).toMatch(/a node may have failed/);
    enqueue.mockRestore();
  });

  test('says what is wrong with an id', async () => {
    const { mq, logs } = await setUp(['even', 'merge']);
    await mq.enqueue('even', 'a stranger', { jobId: 'b:0' });
    const child = { queue: 'even', payload: 0, options: { jobId: 'mine' } as object };
    expect((await failureOf(mq.enqueueAll([child], { after, jobId: 'b' }))).message).toMatch(
      /another unfinished job may have the id "b:0"/,
    );
    expect(logs).toEqual([expect.stringContaining('For an id of your own, call enqueue')]);
  });

  test('adds only what is missing when it is called again', async () => {
    const { mq, broker } = await setUp(['even', 'merge']);
    await broker.service.declareQueue('odd', {
      arguments: { 'x-max-length': 1, 'x-overflow': 'reject-publish' },
    });
    expect(await failureOf(mq.enqueueAll(pages(4), { after, jobId: 'b' }))).toMatchObject({
      outcome: 'refused',
    });
    const ran: unknown[] = [];
    for (const queue of ['even', 'odd', 'merge'])
      await mq.subscribe(queue, (payload) => void ran.push(payload), { declare: false });
    await eventually(async () =>
      expect((await mq.job('merge', 'b').status())?.children).toEqual({ total: 4, ended: 3 }),
    );
    // The children's own records expire meanwhile.
    await broker.advance(48 * 3_600_000);
    for (let call = 0; call < 2; call++)
      await (await mq.enqueueAll(pages(4), { after, jobId: 'b' })).after.result();
    for (let call = 0; call < 2; call++)
      await (
        await mq.enqueueAll([{ queue: 'even', payload: 'alone' }], { jobId: 'c' })
      ).children[0]!.result();
    expect(ran.map(String).sort()).toEqual(['0', '1', '2', '3', 'alone', 'book']);
    expect((await failureOf(mq.enqueueAll(pages(5), { after, jobId: 'b' }))).message).toMatch(
      /exists with other children/,
    );
  });
});
