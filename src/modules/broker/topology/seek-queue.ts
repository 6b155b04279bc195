import type { FieldValue } from '../../../codec/field-table.js';
import { preconditionFailed } from '../broker-error.js';
import { PREVIEW_SEEK, SEEK } from '../queues/features/follow/follow-operations.js';
import { followedStream } from '../queues/features/follow/follow-settings.js';
import type { SeekPreview, SeekResult } from '../queues/features/follow/follow-status.js';
import type { QueueHandle } from '../queues/queue-handle.js';
import { checkStart } from '../queues/stream/stream-start.js';
import { describeResource } from '../quote.js';
import type { Actor } from './actor.js';
import { readQueue } from './queue-operations.js';

/** Moves a consumer group in its stream. `from` is any value that `x-stream-offset` may have. */
export async function seekQueue(
  actor: Actor,
  name: string,
  from: FieldValue | undefined,
): Promise<SeekResult> {
  return readGroup(actor, name).call(SEEK, { from: checkStart(from) });
}

export async function previewSeek(actor: Actor, name: string, from: FieldValue): Promise<SeekPreview> {
  return readGroup(actor, name).call(PREVIEW_SEEK, { from: checkStart(from) });
}

function readGroup(actor: Actor, name: string): QueueHandle {
  const { definition, handle } = readQueue(actor, name);
  const stream = followedStream(definition);
  if (stream === undefined)
    throw preconditionFailed(`${describeResource('queue', name, definition.vhost)} follows no stream`);
  actor.grant.require('read', 'queue', stream);
  return handle;
}
