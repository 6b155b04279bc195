import { expect, test } from '@jest/globals';
import { Random } from '../../../../../../test/simulation/random.js';
import { viewOf } from '../../../../../codec/copy-bytes.js';
import { NO_ROW } from '../../../../../common/row-table.js';
import { DIGEST_WORDS, digestId } from './id-digest.js';
import { JobIndex } from './job-index.js';

function digestOf(id: string) {
  const [bytes, digest] = [Buffer.from(id), new Int32Array(DIGEST_WORDS)];
  digestId(viewOf(bytes), 0, bytes.length, digest);
  return digest;
}

test('ids that differ little have different digests', () => {
  const ids = [
    'a',
    'a\0',
    'a\0\0',
    '\0a',
    '\0',
    '\0\0',
    'ab',
    'ba',
    'x'.repeat(254),
    'x'.repeat(255),
    `${'x'.repeat(254)}y`,
  ];
  for (let number = 0; number < 5000; number++) ids.push(`job:${number}`);
  expect(new Set(ids.map((id) => digestOf(id).join())).size).toBe(ids.length);
});

test('tells apart ids that share a word of their digests, and messages whose numbers are 2^32 apart', () => {
  const index = new JobIndex(() => undefined);
  const digests = [Int32Array.of(7, 1, 1), Int32Array.of(7, 1, 2), Int32Array.of(7, 2, 1)];
  const runs = [5, 5 + 2 ** 32, 5 + 2 ** 40];
  const found = () => [
    digests.map((digest) => index.find(digest)),
    runs.map((run) => index.findByMessage(run)),
  ];
  digests.forEach((digest, row) => index.add(digest, runs[row]!, 'ready', 10, 0));
  expect(found()).toEqual([
    [0, 1, 2],
    [0, 1, 2],
  ]);
  index.remove(0);
  expect(found()).toEqual([
    [NO_ROW, 1, 0],
    [NO_ROW, 1, 0],
  ]);
});

test('agrees with a model while it grows and shrinks, and then holds no memory', () => {
  const random = new Random(1);
  let [heldBytes, lastId] = [0, 0];
  const index = new JobIndex((bytes) => (heldBytes += bytes));
  const model = new Map<string, { run: number; messageId?: number }>();
  const ended = new Set<string>();
  const remove = (id: string) => {
    index.remove(index.find(digestOf(id)));
    model.delete(id);
    ended.delete(id);
  };
  for (let step = 0; step < 12_000; step++) {
    const id = `job ${random.below(1500)}`;
    const [row, known] = [index.find(digestOf(id)), model.get(id)];
    if (row === NO_ROW ? known : index.run(row) !== known?.run) throw new Error(`${id} is found wrongly`);
    if (known?.messageId && index.findByMessage(known.messageId) !== row)
      throw new Error(`${id} has lost its message`);
    const isGrowing = step % 6000 < 3000;
    if (!known) {
      if (!random.chance(isGrowing ? 1 : 0.05)) continue;
      index.add(digestOf(id), ++lastId, 'delayed', 260, 0);
      model.set(id, { run: lastId, messageId: lastId });
    } else if (random.chance(isGrowing ? 0.1 : 0.8)) remove(id);
    else if (random.chance(0.5)) {
      index.change(row, 'retrying', (known.messageId = ++lastId), ++lastId, 30);
      ended.delete(id);
    } else {
      index.change(row, 'completed', step, ++lastId, 300_000);
      known.messageId = undefined;
      ended.delete(id);
      ended.add(id);
    }
    if (step % 1000 === 0) index.checkInvariants();
  }
  expect([index.size, index.count('completed')]).toEqual([model.size, ended.size]);
  for (const id of ended) {
    const row = index.oldestEnded;
    expect([index.run(row), index.startBytes(row), index.stateBytes(row)]).toEqual([
      model.get(id)!.run,
      260,
      300_000,
    ]);
    remove(id);
  }
  for (const id of model.keys()) remove(id);
  expect([index.size, heldBytes]).toEqual([0, 0]);
});
