import { describe, expect, jest, test } from '@jest/globals';
import { KeyPace } from '../../libs/mq-client/src/consuming/key-pace.js';
import { StartPace } from '../../libs/mq-client/src/consuming/start-pace.js';
import { WorkQueue } from '../../libs/mq-client/src/consuming/work-queue.js';
import { type MqConsumerOptions, MqDefer } from '../../libs/mq-client/src/index.js';
import { onCleanup } from '../support/cleanup.js';
import { until } from '../support/until.js';
import { consumerOf, createApp, failureOf, gate, relayTo, startApp, testBroker } from './app.js';

const HOUR = 3_600_000;

async function workers(
  count: number,
  options: MqConsumerOptions,
  handle: (payload: string) => unknown = () => {},
) {
  const broker = await testBroker();
  const seen: string[] = [];
  const start = () => {
    const jobs = consumerOf(
      'q',
      options,
      (payload) => (seen.push(payload as string), handle(payload as string)),
    );
    return startApp({ url: broker.url }, { controllers: [jobs] });
  };
  const [first] = await Promise.all(Array.from({ length: count }, start));
  /** A payload begins with its fair key. */
  const publish = async (payloads: string) => {
    for (const payload of payloads.split(' ')) await first!.mq.publish('q', payload, { fairKey: payload[0] });
  };
  const after = (durationMs: number) =>
    broker.advance(durationMs).then(() => broker.idle().then(() => seen.length));
  return { broker, seen, publish, after };
}

test("starts the handlers of all workers at one even pace, on the test's clock", async () => {
  const { publish, after } = await workers(2, { concurrency: 5, rate: { max: 4, perMs: 4 * HOUR } });
  await publish('a1 a2 a3 a4 a5 a6 a7 a8 a9');
  const counts = [await after(0), await after(HOUR), await after(2 * HOUR), await after(4 * HOUR)];
  expect(counts).toEqual([1, 2, 4, 8]);
});

test('runs no more than maxActive over all workers, and no more than its share of one key', async () => {
  const { open, opened } = gate();
  const options = { concurrency: 2, maxActive: 3, perKey: { maxActive: 2 } };
  const { broker, seen, publish, after } = await workers(2, options, () => opened);
  await publish('a1 a2 a3 b1 b2');
  await until(() => seen.length === 3);
  expect(seen.toSorted()).toEqual(['a1', 'a2', 'b1']);
  expect(await broker.service.checkQueue('q')).toMatchObject({ messageCount: 2, unackedCount: 3 });
  open();
  expect(await after(0)).toBe(5);
});

test('holds no message that it cannot start, under a rate for each key', async () => {
  const { open, opened } = gate();
  const { broker, seen, publish, after } = await workers(
    1,
    { perKey: { rate: { max: 1, perMs: HOUR } } },
    () => opened,
  );
  await publish('a1 a2 b1 c1');
  expect(await broker.service.checkQueue('q')).toMatchObject({ unackedCount: 1 });
  open();
  expect([await after(0), await after(HOUR), seen]).toEqual([3, 4, ['a1', 'b1', 'c1', 'a2']]);
});

test.each([
  ['key', ['a1', 'b1']],
  ['queue', ['a1']],
] as const)('MqDefer holds back its %s', async (scope, meanwhile) => {
  let isThrottled = true;
  const { seen, publish, after } = await workers(1, {}, () => {
    if (!isThrottled) return;
    isThrottled = false;
    throw new MqDefer({ delayMs: HOUR, scope });
  });
  await publish('a1');
  await after(0);
  await publish('a2 b1');
  await after(0);
  expect(seen).toEqual(meanwhile);
  await after(HOUR);
  expect(seen.filter((payload) => payload[0] === 'a')).toEqual(['a1', 'a1', 'a2']);
});

test('keeps apart the starts of messages that came together', () => {
  jest.useFakeTimers();
  onCleanup(() => void jest.useRealTimers());
  const [pace, startsMs, beganMs] = [
    new StartPace({ max: 10, perMs: 1000 }),
    [] as number[],
    performance.now(),
  ];
  const start = () => {
    while (startsMs.length < 4 && pace.admits(start))
      pace.started(startsMs.push(performance.now() - beganMs));
  };
  start();
  jest.advanceTimersByTime(1000);
  jest.useRealTimers();
  expect(startsMs).toEqual([0, 100, 300, 600]);
});

test('lets no window hold a start too many while it catches up', () => {
  jest.useFakeTimers();
  onCleanup(() => void jest.useRealTimers());
  const pace = new StartPace({ max: 2, perMs: 200 });
  const admitted = [0, 115, 85, 100, 15].map((waitMs) => {
    jest.advanceTimersByTime(waitMs);
    const isAdmitted = pace.admits(() => undefined);
    if (isAdmitted) pace.started(1);
    return isAdmitted;
  });
  jest.useRealTimers();
  expect(admitted).toEqual([true, true, true, false, true]);
});

test('keeps apart the starts of each key, and lets other keys pass', () => {
  jest.useFakeTimers();
  onCleanup(() => void jest.useRealTimers());
  const [starts, beganMs] = [[] as string[], performance.now()];
  const scheduler = { schedule: (start: () => void) => process.nextTick(start) };
  const work = new WorkQueue({ concurrency: 9 } as never, scheduler as never, ({ deliveries }) =>
    starts.push(`${deliveries[0]!.headers.name as string} ${performance.now() - beganMs}`),
  );
  work.keyPace = new KeyPace({ max: 5, perMs: 1000 });
  for (const name of ['a1', 'a2', 'a3', 'b1', 'b2'])
    work.add({} as never, { headers: { name, 'x-fair-key': name[0] } } as never);
  jest.advanceTimersByTime(1000);
  jest.useRealTimers();
  expect(starts).toEqual(['a1 0', 'b1 0', 'a2 180', 'b2 180', 'a3 360']);
});

describe('refuses by name', () => {
  test.each<[object, string]>([
    [{ rate: { max: 0 } }, 'rate.max must be a whole number'],
    [{ rate: 5 }, 'rate must be an object'],
    [{ perKey: {} }, 'perKey must be an object with rate, maxActive or both'],
    [{ perKey: { rate: { max: 1, perMs: -1 } } }, 'perKey.rate.perMs must be'],
    [{ maxActive: 1, ack: 'none' }, "ack: 'none' allows no maxActive"],
  ])('%j', async (options, reason) => {
    const { url } = await testBroker();
    expect(
      (await failureOf(startApp({ url }, { controllers: [consumerOf('q', options)] }))).message,
    ).toContain(reason);
  });

  test.each([
    [{}, 'NestMQ'],
    [{ 'nestmq.extensions': true }, 'a later NestMQ'],
  ])('what a broker with the capabilities %j lacks', async (capabilities, needed) => {
    const { url } = await relayTo((await testBroker()).url, { capabilities });
    const { app } = await createApp(
      { url },
      { controllers: [consumerOf('q', { perKey: { maxActive: 1 } })] },
    );
    expect((await failureOf(app.listen())).message).toContain(`perKey needs ${needed}`);
    const deferring = consumerOf('other', {}, () =>
      Promise.reject(new MqDefer({ delayMs: HOUR, scope: 'queue' })),
    );
    const { mq, logs } = await startApp({ url }, { controllers: [deferring] });
    expect((await failureOf(mq.publish('other', 1, { fairKey: 1 }))).message).toContain(
      `fairKey needs ${needed}`,
    );
    await mq.publish('other', 1);
    await until(() => logs.some((line) => line.includes(`MqDefer's scope needs ${needed}`)));
  });
});
