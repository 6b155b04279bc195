import { viewOf } from '../../../../codec/copy-bytes.js';
import type { Damage } from '../damage-log.js';
import { withFile, writeTail } from '../disk/disk.js';
import { FILE_HEADER_BYTES, fileHeader } from '../format/file-header.js';
import { FRAME_HEADER_BYTES, FrameBuffer, scanFrames } from '../format/frames.js';
import { MalformedFrameError } from '../format/records.js';
import { StateChanges } from '../format/state-changes.js';
import type { StoreContext } from '../store-context.js';

/**
 * The file that records a segment's removals, delivery counts and delivery mark. It is made at the first of
 * those.
 */
export class AcksFile {
  size = 0;

  constructor(
    private readonly context: StoreContext,
    readonly path: string,
    private readonly salt: number,
  ) {}

  async read(): Promise<{ changes: StateChanges; gaps: Damage[] }> {
    const { path, salt, size: fileSize } = this;
    const [changes, gaps] = [new StateChanges(), [] as Damage[]];
    if (fileSize === 0) return { changes, gaps };
    const bytes = await this.context.disk.read(path, 0, fileSize);
    const view = viewOf(bytes);
    let expected = FILE_HEADER_BYTES;
    scanFrames(bytes, { base: 0, fileSize, salt }, (start, end) => {
      try {
        changes.readFrame(view, start, end);
      } catch (error) {
        if (error instanceof MalformedFrameError) return true;
        throw error;
      }
      const offset = start - FRAME_HEADER_BYTES;
      if (offset > expected) gaps.push({ path, offset: expected, size: offset - expected });
      expected = end;
      return true;
    });
    if (expected < fileSize) gaps.push({ path, offset: expected, size: fileSize - expected });
    return { changes, gaps };
  }

  async append(changes: StateChanges): Promise<void> {
    const buffer = new FrameBuffer(fileHeader('acks'));
    if (this.size === 0) buffer.size = FILE_HEADER_BYTES;
    buffer.seal(changes.appendTo(buffer), this.size, this.salt);
    await withFile(this.context.disk, this.path, async (file) => {
      await writeTail(file, buffer.bytes.subarray(0, buffer.size), this.size);
      await file.sync();
    });
    this.size += buffer.size;
  }
}
