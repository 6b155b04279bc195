import { randomUUID } from 'node:crypto';
import { isDate } from 'node:util/types';
import type { Options } from 'amqplib';
import { checkDuration, checkText, checkWhole, invalid, MAX_DELAY_MS, MAX_NAME_BYTES } from '../checks.js';
import { MqPublishError } from '../errors.js';
import type { MqPublishOptions, MqSerializer, MqTarget } from '../options.js';
import type { Settings } from '../settings.js';
import { messageOf, quote } from '../text.js';
import type { ClassSerializer } from './class-serializer.js';
import { setProperties } from './properties.js';

export const JOB_ID_HEADER = 'x-nestmq-job-id';
const MAX_LABEL_BYTES = 1024;
const EXTENSION_OPTIONS = ['fairKey', 'delayMs', 'deliverAt', 'orderKey', 'dedupId'] as const;
/** These describe one delivery of a message, so they are dropped when its headers are published again. */
const SPENT_HEADER =
  /^x-(deliver-a(fter|t)|dedup-id|nestmq-(job-.*|children|parent-token|position)|attempt|error|deferrals|deferred-s(ince|cope)|original-.*|delivery-count|schedule-id|scheduled-at|stream-offset|(.*-)?death(-.*)?)$/;

/** A message that is ready for the wire. */
export interface Outgoing {
  readonly exchange: string;
  readonly routingKey: string;
  readonly body: Buffer;
  readonly properties: Options.Publish & { headers: Record<string, unknown> };
  /** An option that it uses, which only NestMQ has. */
  readonly extension?: string;
}

/** A payload that the serializer has written already. */
export class Serialized {
  readonly body: Buffer;
  readonly contentType: string;

  constructor({ body, contentType }: ReturnType<MqSerializer['serialize']>) {
    this.body = body;
    this.contentType = contentType;
  }
}

/** What decides how an app's payloads are written, and its queues named. */
interface Format {
  readonly settings: Pick<Settings, 'queueNames'> & { serializer: Pick<MqSerializer, 'serialize'> };
  readonly classSerializer: ClassSerializer;
}

export function describeTarget({ exchange, routingKey }: Pick<Outgoing, 'exchange' | 'routingKey'>): string {
  return exchange
    ? `exchange ${quote(exchange)} with routing key ${quote(routingKey)}`
    : `queue ${quote(routingKey)}`;
}

export function withoutSpentHeaders(headers: Record<string, unknown> | undefined): Record<string, unknown> {
  if (!headers) return {};
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !SPENT_HEADER.test(name)));
}

/** Throws `MqPublishError` for whatever the broker would answer by closing the channel. */
export function compose(
  target: MqTarget,
  payload: unknown,
  options: MqPublishOptions,
  { settings: { serializer, queueNames }, classSerializer }: Format,
): Outgoing {
  const given = options.properties;
  const { messageId = given?.messageId ?? randomUUID(), priority = given?.priority } = options;
  const { ttlMs = given?.expiration === undefined ? undefined : Number(given.expiration) } = options;
  let step = 'Cannot publish';
  try {
    const { exchange, routingKey } = addressOf(target, queueNames);
    const properties: Outgoing['properties'] = {
      messageId: checkText('messageId', messageId, 1, MAX_NAME_BYTES),
      headers: headersOf(options),
      priority: priority === undefined ? undefined : checkWhole('priority', priority, 0, 255),
      expiration: ttlMs === undefined ? undefined : checkDuration('ttlMs', ttlMs, 0, MAX_DELAY_MS),
      timestamp: Math.floor(Date.now() / 1000),
      persistent: true,
      mandatory: !options.allowUnrouted,
      contentType: undefined,
    };
    if (given) setProperties(properties, given);
    if (given?.replyTo) properties.replyTo = queueNames.get(given.replyTo) ?? given.replyTo;
    step = 'Cannot serialise the payload';
    const { body, contentType } =
      payload instanceof Serialized ? payload : serializer.serialize(classSerializer.apply(payload));
    properties.contentType ??= contentType;
    const extension = EXTENSION_OPTIONS.find((name) => options[name] !== undefined);
    return { exchange, routingKey, body, properties, extension };
  } catch (cause) {
    throw new MqPublishError(`${step}: ${messageOf(cause)}`, 'not-sent', messageId, { cause });
  }
}

function addressOf(
  target: MqTarget,
  queueNames: Settings['queueNames'],
): { exchange: string; routingKey: string } {
  const { queue, exchange, routingKey } = (
    typeof target === 'string' ? { queue: target } : { ...target }
  ) as {
    [Name in 'queue' | 'exchange' | 'routingKey']?: string;
  };
  if ((queue === undefined) === (exchange === undefined)) {
    throw invalid('the target', "a queue's name, { queue } or { exchange, routingKey }", target);
  }
  if (queue !== undefined)
    return {
      exchange: '',
      routingKey: checkText('queue', queueNames.get(queue) ?? queue, 1, MAX_NAME_BYTES),
    };
  return {
    exchange: checkText('exchange', exchange, 0, MAX_NAME_BYTES),
    routingKey: checkText('routingKey', routingKey ?? '', 0, MAX_NAME_BYTES),
  };
}

function headersOf(options: MqPublishOptions): Record<string, unknown> {
  const { delayMs, deliverAt, orderKey, fairKey, dedupId, tag, key } = options;
  const inProperties = options.properties?.headers;
  const headers = withoutSpentHeaders(
    inProperties ? { ...inProperties, ...options.headers } : options.headers,
  );
  for (const name in headers) headers[name] = withTimestamps(headers[name]);
  if (delayMs !== undefined && deliverAt !== undefined)
    throw new Error('give delayMs or deliverAt, not both');
  if (delayMs !== undefined) headers['x-deliver-after'] = checkDuration('delayMs', delayMs, 0, MAX_DELAY_MS);
  if (deliverAt !== undefined) {
    headers['x-deliver-at'] = checkDuration('deliverAt', Number(deliverAt), 0, Date.now() + MAX_DELAY_MS);
  }
  if (orderKey !== undefined) headers['x-order-key'] = label('orderKey', orderKey);
  if (fairKey !== undefined) headers['x-fair-key'] = label('fairKey', fairKey);
  if (dedupId !== undefined) headers['x-dedup-id'] = label('dedupId', dedupId);
  if (tag !== undefined) headers['x-tag'] = label('tag', tag);
  if (key !== undefined) headers['x-key'] = label('key', key);
  return headers;
}

function label(name: string, value: string | number): string {
  return checkText(name, Number.isFinite(value) ? String(value) : value, 1, MAX_LABEL_BYTES);
}

/** amqplib would write a `Date` as an empty table. */
function withTimestamps(value: unknown): unknown {
  if (typeof value !== 'object' || value === null || Buffer.isBuffer(value)) return value;
  if (isDate(value)) return { '!': 'timestamp', value: Math.floor(value.getTime() / 1000) };
  if (Array.isArray(value)) return value.map(withTimestamps);
  return Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, withTimestamps(inner)]));
}
