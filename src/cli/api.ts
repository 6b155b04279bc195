import { readFileSync } from 'node:fs';
import { type IncomingMessage, request as plainRequest } from 'node:http';
import { text } from 'node:stream/consumers';
import { errorMessage } from '../common/error-message.js';
import { type ControlFile, controlFilePath } from '../modules/management/control-file.js';
import { urlOf } from '../common/endpoint.js';
import { resolveSettings, STANDALONE_DEFAULTS, withoutServiceLinks } from '../settings.js';
import { EXIT, Failure } from './failure.js';

export interface BrokerFlags {
  readonly dataDir?: string;
  readonly host?: string;
  readonly managementPort?: string;
  readonly url?: string;
  readonly user?: string;
  /** In seconds. */
  readonly timeout: number;
}

const EXIT_BY_STATUS: Readonly<Record<number, number>> = {
  400: EXIT.refused,
  401: EXIT.notPermitted,
  403: EXIT.notPermitted,
  404: EXIT.notFound,
  413: EXIT.refused,
  503: EXIT.unavailable,
};

/** A path in which every inserted name stays one name. */
export function at(parts: TemplateStringsArray, ...names: string[]): string {
  if (names.includes('')) throw new Failure(EXIT.usage, 'a name cannot be empty');
  return String.raw(parts, ...names.map(encodeURIComponent));
}

/** A broker's HTTP API. `fetch` would not do, as it rewrites a path that holds the name `..`. */
export class Api {
  readonly url: string;
  private readonly authorization: string;
  private readonly timeoutMs: number;

  constructor(private readonly flags: BrokerFlags) {
    const env = withoutServiceLinks(process.env);
    const settings = resolveSettings(
      { dataDir: flags.dataDir, host: flags.host, managementPort: flags.managementPort },
      env,
      STANDALONE_DEFAULTS,
    );
    const [url, user] = [
      flags.url ?? (env.NESTMQ_URL || undefined),
      flags.user ?? (env.NESTMQ_USER || undefined),
    ];
    const { managementPort: port, host, httpTls } = settings;
    const control = (url ?? flags.host) === undefined ? readControlFile(settings.dataDir) : undefined;
    const namesAnother =
      (flags.managementPort ?? env.NESTMQ_MANAGEMENT_PORT) && port !== 0 && port !== control?.managementPort;
    const local = namesAnother || (user !== undefined && httpTls) ? undefined : control;
    // Whatever answers on the default port is another broker, which `stop` or `reset` must not reach.
    const namesOnlyDirectory =
      (flags.dataDir || env.NESTMQ_DATA_DIR) &&
      !(flags.host || env.NESTMQ_HOST || flags.managementPort || env.NESTMQ_MANAGEMENT_PORT || user);
    if (!local && url === undefined && (!port || namesOnlyDirectory)) {
      throw new Failure(
        EXIT.unavailable,
        `no broker with a management port runs in ${settings.dataDir}, or you may not read that directory`,
      );
    }
    this.url = (
      url ??
      local?.url ??
      urlOf({ protocol: httpTls ? 'https' : 'http', host, port: port || 0 })
    ).replace(/\/+$/, '');
    if (!/^https?:\/\/[^@]+$/.test(this.url) || !URL.canParse(this.url)) {
      throw new Failure(
        EXIT.usage,
        'the URL must be like http://host:15672, with the login in --user and NESTMQ_PASSWORD',
      );
    }
    const login =
      user === undefined
        ? `${settings.defaultUser ?? 'guest'}:${settings.defaultPassword ?? 'guest'}`
        : `${user}:${env.NESTMQ_PASSWORD ?? ''}`;
    this.authorization =
      local && user === undefined
        ? `Bearer ${local.token}`
        : `Basic ${Buffer.from(login).toString('base64')}`;
    this.timeoutMs = 1000 * flags.timeout;
  }

  /** For a command that runs for long, since a broker that has restarted has another token in its data directory. */
  foundAgain(): Api {
    return new Api(this.flags);
  }

  get<Answer>(path: string): Promise<Answer> {
    return this.call('GET', path);
  }

  async has(path: string): Promise<boolean> {
    try {
      await this.get(path);
      return true;
    } catch (error) {
      if (error instanceof Failure && error.exitCode === EXIT.notFound) return false;
      throw error;
    }
  }

  async call<Answer = void>(method: string, path: string, body?: object): Promise<Answer> {
    const answer = await text(await this.open(method, path, body));
    return (answer === '' ? undefined : JSON.parse(answer)) as Answer;
  }

  /** Resolves once a successful answer begins. The timeout ends there, so that it can go on for ever. */
  async open(method: string, path: string, body?: object): Promise<IncomingMessage> {
    const url = new URL(this.url);
    const request = url.protocol === 'https:' ? (await import('node:https')).request : plainRequest;
    const bytes = Buffer.isBuffer(body) ? body : Buffer.from(body ? JSON.stringify(body) : '');
    const headers = {
      authorization: this.authorization,
      'content-type': 'application/json',
      'content-length': bytes.length,
    };
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const options = {
        method,
        headers,
        path: `${url.pathname.replace(/\/$/, '')}/api/${path}`,
        agent: false,
        timeout: this.timeoutMs,
      };
      const outgoing = request(url, options, (incoming) => resolve(incoming.setTimeout(0)));
      outgoing.on('timeout', () =>
        outgoing.destroy(new Error(`no answer in ${this.timeoutMs / 1000} s; see --timeout`)),
      );
      outgoing.on('error', reject).end(bytes);
    }).catch((error: NodeJS.ErrnoException) => {
      const cause =
        error.code === 'ECONNREFUSED'
          ? 'nothing listens there. Is it running, with its management port open?'
          : errorMessage(error);
      throw new Failure(EXIT.unavailable, `cannot reach a broker at ${this.url}: ${cause}`);
    });
    const { statusCode = 0, statusMessage } = response;
    if (statusCode < 300) return response;
    const answer = await text(response);
    const isJson = response.headers['content-type']?.includes('json');
    const { reason, detail } = (isJson ? JSON.parse(answer) : {}) as { reason?: string; detail?: string };
    const hint =
      statusCode === 401
        ? "\nGive the broker's --data-dir, or --user with the password in NESTMQ_PASSWORD."
        : '';
    throw new Failure(
      EXIT_BY_STATUS[statusCode] ?? 1,
      (detail || reason || `${this.url} answered ${statusCode} ${statusMessage}`) + hint,
    );
  }
}

function readControlFile(dataDir: string): ControlFile | undefined {
  try {
    return JSON.parse(readFileSync(controlFilePath(dataDir), 'utf8')) as ControlFile;
  } catch {
    // No broker runs there, or its files are another user's. A password may still do.
    return undefined;
  }
}
