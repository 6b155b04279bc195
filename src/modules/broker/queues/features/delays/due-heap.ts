/** A min-heap of (due time, id) pairs in one typed array, at 16 bytes a message. Ids may be negative. */
export class DueHeap {
  size = 0;
  private pairs = new Float64Array(32);
  private sweptTo = 0;

  /** The earliest due time, or `Infinity` if the heap is empty. */
  get firstDueAtMs(): number {
    return this.size > 0 ? this.pairs[0]! : Infinity;
  }

  push(dueAtMs: number, id: number): void {
    if (2 * this.size === this.pairs.length) this.resize(2 * this.pairs.length);
    this.set(this.rise(this.size++, dueAtMs, id), dueAtMs, id);
  }

  /** Removes the earliest pair, and returns its id. */
  pop(): number {
    const first = this.pairs[1]!;
    this.removeAt(0);
    return first;
  }

  /** The ids of the `count` earliest pairs that are due by `untilMs`, which stay in the heap. */
  earliest(count: number, untilMs: number): number[] {
    const { pairs } = this;
    const ids: number[] = [];
    // A second heap holds the positions whose parents were taken.
    const frontier = new DueHeap();
    if (this.size > 0) frontier.push(pairs[0]!, 0);
    while (ids.length < count && frontier.firstDueAtMs <= untilMs) {
      const index = frontier.pop();
      ids.push(pairs[2 * index + 1]!);
      for (let child = 2 * index + 1; child <= 2 * index + 2 && child < this.size; child++)
        frontier.push(pairs[2 * child]!, child);
    }
    return ids;
  }

  /** Looks at the next `count` pairs of an endless round. Those whose ids are in `unwanted` leave both. */
  sweep(count: number, unwanted: Set<number>): void {
    for (let left = count; left > 0 && this.size > 0; left--) {
      this.sweptTo = (this.sweptTo > 0 && this.sweptTo <= this.size ? this.sweptTo : this.size) - 1;
      if (unwanted.delete(this.pairs[2 * this.sweptTo + 1]!)) this.removeAt(this.sweptTo);
    }
  }

  /** The last pair fills the gap. */
  private removeAt(gap: number): void {
    const { pairs } = this;
    const dueAtMs = pairs[2 * --this.size]!;
    const id = pairs[2 * this.size + 1]!;
    let index = gap;
    for (let child = 2 * index + 1; child < this.size; child = 2 * index + 1) {
      if (child + 1 < this.size && this.precedes(child + 1, pairs[2 * child]!, pairs[2 * child + 1]!))
        child++;
      if (!this.precedes(child, dueAtMs, id)) break;
      this.move(child, index);
      index = child;
    }
    if (gap < this.size) this.set(this.rise(index, dueAtMs, id), dueAtMs, id);
    if (pairs.length > 32 && 8 * this.size < pairs.length) this.resize(pairs.length / 2);
  }

  /** Moves a gap up to where the pair belongs, and returns that position. */
  private rise(gap: number, dueAtMs: number, id: number): number {
    let index = gap;
    while (index > 0) {
      const parent = (index - 1) >> 1;
      if (this.precedes(parent, dueAtMs, id)) break;
      this.move(parent, index);
      index = parent;
    }
    return index;
  }

  private precedes(index: number, dueAtMs: number, id: number): boolean {
    const other = this.pairs[2 * index]!;
    return other < dueAtMs || (other === dueAtMs && Math.abs(this.pairs[2 * index + 1]!) < Math.abs(id));
  }

  private move(from: number, to: number): void {
    this.set(to, this.pairs[2 * from]!, this.pairs[2 * from + 1]!);
  }

  private set(index: number, dueAtMs: number, id: number): void {
    this.pairs[2 * index] = dueAtMs;
    this.pairs[2 * index + 1] = id;
  }

  private resize(length: number): void {
    const pairs = new Float64Array(length);
    pairs.set(this.pairs.subarray(0, 2 * this.size));
    this.pairs = pairs;
  }
}
