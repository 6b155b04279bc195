import type { FieldTable } from '../../../../../codec/field-table.js';
import { copyKeysOf } from '../../../exchanges/routing.js';
import type { ExactAddress, Message } from '../../../message/message.js';
import type { Ending } from '../../message-watcher.js';
import { NO_DEFERRALS } from '../deferral.js';

import { deathsOf, historyAuthor, withBrokerHistory } from './death-history.js';

export type DeathReason = 'rejected' | 'expired' | 'maxlen' | 'delivery_limit';

const DEATH_CAUSES: Readonly<Record<DeathReason, string>> = {
  rejected: 'a consumer rejected it',
  expired: 'it expired',
  maxlen: 'its queue was over the length limit',
  delivery_limit: 'it reached the delivery limit',
};

export function diedOf(reason: DeathReason): Ending {
  return { kind: 'failed', error: DEATH_CAUSES[reason] };
}

/** How many copies repeated dead-lettering has made of a message; see `copies.ts`. */
export const COPIES_HEADER = 'x-death-copies';

const FAILURE_HEADERS = [
  COPIES_HEADER,
  'x-attempt',
  'x-error',
  'x-original-queue',
  'x-original-exchange',
  'x-original-routing-key',
  'x-death',
  ...['first', 'last'].flatMap((which) =>
    ['queue', 'reason', 'exchange'].map((fact) => `x-${which}-death-${fact}`),
  ),
];

const textOf = (value: unknown): string | undefined => (typeof value === 'string' ? value : undefined);
const keyOf = (value: unknown): string | Buffer | undefined =>
  Buffer.isBuffer(value) ? value : textOf(value);

/** The headers with which RabbitMQ records that a message died in `queue`. */
export function deathHeaders(
  message: Message,
  queue: string,
  reason: DeathReason,
  wallMs: number,
): FieldTable {
  const headers = message.headers();
  const { exchange, routingKey } = message.exactAddress();
  const deaths = historyAuthor(headers) === 'broker' ? deathsOf(headers) : [];
  const same = deaths.find((death) => death.queue === queue && death.reason === reason);
  const death: FieldTable = same
    ? { ...same, count: (typeof same.count === 'number' ? same.count : 1) + 1 }
    : {
        count: 1,
        reason,
        queue,
        time: new Date(wallMs),
        exchange,
        'routing-keys': [routingKey, ...copyKeysOf({ CC: headers.CC })],
        'original-expiration': message.summary.expiration,
      };
  const first = {
    'x-first-death-queue': queue,
    'x-first-death-reason': reason,
    'x-first-death-exchange': exchange,
  };
  const last = {
    'x-last-death-queue': queue,
    'x-last-death-reason': reason,
    'x-last-death-exchange': exchange,
  };
  const others = deaths.filter((other) => other !== same);
  return withBrokerHistory({ ...(deaths.length === 0 && first), ...last }, [death, ...others]);
}

/** The queues in which the message has died since a consumer last rejected it. Going back to one is a cycle. */
export function queuesSinceRejection(deaths: readonly FieldTable[]): Set<unknown> {
  const rejection = deaths.findIndex(({ reason }) => reason === 'rejected');
  return new Set(deaths.slice(0, rejection < 0 ? undefined : rejection).map(({ queue }) => queue));
}

/** The headers that tell a consumer why a message is retried, or why it was given up. */
export function failureHeaders(message: Message, queue: string, attempt: number, error: string): FieldTable {
  const { exchange, routingKey } = message.exactAddress();
  return {
    ...NO_DEFERRALS,
    'x-attempt': attempt,
    'x-error': error,
    'x-original-queue': queue,
    'x-original-exchange': exchange,
    'x-original-routing-key': routingKey,
  };
}

export function failureOf(message: Message): string | undefined {
  return textOf(message.header('x-error')) ?? textOf(message.header('x-last-death-reason'));
}

/** The queue in which a message last failed. */
export function originOf(headers: FieldTable): string | undefined {
  return textOf(headers['x-original-queue']) ?? textOf(deathsOf(headers)[0]?.queue);
}

/** A dead letter as it was before it failed, and the queue in which it did. */
export function beforeFailure(message: Message): { queue: string; message: Message } | undefined {
  const headers = message.headers();
  const [death] = deathsOf(headers);
  const queue = originOf(headers);
  if (queue === undefined) return undefined;
  const keys = death?.['routing-keys'];
  const address: ExactAddress = {
    exchange: textOf(headers['x-original-exchange'] ?? death?.exchange) ?? '',
    routingKey:
      keyOf(headers['x-original-routing-key'] ?? (Array.isArray(keys) ? keys[0] : undefined)) ?? queue,
  };
  // Anyone can publish these headers, and a longer name would not fit in an address.
  if (Math.max(Buffer.byteLength(address.exchange), Buffer.byteLength(address.routingKey)) > 255)
    return undefined;
  const cleared = Object.fromEntries(FAILURE_HEADERS.map((name) => [name, undefined]));
  // Dead-lettering removes `CC`, whose keys may be how a consumer chooses the message's handler.
  const copyKeys = death?.queue === queue && Array.isArray(keys) ? keys.slice(1) : [];
  const restored = copyKeys.length > 0 ? { ...cleared, CC: copyKeys } : cleared;
  return { queue, message: message.edited({ headers: restored }, address) };
}
