/** Under a higher limit than this, deliveries that are close in time share a run, so that a log stays small. */
const MAX_RUNS = 64;
/** A paced delivery that is at most this late does not push the later ones back, since timers are never exact. */
const PACE_SLACK_MS = 20;

/** The deliveries of a queue or a key that still count in a window. */
export class DeliveryLog {
  /** The id and the body size of its record in the store, or 0. */
  recordId = 0;
  recordBytes = 0;
  private total = 0;
  private lastRunBeganAtMs = 0;
  /** When the last delivery would have been made, at an exactly even pace. */
  private pacedAtMs: number;
  /** What a test had skipped of the clock when the pace was last kept. */
  private skippedMs: number;

  /** `runs` has two numbers for each run, the oldest first: the time of its last delivery, and how many it has. */
  constructor(
    readonly runs: number[],
    skippedMs: number,
  ) {
    for (let at = 1; at < runs.length; at += 2) this.total += runs[at]!;
    this.pacedAtMs = this.lastAtMs;
    this.skippedMs = skippedMs;
  }

  private get lastAtMs(): number {
    return this.runs.at(-2) ?? -Infinity;
  }

  /** Time that a test has skipped does not count here, since the pace has yet to catch up with it. */
  isOver(nowMs: number, windowMs: number, skippedMs: number): boolean {
    return this.lastAtMs + windowMs + skippedMs - this.skippedMs <= nowMs;
  }

  /** The earliest time at which another delivery leaves every window within the limit. */
  opensAtMs(limit: number, windowMs: number, isPaced: boolean): number {
    const { runs } = this;
    let atMs = -Infinity;
    for (let at = 0, left = this.total; left >= limit; at += 2) {
      atMs = runs[at]! + windowMs;
      left -= runs[at + 1]!;
    }
    return isPaced ? Math.max(atMs, this.pacedAtMs + windowMs / limit) : atMs;
  }

  add(nowMs: number, limit: number, windowMs: number, skippedMs: number): void {
    const { runs } = this;
    let expired = 0;
    for (; expired < runs.length && runs[expired]! + windowMs <= nowMs; expired += 2)
      this.total -= runs[expired + 1]!;
    if (expired > 0) runs.splice(0, expired);
    this.total++;
    if (limit > MAX_RUNS && runs.length > 0 && nowMs - this.lastRunBeganAtMs < windowMs / MAX_RUNS) {
      runs[runs.length - 2] = nowMs;
      runs[runs.length - 1]!++;
    } else runs.push((this.lastRunBeganAtMs = nowMs), 1);
    this.keepPace(nowMs, windowMs / limit, windowMs, skippedMs);
  }

  /** Time that a test has skipped counts as if the deliveries had gone on in it, for one window at most. */
  private keepPace(nowMs: number, gapMs: number, windowMs: number, skippedMs: number): void {
    const dueAtMs = this.pacedAtMs + gapMs;
    const catchesUp = nowMs - dueAtMs <= PACE_SLACK_MS + skippedMs - this.skippedMs;
    this.pacedAtMs = catchesUp ? Math.min(Math.max(dueAtMs, nowMs - windowMs), nowMs) : nowMs;
    if (this.pacedAtMs + gapMs > nowMs) this.skippedMs = skippedMs;
  }
}
