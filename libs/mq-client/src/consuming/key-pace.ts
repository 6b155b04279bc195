import { MAX_TIMER_MS } from '../checks.js';
import type { Delivery } from './delivery.js';
import { SLACK_MS } from './start-pace.js';

/** The broker goes on at the full rate. At just that pace, a key would never catch up, and keep its slots for good. */
const GAP_SHARE = 0.9;
/** The key that started longest ago is forgotten beyond this many. */
const MAX_KEYS = 10_000;

/** As `StartPace`, for each fair key by itself. Other keys pass one that has to wait. */
export class KeyPace {
  private readonly gapMs: number;
  /** When each key may start again. The one that started last is at the end. */
  private readonly nextAtMs = new Map<string, number>();
  private timer: NodeJS.Timeout | undefined;

  constructor({ max, perMs }: { readonly max: number; readonly perMs: number }) {
    this.gapMs = (GAP_SHARE * perMs) / max;
  }

  /** The position of the first delivery that may start now. If there is none, `retry` is called when one may. */
  firstAdmitted(count: number, deliveryAt: (at: number) => Delivery, retry: () => void): number | undefined {
    const nowMs = performance.now();
    let waitMs = MAX_TIMER_MS;
    for (let at = 0; at < count; at++) {
      const atMs = this.nextAtMs.get(keyOf(deliveryAt(at))) ?? nowMs;
      if (atMs <= nowMs) return at;
      waitMs = Math.min(waitMs, atMs - nowMs);
    }
    clearTimeout(this.timer);
    this.timer = setTimeout(retry, Math.ceil(waitMs)).unref();
    return undefined;
  }

  started(delivery: Delivery): void {
    const { nextAtMs } = this;
    const [key, nowMs] = [keyOf(delivery), performance.now()];
    const startedAtMs = Math.max(nextAtMs.get(key) ?? nowMs, nowMs - SLACK_MS);
    nextAtMs.delete(key);
    nextAtMs.set(key, startedAtMs + this.gapMs);
    if (nextAtMs.size > MAX_KEYS) nextAtMs.delete(nextAtMs.keys().next().value!);
  }
}

/** The messages without a key count as one. */
function keyOf({ headers }: Delivery): string {
  return String((headers['x-fair-key'] as string | number | undefined) ?? '');
}
