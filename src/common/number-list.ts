/** A typed array this small is made within V8's heap, which is far cheaper. */
const FIRST_CAPACITY = 8;

/**
 * Memory for lists that live too long for V8's young generation. It is used again, since every few dozen MiB of it
 * that is thrown away forces a full garbage collection.
 */
export class NumberPool {
  private readonly spare: Float64Array[] = [];
  private spareLength = 0;

  constructor(
    /** A shorter list neither gives memory nor gets any, since it would tie up an array of any size. */
    private readonly minLength: number,
    /** The spare arrays together hold this many numbers at most. */
    private readonly maxSpareLength: number,
  ) {}

  /** Returns an array of at least this length, if it has one at hand. One that is too short is dropped. */
  take(length: number): Float64Array | undefined {
    const values = length < this.minLength ? undefined : this.spare.pop();
    if (!values) return undefined;
    this.spareLength -= values.length;
    return values.length >= length ? values : undefined;
  }

  /** Says whether it has kept the array. */
  give(values: Float64Array): boolean {
    if (values.length < this.minLength || this.spareLength + values.length > this.maxSpareLength)
      return false;
    this.spare.push(values);
    this.spareLength += values.length;
    return true;
  }
}

/**
 * A list of numbers that only grows. A long one lies outside V8's heap, where it can use memory that buffers have
 * left free. An array would take new pages from the system each time that it grows.
 */
export class NumberList {
  length = 0;
  private values: Float64Array = new Float64Array(FIRST_CAPACITY);

  constructor(private readonly pool?: NumberPool) {}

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
      const larger = this.pool?.take(2 * this.length) ?? new Float64Array(2 * this.length);
      larger.set(this.values);
      this.values = larger;
    }
    this.values[this.length++] = value;
  }

  /** Empties it, and gives its memory to its pool. No view of it may be used afterwards. */
  release(): void {
    if (this.pool?.give(this.values)) this.values = new Float64Array(FIRST_CAPACITY);
    this.length = 0;
  }
}
