import { expect, it } from '@jest/globals';
import { Random } from '../../../../../../test/simulation/random.js';
import { LoneQueue, NACK } from '../../../../../../test/support/lone-queue.js';
import type { Settlement } from '../../queue-handle.js';
import type { DeferralScope } from '../deferral.js';
import { DeliveryLog } from './delivery-log.js';
import { LIST_FAIR_KEYS, READ_LIMITS } from './limit-operations.js';

const rate = (limit: number, windowMs = 1000) => ({ limit, windowMs });
const defer = (afterMs: number, scope?: DeferralScope): Settlement => ({
  outcome: 'requeue',
  by: 'settle',
  afterMs,
  deferral: { scope },
});
const heldBy = async ({ queue }: LoneQueue) => (await queue.status()).heldBy;

/** A message's name begins with its fair key, or with `_` if it has none. */
function queueWith(args: object, names: string, limits = {}) {
  const lone = new LoneQueue({ ...args }, [], undefined, limits);
  for (const name of names.split(' ')) lone.publish(name, { fairKey: name[0] === '_' ? undefined : name[0] });
  return lone;
}

it.each([
  [1, false],
  [7, true],
  [64, false],
  [65, false],
  [500, false],
  [500, true],
])('lets no window hold more than %d, and wastes little (paced: %s)', (limit, isPaced) => {
  const random = new Random(limit);
  const log = new DeliveryLog([], 0);
  const times: number[] = [];
  for (let nowMs = 0; nowMs < 20_000;) {
    const atMs = log.opensAtMs(limit, 1000, isPaced);
    // A timer is always a little late.
    if (atMs > nowMs) nowMs = atMs + 3 * random.fraction();
    log.add(nowMs, limit, 1000, 0);
    times.push((nowMs += 0.01) - 0.01);
  }
  expect(Math.min(...times.slice(limit).map((atMs, at) => atMs - times[at]!))).toBeGreaterThan(999.999);
  expect(times.length).toBeGreaterThan(0.96 * 20 * limit);
  expect(log.runs.length).toBeLessThanOrEqual(2 * 66);
  const inTenth = Math.max(...times.map((atMs, at) => times.findLastIndex((t) => t < atMs + 100) - at + 1));
  expect(inTenth <= limit / 8 + 1).toBe(isPaced || limit === 1);
});

it('counts every consumer, a get and a redelivery against one rate', async () => {
  const lone = queueWith({ 'x-rate-limit': 4 }, '_1 _2 _3 _4 _5 _6 _7');
  expect(await lone.queue.get()).toBeDefined();
  const [one, other] = [await lone.consume(1), await lone.consume(1)];
  one.settle('_2', NACK);
  other.settle('_3');
  expect([one.seen, other.seen, await lone.queue.get()]).toEqual([['_2', '_2'], ['_3'], undefined]);
  expect(await lone.queue.status()).toMatchObject({ heldBy: 'rate-limit', ready: 4, busy: false });
  await lone.pass(999);
  expect(other.seen).toEqual(['_3']);
  await lone.pass(1);
  expect([other.seen, await heldBy(lone)]).toEqual([['_3', '_4'], undefined]);
});

it('holds a message that comes to an empty queue', async () => {
  const lone = new LoneQueue({ 'x-key-rate-limit': 1, 'x-rate-limit': 3 });
  const consumer = await lone.consume();
  for (const name of ['a1', 'a2', 'b1', 'c1', 'd1']) lone.publish(name, { fairKey: name[0] });
  expect(consumer.seen).toEqual(['a1', 'b1', 'c1']);
});

it('applies the limits of arguments, policy and consumers together, each with its own window', async () => {
  const lone = queueWith({ 'x-rate-limit': 3 }, '_1 _2 _3 _4 _5 _6 _7 _8');
  lone.configure({ policy: { 'rate-limit': 5, 'rate-window': 60_000, 'max-active': 50 } });
  const strict = await lone.consume(Infinity, { limits: { rate: rate(2), maxActive: 20 } });
  expect(await lone.queue.call(READ_LIMITS, {})).toEqual({
    rates: [rate(2), rate(5, 60_000)],
    maxActive: 20,
    keyRates: [],
    keyMaxActive: null,
    heldBy: 'rate-limit',
  });
  lone.queue.unsubscribe(strict);
  const plain = await lone.consume();
  expect([strict.seen, plain.seen]).toEqual([['_1', '_2'], ['_3']]);
  await lone.pass(59_000);
  expect(plain.seen).toEqual(['_3', '_4', '_5']);
  lone.configure();
  expect(plain.seen).toHaveLength(6);
});

it('begins no new window for a consumer that comes back', async () => {
  const lone = queueWith({}, '_1 _2 _3');
  const limits = { rate: rate(2) };
  lone.queue.unsubscribe(await lone.consume(Infinity, { limits }));
  expect((await lone.consume(Infinity, { limits })).seen).toEqual([]);
});

it('spreads a rate over its window for a consumer that asks', async () => {
  const lone = queueWith({ 'x-rate-limit': 4 }, '_1 _2 _3 _4 _5 _6');
  const { seen } = await lone.consume(Infinity, { isPaced: true });
  const counts = [seen.length];
  for (const waitMs of [249, 2, 250, 500]) counts.push(await lone.pass(waitMs).then(() => seen.length));
  expect(counts).toEqual([1, 1, 2, 3, 5]);
});

it('gives a consumer no more than it can start, but only while there is a limit', async () => {
  const lone = queueWith({}, '_1 _2 _3 _4 _5');
  lone.configure({ policy: { 'max-active': 3 } });
  const [one, other] = [await lone.consume(9, { concurrency: 2 }), await lone.consume(9, { concurrency: 2 })];
  expect([one.seen, other.seen, await heldBy(lone)]).toEqual([['_1', '_2'], ['_3'], 'max-active']);
  lone.queue.unsubscribe(other);
  lone.configure();
  expect(one.seen).toEqual(['_1', '_2', '_4', '_5']);
});

it('counts what was delivered before a limit came', async () => {
  const lone = queueWith({}, '_1 _2 _3 _4');
  const early = await lone.consume(2);
  lone.queue.unsubscribe(early);
  const { seen } = await lone.consume(9, { limits: { keyMaxActive: 2 } });
  expect(seen).toEqual([]);
  early.settle('_1');
  expect(seen).toEqual(['_3']);
});

it('lets other keys pass one that is at its limit, and says which limit that is', async () => {
  const lone = queueWith({ 'x-key-max-active': 1, 'x-key-rate-limit': 2 }, 'a1 a2 a3 b1 b2 _1 _2');
  const consumer = await lone.consume();
  expect([consumer.seen.toSorted(), await heldBy(lone)]).toEqual([['_1', 'a1', 'b1'], 'key-max-active']);
  for (const name of ['a1', 'a2', '_1']) consumer.settle(name);
  expect(consumer.seen.slice(3)).toEqual(['a2', '_2']);
  expect(await lone.queue.call(LIST_FAIR_KEYS, LIST_FAIR_KEYS.request.parse({ limit: 10 }))).toEqual({
    keys: [
      { key: 'a', ready: 1, unsettled: 0, heldBy: 'key-rate-limit' },
      { key: 'b', ready: 1, unsettled: 1, heldBy: 'key-max-active' },
      { key: null, ready: 0, unsettled: 1, heldBy: null },
    ],
    total: 3,
    matching: 3,
    complete: true,
  });
  await lone.pass(1000);
  expect(consumer.seen.slice(5)).toEqual(['a3']);
});

it('forgets its logs, in memory and in the store, once their windows have passed', async () => {
  const lone = queueWith({ 'x-key-rate-limit': 5, 'x-rate-limit': 9 }, 'a1 a2 b1');
  await lone.consume(Infinity, { noAck: true });
  await lone.pass();
  expect(lone.stored).toHaveLength(3);
  await lone.pass(2000);
  expect([lone.stored, lone.memory.features < 1000]).toEqual([[], true]);
});

it('keeps nothing for the messages that expire while their key waits, and still wakes the key', async () => {
  const lone = queueWith({ 'x-key-rate-limit': 1, 'x-key-rate-window': 60_000, 'x-message-ttl': 5 }, 'a1');
  const { seen } = await lone.consume(Infinity, { noAck: true });
  const memoryAfterExpiry = async () => {
    lone.publish('expires', { fairKey: 'a' });
    await lone.pass(10);
    return lone.memory.features;
  };
  expect(await memoryAfterExpiry()).toBe(await memoryAfterExpiry());
  await lone.pass(59_978);
  lone.publish('a2', { fairKey: 'a' });
  expect(seen).toEqual(['a1']);
  await lone.pass(3);
  expect(seen).toEqual(['a1', 'a2']);
});

it.each(['a1 a2', '_1 _2'])('gives the age of a backlog whose keys are all held (%s)', async (names) => {
  const lone = queueWith({ 'x-key-max-active': 1 }, names);
  await lone.consume();
  await lone.pass(5000);
  expect(await lone.queue.status()).toMatchObject({ heldBy: 'key-max-active', headAgeMs: 5000 });
});

it('makes a key wait when too many are being counted', async () => {
  const lone = new LoneQueue({ 'x-key-rate-limit': 5 }, [], undefined, { maxFairKeys: 2 });
  const { seen } = await lone.consume(Infinity, { noAck: true });
  for (const name of 'abcd') lone.publish(name, { fairKey: name });
  expect(seen).toEqual(['a', 'b', 'c']);
  await lone.pass(2000);
  expect(seen).toEqual(['a', 'b', 'c', 'd']);
});

it('holds the whole queue until the last deferral with that scope is over, and then serves those first', async () => {
  const lone = queueWith({}, '_1 _2 _3');
  const consumer = await lone.consume(2);
  consumer.settle('_1', defer(100, 'queue'));
  consumer.settle('_2', defer(300, 'queue'));
  await lone.pass(299);
  expect([consumer.seen, await heldBy(lone)]).toEqual([['_1', '_2'], 'deferral']);
  await lone.pass(2);
  expect(consumer.seen.slice(2)).toEqual(['_1', '_2']);
  consumer.settle('_1', defer(100));
  expect(consumer.seen.at(-1)).toBe('_3');
});

it('holds one key for a deferral with that scope', async () => {
  const lone = queueWith({}, 'a1 a2 b1');
  const consumer = await lone.consume(1);
  consumer.settle('a1', defer(100, 'key'));
  consumer.settle('b1');
  expect([consumer.seen, await heldBy(lone)]).toEqual([['a1', 'b1'], 'key-deferral']);
  await lone.pass(101);
  consumer.settle('a1');
  expect(consumer.seen).toEqual(['a1', 'b1', 'a1', 'a2']);
});

it.each(['release', 'delete', 'purge'] as const)('ends a hold at a %s of the message', async (action) => {
  const lone = queueWith({}, 'a1');
  const consumer = await lone.consume();
  consumer.settle('a1', defer(1e9, 'key'));
  await lone.clock.run<unknown>(action === 'purge' ? lone.queue.purge() : lone.queue.act(action, {}, 1));
  lone.publish('a2', { fairKey: 'a' });
  expect(consumer.seen.at(-1)).toBe('a2');
});

it('refuses a consumer with yet another set of limits', async () => {
  const lone = new LoneQueue();
  for (let maxActive = 1; maxActive <= 32; maxActive++) await lone.consume(1, { limits: { maxActive } });
  await lone.consume(1, { limits: { maxActive: 7 } });
  await expect(lone.consume(1, { limits: { maxActive: 33 } })).rejects.toThrow('32 different sets of limits');
});
