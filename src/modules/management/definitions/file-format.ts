import { z } from 'zod';
import { preconditionFailed } from '../../broker/broker-error.js';
import { flag, oneOf, optional, table, validate, withDefault } from '../input.js';
import {
  BINDING,
  EXCHANGE,
  PERMISSION,
  POLICY,
  QUEUE,
  QUEUE_TYPE,
  TOPIC_PERMISSION,
  USER,
  VHOST,
} from './schemas.js';

const NAMED = { name: z.string() };
const PLACED = { vhost: optional(z.string()) };
const OWNED = { user: z.string(), vhost: z.string() };
const TYPED = { encoded_arguments: optional(z.base64()) };
/** As in RabbitMQ, an import's default differs from that of a `PUT`. */
const DURABLE = { durable: withDefault(flag, true) };
const PAIRS = z.array(z.tuple([z.string(), z.unknown()]));

/** `rabbitmqctl` writes some tables as lists of pairs. */
export function fromPairs(value: unknown): unknown {
  const pairs = Array.isArray(value) ? PAIRS.safeParse(value).data : undefined;
  return pairs ? Object.fromEntries(pairs) : value;
}

export const POLICY_VALUE = POLICY.extend({ definition: z.preprocess(fromPairs, table) });

/** The lists of a definitions file, and the form of an entry in each. */
export const SECTIONS = {
  vhosts: VHOST.extend({ ...NAMED, limits: z.unknown().optional() }),
  parameters: z.object({ ...NAMED, ...PLACED, component: z.string(), value: z.unknown() }),
  global_parameters: z.object({ ...NAMED, value: z.unknown() }),
  policies: POLICY_VALUE.extend({ ...NAMED, ...PLACED }),
  exchanges: EXCHANGE.extend({ ...NAMED, ...PLACED, ...DURABLE, ...TYPED }),
  queues: QUEUE.extend({ ...NAMED, ...PLACED, ...DURABLE, ...TYPED, type: QUEUE_TYPE }),
  bindings: BINDING.extend({
    ...PLACED,
    ...TYPED,
    source: z.string(),
    destination: z.string(),
    destination_type: oneOf('queue', 'exchange'),
  }),
  /** Old files mark an administrator with a flag. */
  users: USER.extend({ ...NAMED, administrator: optional(flag) }),
  permissions: PERMISSION.extend(OWNED),
  topic_permissions: TOPIC_PERMISSION.extend(OWNED),
};
export type Section = keyof typeof SECTIONS;

const LISTS = z.object(
  Object.fromEntries(Object.keys(SECTIONS).map((name) => [name, withDefault(z.array(z.unknown()), [])])),
);

export interface DefinitionsFile {
  /** Their entries are yet to be checked. */
  readonly lists: Readonly<Record<Section, unknown[]>>;
  /** That of the RabbitMQ that wrote it, or empty. */
  readonly version: string;
}

/** Throws `PRECONDITION_FAILED` for JSON that is about something else. */
export function readDefinitionsFile(json: unknown): DefinitionsFile {
  const lists = validate(LISTS, json) as DefinitionsFile['lists'];
  const fields = json as Record<string, unknown>;
  const version = fields.rabbitmq_version ?? fields.rabbit_version;
  const names = Object.keys(fields);
  if (version === undefined && names.length > 0 && !names.some((name) => Object.hasOwn(SECTIONS, name)))
    throw preconditionFailed(
      `these are no definitions: they have none of ${Object.keys(SECTIONS).join(', ')}`,
    );
  return { lists, version: typeof version === 'string' ? version : '' };
}
