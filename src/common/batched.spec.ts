import { expect, test } from '@jest/globals';
import { batched } from './batched.js';
import { Deferred } from './deferred.js';

test('shares a run among the calls that came while the last one ran, also after a failure', async () => {
  const [begun, release] = [new Deferred<void>(), new Deferred<void>()];
  const call = batched(async (items: string[]) => {
    begun.resolve();
    await release.promise;
    if (items.includes('bad')) throw new Error('refused');
    return items.join();
  });
  const first = call('bad');
  await begun.promise;
  const later = [call('a'), call('b')];
  release.resolve();
  await expect(first).rejects.toThrow('refused');
  expect(await Promise.all(later)).toEqual(['a,b', 'a,b']);
});

test('gives a run no more than its share', async () => {
  const call = batched(async (items: number[]) => items.join(), 2);
  expect(await Promise.all([1, 2, 3, 4, 5].map(call))).toEqual(['1,2', '1,2', '3,4', '3,4', '5']);
});
