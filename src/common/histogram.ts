/** Counts values as Prometheus does: each bucket counts those that are no greater than its bound. */
export class Histogram {
  sum = 0;
  private readonly bounds: Float64Array;
  /** A value is counted only under its lowest bound, so adding a small one costs one comparison. */
  private readonly counts: Float64Array;

  constructor(bounds: readonly number[]) {
    this.bounds = Float64Array.of(...bounds, Infinity);
    this.counts = new Float64Array(this.bounds.length);
  }

  get buckets(): ReadonlyArray<{ readonly bound: number; readonly count: number }> {
    let count = 0;
    return Array.from(this.bounds, (bound, index) => ({ bound, count: (count += this.counts[index]!) }));
  }

  get count(): number {
    return this.counts.reduce((all, each) => all + each);
  }

  add(value: number): void {
    let index = 0;
    while (value > this.bounds[index]!) index++;
    this.counts[index]!++;
    this.sum += value;
  }
}
