import type { QueueOptions, BrokerMessage } from '../../broker/api/types.js';
import { quote } from '../../broker/quote.js';
import { countHeader, flagHeader, type Headers } from './frame.js';
import { StompError } from './stomp-error.js';

export const TEMP_QUEUE = '/temp-queue/';
export const REPLY_QUEUE = '/reply-queue/';

const COUNTED_ARGUMENTS = [
  'x-message-ttl',
  'x-expires',
  'x-max-length',
  'x-max-length-bytes',
  'x-max-priority',
  'x-delivery-limit',
  'x-stream-max-segment-size-bytes',
];
const TEXT_ARGUMENTS = [
  'x-dead-letter-exchange',
  'x-dead-letter-routing-key',
  'x-overflow',
  'x-queue-type',
  'x-max-age',
];

export interface Destination {
  /** If this is empty, `routingKey` is the name of a queue. */
  readonly exchange: string;
  readonly routingKey: string;
  /** Set for `/queue/…`, whose queue is declared on first use. */
  readonly declares: boolean;
}

/** RabbitMQ's destinations. As there, a bare name is a queue, and `%2F` is a slash within a name. */
export function parseDestination(text: string): Destination {
  const [root, kind, ...names] = text.split('/').map((part) => part.replaceAll(/%2F/gi, '/'));
  const [first = '', second] = names;
  const queue = (name: string, declares: boolean): Destination => ({
    exchange: '',
    routingKey: name,
    declares,
  });
  if (root !== '') return queue(text, true);
  if (text.startsWith(REPLY_QUEUE) && text !== REPLY_QUEUE)
    return queue(text.slice(REPLY_QUEUE.length), false);
  if (first !== '' && names.length === 1) {
    if (kind === 'queue') return queue(first, true);
    if (kind === 'topic') return { exchange: 'amq.topic', routingKey: first, declares: false };
  }
  if (kind === 'amq' && first === 'queue' && second && names.length === 2) return queue(second, false);
  if (kind === 'exchange' && first !== '' && names.length <= 2)
    return { exchange: first, routingKey: second ?? '', declares: false };
  const forms =
    '/queue/<name>, /topic/<key>, /exchange/<name>/<key>, /amq/queue/<name> or /reply-queue/<name>';
  const hint = kind === 'temp-queue' ? "A /temp-queue/ belongs in 'reply-to'" : `Use ${forms}`;
  throw new StompError(
    'Unknown destination',
    `${quote(text.slice(0, 300))} is not a valid destination. ${hint}.`,
  );
}

export function destinationOf({ exchange, routingKey }: BrokerMessage): string {
  const key = routingKey.replaceAll('/', '%2F');
  if (exchange === '') return `/queue/${key}`;
  if (exchange === 'amq.topic') return `/topic/${key}`;
  return `/exchange/${exchange.replaceAll('/', '%2F')}${key && `/${key}`}`;
}

/** What a frame's headers say of the queue that it declares. */
export function queueOptionsOf(headers: Headers, defaults: QueueOptions): QueueOptions {
  return {
    durable: flagHeader(headers, 'durable') ?? defaults.durable,
    autoDelete: flagHeader(headers, 'auto-delete') ?? defaults.autoDelete,
    exclusive: flagHeader(headers, 'exclusive') ?? defaults.exclusive,
    arguments: Object.fromEntries<string | number | undefined>([
      ...COUNTED_ARGUMENTS.map((name) => [name, countHeader(headers, name)] as const),
      ...TEXT_ARGUMENTS.map((name) => [name, headers.get(name)] as const),
    ]),
  };
}
