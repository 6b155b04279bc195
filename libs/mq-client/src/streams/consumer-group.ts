import type { Channel } from 'amqplib';
import { type Connection, refusalCode } from '../connection/connection.js';
import { hasCapability } from '../connection/extensions.js';
import type { Topology } from '../connection/topology.js';
import type { Recipient } from '../consuming/queue-plan.js';
import { quote } from '../text.js';
import { encodePosition } from './position.js';

interface Following {
  readonly stream: string;
  readonly from: string | number | undefined;
}

/** A routing-key pattern, and the condition that a message with such a key has to meet. */
interface Selector {
  readonly key: string;
  readonly filter: string | undefined;
}

/**
 * Where a new consumer group starts. `from: new Date()` differs from one handler to the next, so of several times
 * the earliest counts.
 */
export function startOf(queue: string, recipients: readonly Recipient[]): string | number | undefined {
  const given = recipients.flatMap(({ options }) => options.from ?? []);
  const starts = [...new Set(given.map((from) => encodePosition('from', from)))];
  if (given.every((from) => typeof from === 'object')) return starts.map(String).sort()[0];
  if (starts.length === 1) return starts[0];
  const names = recipients.map(({ name }) => name).join(' and ');
  throw new Error(`${names} share the queue ${quote(queue)}, so they must agree on from`);
}

/** Declares a queue that follows a stream, and selects from it what the queue's handlers take. */
export class ConsumerGroup {
  private isDeclared = false;

  constructor(
    private readonly topology: Topology,
    private readonly queue: string,
    private readonly following: Following,
    private readonly selectors: readonly Selector[],
  ) {
    topology.groups.add(queue);
  }

  /** Another broker would take `x-follow` for an argument of no meaning, and deliver nothing. */
  requireSupport(connection: Connection): void {
    if (hasCapability(connection.model, 'nestmq.consumer-groups')) return;
    throw new Error(
      connection.extended ? 'stream needs a later NestMQ' : 'stream needs NestMQ, and this broker is another',
    );
  }

  /**
   * A declaration replaces the group's selection. So an instance declares it again only if it is gone, or one that
   * reconnects during a deploy would undo what its successors have set.
   */
  async declare(connection: Connection, channel: Channel): Promise<void> {
    const { topology, queue, selectors } = this;
    const { stream, from } = this.following;
    await topology.declareStream(channel, stream);
    if (this.isDeclared && (await this.exists(connection))) return;
    await topology.declareGroup(channel, queue, {
      'x-follow': stream,
      'x-follow-from': from,
      'x-follow-keys': selectors.map(({ key, filter }) => (filter ? { key, filter } : key)),
    });
    this.isDeclared = true;
  }

  private async exists(connection: Connection): Promise<boolean> {
    try {
      await connection.declare((side) => side.checkQueue(this.queue));
      return true;
    } catch (error) {
      if (refusalCode(error) === 404) return false;
      throw error;
    }
  }
}
