const BLOCK_BYTES = 32;
/** The last four bytes of a block point to the next one. */
const DATA_BYTES = BLOCK_BYTES - 4;
const NOWHERE = -1;
const MIN_POOL_BYTES = 8 * BLOCK_BYTES;

/** Small blocks of bytes for many `IdQueue`s, outside V8's heap. */
export class IdPool {
  bytes = new Uint8Array(0);
  private links = new Int32Array(0);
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
    return this.links[(block + DATA_BYTES) >>> 2]!;
  }

  link(block: number, next: number): void {
    this.links[(block + DATA_BYTES) >>> 2] = next;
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
    this.links = new Int32Array(bytes.buffer);
  }
}

/**
 * A FIFO of rising ids, each with a tag of one byte. An id is kept as its distance from the one before, in
 * groups of seven bits, so that a message takes two bytes in a run, and four among 100,000 other keys.
 */
export class IdQueue {
  length = 0;
  /** The first item is kept here, and not in the pool. */
  firstId = 0;
  firstTag = 0;
  lastId = 0;
  private readAt = NOWHERE;
  private writeAt = NOWHERE;

  constructor(private readonly pool: IdPool) {}

  /** Says whether `id` lies between the first id and the last. */
  spans(id: number): boolean {
    return this.length > 0 && id >= this.firstId && id <= this.lastId;
  }

  push(id: number, tag: number): void {
    if (this.length++ === 0) {
      this.firstId = id;
      this.firstTag = tag;
    } else {
      let distance = id - this.lastId;
      for (; distance >= 128; distance = Math.floor(distance / 128)) this.write(128 + (distance % 128));
      this.write(distance);
      this.write(tag);
    }
    this.lastId = id;
  }

  shift(): void {
    if (--this.length === 0) return;
    this.decodeNext(true);
    if (this.length > 1) return;
    this.pool.free(this.readAt - (this.readAt % BLOCK_BYTES));
    this.readAt = this.writeAt = NOWHERE;
  }

  /** Visits the items from the first on, for as long as `visit` returns true. Says whether it always did. */
  every(visit: (id: number, tag: number) => boolean): boolean {
    const { firstId, firstTag, readAt } = this;
    let goesOn = true;
    for (let left = this.length; left > 0 && (goesOn = visit(this.firstId, this.firstTag)); left--)
      if (left > 1) this.decodeNext(false);
    this.firstId = firstId;
    this.firstTag = firstTag;
    this.readAt = readAt;
    return goesOn;
  }

  private decodeNext(freesBlocks: boolean): void {
    for (let weight = 1, byte = 128; byte >= 128; weight *= 128) {
      byte = this.read(freesBlocks);
      this.firstId += (byte & 127) * weight;
    }
    this.firstTag = this.read(freesBlocks);
  }

  private read(freesBlocks: boolean): number {
    const { pool } = this;
    if (this.readAt % BLOCK_BYTES === DATA_BYTES) {
      const block = this.readAt - DATA_BYTES;
      this.readAt = pool.after(block);
      if (freesBlocks) pool.free(block);
    }
    return pool.bytes[this.readAt++]!;
  }

  private write(byte: number): void {
    const { pool } = this;
    if (this.writeAt === NOWHERE) this.readAt = this.writeAt = pool.allocate();
    else if (this.writeAt % BLOCK_BYTES === DATA_BYTES) {
      const block = pool.allocate();
      pool.link(this.writeAt - DATA_BYTES, block);
      this.writeAt = block;
    }
    pool.bytes[this.writeAt++] = byte;
  }
}
