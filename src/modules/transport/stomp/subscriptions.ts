import { createHash, randomBytes } from 'node:crypto';
import Denque from 'denque';
import { nackOf, tagOf } from '../../broker/api/settling.js';
import { MIB } from '../../broker/limits.js';
import type { DeclaredQueues } from './declared-queues.js';
import type { Delivery } from '../../broker/api/types.js';
import { quote } from '../../broker/quote.js';
import { isMissing } from '../missing-queue.js';
import { destinationOf, parseDestination, queueOptionsOf } from './destination.js';
import {
  countHeader,
  flagHeader,
  type Frame,
  type Headers,
  integerHeader,
  isPersistent,
  requiredHeader,
} from './frame.js';
import type { ClientContext } from './client-context.js';
import { toStompHeaders } from './message-mapping.js';
import { streamArgumentsOf } from './stream-headers.js';
import { invalidHeader, StompError } from './stomp-error.js';

const ACK_MODES = ['auto', 'client', 'client-individual'] as const;
const MAX_SUBSCRIPTIONS = 10_000;
/** A subscription keeps the headers of its frame in memory. This is for all of a connection's together. */
const MAX_HEAD_BYTES = 16 * MIB;
const SETTLED_PER_TURN = 2000;
const QUEUE_PREFIX = 'stomp-subscription-';

interface Subscription {
  /** A client of version 1.0 need not give one. */
  readonly id: string | undefined;
  readonly queue: string;
  readonly mode: (typeof ACK_MODES)[number];
  /** In the mode `client`, the numbers of its unsettled messages, oldest first. */
  readonly unsettled: Denque<number>;
  readonly headBytes: number;
  consumerTag: string;
  /** Set if its queue was made for it, and outlasts it. */
  readonly isDurable: boolean;
}

/** SUBSCRIBE, UNSUBSCRIBE, the MESSAGE frames in between, and their ACK or NACK. */
export class Subscriptions {
  private readonly byKey = new Map<string, Subscription>();
  /** By the number in their `message-id`. Their content is not kept. */
  private readonly unsettled = new Map<number, { tag: number; subscription: Subscription }>();
  private readonly tempQueues = new Map<string, string>();
  private messageCount = 0;
  private headBytes = 0;

  constructor(
    private readonly context: ClientContext,
    private readonly declared: DeclaredQueues,
  ) {}

  async subscribe(frame: Frame): Promise<void> {
    const { client, connection } = this.context;
    const { headers } = frame;
    const destination = requiredHeader(frame, 'destination');
    const { exchange, routingKey, declares } = parseDestination(destination);
    const mode = ACK_MODES.find((each) => each === (headers.get('ack') ?? 'auto'));
    if (!mode) throw invalidHeader(`'ack' must be one of ${ACK_MODES.join(', ')}`);
    const key = keyOf(frame);
    this.requireRoomFor(key, frame);
    const isDurable =
      exchange !== '' && asksForDurable(headers) && flagHeader(headers, 'auto-delete') !== true;
    const queue = exchange === '' ? routingKey : queueNameOf(frame, isDurable);
    const basis = { id: headers.get('id'), queue, mode, isDurable, headBytes: frame.headBytes };
    if (declares) await this.declared.provide(queue, headers);
    if (exchange === '') return this.consume(key, basis, headers);
    const exclusive = !isDurable && !headers.has('x-queue-name');
    const isNew = exclusive || (await isMissing(client, queue));
    await client.declareQueue(
      queue,
      queueOptionsOf(headers, { durable: isDurable, autoDelete: !isDurable, exclusive }),
    );
    try {
      connection.requireOpen();
      await client.bind(queue, exchange, routingKey);
      await this.consume(key, basis, headers);
    } catch (error) {
      // It would fill up for nobody. If this fails, another subscriber has come meanwhile.
      if (isNew) await client.deleteQueue(queue, { ifUnused: true }).catch(() => undefined);
      throw error;
    }
  }

  /** What the subscription had delivered can still be acknowledged afterwards. */
  async unsubscribe(frame: Frame): Promise<void> {
    const key = keyOf(frame);
    const subscription = this.byKey.get(key);
    if (!subscription)
      throw new StompError('No subscription found', `there is no subscription ${quote(key)}`);
    this.byKey.delete(key);
    this.headBytes -= subscription.headBytes;
    this.context.client.cancel(subscription.consumerTag);
    // Deliveries that were already on their way leave before the receipt.
    await new Promise<void>((resolve) => this.context.client.afterDeliveries(resolve));
    if (subscription.isDurable && asksForDurable(frame.headers))
      await this.context.client.deleteQueue(subscription.queue);
  }

  tempQueue(destination: string): string | undefined {
    return this.tempQueues.get(destination);
  }

  /** Opens a private queue, whose messages arrive under the subscription id `/temp-queue/…`. */
  async openTempQueue(destination: string, frame: Frame): Promise<void> {
    this.requireRoomFor(destination, frame);
    const options = { durable: false, exclusive: true, autoDelete: true };
    const { name: queue } = await this.context.client.declareQueue('', options);
    await this.consume(
      destination,
      { id: destination, queue, mode: 'auto', isDurable: false, headBytes: frame.headBytes },
      new Map(),
    );
    this.tempQueues.set(destination, queue);
  }

  /** Checks an ACK or NACK. The function that it returns settles some messages, and says whether that was all. */
  settlementOf(frame: Frame): () => boolean {
    const { client, version, sessionId } = this.context;
    const messageId = requiredHeader(frame, version === '1.2' ? 'id' : 'message-id');
    const requeue = flagHeader(frame.headers, 'requeue');
    const last = Number(messageId.slice(sessionId.length + 2));
    const subscription = messageId === `${sessionId}@@${last}` && this.unsettled.get(last)?.subscription;
    if (!subscription)
      throw invalidHeader(`no message ${quote(messageId.slice(0, 80))} awaits an ACK or NACK`);
    const settlement = frame.command === 'ACK' ? ({ outcome: 'ack' } as const) : nackOf({ requeue });
    const settle = (number: number): void => {
      const tag = this.unsettled.get(number)?.tag;
      this.unsettled.delete(number);
      if (tag !== undefined) client.settle(tag, settlement);
    };
    return () => {
      const { mode, unsettled } = subscription;
      const hasMore = (): boolean => (unsettled.peekFront() ?? Infinity) <= last;
      if (mode !== 'client') settle(last);
      for (let left = SETTLED_PER_TURN; left > 0 && hasMore(); left--) settle(unsettled.shift()!);
      return !hasMore();
    };
  }

  private requireRoomFor(key: string, { headBytes }: Frame): void {
    if (this.headBytes + headBytes > MAX_HEAD_BYTES)
      throw new StompError(
        'Too many subscriptions',
        `the headers of a connection's subscriptions may have ${MAX_HEAD_BYTES} bytes`,
      );
    if (this.byKey.has(key))
      throw new StompError('Duplicated subscription identifier', `the subscription ${quote(key)} exists`);
    if (this.byKey.size >= MAX_SUBSCRIPTIONS)
      throw new StompError(
        'Too many subscriptions',
        `a connection may have ${MAX_SUBSCRIPTIONS} subscriptions`,
      );
  }

  private async consume(
    key: string,
    basis: Omit<Subscription, 'unsettled' | 'consumerTag'>,
    headers: Headers,
  ): Promise<void> {
    const { client, connection } = this.context;
    const subscription: Subscription = { ...basis, unsettled: new Denque(), consumerTag: '' };
    subscription.consumerTag = await client.consume(
      basis.queue,
      (delivery) => this.deliver(subscription, delivery),
      {
        // An automatic ack follows the write, so that a message that never left stays in its queue.
        prefetch: basis.mode === 'auto' ? 0 : (countHeader(headers, 'prefetch-count') ?? 0),
        arguments: { 'x-priority': integerHeader(headers, 'x-priority'), ...streamArgumentsOf(headers) },
        onCancel: () =>
          connection.failed(
            new StompError('Server cancelled subscription', `the queue of ${quote(key)} was deleted`),
          ),
      },
    );
    this.byKey.set(key, subscription);
    this.headBytes += subscription.headBytes;
  }

  private deliver(subscription: Subscription, delivery: Delivery): void {
    const { context } = this;
    if (context.connection.closing) return;
    const messageId = `${context.sessionId}@@${++this.messageCount}`;
    const headers: Array<[string, string]> = [
      ['destination', destinationOf(delivery)],
      ['message-id', messageId],
      ['redelivered', String(delivery.redelivered)],
    ];
    if (subscription.id !== undefined) headers.unshift(['subscription', subscription.id]);
    if (subscription.mode !== 'auto' && context.version === '1.2') headers.push(['ack', messageId]);
    context.send('MESSAGE', headers.concat(toStompHeaders(delivery.properties)), delivery.body);
    if (subscription.mode === 'auto') return void context.client.ack(delivery);
    if (subscription.mode === 'client') subscription.unsettled.push(this.messageCount);
    this.unsettled.set(this.messageCount, { tag: tagOf(delivery), subscription });
  }
}

/** Without an `id`, which version 1.0 does not need, its destination stands for a subscription. */
function keyOf(frame: Frame): string {
  return frame.headers.get('id') ?? frame.headers.get('destination') ?? requiredHeader(frame, 'id');
}

function asksForDurable(headers: Headers): boolean {
  return flagHeader(headers, 'durable') ?? isPersistent(headers);
}

function queueNameOf(frame: Frame, isDurable: boolean): string {
  const named = frame.headers.get('x-queue-name');
  if (named) return named;
  if (!isDurable) return QUEUE_PREFIX + randomBytes(16).toString('base64url');
  const identity = JSON.stringify([requiredHeader(frame, 'destination'), requiredHeader(frame, 'id')]);
  return QUEUE_PREFIX + createHash('sha256').update(identity).digest('base64url').slice(0, 22);
}
