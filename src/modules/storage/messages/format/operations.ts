import { viewOf } from '../../../../codec/copy-bytes.js';
import {
  CONTENT_PREFIX_BYTES,
  contentSizeAt,
  type Counts,
  HEAD_BYTES,
  idAt,
  MalformedFrameError,
  readCounts,
} from './records.js';

/** The first byte of each operation in a journal entry. */
export const OP = {
  content: 1,
  append: 2,
  remove: 3,
  update: 4,
  delivered: 5,
  destroy: 6,
  synced: 7,
  previousContent: 8,
} as const;

/**
 * A key is a queue's id and the number of a series. It follows the first byte of every operation but
 * `synced`, `content` and `previousContent`.
 */
export const SERIES_KEY_BYTES = 18;

const ARGUMENT_BYTES: ReadonlyMap<number, number> = new Map([
  [OP.append, HEAD_BYTES],
  [OP.remove, 16],
  [OP.update, 16],
  [OP.delivered, 8],
  [OP.destroy, 0],
]);

export function seriesKey(queueId: string, series: number): DataView {
  const key = Buffer.alloc(SERIES_KEY_BYTES);
  key.write(queueId, 'hex');
  key.writeUInt16LE(series, 16);
  return viewOf(key);
}

interface InSeries {
  readonly queueId: string;
  readonly series: number;
}

export type Operation =
  | { readonly type: 'synced'; readonly throughOffset: number }
  | (InSeries & {
      readonly type: 'append';
      readonly id: number;
      readonly headAt: number;
      readonly contentAt: number;
    })
  | (InSeries & { readonly type: 'remove'; readonly firstId: number; readonly lastId: number })
  | (InSeries & { readonly type: 'update'; readonly id: number; readonly counts: Counts })
  | (InSeries & { readonly type: 'delivered'; readonly id: number })
  | (InSeries & { readonly type: 'destroy' });

/** Reads one entry whole, or throws `MalformedFrameError`. */
export function readOperations(bytes: Buffer, view: DataView, start: number, end: number): Operation[] {
  const operations: Operation[] = [];
  let offset = start;
  let [contentAt, previousContentAt] = [-1, -1];
  const take = (size: number): number => {
    if (offset + size > end) throw new MalformedFrameError('an operation is cut short');
    return (offset += size) - size;
  };
  const idFrom = (at: number): number => {
    if (!Number.isSafeInteger(idAt(view, at))) throw new MalformedFrameError('an id is no integer');
    return idAt(view, at);
  };
  while (offset < end) {
    const code = bytes[take(1)]!;
    if (code === OP.content) {
      previousContentAt = contentAt;
      contentAt = take(CONTENT_PREFIX_BYTES);
      take(contentSizeAt(view, contentAt) - CONTENT_PREFIX_BYTES);
    } else if (code === OP.previousContent) [contentAt, previousContentAt] = [previousContentAt, contentAt];
    else if (code === OP.synced) operations.push({ type: 'synced', throughOffset: idFrom(take(8)) });
    else {
      const size = ARGUMENT_BYTES.get(code);
      if (size === undefined || (code === OP.append && contentAt < 0))
        throw new MalformedFrameError('unknown operation');
      const keyAt = take(SERIES_KEY_BYTES);
      const queueId = bytes.toString('hex', keyAt, keyAt + 16);
      const series = view.getUint16(keyAt + 16, true);
      const at = take(size);
      const id = size > 0 ? idFrom(at) : 0;
      if (code === OP.append) operations.push({ type: 'append', queueId, series, id, headAt: at, contentAt });
      else if (code === OP.remove)
        operations.push({ type: 'remove', queueId, series, firstId: id, lastId: idFrom(at + 8) });
      else if (code === OP.update)
        operations.push({ type: 'update', queueId, series, id, counts: readCounts(view, at + 8) });
      else if (code === OP.delivered) operations.push({ type: 'delivered', queueId, series, id });
      else operations.push({ type: 'destroy', queueId, series });
    }
  }
  return operations;
}
