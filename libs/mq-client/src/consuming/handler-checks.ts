import { checkText, invalid, MAX_NAME_BYTES } from '../checks.js';
import type { Connection } from '../connection/connection.js';
import type { MqConsumerOptions } from '../options.js';
import { encodePosition } from '../streams/position.js';
import { LIMIT_OPTIONS } from './limits.js';

/** Throws if the options that one handler has for itself are invalid, or rule each other out. */
export function checkHandlerOptions(options: MqConsumerOptions): void {
  checkSelection(options);
  checkInbox(options);
}

/** Throws, naming the option, if this broker would ignore one that a handler has. */
export function requireSupport(connection: Connection, handlers: readonly MqConsumerOptions[]): void {
  const isUsed = (name: keyof MqConsumerOptions): boolean => handlers.some((options) => options[name]);
  const feature = ([...LIMIT_OPTIONS, 'tags', 'filter', 'schedule'] as const).find(isUsed);
  if (feature && !connection.extended) throw new Error(`${feature} needs NestMQ, and this broker is another`);
  const limit = LIMIT_OPTIONS.find(isUsed);
  if (limit && !connection.supportsLimits) throw new Error(`${limit} needs a later NestMQ`);
}

function checkFollowing({ stream, from = 'next', exchange, broadcast }: MqConsumerOptions): void {
  checkText('stream', stream, 1, MAX_NAME_BYTES);
  encodePosition('from', from);
  if (exchange !== undefined)
    throw new Error(`give stream or exchange, not both; a stream is bound in MqModule's "streams"`);
  if (broadcast) throw new Error('stream allows no broadcast; let each instance use MqClient.read');
}

function checkInbox({ inbox = false, ack = 'auto', batch, broadcast }: MqConsumerOptions): void {
  if (typeof inbox !== 'boolean') throw invalid('inbox', 'true or false', inbox);
  if (!inbox) return;
  if (ack !== 'auto')
    throw new Error("inbox needs ack: 'auto', since the commit is what settles the message");
  if (batch) throw new Error('inbox rules out batch, since one item cannot be rolled back alone');
  if (broadcast)
    throw new Error('inbox rules out broadcast, since only one instance would handle each message');
}

function checkSelection(options: MqConsumerOptions): void {
  const { exchange, routingKey = '#', tags, filter, broadcast, declare } = options;
  const selector = (['routingKey', 'tags', 'filter', 'broadcast'] as const).find((name) => options[name]);
  if (options.stream !== undefined) checkFollowing(options);
  else if (options.from !== undefined) throw new Error('from needs stream');
  else if (exchange === undefined && selector) throw new Error(`${selector} needs exchange`);
  if (exchange !== undefined) checkText('exchange', exchange, 1, MAX_NAME_BYTES);
  const keys = [routingKey].flat();
  if (keys.length === 0) throw invalid('routingKey', 'a key, or a list of at least one', routingKey);
  for (const key of keys) checkText('routingKey', key, 0, MAX_NAME_BYTES);
  if (tags && !(Array.isArray(tags) && tags.length > 0))
    throw invalid('tags', 'a list of at least one', tags);
  for (const tag of tags ?? []) checkText('each of tags', tag, 1, 1024);
  if (declare === false && (broadcast || filter)) {
    throw new Error(`${broadcast ? 'broadcast' : 'filter'} needs a binding, which declare: false rules out`);
  }
}
