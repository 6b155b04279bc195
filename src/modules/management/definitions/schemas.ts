import { z } from 'zod';
import { RABBITMQ_SHA256 } from '../../auth/passwords.js';
import { NO_LIMITS, type UserDirectory } from '../../auth/user-directory.js';
import type { UserRecord } from '../../auth/user-store.js';
import { preconditionFailed } from '../../broker/broker-error.js';
import type { ExchangeRequest } from '../../broker/topology/exchange-operations.js';
import type { QueueRequest } from '../../broker/topology/queue-operations.js';
import type { VhostChanges } from '../../broker/topology/vhost-operations.js';
import { QUEUE_TYPES } from '../../broker/queues/types/queue-types.js';
import { emptyAsObject, flag, oneOf, optional, table, whole, withDefault } from '../input.js';

// What describes one thing, in a request's body and in a definitions file alike.

const MAX_PASSWORD_CHARS = 4096;

export const EXCHANGE = z.object({
  type: withDefault(z.string(), 'direct'),
  durable: withDefault(flag, false),
  auto_delete: withDefault(flag, false),
  internal: withDefault(flag, false),
  arguments: table,
});

export const QUEUE = z.object({
  durable: withDefault(flag, false),
  auto_delete: withDefault(flag, false),
  arguments: table,
});

export const BINDING = z.object({ routing_key: withDefault(z.string(), ''), arguments: table });

export const POLICY = z.object({
  pattern: z.string(),
  definition: table,
  priority: withDefault(whole(Number.MIN_SAFE_INTEGER), 0),
  'apply-to': withDefault(
    oneOf('all', 'exchanges', 'queues', ...QUEUE_TYPES.map(({ policyTarget }) => policyTarget)),
    'all',
  ),
});

export const PERMISSION = z.object({
  configure: z.string(),
  write: z.string(),
  read: z.string(),
  look: withDefault(z.string(), ''),
});

export const TOPIC_PERMISSION = z.object({ exchange: z.string(), write: z.string(), read: z.string() });

/** A negative limit is none. */
export const LIMIT = whole(Number.MIN_SAFE_INTEGER).transform((limit) => (limit < 0 ? null : limit));
const VHOST_LIMITS = z.strictObject({ 'max-connections': LIMIT.optional(), 'max-queues': LIMIT.optional() });
export const LIMITS_OF_VHOST = emptyAsObject(VHOST_LIMITS);

const TAGS = z.preprocess(
  (tags) =>
    typeof tags === 'string'
      ? tags
          .split(',')
          .map((tag) => tag.trim())
          .filter(Boolean)
      : tags,
  z.array(z.string().max(255)).max(100),
);

export const PASSWORD = z.string().max(MAX_PASSWORD_CHARS);

export const USER = z.object({
  password: optional(PASSWORD),
  password_hash: optional(z.base64().max(1024)),
  hashing_algorithm: optional(z.string()),
  tags: optional(TAGS),
  limits: emptyAsObject(VHOST_LIMITS.extend({ 'max-channels': LIMIT.optional() })),
});

/** RabbitMQ also writes its modules' names, and for a type that was never set the word `undefined` or nothing. */
export const QUEUE_TYPE = z.preprocess(
  (name) => {
    if (name === null || name === '' || name === 'undefined') return undefined;
    return typeof name === 'string' ? name.replace(/^rabbit_(\w+)_queue$/, '$1') : name;
  },
  oneOf(...(QUEUE_TYPES.map(({ name }) => name) as [string, ...string[]])).optional(),
);

const VHOST_METADATA = z.object({
  description: optional(z.string().max(4096)),
  default_queue_type: QUEUE_TYPE,
  protected_from_deletion: optional(flag),
  tags: optional(TAGS),
});
export const VHOST = VHOST_METADATA.extend({
  tracing: optional(flag),
  /** Clients of RabbitMQ 3.10 spell it so. */
  defaultqueuetype: QUEUE_TYPE,
  metadata: emptyAsObject(VHOST_METADATA),
});

/** What is not given stays as it is. */
export function vhostChanges({ metadata, ...given }: z.output<typeof VHOST>): VhostChanges {
  return {
    description: given.description ?? metadata.description,
    tags: given.tags ?? metadata.tags,
    defaultQueueType: given.default_queue_type ?? given.defaultqueuetype ?? metadata.default_queue_type,
    protectedFromDeletion: given.protected_from_deletion ?? metadata.protected_from_deletion,
    tracing: given.tracing,
  };
}

export function exchangeRequest(
  name: string,
  { auto_delete: autoDelete, ...rest }: z.output<typeof EXCHANGE>,
): ExchangeRequest {
  return { ...rest, name, autoDelete };
}

export function queueRequest(
  name: string,
  { auto_delete: autoDelete, ...rest }: z.output<typeof QUEUE>,
): QueueRequest {
  if (name === '') throw preconditionFailed('a queue needs a name');
  return { ...rest, name, autoDelete, exclusive: false };
}

/** What is not given stays as it is. */
export async function userRecord(
  directory: UserDirectory,
  name: string,
  given: z.output<typeof USER>,
): Promise<UserRecord> {
  const { password, password_hash: passwordHash, hashing_algorithm: algorithm, limits } = given;
  if (password && passwordHash) throw preconditionFailed('give a password or a password_hash, and not both');
  const hashed = password
    ? await directory.passwords.hash(password)
    : (passwordHash ?? password) !== undefined && {
        passwordHash: passwordHash ?? '',
        hashingAlgorithm: algorithm ?? RABBITMQ_SHA256,
      };
  const current = directory.users.get(name) ?? {
    name,
    passwordHash: '',
    hashingAlgorithm: RABBITMQ_SHA256,
    tags: [],
    ...NO_LIMITS,
  };
  const {
    'max-connections': maxConnections = current.maxConnections,
    'max-channels': maxChannels = current.maxChannels,
    'max-queues': maxQueues = current.maxQueues,
  } = limits;
  return { ...current, ...hashed, tags: given.tags ?? current.tags, maxConnections, maxChannels, maxQueues };
}
