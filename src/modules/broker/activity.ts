import { Histogram } from '../../common/histogram.js';

/** These are RabbitMQ's bounds, which its dashboard asks for by name. */
const BODY_SIZE_BOUNDS = [100, 1e3, 1e4, 1e5, 1e6, 1e7, 5e7, 1e8];
/** A plugin names its protocol freely, so any past this many are counted together. */
const MAX_PROTOCOLS = 32;

/** What clients of one protocol have taken from queues of one type. */
export class DeliveryCounts {
  consumedWithAck = 0;
  consumedWithoutAck = 0;
  fetchedWithAck = 0;
  fetchedWithoutAck = 0;
  emptyFetches = 0;
  redelivered = 0;
  /** A delivery that needs no ack does not count here. */
  acked = 0;
}

/** What the clients of one protocol have done. */
export class ProtocolActivity {
  /** The sizes of the bodies that were published, and so their number too. */
  readonly received = new Histogram(BODY_SIZE_BOUNDS);
  confirmsAsked = 0;
  confirmed = 0;
  /** One for each queue that a message reaches. */
  routed = 0;
  /** These two reached no queue. */
  dropped = 0;
  returned = 0;
  /** The open sessions that have published. */
  publishers = 0;
  consumers = 0;
  readonly byQueueType = new Map<string, DeliveryCounts>();

  deliveriesFrom(queueType: string): DeliveryCounts {
    if (!this.byQueueType.has(queueType)) this.byQueueType.set(queueType, new DeliveryCounts());
    return this.byQueueType.get(queueType)!;
  }
}

/**
 * Running totals of what this node's own clients have done, whichever node has their queues. So the totals of
 * all nodes add up, and none falls when a queue or a client goes.
 */
export class Activity {
  readonly connections = { opened: 0, closed: 0 };
  readonly channels = { opened: 0, closed: 0 };
  readonly queues = { declared: 0, created: 0, deleted: 0 };
  /** A key has only small letters and digits, such as `amqp091`. */
  readonly byProtocol = new Map<string, ProtocolActivity>();

  of(protocol: string): ProtocolActivity {
    const { byProtocol } = this;
    const name = protocol.toLowerCase().replaceAll(/[^a-z\d]/g, '');
    const key = byProtocol.has(name) || byProtocol.size < MAX_PROTOCOLS ? name : 'other';
    if (!byProtocol.has(key)) byProtocol.set(key, new ProtocolActivity());
    return byProtocol.get(key)!;
  }
}
