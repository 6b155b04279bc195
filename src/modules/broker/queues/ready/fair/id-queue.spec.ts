import { expect, it } from '@jest/globals';
import { Random } from '../../../../../../test/simulation/random.js';
import { IdPool, IdQueue } from './id-queue.js';
import { isDurableTag, sizeOfTag, tagOf } from './message-tag.js';

it('gives back the ids and tags of many queues that share a pool, whatever their distances', () => {
  const random = new Random(1);
  const pool = new IdPool(() => undefined);
  const pairs = Array.from({ length: 5 }, () => ({ queue: new IdQueue(pool), model: [] as number[][] }));
  for (let step = 0, id = 0; step < 6000; step++) {
    const { queue, model } = random.pick(pairs);
    if (model.length === 0 || random.chance(step % 2000 < 1000 ? 0.7 : 0.2)) {
      id += 1 + random.below(random.pick([1, 127, 129, 2 ** 21, 2 ** 36]));
      model.push([id, random.below(256)]);
      queue.push(id, model.at(-1)![1]!);
    } else {
      expect([queue.firstId, queue.firstTag]).toEqual(model.shift());
      queue.shift();
    }
    if (step % 50 > 0) continue;
    const seen: number[][] = [];
    expect(queue.every((...item) => seen.push(item) < 40)).toBe(model.length < 40);
    expect(seen).toEqual(model.slice(0, 40));
  }
});

it('takes about four bytes for a message among 100,000 keys, and gives them back', () => {
  let bytes = 0;
  const queue = new IdQueue(new IdPool((change) => (bytes += change)));
  for (let count = 1; count <= 50_000; count++) queue.push(count * 100_000, 1);
  expect(bytes).toBe(256 * 1024);
  while (queue.length > 0) queue.shift();
  expect(bytes).toBe(0);
});

it.each([4, 100, 4096, 4097, 2 ** 24 + 1, 2 ** 30])('tags a size of %d with a close upper bound', (size) => {
  const tag = tagOf(size, true);
  expect([tag < 256, isDurableTag(tag), isDurableTag(tagOf(size, false))]).toEqual([true, true, false]);
  expect(sizeOfTag(tag)).toBeGreaterThanOrEqual(size);
  expect(sizeOfTag(tag)).toBeLessThanOrEqual(size * 1.2);
});
