import { hash, randomBytes } from 'node:crypto';
import type { Clock } from '../../common/clock.js';
import { errorMessage } from '../../common/error-message.js';
import { MOVES_CAPABILITY } from '../../modules/broker/message/moved-message.js';
import type { AmqpUri } from '../../modules/shovels/client/amqp-uri.js';
import { type Api, at } from '../api.js';
import { EXIT, Failure } from '../failure.js';
import { ClientPool } from './client-pool.js';
import { type Definitions, uriOption } from './rabbitmq.js';

/** It publishes to queues, and reads the end of a stream to see how far an earlier run got. */
const PERMISSIONS = { configure: '', write: '^amq\\.default$', read: '.*' };

interface Overview {
  readonly product_name?: string;
  readonly listeners?: ReadonlyArray<{ readonly protocol: string; readonly port: number }>;
}

/** The NestMQ that takes over. The command publishes as a user of its own, which lasts as long as the run. */
export class Destination {
  readonly pool: ClientPool;
  private readonly login: { readonly username: string; readonly password: string };
  private hasUser = false;

  private constructor(
    private readonly api: Api,
    uri: AmqpUri,
    runName: string,
    clock: Clock,
  ) {
    // The same command comes to the same name, and so replaces the user that a killed run left.
    const username = `nestmq-migrate-${hash('sha256', runName).slice(0, 8)}`;
    this.login = { username, password: randomBytes(24).toString('base64url') };
    this.pool = new ClientPool({ ...uri, ...this.login }, clock);
  }

  static async find(api: Api, to: string | undefined, runName: string, clock: Clock): Promise<Destination> {
    const { product_name: product, listeners = [] } = await api.get<Overview>('overview');
    if (product !== 'NestMQ')
      throw new Failure(
        EXIT.usage,
        `the broker at ${api.url} is no NestMQ; name the one that takes over with --url or --data-dir`,
      );
    const listener =
      listeners.find(({ protocol }) => protocol === 'amqp') ??
      listeners.find(({ protocol }) => protocol === 'amqps');
    const address =
      to ?? (listener && `${listener.protocol}://${new URL(api.url).hostname}:${listener.port}`);
    if (address === undefined)
      throw new Failure(EXIT.unavailable, 'NestMQ shows no AMQP port; name it with --to');
    const uri = uriOption('--to', address);
    if (uri.username !== undefined || uri.vhost !== undefined)
      throw new Failure(EXIT.usage, '--to takes no login and no virtual host');
    return new Destination(api, uri, runName, clock);
  }

  async operator(): Promise<string> {
    return (await this.api.get<{ name: string }>('whoami')).name;
  }

  /** Imports all that NestMQ can take, and resolves with a line for each thing that it cannot. */
  async import(definitions: Definitions, isDryRun: boolean): Promise<string[]> {
    const { notices, refused } = await this.api.call<Record<'notices' | 'refused', string[]>>(
      'POST',
      `definitions?partial=true&dry_run=${isDryRun}`,
      definitions,
    );
    return [...refused, ...notices];
  }

  async logIn(vhosts: ReadonlySet<string>): Promise<void> {
    const { api } = this;
    const { username, password } = this.login;
    const existing = new Set((await api.get<Array<{ name: string }>>('vhosts')).map(({ name }) => name));
    const usable = [...vhosts].filter((vhost) => existing.has(vhost));
    if (usable.length === 0) return;
    // Only an impersonator may publish a message that has another's user id, or the address that it first had.
    await api.call('PUT', at`users/${username}`, { password, tags: 'impersonator' });
    this.hasUser = true;
    for (const vhost of usable) await api.call('PUT', at`permissions/${vhost}/${username}`, PERMISSIONS);
    try {
      await this.pool.using(usable[0]!, async (client) => {
        if (!client.can(MOVES_CAPABILITY)) throw new Error('that is another broker, or an earlier release');
      });
    } catch (error) {
      throw new Failure(EXIT.unavailable, `cannot publish to NestMQ; see --to: ${errorMessage(error)}`);
    }
  }

  async close(): Promise<void> {
    await this.pool.close();
    if (this.hasUser) await this.api.foundAgain().call('DELETE', at`users/${this.login.username}`);
  }
}
