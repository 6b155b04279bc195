import { MAX_TIMER_MS } from '../checks.js';

/** A start that is at most this late does not push the later ones back, since timers are never exact. */
const SLACK_MS = 20;

/**
 * Keeps a worker's starts apart. The broker already sends messages at the pace of their rate, but those that
 * came while the event loop was blocked, or the network stood still, are read together.
 */
export class StartPace {
  private nextAtMs = -Infinity;
  private isWaiting = false;

  constructor(private readonly gapMs: number) {}

  /** Says whether a call may start now. If not, `retry` is called when one may. */
  admits(retry: () => void): boolean {
    const waitMs = this.nextAtMs - performance.now();
    if (waitMs <= 0) return true;
    const ring = (): void => {
      this.isWaiting = false;
      retry();
    };
    if (!this.isWaiting) setTimeout(ring, Math.min(Math.ceil(waitMs), MAX_TIMER_MS)).unref();
    this.isWaiting = true;
    return false;
  }

  started(messageCount: number): void {
    const nowMs = performance.now();
    const startedAtMs = nowMs - this.nextAtMs <= SLACK_MS ? this.nextAtMs : nowMs;
    this.nextAtMs = startedAtMs + messageCount * this.gapMs;
  }
}
