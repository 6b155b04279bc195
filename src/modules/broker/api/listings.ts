import { MIB } from '../limits.js';
import { checkField, integer, oneOf } from '../message/field-checks.js';
import {
  LIST_SCHEDULES,
  MAX_LISTED,
  type SchedulePage,
} from '../queues/features/schedules/schedule-operations.js';
import type { QueueHandle } from '../queues/queue-handle.js';
import type { Actor } from '../topology/actor.js';
import { callOperation } from '../topology/call-operation.js';
import type { BrowseOptions, QueuedMessage, ScheduleInfo } from './types.js';
import { toQueuedMessage, toScheduleInfo } from './views.js';

// A queue answers in pages, and a caller in the same process gets them as one list.

export const MAX_BROWSED = 10_000;
export const MAX_BROWSED_BYTES = 256 * MIB;
const STATES = oneOf('ready', 'unsettled', 'delayed', 'retrying');

export async function listMessages(queue: QueueHandle, options: BrowseOptions): Promise<QueuedMessage[]> {
  const { state = 'ready', limit = 100, after = 0, messageId, key } = options;
  checkField(state, STATES, "option 'state'");
  checkField(limit, integer(0, MAX_BROWSED), "option 'limit'");
  checkField(after, integer(0), "option 'after'");
  const found: QueuedMessage[] = [];
  let afterId: number | undefined = after;
  for (let bytes = 0; afterId !== undefined && found.length < limit && bytes < MAX_BROWSED_BYTES;) {
    const page = await queue.browse({ state, afterId, limit: limit - found.length, messageId, key });
    found.push(...page.messages.map(toQueuedMessage));
    for (const { message } of page.messages) bytes += message.size;
    afterId = page.nextAfterId;
  }
  return found;
}

export async function listSchedules(
  actor: Actor,
  queue: string,
  limit: number = Infinity,
): Promise<ScheduleInfo[]> {
  if (limit !== Infinity) checkField(limit, integer(0), "option 'limit'");
  const found: ScheduleInfo[] = [];
  for (let after: number | null = 0; after !== null && found.length < limit;) {
    const request: object = { after, limit: Math.min(limit - found.length, MAX_LISTED) };
    const page: SchedulePage = await callOperation(actor, queue, LIST_SCHEDULES, request);
    found.push(...page.schedules.map(toScheduleInfo));
    after = page.nextAfter;
  }
  return found;
}
