import { copyBytes } from '../../../../codec/copy-bytes.js';
import { Message } from '../../../broker/message/message.js';
import type { StoredMessage } from '../../../broker/ports/message-store.js';
import type { FrameBuffer } from './frames.js';

/**
 * A record's head holds what one queue knows of a message: its id, enqueue time, due time, and the two
 * counts.
 */
export const HEAD_BYTES = 32;
/**
 * A record's content starts with the sizes of the address, the properties and the body. Those three follow.
 */
export const CONTENT_PREFIX_BYTES = 10;

export type Counts = Pick<StoredMessage, 'deliveryCount' | 'failedAttempts'>;

/** A frame has a good checksum, but a payload that this format never writes. */
export class MalformedFrameError extends Error {
  override readonly name = 'MalformedFrameError';
}

/** It reads the fields first, since V8 does not inline a view's method whose arguments come from several shapes. */
export function writeHead(view: DataView, at: number, stored: StoredMessage): void {
  const { id, enqueuedAtMs, dueAtMs } = stored;
  view.setFloat64(at, id, true);
  view.setFloat64(at + 8, enqueuedAtMs, true);
  view.setFloat64(at + 16, dueAtMs, true);
  writeCounts(view, at + 24, stored);
}

export function writeCounts(view: DataView, at: number, { deliveryCount, failedAttempts }: Counts): void {
  view.setUint32(at, deliveryCount, true);
  view.setUint32(at + 4, failedAttempts, true);
}

export function readCounts(view: DataView, at: number): Counts {
  return { deliveryCount: view.getUint32(at, true), failedAttempts: view.getUint32(at + 4, true) };
}

export function idAt(view: DataView, at: number): number {
  return view.getFloat64(at, true);
}

/** Appends a message's content, and returns where that starts. */
export function appendContent(target: FrameBuffer, message: Message): number {
  const { bodyStart, bodySize, bodyChunks } = message;
  const at = target.reserve(CONTENT_PREFIX_BYTES + message.size);
  let offset = writeContentWithoutBody(target, at, message);
  if (!bodyChunks) putRange(target, offset, message, bodyStart, bodyStart + bodySize);
  else for (const chunk of bodyChunks) offset += chunk.copy(target.bytes, offset);
  return at;
}

export function appendContentWithoutBody(target: FrameBuffer, message: Message): void {
  const at = target.reserve(CONTENT_PREFIX_BYTES + message.size - message.bodySize);
  writeContentWithoutBody(target, at, message);
}

/** Returns where the body goes. */
function writeContentWithoutBody(target: FrameBuffer, at: number, message: Message): number {
  const { view } = target;
  const { addressStart, addressEnd, propertiesStart, propertiesEnd } = message;
  view.setUint16(at, addressEnd - addressStart, true);
  view.setUint32(at + 2, propertiesEnd - propertiesStart, true);
  view.setUint32(at + 6, message.bodySize, true);
  const propertiesAt = putRange(target, at + CONTENT_PREFIX_BYTES, message, addressStart, addressEnd);
  return putRange(target, propertiesAt, message, propertiesStart, propertiesEnd);
}

/** Returns the offset after the copy. */
function putRange(target: FrameBuffer, at: number, message: Message, start: number, end: number): number {
  if (!message.view) return copyBytes(message.buffer, start, end, target.bytes, at);
  target.put(at, message.view, start, end - start);
  return at + end - start;
}

export function bodySizeAt(view: DataView, contentAt: number): number {
  return view.getUint32(contentAt + 6, true);
}

export function contentSizeAt(view: DataView, at: number): number {
  return (
    CONTENT_PREFIX_BYTES + view.getUint16(at, true) + view.getUint32(at + 2, true) + bodySizeAt(view, at)
  );
}

/** Says whether a frame of a data file is one whole record. */
export function isRecord(view: DataView, start: number, end: number): boolean {
  const contentAt = start + HEAD_BYTES;
  if (end - contentAt < CONTENT_PREFIX_BYTES || contentSizeAt(view, contentAt) !== end - contentAt)
    return false;
  return Number.isSafeInteger(idAt(view, start));
}

/**
 * Decodes a record without a copy, so the message shares `bytes`. If `counts` are given, they replace those
 * in the head.
 */
export function readRecord(
  bytes: Buffer,
  view: DataView,
  headAt: number,
  contentAt: number,
  counts: Counts | undefined,
): StoredMessage {
  const addressAt = contentAt + CONTENT_PREFIX_BYTES;
  const propertiesAt = addressAt + view.getUint16(contentAt, true);
  const bodyAt = propertiesAt + view.getUint32(contentAt + 2, true);
  return {
    id: idAt(view, headAt),
    message: new Message(
      bytes,
      addressAt,
      propertiesAt,
      propertiesAt,
      bodyAt,
      bodyAt,
      bodySizeAt(view, contentAt),
      undefined,
      view,
    ),
    enqueuedAtMs: view.getFloat64(headAt + 8, true),
    dueAtMs: view.getFloat64(headAt + 16, true),
    deliveryCount: counts?.deliveryCount ?? view.getUint32(headAt + 24, true),
    failedAttempts: counts?.failedAttempts ?? view.getUint32(headAt + 28, true),
  };
}
