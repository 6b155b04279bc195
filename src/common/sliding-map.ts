export const NO_ROW = -1;
const MIN_ROWS = 4;
const MAX_IDLE_ROWS = 8192;
/** A row's first cell is its key. The second points to the next row in its bucket, or to the next free row. */
const [KEY, NEXT, FIRST_COLUMN] = [0, 1, 2];
const NO_CELLS = new Float64Array(0);
const NO_BUCKETS = Int32Array.of(NO_ROW);

/**
 * A map for whole-number keys that rise, and mostly leave soon: delivery tags and message ids.
 * A `Map` under such churn keeps replacing its table, and each dead table holds the next, so that the
 * collector carries every message into the old generation. Here the rows stay put and are used again.
 * A row has columns for numbers beside its value, so that a key need not have an object of its own.
 */
export class SlidingMap<Value> {
  size = 0;
  private readonly width: number;
  private buckets: Int32Array = NO_BUCKETS;
  private cells: Float64Array = NO_CELLS;
  private slots: Array<Value | undefined> = [];
  private firstFree = NO_ROW;

  constructor(columnCount: number = 0) {
    this.width = FIRST_COLUMN + columnCount;
  }

  /** The key's row, which stays the same until the key is taken. */
  find(key: number): number {
    const { buckets, cells, width } = this;
    let row = buckets[key & (buckets.length - 1)]!;
    while (row !== NO_ROW && cells[row * width + KEY] !== key) row = cells[row * width + NEXT]! | 0;
    return row;
  }

  get(key: number): Value | undefined {
    const row = this.find(key);
    return row === NO_ROW ? undefined : this.slots[row];
  }

  /** Returns the new row. The key must not be in the map. */
  add(key: number, value: Value): number {
    if (this.firstFree === NO_ROW) this.grow();
    const row = this.firstFree;
    this.firstFree = this.cells[row * this.width + NEXT]! | 0;
    this.cells[row * this.width + KEY] = key;
    this.slots[row] = value;
    this.link(row);
    this.size++;
    return row;
  }

  /** Removes a value, and returns it. */
  take(key: number): Value | undefined {
    const row = this.find(key);
    if (row === NO_ROW) return undefined;
    const value = this.slots[row];
    this.remove(row);
    return value;
  }

  remove(row: number): void {
    const { buckets, cells, width } = this;
    const bucket = this.keyAt(row) & (buckets.length - 1);
    const next = cells[row * width + NEXT]!;
    let earlier = buckets[bucket]!;
    if (earlier === row) buckets[bucket] = next;
    else {
      while (cells[earlier * width + NEXT] !== row) earlier = cells[earlier * width + NEXT]! | 0;
      cells[earlier * width + NEXT] = next;
    }
    this.free(row);
    if (--this.size === 0 && this.slots.length > MAX_IDLE_ROWS) this.clear();
  }

  keyAt(row: number): number {
    return this.cells[row * this.width + KEY]!;
  }

  valueAt(row: number): Value {
    return this.slots[row]!;
  }

  setValue(row: number, value: Value): void {
    this.slots[row] = value;
  }

  cell(row: number, column: number): number {
    return this.cells[row * this.width + FIRST_COLUMN + column]!;
  }

  setCell(row: number, column: number, value: number): void {
    this.cells[row * this.width + FIRST_COLUMN + column] = value;
  }

  /** In no particular order. */
  rows(): number[] {
    const rows: number[] = [];
    this.forEachRow((row) => rows.push(row));
    return rows;
  }

  /** `visit` must not add or remove a key. */
  forEachRow(visit: (row: number) => void): void {
    for (let row = 0, left = this.size; left > 0; row++) {
      if (this.slots[row] === undefined) continue;
      left--;
      visit(row);
    }
  }

  values(): Value[] {
    return this.slots.filter((value) => value !== undefined);
  }

  clear(): void {
    this.size = 0;
    this.buckets = NO_BUCKETS;
    this.cells = NO_CELLS;
    this.slots = [];
    this.firstFree = NO_ROW;
  }

  private link(row: number): void {
    const bucket = this.keyAt(row) & (this.buckets.length - 1);
    this.cells[row * this.width + NEXT] = this.buckets[bucket]!;
    this.buckets[bucket] = row;
  }

  private free(row: number): void {
    this.slots[row] = undefined;
    this.cells[row * this.width + NEXT] = this.firstFree;
    this.firstFree = row;
  }

  private grow(): void {
    const { cells, size } = this;
    const capacity = Math.max(2 * size, MIN_ROWS);
    this.cells = new Float64Array(capacity * this.width);
    this.cells.set(cells);
    this.buckets = new Int32Array(2 * capacity).fill(NO_ROW);
    for (let row = 0; row < size; row++) this.link(row);
    while (this.slots.length < capacity) this.slots.push(undefined);
    for (let row = capacity - 1; row >= size; row--) this.free(row);
  }
}
