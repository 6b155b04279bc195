import { errorMessage } from '../../common/error-message.js';
import { type AmqpUri, parseAmqpUri } from '../../modules/shovels/client/amqp-uri.js';
import { EXIT, Failure } from '../failure.js';

/** Listing many thousands of queues takes RabbitMQ a while. */
const API_TIMEOUT_MS = 300_000;
const QUEUE_COLUMNS =
  'name,vhost,type,exclusive,auto_delete,arguments,effective_policy_definition,messages,messages_unacknowledged';

export type Entry = Record<string, unknown>;
export type Definitions = Record<string, Entry[] | undefined>;

/** A queue as the management API lists it. */
export interface SourceQueue {
  readonly vhost: string;
  readonly name: string;
  readonly type: string;
  readonly exclusive: boolean;
  readonly auto_delete: boolean;
  readonly arguments: Entry;
  readonly effective_policy_definition?: Entry;
  /** The counts lag by some seconds, and a new queue has none. */
  readonly messages?: number;
  readonly messages_unacknowledged?: number;
}

export function uriOption(flag: string, text: string): AmqpUri {
  try {
    const uri = parseAmqpUri(text);
    if (uri.host === '') throw new Error('it needs a host');
    return uri;
  } catch (error) {
    throw new Failure(EXIT.usage, `${flag}: ${errorMessage(error)}`);
  }
}

/** The broker that is being left. Its management API is only read. */
export class Rabbitmq {
  readonly uri: AmqpUri;
  private readonly apiUrl: string;
  private readonly authorization: string;

  constructor(from: string, fromApi: string) {
    const given = uriOption('--from', from);
    const password = given.password ?? process.env.NESTMQ_FROM_PASSWORD;
    if (given.username !== undefined && password === undefined && given.options.auth_mechanism === 'plain')
      throw new Failure(EXIT.usage, '--from has a user and no password; add it, or set NESTMQ_FROM_PASSWORD');
    this.uri = { ...given, password };
    if (!/^https?:\/\/[^/?#]+[^@?#]*$/.test(fromApi) || !URL.canParse(fromApi))
      throw new Failure(EXIT.usage, '--from-api: expected a URL like http://host:15672');
    const url = new URL(fromApi);
    const login = url.username
      ? [decodeURIComponent(url.username), decodeURIComponent(url.password) || password]
      : [given.username ?? 'guest', password ?? 'guest'];
    this.authorization = `Basic ${Buffer.from(login.join(':')).toString('base64')}`;
    this.apiUrl = url.origin + url.pathname.replace(/(\/api)?\/*$/, '');
  }

  definitions(): Promise<Definitions> {
    return this.get('definitions');
  }

  queues(): Promise<SourceQueue[]> {
    return this.get(`queues?columns=${QUEUE_COLUMNS}`);
  }

  private async get<Answer>(path: string): Promise<Answer> {
    const response = await fetch(`${this.apiUrl}/api/${path}`, {
      headers: { authorization: this.authorization },
      signal: AbortSignal.timeout(API_TIMEOUT_MS),
    }).catch((error: Error) => {
      throw new Failure(
        EXIT.unavailable,
        `cannot reach ${this.apiUrl}: ${errorMessage(error.cause ?? error)}`,
      );
    });
    if (response.status === 401 || response.status === 403)
      throw new Failure(
        EXIT.notPermitted,
        `${this.apiUrl} refused the login; its user needs the tag administrator`,
      );
    if (!response.ok || !response.headers.get('content-type')?.includes('json')) {
      throw new Failure(
        EXIT.unavailable,
        `${this.apiUrl} answered ${response.status}, and not as RabbitMQ's management API does`,
      );
    }
    return (await response.json()) as Answer;
  }
}
