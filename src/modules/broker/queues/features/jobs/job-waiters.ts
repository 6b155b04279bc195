import type { Clock } from '../../../../../common/clock.js';

/** The callers that wait for the ends of jobs, by the jobs' runs. */
export class JobWaiters {
  private readonly byRun = new Map<number, Set<() => void>>();

  constructor(private readonly clock: Clock) {}

  /** Resolves when the job has ended, the time is up, or the queue has closed. */
  wait(run: number, timeoutMs: number): Promise<void> {
    return new Promise((resolve) => {
      const waiters = this.byRun.get(run) ?? new Set();
      const wake = (): void => {
        timer.cancel();
        waiters.delete(wake);
        if (waiters.size === 0) this.byRun.delete(run);
        resolve();
      };
      const timer = this.clock.setTimer(timeoutMs, wake);
      this.byRun.set(run, waiters.add(wake));
    });
  }

  wake(run: number): void {
    if (this.byRun.size > 0) this.byRun.get(run)?.forEach((wake) => wake());
  }

  close(): void {
    for (const run of this.byRun.keys()) this.wake(run);
  }
}
