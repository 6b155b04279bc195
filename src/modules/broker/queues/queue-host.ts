import type { Message } from '../message/message.js';
import type { Tracer } from '../tracer.js';
import type { DeclaredQueue } from './declared-queue.js';
import type { Target } from './queue-handle.js';

/** An auto-delete queue has lost its last consumer, or `x-expires` has run out. */
export type RetirementCause = 'last-consumer' | 'expired';

/** What a queue needs from its virtual host. */
export interface QueueHost {
  readonly tracer: Tracer | undefined;
  /** Gives the queues that a message reaches, which are none if the exchange does not exist. */
  routeThrough(exchange: string, routingKey: string, message: Message): readonly Target[];
  findTarget(queue: string): Target | undefined;
  findQueue(name: string): Pick<DeclaredQueue, 'definition' | 'handle'> | undefined;
  findStream(name: string): Pick<DeclaredQueue, 'definition' | 'handle'> | undefined;
  /** Declares a plain queue, unless one of that name exists. */
  provideQueue(name: string, durable: boolean): Promise<void>;
  /** Deletes an auto-delete or expired queue, unless it has a consumer again by then. */
  retireQueue(name: string, id: string, cause: RetirementCause): void;
}
