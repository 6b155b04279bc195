import type { Clock, Timer } from '../common/clock.js';
import { SystemClock } from '../common/system-clock.js';

interface Pending {
  readonly atMs: number;
  readonly callback: () => void;
  timer: Timer;
}

/** Real time, plus whatever a test has skipped. */
export class MovableClock implements Clock {
  private readonly real = new SystemClock();
  private readonly pending = new Set<Pending>();
  skippedMs = 0;

  wallMs(): number {
    return this.real.wallMs() + this.skippedMs;
  }

  monotonicMs(): number {
    return this.real.monotonicMs() + this.skippedMs;
  }

  setTimer(delayMs: number, callback: () => void): Timer {
    const pending: Pending = {
      atMs: this.monotonicMs() + delayMs,
      callback,
      timer: this.real.setTimer(delayMs, () => this.fire(pending)),
    };
    this.pending.add(pending);
    return { cancel: () => this.forget(pending) };
  }

  defer(callback: () => void): void {
    this.real.defer(callback);
  }

  skip(durationMs: number): void {
    this.skippedMs += durationMs;
    for (const pending of [...this.pending].sort((left, right) => left.atMs - right.atMs)) {
      if (!this.pending.has(pending)) continue;
      const leftMs = pending.atMs - this.monotonicMs();
      pending.timer.cancel();
      if (leftMs <= 0) this.fire(pending);
      else pending.timer = this.real.setTimer(leftMs, () => this.fire(pending));
    }
  }

  private fire(pending: Pending): void {
    this.forget(pending);
    pending.callback();
  }

  private forget(pending: Pending): void {
    pending.timer.cancel();
    this.pending.delete(pending);
  }
}
