export const DEPTHS = ['ready', 'unsettled', 'delayed', 'retrying', 'lag'] as const;
export const TOTALS = ['published', 'delivered', 'acked', 'redelivered', 'deadLettered'] as const;
const FIGURES = [...DEPTHS, ...TOTALS];

export type Reading = Record<(typeof FIGURES)[number], number>;

export const TICK_MS = 5000;
export const TICKS_PER_MINUTE = 12;
export const FINE_TICKS = 5 * TICKS_PER_MINUTE;
const KEPT_TICKS = 62 * TICKS_PER_MINUTE;
const STRIDE = 1 + FIGURES.length;

export function emptyReading(): Reading {
  return {
    ready: 0,
    unsettled: 0,
    delayed: 0,
    retrying: 0,
    lag: 0,
    published: 0,
    delivered: 0,
    acked: 0,
    redelivered: 0,
    deadLettered: 0,
  };
}

export function sumOf(readings: Iterable<Reading>): Reading {
  const sum = emptyReading();
  for (const reading of readings) for (const figure of FIGURES) sum[figure] += reading[figure];
  return sum;
}

/** An hour of readings: each tick of the last five minutes, and then each minute. Only changes take room. */
export class Series {
  /** What came before this tick is unknown: after a restart, it need not have been zero. */
  firstTick = Infinity;
  /** Each row is a tick followed by its figures, in one flat list, since an object for each would take twice the memory. */
  private readonly rows: number[] = [];

  add(tick: number, reading: Reading): void {
    const { rows } = this;
    this.firstTick = Math.min(this.firstTick, tick);
    const last = rows.length - FIGURES.length;
    if (FIGURES.every((figure, index) => reading[figure] === (rows[last + index] ?? 0))) return;
    rows.push(tick, ...FIGURES.map((figure) => reading[figure]));
    this.thin(tick);
  }

  at(tick: number): Reading {
    const { rows } = this;
    const reading = emptyReading();
    let row = rows.length - STRIDE;
    while (row >= 0 && rows[row]! > tick) row -= STRIDE;
    if (row >= 0) FIGURES.forEach((figure, index) => (reading[figure] = rows[row + 1 + index]!));
    return reading;
  }

  /** Drops the rows that no request can reach any more: those that are too old, or too fine for their age. */
  private thin(now: number): void {
    const { rows } = this;
    const minuteOf = (tick: number): number => Math.ceil(tick / TICKS_PER_MINUTE);
    for (let row = 0; rows[row + STRIDE]! < now - FINE_TICKS;) {
      const next = rows[row + STRIDE]!;
      if (next < now - KEPT_TICKS || minuteOf(next) === minuteOf(rows[row]!)) rows.splice(row, STRIDE);
      else row += STRIDE;
    }
  }
}
