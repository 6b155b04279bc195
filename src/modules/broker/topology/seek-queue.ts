import type { FieldValue } from '../../../codec/field-table.js';
import { preconditionFailed } from '../broker-error.js';
import { checkField } from '../message/field-checks.js';
import { SEEK } from '../queues/features/follow/follow-operations.js';
import { followedStream } from '../queues/features/follow/follow-settings.js';
import type { SeekResult } from '../queues/features/follow/follow-status.js';
import { STREAM_START } from '../queues/stream/stream-start.js';
import { describeResource } from '../quote.js';
import type { Actor } from './actor.js';
import { readQueue } from './queue-operations.js';

/** Moves a consumer group in its stream. `from` is any value that `x-stream-offset` may have. */
export async function seekQueue(
  actor: Actor,
  name: string,
  from: FieldValue | undefined,
): Promise<SeekResult> {
  const { definition, handle } = readQueue(actor, name);
  const stream = followedStream(definition);
  if (stream === undefined)
    throw preconditionFailed(`${describeResource('queue', name, definition.vhost)} follows no stream`);
  actor.grant.require('read', 'queue', stream);
  return handle.call(SEEK, { from: checkField(from ?? null, STREAM_START, "'from'")! });
}
