import type { Clock } from '../../common/clock.js';
import { AmqpClient } from '../../modules/shovels/client/amqp-client.js';
import type { AmqpUri } from '../../modules/shovels/client/amqp-uri.js';
import { openSocket } from '../../modules/shovels/client/open-socket.js';

/** The connections to one broker. Each is lent for one task at a time, and kept for the next in its virtual host. */
export class ClientPool {
  private readonly all = new Set<AmqpClient>();
  private readonly idle = new Map<string, AmqpClient[]>();

  constructor(
    private readonly uri: AmqpUri,
    private readonly clock: Clock,
  ) {}

  /** Why the broker takes no publishes, while it does not. */
  get blockedBy(): string | undefined {
    return [...this.all].find(({ blockedBy }) => blockedBy !== undefined)?.blockedBy;
  }

  async take(vhost: string): Promise<AmqpClient> {
    for (let client; (client = this.idle.get(vhost)?.pop());) if (!client.ended.aborted) return client;
    const client = new AmqpClient(await openSocket(this.uri), { ...this.uri, vhost }, this.clock);
    this.all.add(client);
    client.ended.addEventListener('abort', () => this.all.delete(client));
    return client.open('nestmq migrate');
  }

  give(vhost: string, client: AmqpClient): void {
    this.idle.set(vhost, [...(this.idle.get(vhost) ?? []), client]);
  }

  /** A task that fails may leave deliveries behind, so its connection is closed. */
  async using<Result>(vhost: string, task: (client: AmqpClient) => Promise<Result>): Promise<Result> {
    const client = await this.take(vhost);
    try {
      const result = await task(client);
      this.give(vhost, client);
      return result;
    } catch (error) {
      await client.close();
      throw error;
    }
  }

  async close(): Promise<void> {
    await Promise.all([...this.all].map((client) => client.close()));
  }
}
