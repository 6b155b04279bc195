import { afterEach, expect, jest, test } from '@jest/globals';
import { Slots } from './slots.js';

afterEach(() => void jest.useRealTimers());

test('an aborted call leaves the line at once, and loses its slot after a minute, but only once', async () => {
  jest.useFakeTimers();
  const slots = new Slots(1);
  const started: string[] = [];
  const start = (name: string) => {
    const controller = new AbortController();
    let end!: () => void;
    const ending = new Promise<void>((resolve) => (end = resolve));
    return { controller, end, done: slots.run(controller.signal, () => (started.push(name), ending)) };
  };
  const [hung, impatient, third] = [start('hung'), start('impatient'), start('third'), start('fourth')];
  impatient.controller.abort(new Error('too late'));
  await expect(impatient.done).rejects.toThrow('too late');
  hung.controller.abort();
  await jest.advanceTimersByTimeAsync(59_000);
  expect(started).toEqual(['hung']);
  await jest.advanceTimersByTimeAsync(1_000);
  hung.end();
  await jest.advanceTimersByTimeAsync(1);
  expect(started).toEqual(['hung', 'third']);
  third.end();
  await jest.advanceTimersByTimeAsync(1);
  expect(started).toEqual(['hung', 'third', 'fourth']);
});
