import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { DueHeap } from './due-heap.js';

it('a DueHeap gives the earliest first, and of equal times the older id, as it grows and shrinks', () => {
  const step = fc.record({ dueAtMs: fc.nat(20), sign: fc.constantFrom(1, -1), pop: fc.nat(3) });
  const property = fc.property(fc.array(step, { maxLength: 300, size: 'max' }), (steps) => {
    const heap = new DueHeap();
    const model: Array<{ dueAtMs: number; id: number }> = [];
    for (const [index, { dueAtMs, sign, pop }] of steps.entries()) {
      heap.push(dueAtMs, sign * (index + 1));
      model.push({ dueAtMs, id: sign * (index + 1) });
      model.sort((left, right) => left.dueAtMs - right.dueAtMs);
      if (pop === 0) expect(heap.pop()).toBe(model.shift()!.id);
    }
    const unwanted = new Set(model.map(({ id }) => id).filter((id) => id % 3 === 0));
    heap.sweep(5 * model.length, unwanted);
    expect(unwanted.size).toBe(0);
    const rest = model.filter(({ id }) => id % 3 !== 0);
    expect(rest.map(() => ({ dueAtMs: heap.firstDueAtMs, id: heap.pop() }))).toEqual(rest);
    expect(heap.firstDueAtMs).toBe(Infinity);
  });
  fc.assert(property, { seed: 1, numRuns: 50 });
});
