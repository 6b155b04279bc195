import { z } from 'zod';
import { hostAndPort } from '../../../common/endpoint.js';
import { preconditionFailed } from '../../broker/broker-error.js';
import { validate } from '../../broker/validate.js';
import { MIN_FRAME_BYTES } from '../../transport/amqp/frames.js';

/** `URL` refuses a login without a host, which is how RabbitMQ names a user of the broker itself. */
const PARTS =
  /^(?<scheme>amqps?):\/\/(?:(?<username>[^:/?#]*)(?::(?<password>[^/?#]*))?@)?(?<host>\[[\da-f:.]+\]|[\w.-]*)(?::(?<port>\d{1,5}))?(?:\/(?<vhost>[^/?#@]*))?(?:\?(?<query>[^#@]*))?$/i;

const count = (max: number): z.ZodType<number> => z.coerce.number().int().min(1).max(max);

/** The query's keys are those of RabbitMQ's Erlang client. */
const OPTIONS = z.strictObject({
  heartbeat: count(3600).default(10),
  connection_timeout: count(3_600_000).default(30_000),
  frame_max: z.coerce.number().int().min(MIN_FRAME_BYTES).optional(),
  // One channel is within any limit, and only a server can ask for its peer's certificate.
  channel_max: z.coerce.number().int().min(0).optional(),
  fail_if_no_peer_cert: z.enum(['true', 'false']).optional(),
  auth_mechanism: z.enum(['plain', 'external']).default('plain'),
  cacertfile: z.string().optional(),
  certfile: z.string().optional(),
  keyfile: z.string().optional(),
  verify: z.enum(['verify_peer', 'verify_none']).default('verify_peer'),
  server_name_indication: z.string().optional(),
});

export interface AmqpUri {
  readonly tls: boolean;
  /** It is empty for the broker that reads the URI. */
  readonly host: string;
  readonly port: number;
  readonly username: string | undefined;
  readonly password: string | undefined;
  readonly vhost: string | undefined;
  readonly options: z.output<typeof OPTIONS>;
}

/** No error repeats the text, since any part of a malformed URI may be a password. */
export function parseAmqpUri(text: string): AmqpUri {
  const parts = PARTS.exec(text)?.groups;
  if (!parts || Number(parts.port) > 65_535) {
    throw preconditionFailed(
      'expected a URI like amqp://user:password@host:5672/vhost, with / ? # @ and % in its parts percent-encoded',
    );
  }
  const tls = parts.scheme!.toLowerCase() === 'amqps';
  return {
    tls,
    host: parts.host!.replaceAll(/[[\]]/g, ''),
    port: Number(parts.port ?? (tls ? 5671 : 5672)),
    username: decode(parts.username),
    password: decode(parts.password),
    vhost: decode(parts.vhost) || undefined,
    options: validate(OPTIONS, Object.fromEntries(new URLSearchParams(parts.query))),
  };
}

/** Takes a URI that `parseAmqpUri` accepts. */
export function withoutPassword(text: string): string {
  return text.replace(/^(\w+:\/\/[^:/?#]*):[^/?#]*@/, '$1@');
}

export function describeBroker({ host, port }: AmqpUri): string {
  return host === '' ? 'this broker' : hostAndPort(host, port);
}

function decode(part: string | undefined): string | undefined {
  try {
    return part && decodeURIComponent(part);
  } catch {
    throw preconditionFailed('a % in a URI has to be written as %25');
  }
}
