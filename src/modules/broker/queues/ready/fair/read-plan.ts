import { ENTRY_OVERHEAD_BYTES } from '../../entry.js';
import { PagedEntry } from '../../entry-pager.js';
import type { KeyLine, Turns } from './key-line.js';
import { isDurableTag, sizeOfTag } from './message-tag.js';

/** A message that has to be read. */
export interface Wanted {
  readonly line: KeyLine;
  readonly id: number;
  readonly isDurable: boolean;
  readonly isRetry: boolean;
  /** It is given for a message that came back, whose counts are only here. */
  readonly paged: PagedEntry | undefined;
}

/** Where a message is. One that is `kept` takes none of the room for reading ahead. */
export type Whereabouts = 'gone' | 'kept' | 'ahead' | 'disk';

/** Works out which messages will leave a lane next, as many as `budgetBytes` can hold, and which are on disk. */
export class ReadPlan {
  readonly missing: Wanted[] = [];
  missingBytes = 0;
  /** Those of them that have been read already. */
  readonly aheadIds: number[] = [];
  /** How many messages the plan covers, wherever they are. */
  count = 0;
  private bytes = 0;
  private readonly maxCount: number;

  constructor(
    private readonly budgetBytes: number,
    averageBytes: number,
    private readonly whereIs: (id: number) => Whereabouts,
  ) {
    this.maxCount = Math.ceil(budgetBytes / (averageBytes + ENTRY_OVERHEAD_BYTES));
  }

  private get isFull(): boolean {
    return this.count >= this.maxCount || this.bytes >= this.budgetBytes;
  }

  /**
   * Covers the coming rounds. The lines that sleep will want their share of the room too, so a line gets more
   * than that only by showing that it keeps going.
   */
  addRounds(turns: Turns, lineCount: number): void {
    const [least, most] = [this.maxCount / lineCount, this.maxCount / turns.awakeCount];
    for (const line of turns.lines()) {
      this.add(line, Math.floor(Math.min(Math.max(line.streak, least), most)), Infinity);
      if (this.isFull) return;
    }
  }

  /** Covers the oldest messages, of lines that are given by age. */
  addOldest(lines: Iterable<KeyLine>): void {
    let belowId: number | undefined;
    for (const line of lines) {
      belowId ??= line.id + this.maxCount;
      if (line.id >= belowId || this.isFull) return;
      this.add(line, Infinity, belowId);
    }
  }

  /** The line's first message is always covered. */
  private add(line: KeyLine, depth: number, belowId: number): void {
    const countBefore = this.count;
    let isRetry = true;
    const visit = (id: number, size: number, isDurable: boolean, paged?: PagedEntry): boolean => {
      if (this.count > countBefore && id >= belowId) return false;
      const place = this.whereIs(id);
      if (place === 'gone') return true;
      this.count++;
      if (place !== 'kept') this.bytes += size + ENTRY_OVERHEAD_BYTES;
      if (place === 'ahead') this.aheadIds.push(id);
      else if (place === 'disk') {
        this.missing.push({ line, id, isDurable, isRetry, paged });
        this.missingBytes += size;
      }
      return this.count - countBefore < depth && !this.isFull;
    };
    for (const item of line.returned ?? []) {
      const paged = item instanceof PagedEntry ? item : undefined;
      if (!visit(item.id, paged?.size ?? 0, item.series !== undefined, paged)) return;
    }
    const visitTagged = (id: number, tag: number): boolean => visit(id, sizeOfTag(tag), isDurableTag(tag));
    if (line.retries && !line.retries.every(visitTagged)) return;
    isRetry = false;
    line.fresh.every(visitTagged);
  }
}
