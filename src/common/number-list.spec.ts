import { expect, test } from '@jest/globals';
import { NumberList, NumberListPool } from './number-list.js';

function listOf(length: number) {
  const list = new NumberList();
  while (list.length < length) list.push(7);
  return list;
}

test('a pool lends a list once, and empty', () => {
  const [pool, used] = [new NumberListPool(16, 64), listOf(20)];
  pool.give(used);
  const [again, other] = [pool.take(), pool.take()];
  expect(again).toBe(used);
  expect(other).not.toBe(used);
  expect([again.first, again.last, [...again.all]]).toEqual([undefined, undefined, []]);
});

test('a pool keeps no small list, and no more than its limit', () => {
  const pool = new NumberListPool(16, 64);
  for (let round = 0; round < 2; round++) {
    pool.give(...[8, 128, 32, 16, 32, 16].map(listOf));
    expect(Array.from({ length: 4 }, () => pool.take().capacity)).toEqual([16, 16, 32, 8]);
  }
});
