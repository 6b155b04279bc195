import type { Clock, Timer } from './clock.js';

// Like the clock's own timers, none of these keeps a process alive.

type Timers = Pick<Clock, 'setTimer'>;

export function pause(clock: Timers, durationMs: number): Promise<void> {
  return new Promise((resume) => clock.setTimer(durationMs, resume));
}

/** Like `pause`, but ends early when the signal is aborted. */
export function pauseUntilAborted(clock: Timers, durationMs: number, signal: AbortSignal): Promise<void> {
  return new Promise((resume) => {
    if (signal.aborted) return resume();
    const end = (): void => {
      timer.cancel();
      signal.removeEventListener('abort', end);
      resume();
    };
    const timer = clock.setTimer(durationMs, end);
    signal.addEventListener('abort', end);
  });
}

/** Resolves with the result of `work`, or with `undefined` once `limitMs` has passed. */
export function atMost<Result>(
  clock: Timers,
  limitMs: number,
  work: Promise<Result>,
): Promise<Result | undefined> {
  let timer: Timer | undefined;
  const limit = new Promise<undefined>(
    (resume) => (timer = clock.setTimer(limitMs, () => resume(undefined))),
  );
  return Promise.race([work, limit]).finally(() => timer?.cancel());
}

/** Calls `callback` after each interval, until the timer is cancelled. Missed intervals are not made up for. */
export function repeat(clock: Timers, intervalMs: number, callback: () => void): Timer {
  const tick = (): void => {
    // The next timer is set first, so that the callback can cancel it.
    timer = clock.setTimer(intervalMs, tick);
    callback();
  };
  let timer = clock.setTimer(intervalMs, tick);
  return { cancel: () => timer.cancel() };
}

/** Runs `task` as a deferred call. Those keep their order, and are spread over turns when they are many or slow. */
export function later<Result>(clock: Clock, task: () => Result): Promise<Result> {
  return new Promise((resolve, reject) => {
    clock.defer(() => {
      try {
        resolve(task());
      } catch (error) {
        reject(error);
      }
    });
  });
}
