import { NO_ROW, RowTable } from './row-table.js';

/** The rows that a bucket has on average, between which the number of buckets stays. */
const [MIN_LOAD, MAX_LOAD] = [1 / 2, 2];
/** So many buckets stay, or a count that swings with every batch would split and merge them again and again. */
const KEPT_BUCKETS = 2048;

/**
 * Finds some of a table's rows by a hash, and chains them through one of its integer columns. Its buckets follow the
 * number of those rows, so a few are quick to find in a huge table. It splits or merges one bucket at a time (linear
 * hashing), so it never stops to rehash.
 */
export class RowChains {
  private count = 0;
  private bucketCount = 0;
  private mask = 0;
  /** Each of its rows has the first rows of two buckets. */
  private readonly heads: RowTable;

  constructor(
    private readonly table: RowTable,
    private readonly nextColumn: number,
    private readonly hashOf: (row: number) => number,
    /** Hears of each change in the memory that it holds. */
    charge: (bytes: number) => void,
  ) {
    this.heads = new RowTable(1, charge);
  }

  first(hash: number): number {
    return this.count === 0 ? NO_ROW : this.head(this.bucketOf(hash));
  }

  next(row: number): number {
    return this.table.integer(row, this.nextColumn);
  }

  link(row: number): void {
    if (++this.count > this.bucketCount * MAX_LOAD) this.split();
    this.prepend(row);
  }

  unlink(row: number): void {
    const bucket = this.bucketOf(this.hashOf(row));
    let before = NO_ROW;
    for (let each = this.head(bucket); each !== row; each = this.next(each)) before = each;
    if (before === NO_ROW) this.setHead(bucket, this.next(row));
    else this.table.setInteger(before, this.nextColumn, this.next(row));
    this.count--;
    while (this.bucketCount > KEPT_BUCKETS && this.count < this.bucketCount * MIN_LOAD) this.merge();
  }

  clear(): void {
    this.count = 0;
    this.resize(0);
    this.heads.clear();
  }

  private split(): void {
    const bucket = this.bucketCount;
    if (bucket % 2 === 0) this.heads.push();
    this.setHead(bucket, NO_ROW);
    this.resize(bucket + 1);
    this.spread(bucket & (this.mask >> 1));
  }

  private merge(): void {
    const bucket = this.bucketCount - 1;
    this.resize(bucket);
    this.spread(bucket);
    if (bucket % 2 === 0) this.heads.pop();
  }

  private resize(bucketCount: number): void {
    this.bucketCount = bucketCount;
    this.mask = bucketCount <= 1 ? 0 : -1 >>> Math.clz32(bucketCount - 1);
  }

  /** Puts the rows of one bucket where they now belong. */
  private spread(bucket: number): void {
    let row = this.head(bucket);
    this.setHead(bucket, NO_ROW);
    while (row !== NO_ROW) {
      const next = this.next(row);
      this.prepend(row);
      row = next;
    }
  }

  private prepend(row: number): void {
    const bucket = this.bucketOf(this.hashOf(row));
    this.table.setInteger(row, this.nextColumn, this.head(bucket));
    this.setHead(bucket, row);
  }

  private bucketOf(hash: number): number {
    const bucket = hash & this.mask;
    return bucket < this.bucketCount ? bucket : bucket & (this.mask >> 1);
  }

  private head(bucket: number): number {
    return this.heads.integer(bucket >> 1, bucket & 1);
  }

  private setHead(bucket: number, row: number): void {
    this.heads.setInteger(bucket >> 1, bucket & 1, row);
  }
}
