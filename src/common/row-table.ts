const CHUNK_SHIFT = 13;
const CHUNK_ROWS = 1 << CHUNK_SHIFT;
/** Only the first chunk starts small, and doubles until it is as large as the others. */
const FIRST_ROWS = 16;
const ROW_MASK = CHUNK_ROWS - 1;

export const NO_ROW = -1;

/**
 * Rows of numbers outside the heap. It grows and shrinks a chunk at a time, so it never copies more than one. A
 * row is `width` doubles, which can also be addressed as twice as many 32-bit integers.
 */
export class RowTable {
  size = 0;
  private readonly doubles: Float64Array[] = [];
  private readonly integers: Int32Array[] = [];

  constructor(
    private readonly width: number,
    /** Hears of each change in the memory that it holds. */
    private readonly charge: (bytes: number) => void,
  ) {}

  /** Adds a row, whose cells hold anything. */
  push(): number {
    const chunk = this.size >> CHUNK_SHIFT;
    const used = (this.size & ROW_MASK) * this.width;
    if (used === (this.doubles[chunk]?.length ?? 0))
      this.allocate(chunk, chunk > 0 ? CHUNK_ROWS : 2 * this.size || FIRST_ROWS);
    return this.size++;
  }

  /** Removes the last row. A spare chunk is kept, so that a size on the edge does not allocate again and again. */
  pop(): void {
    this.size--;
    this.keepChunks(this.size === 0 ? 0 : (this.size >> CHUNK_SHIFT) + 2);
  }

  clear(): void {
    this.size = 0;
    this.keepChunks(0);
  }

  double(row: number, column: number): number {
    return this.doubles[row >> CHUNK_SHIFT]![(row & ROW_MASK) * this.width + column]!;
  }

  setDouble(row: number, column: number, value: number): void {
    this.doubles[row >> CHUNK_SHIFT]![(row & ROW_MASK) * this.width + column] = value;
  }

  integer(row: number, column: number): number {
    return this.integers[row >> CHUNK_SHIFT]![(row & ROW_MASK) * 2 * this.width + column]!;
  }

  setInteger(row: number, column: number, value: number): void {
    this.integers[row >> CHUNK_SHIFT]![(row & ROW_MASK) * 2 * this.width + column] = value;
  }

  private allocate(chunk: number, rows: number): void {
    const [smaller, cells] = [this.doubles[chunk], new Float64Array(rows * this.width)];
    const integers = new Int32Array(cells.buffer);
    // As doubles, some pairs of integers would be no number, and a copy need not keep the bits of those.
    if (smaller) integers.set(this.integers[chunk]!);
    [this.doubles[chunk], this.integers[chunk]] = [cells, integers];
    this.charge(cells.byteLength - (smaller?.byteLength ?? 0));
  }

  private keepChunks(count: number): void {
    while (this.doubles.length > count) {
      this.integers.pop();
      this.charge(-this.doubles.pop()!.byteLength);
    }
  }
}
