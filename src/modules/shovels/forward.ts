import { errorMessage } from '../../common/error-message.js';
import { quote } from '../broker/quote.js';
import type { AmqpClient, Delivery } from './client/amqp-client.js';
import type { Outcome, Outgoing } from './client/pending-batch.js';
import type { Source } from './source.js';

/** While one batch waits for its confirms, the next one arrives. */
const MAX_BATCH = 500;

export interface Stall {
  readonly reason: string;
  /** The destination is there, and has no room. */
  readonly isRefusal: boolean;
}

export interface Destination {
  /** Gives the open connection, or else a new one. */
  connect(): Promise<AmqpClient>;
  /** Shortens a batch to what there is room for. */
  fitting?(batch: Delivery[]): Promise<Delivery[]>;
  address(delivery: Delivery, client: AmqpClient): Outgoing;
  /** `repeats` is how many of them the destination may have had before. */
  confirmed(count: number, repeats: number): void;
  /** Resolves when it is time for another attempt, or rejects to give up. */
  stalled(stall: Stall): Promise<void>;
}

/**
 * Moves messages until the source, which is started, ends, and acks each only after its confirm. Rejects if the source is lost.
 * While the destination fails, the source's deliveries stay here. Giving them back would count towards a quorum
 * queue's delivery limit, which drops them in the end.
 */
export async function forward(
  source: Source,
  destination: Destination,
  stopping?: AbortSignal,
): Promise<void> {
  const inDoubt = new WeakSet<Delivery>();
  let batchSize = MAX_BATCH;

  async function moveBatch(client: AmqpClient): Promise<Stall | undefined> {
    const signals = stopping ? [client.ended, stopping] : [client.ended];
    for (const signal of signals) signal.addEventListener('abort', source.wake);
    const waiting = await source.next(batchSize).finally(() => {
      for (const signal of signals) signal.removeEventListener('abort', source.wake);
    });
    const batch = (await destination.fitting?.(waiting)) ?? waiting;
    if (client.ended.aborted) return stallOf(client.ended.reason);
    if (batch.length === 0) return undefined;
    const publishes = batch.map((delivery) => destination.address(delivery, client));
    const outcomes = await client.publishAll(publishes);
    const safe = batch.filter((_, index) => outcomes[index] === 'confirmed');
    source.settle(safe);
    destination.confirmed(safe.length, safe.filter((each) => each.redelivered || inDoubt.has(each)).length);
    const failed = outcomes.findIndex((outcome) => outcome !== 'confirmed');
    // After a failure, messages go singly at first, so that no more of them overtake the one that failed.
    batchSize = failed < 0 ? Math.min(2 * batchSize, MAX_BATCH) : 1;
    if (failed < 0) return undefined;
    for (const [index, each] of batch.entries()) if (outcomes[index] === 'unknown') inDoubt.add(each);
    return explain(outcomes[failed]!, publishes[failed]!, client);
  }

  try {
    while (!source.isDone) {
      source.client.ended.throwIfAborted();
      const client = await destination.connect().catch(stallOf);
      stopping?.throwIfAborted();
      const stall = 'reason' in client ? client : await moveBatch(client);
      if (stall) await destination.stalled(stall);
    }
  } finally {
    source.ackAll();
  }
}

function stallOf(error: unknown): Stall {
  return { reason: errorMessage(error), isRefusal: false };
}

function explain(outcome: Outcome, { address }: Outgoing, client: AmqpClient): Stall {
  if (outcome === 'unknown') return stallOf(client.ended.reason);
  if (outcome === 'refused')
    return { reason: 'the destination refuses a message, as a queue or its disk is full', isRefusal: true };
  const route = `exchange ${quote(address.exchange)} with the key ${quote(address.routingKey.toString())}`;
  return {
    reason: `the destination returned a message, as no queue takes it from the ${route}`,
    isRefusal: false,
  };
}
