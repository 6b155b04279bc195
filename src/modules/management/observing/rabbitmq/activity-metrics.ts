import type { Activity, DeliveryCounts, ProtocolActivity } from '../../../broker/activity.js';
import { QUEUE_TYPES } from '../../../broker/queues/types/queue-types.js';
import { describe, histogramLines } from '../prometheus-text.js';
import { eachOf, type Family, type Labelled, sumsOf } from './families.js';

/** A figure's name among RabbitMQ's global counters, and the older one that it also has, if any. */
type Names<Subject> = readonly [
  global: string,
  older: string | undefined,
  help: string,
  value: Family<Subject>[2],
];

const BY_PROTOCOL: ReadonlyArray<Names<ProtocolActivity>> = [
  [
    'messages_received_total',
    'channel_messages_published_total',
    'Messages that clients published.',
    ({ received }) => received.count,
  ],
  [
    'messages_received_confirm_total',
    undefined,
    'Publishes that asked for a confirm.',
    ({ confirmsAsked }) => confirmsAsked,
  ],
  [
    'messages_confirmed_total',
    'channel_messages_confirmed_total',
    'Publishes that were confirmed.',
    ({ confirmed }) => confirmed,
  ],
  [
    'messages_routed_total',
    'queue_messages_published_total',
    'Publishes, once for each queue that they reached.',
    ({ routed }) => routed,
  ],
  [
    'messages_unroutable_dropped_total',
    'channel_messages_unroutable_dropped_total',
    'Publishes that reached no queue, and were dropped.',
    ({ dropped }) => dropped,
  ],
  [
    'messages_unroutable_returned_total',
    'channel_messages_unroutable_returned_total',
    'Publishes that reached no queue, and were returned.',
    ({ returned }) => returned,
  ],
  ['publishers', undefined, 'Open channels that have published.', ({ publishers }) => publishers],
  ['consumers', 'consumers', "The consumers of this node's clients.", ({ consumers }) => consumers],
];

const BY_QUEUE_TYPE: ReadonlyArray<Names<DeliveryCounts>> = [
  [
    'messages_delivered_total',
    undefined,
    'Deliveries of every kind.',
    (counts) =>
      counts.consumedWithAck + counts.consumedWithoutAck + counts.fetchedWithAck + counts.fetchedWithoutAck,
  ],
  [
    'messages_delivered_consume_manual_ack_total',
    'channel_messages_delivered_ack_total',
    'Deliveries to consumers that ack.',
    ({ consumedWithAck }) => consumedWithAck,
  ],
  [
    'messages_delivered_consume_auto_ack_total',
    'channel_messages_delivered_total',
    'Deliveries to consumers that do not ack.',
    ({ consumedWithoutAck }) => consumedWithoutAck,
  ],
  [
    'messages_delivered_get_manual_ack_total',
    'channel_get_ack_total',
    'Messages that basic.get took, to be acked.',
    ({ fetchedWithAck }) => fetchedWithAck,
  ],
  [
    'messages_delivered_get_auto_ack_total',
    'channel_get_total',
    'Messages that basic.get took without an ack.',
    ({ fetchedWithoutAck }) => fetchedWithoutAck,
  ],
  [
    'messages_get_empty_total',
    'channel_get_empty_total',
    'Calls of basic.get that found no message.',
    ({ emptyFetches }) => emptyFetches,
  ],
  [
    'messages_redelivered_total',
    'channel_messages_redelivered_total',
    'Repeated deliveries.',
    ({ redelivered }) => redelivered,
  ],
  [
    'messages_acknowledged_total',
    'channel_messages_acked_total',
    'Deliveries that clients acked.',
    ({ acked }) => acked,
  ],
];

const CHURN: ReadonlyArray<Family<Activity>> = [
  ['connections', 'Open connections.', ({ connections }) => connections.opened - connections.closed],
  ['connections_opened_total', 'Connections that logged in.', ({ connections }) => connections.opened],
  ['connections_closed_total', 'Those of them that have ended.', ({ connections }) => connections.closed],
  ['channels', 'Open channels.', ({ channels }) => channels.opened - channels.closed],
  ['channels_opened_total', 'Channels that were opened.', ({ channels }) => channels.opened],
  ['channels_closed_total', 'Channels that have ended.', ({ channels }) => channels.closed],
  ['queues_declared_total', 'Declarations of queues, new or not.', ({ queues }) => queues.declared],
  ['queues_created_total', 'Queues that were created through this node.', ({ queues }) => queues.created],
  ['queues_deleted_total', 'Queues that were deleted through this node.', ({ queues }) => queues.deleted],
];

/** RabbitMQ labels a queue's type with the name of the module that implements it. */
export const queueTypeLabel = (type: string): string => `queue_type="rabbit_${type}_queue"`;
const protocolLabel = (name: string): string => `protocol="${name === 'mqtt31' ? 'mqtt310' : name}"`;

/** What this node's clients have done. */
export async function* activityMetrics(activity: Activity): AsyncGenerator<string> {
  // Prometheus sees the first increase of a counter only if it has seen the counter at 0.
  for (const { name } of QUEUE_TYPES) activity.of('amqp091').deliveriesFrom(name);
  const protocols = [...activity.byProtocol].map(([name, each]) => [protocolLabel(name), each] as const);
  yield sumsOf(CHURN, [activity]);
  yield* underBothNames(
    BY_PROTOCOL,
    protocols.map(([protocol, each]) => [`{${protocol}}`, each]),
  );
  yield* underBothNames(
    BY_QUEUE_TYPE,
    protocols.flatMap(([protocol, { byQueueType }]) =>
      Array.from(byQueueType, ([type, counts]) => [`{${protocol},${queueTypeLabel(type)}}`, counts] as const),
    ),
  );
  yield describe(
    'rabbitmq_message_size_bytes',
    'The sizes of the bodies that clients published.',
    'histogram',
  );
  for (const [protocol, { received }] of protocols)
    yield histogramLines('rabbitmq_message_size_bytes', received, { labels: protocol });
}

async function* underBothNames<Subject>(
  table: ReadonlyArray<Names<Subject>>,
  subjects: ReadonlyArray<Labelled<Subject>>,
): AsyncGenerator<string> {
  const unlabelled = subjects.map(([, subject]) => subject);
  for (const [global, older, help, value] of table) {
    yield* eachOf([[`global_${global}`, help, value]], subjects);
    if (older) yield sumsOf([[older, help, value]], unlabelled);
  }
}
