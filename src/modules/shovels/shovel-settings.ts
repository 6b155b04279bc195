import { z } from 'zod';
import type { FieldTable } from '../../codec/field-table.js';
import type { MessageProperties } from '../../codec/properties.js';
import { errorMessage } from '../../common/error-message.js';
import { normalizedArguments } from '../broker/topology/names.js';
import { validate } from '../broker/validate.js';
import { type AmqpUri, parseAmqpUri, withoutPassword } from './client/amqp-uri.js';

const MAX_URIS = 32;
const MAX_URI_CHARS = 4096;
const MAX_PREFETCH = 65_535;
const DAY_SECONDS = 86_400;
const URI_KEYS = ['src-uri', 'dest-uri'] as const;

/** Makes a schema of a function that throws. */
function checked<Input, Output>(input: z.ZodType<Input>, parse: (value: Input) => Output): z.ZodType<Output> {
  return input.transform((value, context) => {
    try {
      return parse(value);
    } catch (error) {
      context.addIssue({ code: 'custom', message: errorMessage(error) });
      return z.NEVER;
    }
  });
}

const NAME = z.string().refine((name) => Buffer.byteLength(name) <= 255, 'may have 255 bytes');
const QUEUE = NAME.min(1);
const URIS = z.preprocess(
  (value) => (typeof value === 'string' ? [value] : value),
  z
    .array(checked(z.string().max(MAX_URI_CHARS), parseAmqpUri), 'expected a URI, or a list of them')
    .min(1)
    .max(MAX_URIS),
);
/** Erlang writes an empty table as an empty list. */
const emptyListAsTable = (value: unknown): unknown =>
  Array.isArray(value) && value.length === 0 ? {} : value;
const TABLE = z.preprocess(emptyListAsTable, checked(z.record(z.string(), z.any()), normalizedArguments));
const PROTOCOL = z.enum(['amqp091', 'local'], "only 'amqp091' and 'local' are supported");
const PREFETCH = z.int().min(0).max(MAX_PREFETCH);
const DELETE_AFTER = z.union(
  [z.enum(['never', 'queue-length']), z.int().min(0)],
  "expected 'never', 'queue-length' or a number of messages",
);
const PROPERTIES = z.preprocess(
  emptyListAsTable,
  z
    .strictObject({
      content_type: NAME,
      content_encoding: NAME,
      delivery_mode: z.int().min(1).max(2),
      priority: z.int().min(0).max(255),
      correlation_id: NAME,
      reply_to: NAME,
      expiration: NAME,
      message_id: NAME,
      timestamp: z.int().min(0),
      type: NAME,
      user_id: NAME,
      app_id: NAME,
      cluster_id: NAME,
    })
    .partial(),
);

/** RabbitMQ's keys. Those without `src-` or `dest-` are older names of the same. */
const DEFINITION = z
  .strictObject({
    'src-protocol': PROTOCOL,
    'src-queue': QUEUE,
    'src-queue-args': TABLE,
    'src-predeclared': z.boolean(),
    'src-exchange': NAME,
    'src-exchange-key': NAME,
    'src-consumer-args': TABLE,
    'src-prefetch-count': PREFETCH,
    'prefetch-count': PREFETCH,
    'src-delete-after': DELETE_AFTER,
    'delete-after': DELETE_AFTER,
    'dest-protocol': PROTOCOL,
    'dest-queue': QUEUE,
    'dest-queue-args': TABLE,
    'dest-predeclared': z.boolean(),
    'dest-exchange': NAME,
    'dest-exchange-key': NAME,
    'dest-publish-properties': PROPERTIES,
    'publish-properties': PROPERTIES,
    'dest-add-forward-headers': z.boolean(),
    'add-forward-headers': z.boolean(),
    'dest-add-timestamp-header': z.boolean(),
    'add-timestamp-header': z.boolean(),
    'ack-mode': z.enum(['on-confirm', 'on-publish', 'no-ack']),
    'reconnect-delay': z.number().min(0).max(DAY_SECONDS),
  })
  .partial()
  .extend({ 'src-uri': URIS, 'dest-uri': URIS })
  .refine(
    (given) => (given['src-queue'] === undefined) !== (given['src-exchange'] === undefined),
    "give either 'src-queue' or 'src-exchange'",
  )
  .refine(
    (given) => given['dest-queue'] === undefined || given['dest-exchange'] === undefined,
    "give 'dest-queue' or 'dest-exchange', and not both",
  );

export interface ShovelEnd {
  readonly uris: readonly AmqpUri[];
  readonly queue: string | undefined;
  readonly queueArguments: FieldTable;
  readonly predeclared: boolean;
  readonly exchange: string | undefined;
  readonly exchangeKey: string | undefined;
}

export interface ShovelSettings {
  readonly source: ShovelEnd;
  readonly destination: ShovelEnd;
  readonly consumerArguments: FieldTable;
  readonly prefetch: number;
  readonly deleteAfter: 'never' | 'queue-length' | number;
  readonly properties: MessageProperties;
  readonly addsForwardHeaders: boolean;
  readonly addsTimestamp: boolean;
  readonly ackMode: string;
  /** 0 means that it does not try again. */
  readonly reconnectDelayMs: number;
}

/** Throws `PRECONDITION_FAILED`, naming each key that is wrong or not supported. */
export function readShovelSettings(value: unknown): ShovelSettings {
  const given = validate(DEFINITION, value);
  const end = (side: 'src' | 'dest'): ShovelEnd => ({
    uris: given[`${side}-uri`],
    queue: given[`${side}-queue`],
    queueArguments: given[`${side}-queue-args`] ?? {},
    predeclared: given[`${side}-predeclared`] ?? false,
    exchange: given[`${side}-exchange`],
    exchangeKey: given[`${side}-exchange-key`],
  });
  const properties = Object.entries(given['dest-publish-properties'] ?? given['publish-properties'] ?? {});
  return {
    source: end('src'),
    destination: end('dest'),
    consumerArguments: given['src-consumer-args'] ?? {},
    prefetch: (given['src-prefetch-count'] ?? given['prefetch-count'] ?? 1000) || MAX_PREFETCH,
    deleteAfter: given['src-delete-after'] ?? given['delete-after'] ?? 'never',
    properties: Object.fromEntries(
      properties.map(([name, each]) => [
        name.replace(/_(.)/, (_, letter: string) => letter.toUpperCase()),
        each,
      ]),
    ),
    addsForwardHeaders: given['dest-add-forward-headers'] ?? given['add-forward-headers'] ?? false,
    addsTimestamp: given['dest-add-timestamp-header'] ?? given['add-timestamp-header'] ?? false,
    ackMode: given['ack-mode'] ?? 'on-confirm',
    reconnectDelayMs: 1000 * (given['reconnect-delay'] ?? 1),
  };
}

/** The value of a shovel's parameter, once `readShovelSettings` has accepted it. */
export type ShovelValue = Record<string, unknown> & Record<(typeof URI_KEYS)[number], string | string[]>;

export function withoutPasswords(value: ShovelValue): ShovelValue {
  return mapUris(value, withoutPassword);
}

/** Lets a definition that was read from the API be written back. A password only ever goes where it went before. */
export function withPasswordsOf(stored: ShovelValue, value: ShovelValue): ShovelValue {
  return mapUris(
    value,
    (uri, key) => [stored[key]].flat().find((each) => withoutPassword(each) === uri) ?? uri,
  );
}

function mapUris(
  value: ShovelValue,
  map: (uri: string, key: (typeof URI_KEYS)[number]) => string,
): ShovelValue {
  const mapped = { ...value };
  for (const key of URI_KEYS) {
    const uris = value[key];
    mapped[key] = typeof uris === 'string' ? map(uris, key) : uris.map((uri) => map(uri, key));
  }
  return mapped;
}
