import { ByteWriter } from '../../../../codec/byte-writer.js';
import { Message } from '../../../broker/message/message.js';
import type { ConsumerSink } from '../../../broker/sessions/consumer.js';
import { SETTLE_EXCHANGE } from '../../../broker/topology/virtual-host.js';
import { AmqpError } from '../amqp-error.js';
import type { ChannelState, Handlers } from '../channel-state.js';
import { queueName } from './names.js';

class ChannelSink implements ConsumerSink {
  private readonly encodedTag: Buffer;

  constructor(
    private readonly channel: ChannelState,
    private readonly consumerTag: string,
  ) {
    this.encodedTag = new ByteWriter().shortString(consumerTag).finish();
  }

  deliver(deliveryTag: number, message: Message, redelivered: boolean): void {
    this.channel.writer.deliver(this.channel.number, this.encodedTag, deliveryTag, redelivered, message);
  }

  /** AMQP has no method for this. A return is the one that every client library hands to its app. */
  withdrawn(deliveryTag: number): void {
    const address = { exchange: SETTLE_EXCHANGE, routingKey: this.consumerTag };
    const notice = Message.of(address, { headers: { 'x-cancelled-tag': deliveryTag } }, Buffer.alloc(0));
    this.channel.sendContent(
      'basic.return',
      { replyCode: 200, replyText: 'JOB_CANCELLED', ...address },
      notice,
    );
  }

  cancelled(): void {
    if (this.channel.acceptsCancels)
      this.channel.send('basic.cancel', { consumerTag: this.consumerTag, noWait: true });
  }
}

function requireRequeue(requeue: boolean): void {
  if (!requeue) throw new AmqpError('NOT_IMPLEMENTED', 'requeue=false');
}

/** `basic.publish` and `basic.ack` are the hot path, and the channel handles them itself. */
export const basicHandlers: Handlers = {
  'basic.qos'(channel, { prefetchSize, prefetchCount, global }) {
    if (prefetchSize !== 0) throw new AmqpError('NOT_IMPLEMENTED', `prefetch_size!=0 (${prefetchSize})`);
    channel.send('basic.qos-ok', {});
    // As in RabbitMQ, `global` means shared by the channel's consumers, and any other `qos` lifts that limit.
    if (!global) channel.prefetch = prefetchCount;
    channel.session.setSharedPrefetch(global ? prefetchCount : 0);
    if (!global)
      for (const consumer of channel.session.consumers.values()) consumer.offerPrefetch(prefetchCount);
  },

  async 'basic.consume'(channel, args) {
    const queue = queueName(channel, args.queue);
    const subscription = await channel.session.consume({
      ...args,
      queue,
      tag: args.consumerTag,
      prefetch: channel.prefetch,
    });
    if (!args.noWait) channel.send('basic.consume-ok', { consumerTag: subscription.tag });
    if (channel.isOpen) subscription.start(new ChannelSink(channel, subscription.tag));
  },

  'basic.cancel'(channel, { consumerTag, noWait }) {
    channel.session.cancel(consumerTag);
    if (!noWait) channel.send('basic.cancel-ok', { consumerTag });
  },

  /** Some clients answer our own `basic.cancel`. */
  'basic.cancel-ok'() {},

  async 'basic.get'(channel, { queue, noAck }) {
    const fetched = await channel.session.get(queueName(channel, queue), noAck);
    if (!fetched) return channel.send('basic.get-empty', { reserved: '' });
    const { tag: deliveryTag, redelivered, message, remaining: messageCount } = fetched;
    channel.sendContent(
      'basic.get-ok',
      { deliveryTag, redelivered, ...message.exactAddress(), messageCount },
      message,
    );
  },

  'basic.reject'({ session }, { deliveryTag, requeue }) {
    session.settle(deliveryTag, { outcome: requeue ? 'requeue' : 'discard', by: 'reject' });
  },

  'basic.nack'({ session }, { deliveryTag, multiple, requeue }) {
    const settlement = { outcome: requeue ? 'requeue' : 'discard', by: 'nack' } as const;
    return multiple
      ? session.settleThrough(deliveryTag, settlement)
      : session.settle(deliveryTag, settlement);
  },

  'basic.recover'(channel, { requeue }) {
    requireRequeue(requeue);
    channel.send('basic.recover-ok', {});
    channel.session.recover();
  },

  'basic.recover-async'({ session }, { requeue }) {
    requireRequeue(requeue);
    session.recover();
  },
};
