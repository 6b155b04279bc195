import { Message } from '../../message/message.js';
import type { StoredMessage } from '../../ports/message-store.js';

/** A place between two messages of a stream, with the totals of all that the stream ever had before it. */
export interface Boundary {
  /** The offset of the message after it. */
  offset: number;
  /** When the message before it was stored. */
  atMs: number;
  bodyBytes: number;
  /** The whole size of the records, which is what `x-max-length-bytes` limits. */
  sizeBytes: number;
}

export const ORIGIN: Readonly<Boundary> = { offset: 0, atMs: 0, bodyBytes: 0, sizeBytes: 0 };
export const BOUNDARY_BODY_BYTES = 16;

/** The ids of a series start at 1, so a boundary has the id of the message after it. */
export function encodeBoundary({ offset, atMs, bodyBytes, sizeBytes }: Boundary): StoredMessage {
  const body = Buffer.allocUnsafe(BOUNDARY_BODY_BYTES);
  body.writeDoubleLE(sizeBytes, body.writeDoubleLE(bodyBytes));
  const message = Message.of({ exchange: '', routingKey: '' }, {}, body);
  return { id: offset + 1, message, enqueuedAtMs: atMs, dueAtMs: 0, deliveryCount: 0, failedAttempts: 0 };
}

export function decodeBoundary({ id, message, enqueuedAtMs }: StoredMessage): Boundary {
  const body = message.body();
  return {
    offset: id - 1,
    atMs: enqueuedAtMs,
    bodyBytes: body.readDoubleLE(0),
    sizeBytes: body.readDoubleLE(8),
  };
}
