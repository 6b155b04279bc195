import { expect, test } from '@jest/globals';
import { Random } from '../../test/simulation/random.js';
import { RowFinder } from './row-finder.js';
import { NO_ROW } from './row-table.js';

const ROWS = 60_000;

function rowsOf(finder: RowFinder, key: number) {
  const rows: number[] = [];
  for (let row = finder.first(key); row !== NO_ROW; row = finder.next()) rows.push(row);
  return rows;
}

test.each([
  ['follow one another', (row: number) => row],
  ['have a stride', (row: number) => row << 14],
  ['are shared by three rows', (row: number) => -Math.floor(row / 3)],
])('finds rows whose keys %s, while it splits and shrinks', (_, keyOf) => {
  const random = new Random(1);
  let heldBytes = 0;
  const finder = new RowFinder((bytes) => (heldBytes += bytes));
  const all = Array.from({ length: ROWS }, (_value, row) => row);
  const isAdded = all.map(() => false);
  const wrongRows = () =>
    all.filter((row) => {
      const found = rowsOf(finder, keyOf(row));
      const isStray = found.some((other) => !isAdded[other] || keyOf(other) !== keyOf(row));
      return isStray || found.filter((other) => other === row).length !== Number(isAdded[row]);
    });
  const bytesAt = [1, 0.5, 0.02, 1].map((share) => {
    for (const row of all) {
      if (random.chance(share) === isAdded[row]) continue;
      if ((isAdded[row] = !isAdded[row])) finder.add(keyOf(row), row);
      else finder.remove(keyOf(row), row);
    }
    expect(wrongRows()).toEqual([]);
    return heldBytes;
  });
  expect(bytesAt[0]).toBeLessThan(22 * ROWS);
  expect(bytesAt[2]).toBeLessThanOrEqual(bytesAt[0]! / 8);
  finder.clear();
  expect([heldBytes, finder.first(keyOf(1))]).toEqual([0, NO_ROW]);
});
