import type { Clock } from '../../../common/clock.js';
import type { ConnectionPool } from './database.js';

/** A reading is off by half of its round trip at most, so one that is this quick is good enough. */
const QUICK_MS = 100;
const MAX_READINGS = 10;

/**
 * Says how far the database's clock is ahead of the wall clock. An answer that was held up would set this node's
 * time back, and its messages would expire early on every other node, so the quickest reading counts.
 */
export async function measureClockOffset(
  pool: Pick<ConnectionPool, 'query'>,
  clock: Pick<Clock, 'wallMs' | 'monotonicMs'>,
): Promise<number> {
  let best = { tripMs: Infinity, offsetMs: 0 };
  for (let count = 0; count < MAX_READINGS && best.tripMs > QUICK_MS; count++) {
    const askedAtMs = clock.monotonicMs();
    const [row] = await pool.query<{ now_ms: number }>(
      'SELECT extract(epoch FROM clock_timestamp())::float8 * 1000 AS now_ms',
    );
    const tripMs = clock.monotonicMs() - askedAtMs;
    if (tripMs < best.tripMs) best = { tripMs, offsetMs: row!.now_ms + tripMs / 2 - clock.wallMs() };
  }
  return Math.round(best.offsetMs);
}
