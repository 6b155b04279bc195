import { MIB } from '../limits.js';

/** V8 starts to collect by itself once buffers have grown by this much. */
export const V8_BUFFER_GROWTH_BYTES = 64 * MIB;
/** Shares of the limit by which the buffers, and the whole process, may grow between two collections. */
const [BUFFER_SHARE, RESIDENT_SHARE] = [1 / 16, 1 / 50];

export interface GarbageGauge {
  read(): { residentBytes: number; bufferBytes: number };
  /** Starts a collection that runs in small steps. */
  startCollection(): void;
}

/**
 * Has garbage collected sooner than V8 would, in a process with a small limit. The allocator keeps the most that
 * buffers ever took together, so garbage that waited once would count against the limit for good.
 */
export class GarbageWatch {
  private lowestBufferBytes = Infinity;
  private lowestResidentBytes = Infinity;

  constructor(
    private readonly gauge: GarbageGauge,
    private readonly limitBytes: number,
  ) {}

  get isNeeded(): boolean {
    return BUFFER_SHARE * this.limitBytes < V8_BUFFER_GROWTH_BYTES;
  }

  check(): void {
    const { residentBytes, bufferBytes } = this.gauge.read();
    this.lowestBufferBytes = Math.min(this.lowestBufferBytes, bufferBytes);
    this.lowestResidentBytes = Math.min(this.lowestResidentBytes, residentBytes);
    const hasGrown =
      bufferBytes - this.lowestBufferBytes > BUFFER_SHARE * this.limitBytes ||
      residentBytes - this.lowestResidentBytes > RESIDENT_SHARE * this.limitBytes;
    if (!hasGrown || residentBytes < this.limitBytes / 2) return;
    this.lowestBufferBytes = this.lowestResidentBytes = Infinity;
    this.gauge.startCollection();
  }
}
