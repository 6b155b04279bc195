/** A typed array this small is made within V8's heap, which is far cheaper. */
const FIRST_CAPACITY = 8;

/**
 * A list of numbers that only grows. A long one lies outside V8's heap, where it can use memory that buffers have
 * left free. An array would take new pages from the system each time that it grows.
 */
export class NumberList {
  length = 0;
  private values = new Float64Array(FIRST_CAPACITY);

  /** How many numbers it has memory for. */
  get capacity(): number {
    return this.values.length;
  }

  /** A view of the numbers so far. */
  get all(): Float64Array {
    return this.values.subarray(0, this.length);
  }

  get first(): number | undefined {
    return this.length > 0 ? this.values[0] : undefined;
  }

  get last(): number | undefined {
    return this.length > 0 ? this.values[this.length - 1] : undefined;
  }

  /** `index` must be below `length`. */
  get(index: number): number {
    return this.values[index]!;
  }

  set(index: number, value: number): void {
    this.values[index] = value;
  }

  push(value: number): void {
    if (this.length === this.values.length) {
      const larger = new Float64Array(2 * this.length);
      larger.set(this.values);
      this.values = larger;
    }
    this.values[this.length++] = value;
  }
}

/**
 * Lends lists that live too long for V8's young generation. Their memory is used again, since every few dozen MiB
 * of it that is thrown away forces a full garbage collection.
 */
export class NumberListPool {
  private readonly spare: NumberList[] = [];
  private spareCapacity = 0;

  constructor(
    /** It keeps no list that has room for fewer numbers. */
    private readonly minCapacity: number,
    /** The spare lists together have room for this many numbers at most. */
    private readonly maxSpareCapacity: number,
  ) {}

  take(): NumberList {
    const list = this.spare.pop();
    if (!list) return new NumberList();
    this.spareCapacity -= list.capacity;
    return list;
  }

  /** Neither the lists nor any view of them may be used afterwards. */
  give(...lists: NumberList[]): void {
    for (const list of lists) {
      const { capacity } = list;
      if (capacity < this.minCapacity || this.spareCapacity + capacity > this.maxSpareCapacity) continue;
      list.length = 0;
      this.spare.push(list);
      this.spareCapacity += capacity;
    }
  }
}
