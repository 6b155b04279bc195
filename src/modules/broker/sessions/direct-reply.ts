import type { DeliveryCounts } from '../activity.js';
import { MIB } from '../limits.js';
import type { Message } from '../message/message.js';
import type { Target } from '../queues/queue-handle.js';
import { generatedName } from '../topology/names.js';
import type { VirtualHost } from '../topology/virtual-host.js';
import type { ConsumerSink, Subscription } from './consumer.js';
import type { Deliveries } from './deliveries.js';

export const DIRECT_REPLY_QUEUE = 'amq.rabbitmq.reply-to';
/** Replies have no queue to wait in, so those for a client that does not read are refused past this. */
const MAX_UNREAD_BYTES = 64 * MIB;
/** This limit holds instead while all sockets together have more than their share of the account. */
const MAX_CROWDED_UNREAD_BYTES = MIB;

/** RabbitMQ's direct reply-to: an address that leads straight to one session, with no queue between. */
export class DirectReply implements Subscription, Target {
  readonly name: string;
  private sink: ConsumerSink | undefined = undefined;
  private unreadBytes = 0;
  private readonly counts: DeliveryCounts;

  constructor(
    readonly tag: string,
    private readonly vhost: VirtualHost,
    private readonly deliveries: Deliveries,
    private readonly ended: () => void,
  ) {
    this.name = generatedName(`${DIRECT_REPLY_QUEUE}.${vhost.context.coordinator.replyTag}`);
    // RabbitMQ counts direct replies under a queue type of this name.
    this.counts = deliveries.countsFor('volatile');
  }

  start(sink: ConsumerSink): void {
    this.sink = sink;
    this.vhost.pseudoQueues.set(this.name, this);
  }

  cancel(): void {
    this.vhost.pseudoQueues.delete(this.name);
    this.ended();
  }

  enqueue(message: Message): boolean {
    const isCrowded =
      this.vhost.context.memory.outputIsOverdrawn && this.unreadBytes > MAX_CROWDED_UNREAD_BYTES;
    if (isCrowded && !this.deliveries.flowing) return false;
    this.unreadBytes = this.deliveries.flowing ? 0 : this.unreadBytes + message.size;
    if (this.unreadBytes > MAX_UNREAD_BYTES) return false;
    this.counts.consumedWithoutAck++;
    this.sink!.deliver(this.deliveries.nextTag(), message.withoutBcc(), false, 0);
    return true;
  }
}
