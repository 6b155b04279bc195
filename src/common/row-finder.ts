import { mixBits } from './mix-bits.js';
import { NO_ROW } from './row-table.js';

/** A slot is two integers: a hash, and its row's number plus one, so that zeros are an empty slot. */
const [HASH, ROW, SLOT] = [0, 1, 2];
const PAGE_SHIFT = 14;
/** A page doubles from the first size to the largest, and is then split. It halves down to the one between. */
const [FIRST_SLOTS, KEPT_SLOTS, MAX_SLOTS] = [16, 1 << 11, 1 << PAGE_SHIFT];
const [MIN_LOAD, MAX_LOAD] = [1 / 8, 3 / 4];

/** Holds the hashes that agree in the `depth` bits above those that choose a slot. */
class Page {
  count = 0;
  readonly cells: Int32Array;
  /** Keeps a position within `cells`. */
  readonly mask: number;

  constructor(
    readonly slots: number,
    public depth: number,
  ) {
    this.cells = new Int32Array(slots * SLOT);
    this.mask = slots * SLOT - 1;
  }

  homeOf(hash: number): number {
    return Math.imul(hash, SLOT) & this.mask;
  }

  add(hash: number, row: number): void {
    const { cells, mask } = this;
    let at = this.homeOf(hash);
    while (cells[at + ROW] !== 0) at = (at + SLOT) & mask;
    cells[at + HASH] = hash;
    cells[at + ROW] = row + 1;
    this.count++;
  }

  /** Later slots move up into the gap, unless that lies before their home, so that no search ends early. */
  remove(hash: number, row: number): void {
    const { cells, mask } = this;
    let gap = this.homeOf(hash);
    while (cells[gap + ROW] !== row + 1) gap = (gap + SLOT) & mask;
    for (let at = (gap + SLOT) & mask; cells[at + ROW] !== 0; at = (at + SLOT) & mask) {
      if (((at - this.homeOf(cells[at + HASH]!)) & mask) < ((at - gap) & mask)) continue;
      cells[gap + HASH] = cells[at + HASH]!;
      cells[gap + ROW] = cells[at + ROW]!;
      gap = at;
    }
    cells[gap + ROW] = 0;
    this.count--;
  }
}

/**
 * Finds rows by a 32-bit key, which few of them may share. A search reads one stretch of slots and no other row, so
 * it waits for memory once, however many rows there are. It resizes one small page at a time (extendible hashing),
 * so it never stops to rehash them all. Pages shrink, but are never joined.
 */
export class RowFinder {
  /** A page is listed once for each value of the bits that it does not care about. */
  private pages: Page[] = [];
  private memoryBytes = 0;
  private soughtHash = 0;
  private soughtAt = 0;

  constructor(
    /** Hears of each change in the memory that it holds. */
    private readonly charge: (bytes: number) => void,
  ) {}

  /** Returns one of the rows that have this key. `next` gives the others, until the next change or search. */
  first(key: number): number {
    if (this.pages.length === 0) return NO_ROW;
    this.soughtHash = mixBits(key);
    this.soughtAt = this.pageOf(this.soughtHash).homeOf(this.soughtHash);
    return this.next();
  }

  next(): number {
    const { soughtHash } = this;
    const { cells, mask } = this.pageOf(soughtHash);
    let at = this.soughtAt;
    while (cells[at + ROW] !== 0 && cells[at + HASH] !== soughtHash) at = (at + SLOT) & mask;
    this.soughtAt = (at + SLOT) & mask;
    return cells[at + ROW] === 0 ? NO_ROW : cells[at + ROW]! - 1;
  }

  add(key: number, row: number): void {
    if (this.pages.length === 0) this.pages.push(this.newPage(FIRST_SLOTS, 0));
    // Keys that follow one another would fill one long stretch.
    const hash = mixBits(key);
    const page = this.pageOf(hash);
    page.add(hash, row);
    if (page.count <= page.slots * MAX_LOAD) return;
    if (page.slots < MAX_SLOTS) this.resize(hash, 2 * page.slots);
    else this.split(hash);
  }

  /** The row must have been added with this key. */
  remove(key: number, row: number): void {
    const hash = mixBits(key);
    const page = this.pageOf(hash);
    page.remove(hash, row);
    if (page.slots > KEPT_SLOTS && page.count < page.slots * MIN_LOAD) this.resize(hash, page.slots / 2);
  }

  clear(): void {
    this.pages = [];
    this.addBytes(-this.memoryBytes);
  }

  private pageOf(hash: number): Page {
    return this.pages[(hash >>> PAGE_SHIFT) & (this.pages.length - 1)]!;
  }

  private resize(hash: number, slots: number): void {
    const { cells, depth } = this.pageOf(hash);
    this.list(hash, this.newPage(slots, depth));
    this.addBytes(-cells.byteLength);
    this.refill(cells);
  }

  /** The page keeps its memory for one half, since all pages fill at about the same time. */
  private split(hash: number): void {
    const page = this.pageOf(hash);
    if (1 << page.depth === this.pages.length) this.pages = this.pages.concat(this.pages);
    splitCells.set(page.cells);
    page.cells.fill(0);
    page.count = 0;
    this.list(hash, this.newPage(MAX_SLOTS, ++page.depth));
    this.refill(splitCells);
  }

  /** Makes it the page of `hash`, and of all hashes that agree with that in the page's bits. */
  private list(hash: number, page: Page): void {
    const step = 1 << page.depth;
    for (let index = (hash >>> PAGE_SHIFT) & (step - 1); index < this.pages.length; index += step)
      this.pages[index] = page;
  }

  private refill(cells: Int32Array): void {
    for (let at = 0; at < cells.length; at += SLOT)
      if (cells[at + ROW] !== 0) this.pageOf(cells[at + HASH]!).add(cells[at + HASH]!, cells[at + ROW]! - 1);
  }

  private newPage(slots: number, depth: number): Page {
    const page = new Page(slots, depth);
    this.addBytes(page.cells.byteLength);
    return page;
  }

  private addBytes(bytes: number): void {
    this.memoryBytes += bytes;
    this.charge(bytes);
  }
}

const splitCells = new Int32Array(MAX_SLOTS * SLOT);
