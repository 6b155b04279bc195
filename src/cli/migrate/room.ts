import type { Delivery } from '../../modules/shovels/client/amqp-client.js';
import { type Api, at } from '../api.js';
import type { Entry, SourceQueue } from './rabbitmq.js';

const COLUMNS = 'arguments,effective_policy_definition,messages_ready,message_bytes_ready';

interface Fill {
  readonly arguments: Entry;
  readonly effective_policy_definition: Entry;
  readonly messages_ready?: number;
  readonly message_bytes_ready?: number;
}

/** The room in one of NestMQ's queues. A message that is refused for lack of it could be overtaken by those sent with it. */
export class Room {
  private isUnlimited: boolean;

  constructor(
    private readonly api: Api,
    private readonly queue: SourceQueue,
  ) {
    // A stream's limit says what it retains, and refuses nothing.
    this.isUnlimited = queue.type === 'stream';
  }

  /** Gives the first ones that fit, or else the very first, whose publish then shows what is wrong. */
  async fitting(batch: Delivery[]): Promise<Delivery[]> {
    if (this.isUnlimited || batch.length <= 1) return batch;
    const fill = await this.read().catch(() => undefined);
    if (fill?.messages_ready === undefined) return batch.slice(0, 1);
    const count = limitOf(fill, 'max-length') - fill.messages_ready;
    let bytes = limitOf(fill, 'max-length-bytes') - fill.message_bytes_ready!;
    this.isUnlimited = count === Infinity && bytes === Infinity;
    const end = batch.findIndex(({ message }, index) => index >= count || (bytes -= message.bodySize) < 0);
    return end < 0 ? batch : batch.slice(0, Math.max(end, 1));
  }

  private async read(): Promise<Fill> {
    const { vhost, name } = this.queue;
    return this.api.foundAgain().get(`${at`queues/${vhost}/${name}`}?columns=${COLUMNS}`);
  }
}

function limitOf(fill: Fill, key: string): number {
  const limits = [fill.arguments[`x-${key}`], fill.effective_policy_definition[key]];
  return Math.min(...limits.map((limit) => Number(limit ?? Infinity)));
}
