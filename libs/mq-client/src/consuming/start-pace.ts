import Denque from 'denque';
import { MAX_TIMER_MS } from '../checks.js';

/** A start that is at most this late does not push the later ones back, since timers are never exact. */
export const SLACK_MS = 20;
/** Under a higher limit than this, the starts are only kept apart, and not counted as well. */
const MAX_COUNTED = 10_000;

/**
 * Keeps a worker's starts apart. The broker already sends messages at the pace of their rate, but those that
 * came while the event loop was blocked, or the network stood still, are read together.
 */
export class StartPace {
  private nextAtMs = -Infinity;
  private isWaiting = false;
  /** The latest starts. Catching up with the pace must not put one too many into a window. */
  private readonly startsMs = new Denque<number>();

  constructor(private readonly rate: { readonly max: number; readonly perMs: number }) {}

  /** Says whether a call may start now. If not, `retry` is called when one may. */
  admits(retry: () => void): boolean {
    const { rate, startsMs } = this;
    const opensAtMs = startsMs.length < rate.max ? -Infinity : startsMs.peekFront()! + rate.perMs;
    const waitMs = Math.max(this.nextAtMs, opensAtMs) - performance.now();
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
    const { max, perMs } = this.rate;
    const nowMs = performance.now();
    const startedAtMs = nowMs - this.nextAtMs <= SLACK_MS ? this.nextAtMs : nowMs;
    this.nextAtMs = startedAtMs + (messageCount * perMs) / max;
    for (let left = max <= MAX_COUNTED ? messageCount : 0; left > 0; left--)
      if (this.startsMs.push(nowMs) > max) this.startsMs.shift();
  }
}
