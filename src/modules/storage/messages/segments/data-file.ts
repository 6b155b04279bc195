import { viewOf } from '../../../../codec/copy-bytes.js';
import type { Damage } from '../damage-log.js';
import { FILE_HEADER_BYTES } from '../format/file-header.js';
import { FRAME_HEADER_BYTES, scanFrames } from '../format/frames.js';
import { lowerBound } from '../format/id-ranges.js';
import { idAt, isRecord } from '../format/records.js';
import type { StoreContext } from '../store-context.js';

/**
 * Is called for a record that starts at `at` in `chunk`, and ends at `endOffset` in the file. Returning
 * `false` ends the walk.
 */
export type RecordVisitor = (chunk: Buffer, view: DataView, at: number, endOffset: number) => boolean;

export interface Walk {
  readonly fromOffset?: number;
  readonly chunkBytes?: number;
  readonly visit: RecordVisitor;
  /** Other records may be passed over unchecked. */
  readonly wants?: (id: number) => boolean;
  /** This runs between two reads. Returning `false` ends the walk. */
  readonly proceed?: () => Promise<boolean> | boolean;
}

/** The range of a file's ids, and the mean size of its records. */
interface Contents {
  readonly fromId: number;
  readonly lastId: number;
  readonly recordBytes: number;
}

/** A store keeps the indexes of so many files, so that its memory does not grow with what it holds. */
const MAX_INDEXED_FILES = 256;

/** A segment's file of records, with a sparse index of where they are. */
export class DataFile {
  /** The file is known to be whole up to this size. A write that failed may have left more. */
  size = 0;
  private readonly indexedIds: number[] = [];
  private readonly indexedOffsets: number[] = [];
  private keepsIndex = false;

  constructor(
    private readonly context: StoreContext,
    readonly path: string,
    readonly salt: number,
  ) {}

  noteAppended(ids: Float64Array, offsets: Float64Array): void {
    const spacing = this.context.limits.indexSpacingBytes;
    for (let index = 0; index < ids.length; index = lowerBound(offsets, offsets[index]! + spacing))
      this.note(ids[index]!, offsets[index]!);
  }

  /** Returns the part of the file that holds the record `id`, if there is such a record. */
  locate(id: number): { fromOffset: number; toOffset: number } {
    const index = lowerBound(this.indexedIds, id + 1);
    return {
      fromOffset: this.indexedOffsets[index - 1] ?? FILE_HEADER_BYTES,
      toOffset: this.indexedOffsets[index] ?? this.size,
    };
  }

  /**
   * Searches the file until the index has a record shortly before `id`. That works because a frame is recognised
   * at any offset. It may stop short at very large records, of which a file has few.
   */
  async approach(id: number, { fromId, lastId, recordBytes }: Contents): Promise<void> {
    const { indexSpacingBytes, stepBytes } = this.context.limits;
    if (recordBytes > stepBytes) return;
    const stride = Math.ceil(Math.max(indexSpacingBytes, recordBytes));
    const index = lowerBound(this.indexedIds, id + 1);
    let { fromOffset, toOffset } = this.locate(id);
    let [lowId, highId] = [this.indexedIds[index - 1] ?? fromId, this.indexedIds[index] ?? lastId + 1];
    for (let step = 0; Math.min(toOffset - fromOffset, (id - lowId) * recordBytes) > 2 * stride; step++) {
      // Among records of like sizes, the first guess is right. Halving in between bounds the search among others.
      const share = step % 2 === 0 ? (id - lowId) / (highId - lowId) : 1 / 2;
      const guess =
        fromOffset + Math.floor(Math.max(share * (toOffset - fromOffset) - stride / 2, stride / 2));
      const found = await this.recordNear(guess, 2 * stride);
      if (found) this.note(found.id, found.offset);
      if (found && found.id <= id) [lowId, fromOffset] = [found.id, found.offset];
      else [highId, toOffset] = [found?.id ?? highId, guess];
    }
  }

  /** Messages that are fetched by id lie all over the file, and each would need a search. */
  keepIndex(): void {
    this.keepsIndex = true;
    this.context.indexedFiles.delete(this);
  }

  forgetIndex(): void {
    this.indexedIds.length = this.indexedOffsets.length = 0;
  }

  /** Visits the intact records in order, and returns the damaged parts between them. */
  async walk({ fromOffset = FILE_HEADER_BYTES, chunkBytes, visit, wants, proceed }: Walk): Promise<Damage[]> {
    const { path, salt, size: fileSize } = this;
    const { disk, limits } = this.context;
    const gaps: Damage[] = [];
    let [base, expected, notedAt, wanted, stopped] = [fromOffset, fromOffset, fromOffset, 0, false];
    while (base < fileSize && !stopped) {
      const size = Math.min(
        Math.max(chunkBytes ?? limits.stepBytes, wanted, 2 * FRAME_HEADER_BYTES),
        fileSize - base,
      );
      const chunk = await disk.read(path, base, size);
      const view = viewOf(chunk);
      const visitFrame = (start: number, end: number): boolean => {
        if (!isRecord(view, start, end)) return true;
        const offset = base + start - FRAME_HEADER_BYTES;
        if (offset > expected) gaps.push({ path, offset: expected, size: offset - expected });
        if (offset - notedAt >= limits.indexSpacingBytes) this.note(idAt(view, start), (notedAt = offset));
        expected = base + end;
        return !(stopped = !visit(chunk, view, start, expected));
      };
      // A record that follows damage, or that is due to enter the index, is always checked.
      const isUnwanted = (start: number, end: number): boolean => {
        const offset = base + start - FRAME_HEADER_BYTES;
        const isPlain = offset === expected && offset - notedAt < limits.indexSpacingBytes;
        if (!isPlain || !isRecord(view, start, end) || wants!(idAt(view, start))) return false;
        expected = base + end;
        return true;
      };
      const scan = scanFrames(chunk, { base, fileSize, salt }, visitFrame, wants && isUnwanted);
      // A file that someone has shortened ends in damage.
      base = chunk.length < size ? fileSize : base + scan.consumed;
      wanted = scan.wanted;
      if (!stopped && base < fileSize && proceed) stopped = !(await proceed());
    }
    if (!stopped && expected < fileSize) gaps.push({ path, offset: expected, size: fileSize - expected });
    return gaps;
  }

  /** Finds the first whole record from `base`, which may lie within another. It reads on if `size` is too little. */
  private async recordNear(base: number, size: number): Promise<{ id: number; offset: number } | undefined> {
    const chunk = await this.context.disk.read(this.path, base, Math.min(size, this.size - base));
    const view = viewOf(chunk);
    let found: { id: number; offset: number } | undefined;
    scanFrames(chunk, { base, fileSize: this.size, salt: this.salt }, (start, end) => {
      if (isRecord(view, start, end))
        found = { id: idAt(view, start), offset: base + start - FRAME_HEADER_BYTES };
      return !found;
    });
    const isOver = found || chunk.length < size || size >= this.context.limits.stepBytes;
    return isOver ? found : this.recordNear(base, 4 * size);
  }

  /** Adds a record to the index, unless one close before it is there. Records may come in any order. */
  private note(id: number, offset: number): void {
    const index = lowerBound(this.indexedOffsets, offset + 1);
    if (offset - (this.indexedOffsets[index - 1] ?? 0) < this.context.limits.indexSpacingBytes) return;
    this.indexedIds.splice(index, 0, id);
    this.indexedOffsets.splice(index, 0, offset);
    const { indexedFiles } = this.context;
    if (this.keepsIndex || indexedFiles.add(this).size <= MAX_INDEXED_FILES) return;
    const [oldest] = indexedFiles;
    indexedFiles.delete(oldest!);
    oldest!.forgetIndex();
  }
}
