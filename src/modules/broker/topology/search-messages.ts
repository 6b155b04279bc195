import { mapInSlices } from '../../../common/slices.js';
import { BrokerError, preconditionFailed } from '../broker-error.js';
import type { DeclaredQueue } from '../queues/declared-queue.js';
import type { BrowsedMessage, MessageSelector, MessageState } from '../queues/queue-handle.js';
import { locate } from '../queues/stream/locate.js';
import type { StreamStart } from '../queues/stream/stream-read.js';
import { describeResource } from '../quote.js';
import type { Actor } from './actor.js';
import { deadLetterQueuesFor } from './dead-letter-queues.js';
import { readQueue } from './queue-operations.js';

export const MAX_SEARCHED_TEXT_CHARS = 8192;

/** `dead` stands for a queue's dead letters, which are ready messages of other queues. */
export type SearchedState = MessageState | 'dead';

/** This is the order in which messages pass through them, so one that moves on is seldom missed. */
const STATES: readonly SearchedState[] = ['delayed', 'retrying', 'ready', 'unsettled', 'dead'];

export interface SearchRequest extends MessageSelector {
  readonly text?: string;
  readonly filter?: string;
  readonly states?: readonly SearchedState[];
  /** In a stream, the messages before this place are left out. */
  readonly from?: StreamStart;
  readonly limit: number;
  /** The `next` of the previous page. */
  readonly cursor?: string;
}

/** The messages of one state in one queue. */
interface Stretch {
  readonly queue: DeclaredQueue;
  readonly state: SearchedState;
}

export interface Match {
  readonly queue: DeclaredQueue;
  readonly state: MessageState;
  readonly message: BrowsedMessage;
}

export interface SearchPage {
  readonly matches: readonly Match[];
  /** How many messages this page covers, of the `total` that the whole search would now. */
  readonly scanned: number;
  readonly total: number;
  readonly next: string | undefined;
  /** The dead-letter queues that the actor may not read. */
  readonly unsearched: readonly string[];
}

/** Takes one bounded step of a search. The broker keeps nothing between two, so any node can take the next. */
export async function searchMessages(
  actor: Actor,
  name: string,
  request: SearchRequest,
): Promise<SearchPage> {
  const { text, filter, states = STATES, from, limit, cursor, ...selector } = request;
  const { stretches, unsearched } = stretchesOf(actor, name, states);
  const start = from && (await locate(readQueue(actor, name).handle, from));
  const leftOut = start && states.includes('ready') ? start.fromOffset - start.firstOffset : 0;
  const total = (await mapInSlices(stretches, sizeOf)).reduce((sum, size) => sum + size, -leftOut);
  const matches: Match[] = [];
  let [index, afterId] = cursor === undefined ? [0, 0] : placeOf(cursor, stretches);
  let scanned = 0;
  // It goes on to the next stretch only after an empty one, which keeps a step within the limits of one call.
  while (index < stretches.length && scanned === 0) {
    const stretch = stretches[index]!;
    const [{ queue }, state] = [stretch, stateOf(stretch)];
    if (start && stretch.state === 'ready') afterId = Math.max(afterId, start.fromOffset);
    const content = { text: text?.trim(), filter, failedIn: stretch.state === 'dead' ? name : undefined };
    const page = await queue.handle.browse({ ...selector, content, state, afterId, limit });
    if (page.scanned === undefined) {
      const subject = describeResource('queue', queue.name, actor.vhost.name);
      throw new BrokerError('NOT_IMPLEMENTED', `the node of ${subject} cannot search until it is upgraded`);
    }
    matches.push(...page.messages.map((message) => ({ queue, state, message })));
    scanned = page.scanned;
    [index, afterId] = page.nextAfterId === undefined ? [index + 1, 0] : [index, page.nextAfterId];
  }
  const next = stretches[index] && cursorOf(stretches[index]!, afterId);
  return { matches, scanned, total, next, unsearched };
}

function stretchesOf(
  actor: Actor,
  name: string,
  states: readonly SearchedState[],
): { stretches: Stretch[]; unsearched: string[] } {
  const queue = readQueue(actor, name);
  const own = STATES.filter((state) => state !== 'dead' && states.includes(state));
  const stretches: Stretch[] = own.map((state) => ({ queue, state }));
  const unsearched: string[] = [];
  const others = states.includes('dead') ? deadLetterQueuesFor(actor.vhost, queue) : [];
  for (const other of others.filter((each) => each !== name).sort()) {
    try {
      stretches.push({ queue: readQueue(actor, other), state: 'dead' });
    } catch (error) {
      if (!(error instanceof BrokerError)) throw error;
      unsearched.push(other);
    }
  }
  return { stretches, unsearched };
}

const stateOf = ({ state }: Stretch): MessageState => (state === 'dead' ? 'ready' : state);

async function sizeOf(stretch: Stretch): Promise<number> {
  return (await stretch.queue.handle.status())[stateOf(stretch)];
}

const cursorOf = ({ queue, state }: Stretch, afterId: number): string =>
  `${queue.definition.id}.${state}.${afterId}`;

function placeOf(cursor: string, stretches: readonly Stretch[]): [index: number, afterId: number] {
  const afterId = Number(/\.(\d{1,16})$/.exec(cursor)?.[1] ?? 0);
  const index = stretches.findIndex((stretch) => cursorOf(stretch, afterId) === cursor);
  if (index < 0)
    throw preconditionFailed('the cursor is of another search, or its queue is gone; search again');
  return [index, afterId];
}
