import { forEachInSlices, mapInSlices } from '../../../../common/slices.js';
import type { DeclaredQueue } from '../../../broker/queues/declared-queue.js';
import type { QueueStatus } from '../../../broker/queues/queue-handle.js';
import type { Connection } from '../../../broker/sessions/connection.js';
import type { Session } from '../../../broker/sessions/session.js';
import { channelName } from '../../views/clients.js';
import { label, queueLabels } from '../prometheus-text.js';
import { queueTypeLabel } from './activity-metrics.js';
import { eachOf, type Family, figure, type Labelled, sumsOf } from './families.js';

/** The queues that this node owns and that answer, and its clients' connections. */
export interface NodeObjects {
  readonly queues: ReadonlyArray<{ readonly queue: DeclaredQueue; readonly status: QueueStatus }>;
  readonly connections: readonly Connection[];
}

const QUEUE_DEPTHS: ReadonlyArray<Family<QueueStatus>> = [
  ['queue_messages', 'Messages that are ready or unacked.', ({ ready, unsettled }) => ready + unsettled],
  ['queue_messages_ready', 'Messages that wait for a consumer.', ({ ready }) => ready],
  ['queue_messages_unacked', 'Messages that consumers hold.', ({ unsettled }) => unsettled],
];
const QUEUE_CONSUMERS: Family<QueueStatus> = [
  'queue_consumers',
  "A queue's consumers.",
  ({ consumers }) => consumers,
];
const QUEUE_BYTES: Family<QueueStatus> = [
  'queue_messages_ready_bytes',
  'The size of the ready messages.',
  ({ readyBytes }) => readyBytes,
];
const OF_QUEUES = [...QUEUE_DEPTHS, QUEUE_CONSUMERS, QUEUE_BYTES];

const OF_CHANNELS: ReadonlyArray<Family<Session>> = [
  ['channel_consumers', "A channel's consumers.", ({ consumers }) => consumers.size],
  ['channel_messages_unacked', 'Deliveries that wait for an ack.', ({ deliveries }) => deliveries.count],
  [
    'channel_messages_unconfirmed',
    'Publishes that wait for their confirm.',
    ({ peer }) => peer.describe?.().unconfirmed ?? 0,
  ],
  [
    'consumer_prefetch',
    "The prefetch of a channel's new consumers.",
    ({ peer }) => peer.describe?.().prefetch ?? 0,
  ],
];

/** The groups of metrics that `/metrics/detailed` takes as a `family`, under RabbitMQ's names. */
export const DETAILED: ReadonlyMap<string, Selection> = new Map<string, Selection>([
  ['queue_coarse_metrics', { queues: QUEUE_DEPTHS }],
  ['queue_consumer_count', { queues: [QUEUE_CONSUMERS] }],
  ['queue_metrics', { queues: [QUEUE_CONSUMERS, QUEUE_BYTES] }],
  ['channel_metrics', { channels: OF_CHANNELS }],
]);

export interface Selection {
  readonly queues?: ReadonlyArray<Family<QueueStatus>>;
  readonly channels?: ReadonlyArray<Family<Session>>;
}

export async function* summedObjects({ queues, connections }: NodeObjects): AsyncGenerator<string> {
  yield sumsOf(
    OF_QUEUES,
    queues.map(({ status }) => status),
  );
  const sums = OF_CHANNELS.map(() => 0);
  await forEachInSlices(sessionsOf(connections), (session) =>
    OF_CHANNELS.forEach(([, , value], index) => (sums[index]! += value(session))),
  );
  yield OF_CHANNELS.map(([name, help], index) => figure(name, help, sums[index]!)).join('');
}

export async function* eachObject(
  { queues, connections }: NodeObjects,
  selection: Selection = { queues: OF_QUEUES, channels: OF_CHANNELS },
  prefix?: string,
): AsyncGenerator<string> {
  if (selection.queues?.length) {
    const statuses = await mapInSlices(queues, ({ queue, status }): Labelled<QueueStatus> => [
      `{${queueLabels(queue)}}`,
      status,
    ]);
    yield* eachOf(selection.queues, statuses, prefix);
    const facts = await mapInSlices(queues, ({ queue }): Labelled<null> => [
      `{${queueLabels(queue)},${queueTypeLabel(queue.settings.type.name)},membership="leader"}`,
      null,
    ]);
    yield* eachOf([['queue_info', "Always 1. Its labels give a queue's type.", () => 1]], facts, prefix);
  }
  if (selection.channels?.length) {
    const sessions = await mapInSlices(sessionsOf(connections), (session): Labelled<Session> => [
      `{channel=${label(channelName(session))}}`,
      session,
    ]);
    yield* eachOf(selection.channels, sessions, prefix);
  }
}

/** Each connection's sessions are copied, so that a channel which closes and opens again comes only once. */
function* sessionsOf(connections: readonly Connection[]): Generator<Session> {
  for (const { sessions } of connections) yield* Array.from(sessions);
}
