import type { Clock } from '../../common/clock.js';
import type { Message } from '../../modules/broker/message/message.js';
import { wrapMove } from '../../modules/broker/message/moved-message.js';
import type { AmqpClient, Delivery, QueueCounts } from '../../modules/shovels/client/amqp-client.js';
import { forward, type Stall } from '../../modules/shovels/forward.js';
import { type Reading, Source } from '../../modules/shovels/source.js';
import type { Api } from '../api.js';
import type { ClientPool } from './client-pool.js';
import type { SourceQueue } from './rabbitmq.js';
import { Room } from './room.js';

/** It bounds what a kill can repeat of one queue. */
export const PREFETCH = 1000;
/** Counted messages that have not come by then have expired, or are left to the next round. */
const QUIET_MS = 2000;

export interface Brokers {
  readonly from: ClientPool;
  readonly to: ClientPool;
  readonly toApi: Api;
  readonly clock: Clock;
}

/** Resolves when it is time for another attempt, or rejects to give up. `forMs` is how long nothing has moved. */
export type OnStall = (stall: Stall, forMs: number) => Promise<void>;

/** Moves the messages of one queue, a round at a time. */
export class QueueMove {
  moved = 0;
  /** How many of the moved ones had been delivered before, to an earlier run or to a consumer. */
  repeats = 0;
  /** How many are still to be moved, as far as is known. */
  left = 0;
  private readonly room: Room;

  constructor(
    readonly queue: SourceQueue,
    protected readonly brokers: Brokers,
  ) {
    this.room = new Room(brokers.toApi, queue);
  }

  /** Gives `undefined` if that broker has no such queue. */
  count(side: 'from' | 'to'): Promise<QueueCounts | undefined> {
    return this.brokers[side].using(this.queue.vhost, (client) => client.checkQueue(this.queue.name));
  }

  /** Looks at the source, and rejects if it has consumers, which would share its messages with the move. */
  async measure(): Promise<void> {
    const { ready = 0, consumers = 0 } = (await this.count('from')) ?? {};
    this.left = ready;
    if (consumers > 0)
      throw new Error(`it still has ${consumers} consumer${consumers === 1 ? '' : 's'} on RabbitMQ`);
  }

  /** Moves what the source holds now. With `isFinal`, no later round is sure to come. */
  async round(onStall: OnStall, _isFinal: boolean): Promise<void> {
    await this.measure();
    if (this.left === 0) return;
    const { name: queue, vhost, auto_delete: byGet } = this.queue;
    const reading: Reading = { queue, prefetch: PREFETCH, limit: this.left, quietMs: QUIET_MS, byGet };
    await this.brokers.from.using(vhost, (client) =>
      this.drain(new Source(client, reading, this.brokers.clock), onStall),
    );
  }

  /** The message as it is to be stored. */
  protected restore({ message, redelivered }: Delivery): Message {
    const isMarked = redelivered && this.queue.type === 'quorum';
    return isMarked ? message.edited({ headers: { 'x-delivery-count': undefined } }) : message;
  }

  protected async drain(source: Source, onStall: OnStall): Promise<void> {
    const { name, vhost } = this.queue;
    const { to, clock } = this.brokers;
    const address = { exchange: '', routingKey: name };
    let client = await to.take(vhost);
    let progressAtMs = clock.monotonicMs();
    try {
      await source.start();
      await forward(source, {
        connect: async (): Promise<AmqpClient> =>
          client.ended.aborted ? (client = await to.take(vhost)) : client,
        fitting: (batch) => this.room.fitting(batch),
        address: (delivery) => ({
          address,
          message: wrapMove({ message: this.restore(delivery), restores: true }),
        }),
        confirmed: (count, repeats) => {
          this.moved += count;
          this.repeats += repeats;
          this.left = Math.max(this.left - count, 0);
          if (count > 0) progressAtMs = clock.monotonicMs();
        },
        stalled: (stall) => onStall(stall, clock.monotonicMs() - progressAtMs),
      });
      if (source.hasSurplus) await source.client.close();
    } finally {
      to.give(vhost, client);
    }
  }
}
