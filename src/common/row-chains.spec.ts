import { expect, test } from '@jest/globals';
import { Random } from '../../test/simulation/random.js';
import { RowChains } from './row-chains.js';
import { NO_ROW, RowTable } from './row-table.js';

const ROWS = 50_000;

test.each([
  ['follow one another', (row: number) => row],
  ['are scattered', (row: number) => Math.imul(row, 0x9e3779b1)],
  ['are shared by three rows', (row: number) => -Math.floor(row / 3)],
])('finds rows whose hashes %s, with memory for those that are linked', (_, hashOf) => {
  const random = new Random(1);
  const table = new RowTable(1, () => undefined);
  let heldBytes = 0;
  const chains = new RowChains(table, 0, hashOf, (bytes) => (heldBytes += bytes));
  const all = Array.from({ length: ROWS }, () => table.push());
  const isLinked = all.map(() => false);
  const wrongRows = () =>
    all.filter((row) => {
      const found: number[] = [];
      for (let each = chains.first(hashOf(row)); each !== NO_ROW; each = chains.next(each)) found.push(each);
      const isStray = found.length > 20 || found.some((other) => !isLinked[other]);
      return isStray || found.filter((other) => other === row).length !== Number(isLinked[row]);
    });
  const bytesAt = [0.01, 1, 0.1, 0, 1].map((share) => {
    for (const row of all) {
      if (random.chance(share) === isLinked[row]) continue;
      if ((isLinked[row] = !isLinked[row])) chains.link(row);
      else chains.unlink(row);
    }
    expect(wrongRows()).toEqual([]);
    return heldBytes;
  });
  expect(bytesAt[0]).toBeLessThanOrEqual(2048);
  expect(bytesAt[1]).toBeLessThan(3 * ROWS);
  chains.clear();
  expect([heldBytes, chains.first(hashOf(1))]).toEqual([0, NO_ROW]);
});
