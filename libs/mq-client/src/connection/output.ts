import type { Socket } from 'node:net';

const SLAB_BYTES = 64 * 1024;
/** A burst is sent in parts, so that the broker works on one while the app makes the next. */
const ITEMS_PER_WRITE = 100;

/** Gathers frames for a socket, in order, so that one system call sends many. */
export class Output {
  /** An encoder writes into this, from what `room` returns, and then calls `commit`. */
  bytes: Buffer = Buffer.alloc(0);
  private start = 0;
  private end = 0;
  private items = 0;
  private scheduled = false;

  constructor(private readonly socket: Socket) {}

  room(size: number): number {
    if (this.end + size <= this.bytes.length) return this.end;
    this.flush();
    this.bytes = Buffer.allocUnsafeSlow(Math.max(size, SLAB_BYTES));
    return (this.start = this.end = 0);
  }

  commit(end: number): void {
    this.end = end;
    if (++this.items >= ITEMS_PER_WRITE) return this.flush();
    if (this.scheduled) return;
    this.scheduled = true;
    setImmediate(() => {
      this.scheduled = false;
      this.flush();
    });
  }

  /** `frames` must not change afterwards. */
  write(frames: Buffer): void {
    if (frames.length > SLAB_BYTES / 4) {
      this.flush();
      return this.send(frames);
    }
    const at = this.room(frames.length);
    this.commit(at + frames.copy(this.bytes, at));
  }

  flush(): void {
    if (this.end > this.start) this.send(this.bytes.subarray(this.start, this.end));
    this.start = this.end;
    this.items = 0;
  }

  private send(bytes: Buffer): void {
    if (this.socket.writable) this.socket.write(bytes);
  }
}
