import { describe, expect, it } from '@jest/globals';
import { Random } from '../../../../../../test/simulation/random.js';
import { LoneQueue, NACK } from '../../../../../../test/support/lone-queue.js';
import { LIST_FAIR_KEYS } from '../../features/limits/limit-operations.js';
import type { Settlement } from '../../queue-handle.js';

const RETRY: Settlement = { outcome: 'requeue', by: 'settle', afterMs: 10 };
const TO_DEAD = { 'x-dead-letter-exchange': '' };

/** A message's name begins with its fair key, or with `_` if it has none. */
function publish(lone: LoneQueue, names: string, options = {}) {
  for (const name of names.split(' '))
    lone.publish(name, { fairKey: name[0] === '_' ? undefined : name[0], ...options });
}

async function drain(lone: LoneQueue) {
  const consumer = await lone.consume(Infinity, { noAck: true });
  await lone.pass(5);
  return consumer.seen.join(' ');
}

describe.each([
  ['in memory', 2 ** 30, 2],
  ['on disk', 1, 2],
  ['transient, and paged out', 1, 1],
])('messages with fair keys that are %s', (_, memoryBytes, deliveryMode) => {
  const queueOf = (args = {}) => new LoneQueue(args, [], memoryBytes);
  const mode = { deliveryMode };

  it('are served in turn, in order within a key, and those without one share a turn', async () => {
    const lone = queueOf();
    publish(lone, '_1 _2 _3 a1 a2 a3 a4 b1 c1 c2', mode);
    expect(await drain(lone)).toBe('_1 a1 b1 c1 _2 a2 c2 _3 a3 a4');
    expect(lone.stored).toEqual([]);
    expect(lone.memory.usedBytes).toBeLessThan(1000);
  });

  it('let a new key wait one round at most', async () => {
    const lone = queueOf();
    for (let count = 0; count < 50; count++) publish(lone, `a${count} b${count} _${count}`, mode);
    const consumer = await lone.consume(1);
    const step = async () => (await lone.pass(), consumer.settle(consumer.seen.at(-1)!));
    for (let count = 0; count < 7; count++) await step();
    await lone.pass();
    const before = consumer.seen.length;
    publish(lone, 'z1', mode);
    for (let count = 0; count < 5; count++) await step();
    expect(consumer.seen.slice(before).indexOf('z1')).toBe(3);
  });

  it('take turns within each priority', async () => {
    const lone = queueOf({ 'x-max-priority': 5 });
    publish(lone, 'a1 a2 b1', mode);
    publish(lone, 'a3 a4 c1 _1', { ...mode, priority: 3 });
    const served = (await drain(lone)).split(' ');
    expect(served.slice(0, 4).toSorted()).toEqual(['_1', 'a3', 'a4', 'c1']);
    expect(served.slice(3)).toEqual(['a4', 'a1', 'b1', 'a2']);
  });

  it('go back to the front of their key when they are requeued', async () => {
    const lone = queueOf();
    publish(lone, 'a1 a2 a3 b1 b2 b3', mode);
    const first = await lone.consume(4);
    await lone.pass();
    lone.queue.unsubscribe(first);
    for (const name of ['b2', 'a2', 'a1']) first.settle(name, NACK);
    await lone.pass();
    expect(await drain(lone)).toBe('a1 b2 a2 b3 a3');
  });

  it('are retried ahead of their own key, and not ahead of others', async () => {
    const lone = queueOf();
    publish(lone, 'a1 a2 _1 _2', mode);
    const first = await lone.consume(4);
    await lone.pass();
    lone.queue.unsubscribe(first);
    publish(lone, 'a3 b1 b2 _3', mode);
    for (const name of ['a1', 'a2', '_1', '_2']) first.settle(name, RETRY);
    await lone.pass(20);
    expect(await drain(lone)).toBe('a1 _1 b1 a2 _2 b2 a3 _3');
  });

  it('wait for their order keys, and count in the backlog meanwhile', async () => {
    const lone = queueOf();
    publish(lone, 'a1 a2 a3', { ...mode, key: 'order' });
    publish(lone, 'a4 b1 b2', mode);
    const consumer = await lone.consume();
    await lone.pass();
    expect(consumer.seen).toEqual(['a1', 'b1', 'b2', 'a4']);
    const { keys } = await lone.queue.call(LIST_FAIR_KEYS, LIST_FAIR_KEYS.request.parse({ limit: 1 }));
    expect(keys).toMatchObject([{ key: 'a', ready: 2, unsettled: 2 }]);
    for (const name of ['a1', 'a2']) await Promise.resolve(consumer.settle(name)).then(() => lone.pass());
    expect(consumer.seen.slice(4)).toEqual(['a2', 'a3']);
  });

  it('expire by age, whoever has the turn', async () => {
    const lone = queueOf({ 'x-message-ttl': 100, ...TO_DEAD });
    publish(lone, 'a1 b1 a2', mode);
    await lone.pass(50);
    publish(lone, 'c1 a3', mode);
    await lone.pass(60);
    expect(lone.deadNames).toEqual(['a1', 'b1', 'a2']);
    expect(await drain(lone)).toBe('a3 c1');
  });

  it('are never delivered once they have expired, though an older one has not', async () => {
    const lone = queueOf(TO_DEAD);
    publish(lone, 'a1 a2', mode);
    publish(lone, 'b1', { ...mode, expiration: '5' });
    await lone.pass(10);
    expect(await drain(lone)).toBe('a1 a2');
    expect(lone.deadNames).toEqual(['b1']);
  });

  it('are dropped by age under a length limit', async () => {
    const lone = queueOf({ 'x-max-length': 3, ...TO_DEAD });
    publish(lone, 'a1 a2 _1 b1 a3 c1 _2', mode);
    await lone.pass(5);
    expect(lone.deadNames).toEqual(['a1', 'a2', '_1', 'b1']);
  });

  it('can be browsed, deleted from the middle, and purged', async () => {
    const lone = queueOf();
    const ready = async () => {
      const page = await lone.clock.run(lone.queue.browse({ state: 'ready', afterId: 0, limit: 100 }));
      return page!.messages.map(({ message }) => message.messageId()).join(' ');
    };
    publish(lone, 'a1 a2 a3 a4 b1 b2 _1', mode);
    for (const messageId of ['a3', 'a2', 'b1'])
      await lone.clock.run(lone.queue.act('delete', { messageId }, 1));
    expect(await ready()).toBe('a1 a4 b2 _1');
    const consumer = await lone.consume(2);
    await lone.pass();
    expect(await lone.clock.run(lone.queue.purge())).toBe(2);
    lone.queue.unsubscribe(consumer);
    for (const name of consumer.seen) consumer.settle(name, NACK);
    await lone.pass();
    expect((await drain(lone)).split(' ').toSorted()).toEqual(consumer.seen.toSorted());
    lone.queue.close();
    expect(lone.memory.usedBytes).toBe(0);
  });
});

it('gives the two priorities of a quorum queue their shares', async () => {
  const lone = new LoneQueue({ 'x-queue-type': 'quorum' });
  publish(lone, 'a1 a2 b1');
  publish(lone, 'c1 c2 c3 d1', { priority: 9 });
  expect(await drain(lone)).toBe('c1 d1 a1 c2 c3 b1 a2');
});

it('refuses one key too many, and says so once', () => {
  const lone = new LoneQueue({}, [], undefined, { maxFairKeys: 2 });
  const warnings: string[] = [];
  lone.warn = (line) => void warnings.push(line);
  const taken = ['a', 'b', 'c', 'd', 'a', undefined].map((fairKey) => lone.publish('m', { fairKey }));
  expect(taken).toEqual([true, true, false, false, true, true]);
  expect(warnings).toEqual([
    expect.stringContaining('refuses messages with a new x-fair-key: it has 2 keys'),
  ]);
});

it('keeps delayed messages waiting while it has no room for their keys, and says so', async () => {
  const lone = new LoneQueue({}, [], undefined, { maxFairKeys: 2 });
  const warnings: string[] = [];
  lone.warn = (line) => void warnings.push(line);
  publish(lone, 'c1 d1', { delayMs: 10 });
  publish(lone, 'a1 b1');
  await lone.pass(5000);
  expect(await lone.queue.status()).toMatchObject({ delayed: 2, overdue: false, fairKeys: { count: 2 } });
  expect(warnings).toEqual([expect.stringContaining('Its delayed messages wait')]);
  const consumer = await lone.consume(Infinity, { noAck: true });
  await lone.pass(2000);
  expect(consumer.seen.join(' ')).toBe('a1 b1 c1 d1');
});

it('passes over a message that is damaged on disk', async () => {
  const lone = new LoneQueue({}, [], 1);
  publish(lone, 'a1 a2 a3 b1');
  lone.damage('a2');
  expect(await drain(lone)).toBe('a1 b1 a3');
  expect(await lone.queue.status()).toMatchObject({ ready: 0, readyBytes: 0, fairKeys: { count: 0 } });
});

it.each([1, 30_000, 300_000])('serves every key once in a round, with %d bytes of memory', async (bytes) => {
  const random = new Random(bytes);
  const lone = new LoneQueue({}, [], bytes);
  const backlogs = new Map<string, string[]>();
  for (let count = 0; count < 250; count++) {
    const fairKey = `k${random.below(1 + random.below(20))}`;
    backlogs.set(fairKey, [...(backlogs.get(fairKey) ?? []), `m${count}`]);
    const size = random.pick([0, 50, 3000]);
    lone.publish(`m${count}`, { fairKey, bytes: size, deliveryMode: 1 + random.below(2) });
  }
  const expected: string[] = [];
  while (expected.length < 250) for (const names of backlogs.values()) expected.push(...names.splice(0, 1));
  expect(await drain(lone)).toBe(expected.join(' '));
});
