const BLOCK_BYTES = 32;
/** The last four bytes of a block point to the next one. */
const DATA_BYTES = BLOCK_BYTES - 4;
const NOWHERE = -1;
const MIN_POOL_BYTES = 8 * BLOCK_BYTES;
/** Where the fields of a queue's first block are, counted in doubles and in words of four bytes. */
const [FIRST_ID, LAST_ID] = [0, 1];
const [LENGTH, FIRST_TAG, READ_AT, WRITE_AT] = [4, 5, 6, 7];

/** Small blocks of bytes for many `IdQueue`s, outside V8's heap. */
export class IdPool {
  bytes = new Uint8Array(0);
  words = new Int32Array(0);
  doubles = new Float64Array(0);
  /** The blocks from here on have never been used. */
  private freshAt = 0;
  private firstFree = NOWHERE;
  private usedCount = 0;

  constructor(private readonly charge: (bytes: number) => void) {}

  allocate(): number {
    this.usedCount++;
    const block = this.firstFree;
    if (block !== NOWHERE) {
      this.firstFree = this.after(block);
      return block;
    }
    if (this.freshAt === this.bytes.length) this.grow();
    return (this.freshAt += BLOCK_BYTES) - BLOCK_BYTES;
  }

  free(block: number): void {
    this.link(block, this.firstFree);
    this.firstFree = block;
    if (--this.usedCount === 0) this.clear();
  }

  after(block: number): number {
    return this.words[(block + DATA_BYTES) >>> 2]!;
  }

  link(block: number, next: number): void {
    this.words[(block + DATA_BYTES) >>> 2] = next;
  }

  /** No queue that has blocks here may be used afterwards. */
  clear(): void {
    this.adopt(new Uint8Array(0));
    this.freshAt = this.usedCount = 0;
    this.firstFree = NOWHERE;
  }

  private grow(): void {
    const larger = new Uint8Array(Math.max(2 * this.bytes.length, MIN_POOL_BYTES));
    larger.set(this.bytes);
    this.adopt(larger);
  }

  private adopt(bytes: Uint8Array<ArrayBuffer>): void {
    this.charge(bytes.length - this.bytes.length);
    this.bytes = bytes;
    this.words = new Int32Array(bytes.buffer);
    this.doubles = new Float64Array(bytes.buffer);
  }
}

/**
 * A FIFO of rising ids, each with a tag of one byte. An id is kept as its distance from the one before, in
 * groups of seven bits, so that a message takes two bytes in a run, and four among 100,000 other keys.
 */
export class IdQueue {
  /** Even its fields are in the pool, since the collector lets the heap grow to twice what lives there. */
  private header = NOWHERE;

  constructor(private readonly pool: IdPool) {}

  get length(): number {
    return this.header === NOWHERE ? 0 : this.word(LENGTH);
  }

  /** This and the next need an item. */
  get firstId(): number {
    return this.id(FIRST_ID);
  }

  get firstTag(): number {
    return this.word(FIRST_TAG);
  }

  /** Says whether `id` lies between the first id and the last. */
  spans(id: number): boolean {
    return this.header !== NOWHERE && id >= this.firstId && id <= this.id(LAST_ID);
  }

  push(id: number, tag: number): void {
    const { length } = this;
    if (length === 0) {
      this.header = this.pool.allocate();
      this.setId(FIRST_ID, id);
      this.setWord(FIRST_TAG, tag);
    } else {
      let at = this.word(WRITE_AT);
      if (length === 1) this.setWord(READ_AT, (at = this.pool.allocate()));
      let distance = id - this.id(LAST_ID);
      for (; distance >= 128; distance = Math.floor(distance / 128))
        at = this.write(at, 128 + (distance % 128));
      this.setWord(WRITE_AT, this.write(this.write(at, distance), tag));
    }
    this.setId(LAST_ID, id);
    this.setWord(LENGTH, length + 1);
  }

  shift(): void {
    const length = this.length - 1;
    if (length === 0) {
      this.pool.free(this.header);
      this.header = NOWHERE;
      return;
    }
    this.setWord(LENGTH, length);
    this.decodeNext(true);
    if (length === 1) this.pool.free(this.word(READ_AT) - (this.word(READ_AT) % BLOCK_BYTES));
  }

  /** Visits the items from the first on, for as long as `visit` returns true. Says whether it always did. */
  every(visit: (id: number, tag: number) => boolean): boolean {
    if (this.header === NOWHERE) return true;
    const { firstId, firstTag } = this;
    const readAt = this.word(READ_AT);
    let goesOn = true;
    for (let left = this.length; left > 0 && (goesOn = visit(this.firstId, this.firstTag)); left--)
      if (left > 1) this.decodeNext(false);
    this.setId(FIRST_ID, firstId);
    this.setWord(FIRST_TAG, firstTag);
    this.setWord(READ_AT, readAt);
    return goesOn;
  }

  private decodeNext(freesBlocks: boolean): void {
    let id = this.firstId;
    for (let weight = 1, byte = 128; byte >= 128; weight *= 128) {
      byte = this.read(freesBlocks);
      id += (byte & 127) * weight;
    }
    this.setId(FIRST_ID, id);
    this.setWord(FIRST_TAG, this.read(freesBlocks));
  }

  private read(freesBlocks: boolean): number {
    const { pool } = this;
    let at = this.word(READ_AT);
    if (at % BLOCK_BYTES === DATA_BYTES) {
      const block = at - DATA_BYTES;
      at = pool.after(block);
      if (freesBlocks) pool.free(block);
    }
    this.setWord(READ_AT, at + 1);
    return pool.bytes[at]!;
  }

  /** Returns where the next byte goes. */
  private write(at: number, byte: number): number {
    const { pool } = this;
    if (at % BLOCK_BYTES === DATA_BYTES) pool.link(at - DATA_BYTES, (at = pool.allocate()));
    pool.bytes[at] = byte;
    return at + 1;
  }

  private id(field: number): number {
    return this.pool.doubles[(this.header >>> 3) + field]!;
  }

  private setId(field: number, id: number): void {
    this.pool.doubles[(this.header >>> 3) + field] = id;
  }

  private word(field: number): number {
    return this.pool.words[(this.header >>> 2) + field]!;
  }

  private setWord(field: number, value: number): void {
    this.pool.words[(this.header >>> 2) + field] = value;
  }
}
