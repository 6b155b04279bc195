/** A view and a call cost as much as a loop over this many bytes. */
const LOOP_LIMIT_BYTES = 32;

export function viewOf(bytes: Buffer): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** The same memory as an array. Asking a `Buffer` for its memory costs more than asking a `DataView`. */
export function rangeOf(view: DataView, start: number, size: number): Uint8Array {
  return new Uint8Array(view.buffer, view.byteOffset + start, size);
}

/**
 * Copies `source[start, end)` to `target` at `offset`, and returns the offset after it.
 * `Buffer.copy` allocates a view for every call, which costs more than a short loop.
 * `sourceView` must be `viewOf(source)`, and makes a longer copy cheaper.
 */
export function copyBytes(
  source: Buffer,
  start: number,
  end: number,
  target: Buffer,
  offset: number,
  sourceView?: DataView,
): number {
  if (end - start > LOOP_LIMIT_BYTES) {
    const range = sourceView
      ? rangeOf(sourceView, start, end - start)
      : new Uint8Array(source.buffer, source.byteOffset + start, end - start);
    target.set(range, offset);
    return offset + end - start;
  }
  for (let index = start; index < end; index++) target[offset++] = source[index]!;
  return offset;
}
