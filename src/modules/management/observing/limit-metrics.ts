import pLimit from 'p-limit';
import { textInSlices } from '../../../common/slices.js';
import type { DeclaredQueue } from '../../broker/queues/declared-queue.js';
import { LIST_FAIR_KEYS } from '../../broker/queues/features/limits/limit-operations.js';
import type { QueueStatus } from '../../broker/queues/queue-handle.js';
import { heading, label } from './prometheus-text.js';

/** Every key that is named makes a time series, so only the longest backlogs of the longest queues are. */
const [KEYS_PER_QUEUE, MAX_QUEUES] = [10, 100];
const ASKED_AT_ONCE = 8;

export interface ScrapedQueue {
  readonly queue: DeclaredQueue;
  /** Its labels, in braces. */
  readonly labels: string;
  readonly status: QueueStatus | undefined;
}

/** The figures of limits and fair keys that have a label of their own. Keys come from messages, so `mayRead` guards them. */
export async function* limitMetrics(
  queues: readonly ScrapedQueue[],
  mayRead: (queue: DeclaredQueue) => boolean,
): AsyncGenerator<string> {
  yield heading('queue_held', '1 for the limit that keeps all ready messages from going out.');
  yield* textInSlices(queues, ({ labels, status }) =>
    status?.heldBy ? `nestmq_queue_held${withLabel(labels, 'limit', status.heldBy)} 1\n` : '',
  );
  yield heading(
    'queue_fair_key_messages_ready',
    `The ready messages of the ${KEYS_PER_QUEUE} longest fair keys.`,
  );
  const longest = queues
    .filter(({ queue, status }) => status?.fairKeys?.count && status.ready > 0 && mayRead(queue))
    .sort((left, right) => right.status!.ready - left.status!.ready)
    .slice(0, MAX_QUEUES);
  const inTurn = pLimit(ASKED_AT_ONCE);
  yield* await Promise.all(longest.map((each) => inTurn(backlogsOf, each)));
}

async function backlogsOf({ queue, labels }: ScrapedQueue): Promise<string> {
  // A queue that has gone or moved since its status was read must not fail the scrape.
  const list = await queue.handle
    .call(LIST_FAIR_KEYS, LIST_FAIR_KEYS.request.parse({ limit: KEYS_PER_QUEUE }))
    .catch(() => undefined);
  const lines = list?.keys.map(
    ({ key, ready }) =>
      `nestmq_queue_fair_key_messages_ready${withLabel(labels, 'key', key ?? '')} ${ready}\n`,
  );
  return lines?.join('') ?? '';
}

function withLabel(labels: string, name: string, value: string): string {
  return `${labels.slice(0, -1)},${name}=${label(value)}}`;
}
