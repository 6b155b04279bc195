import { expect, test } from '@jest/globals';
import { NumberList, NumberPool } from './number-list.js';

function listOf(length: number, value: number, pool: NumberPool) {
  const list = new NumberList(pool);
  while (list.length < length) list.push(value);
  return list;
}

test('memory that a list gives back goes to one other, once that is long enough', () => {
  const pool = new NumberPool(32, 1000);
  const first = listOf(100, 1, pool);
  const memory = first.all.buffer;
  first.release();
  const lists = [listOf(16, 2, pool), listOf(17, 3, pool), listOf(17, 4, pool)];
  first.push(5);
  expect(lists.map(({ all }) => all.buffer === memory)).toEqual([false, true, false]);
  expect([...lists, first].map(({ all }) => [all.length, ...new Set(all)])).toEqual([
    [16, 2],
    [17, 3],
    [17, 4],
    [1, 5],
  ]);
});

test('a pool keeps no more than its limit, and lends nothing that is too short', () => {
  const pool = new NumberPool(16, 64);
  for (let round = 0; round < 2; round++) {
    const kept = [8, 128, 32, 16, 32, 16].filter((length) => pool.give(new Float64Array(length)));
    expect(kept).toEqual([32, 16, 16]);
    expect([32, 16, 16, 16].map((length) => pool.take(length)?.length)).toEqual([
      undefined,
      16,
      32,
      undefined,
    ]);
  }
});
