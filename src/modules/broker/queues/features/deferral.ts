import type { FieldTable } from '../../../../codec/field-table.js';
import type { Message } from '../../message/message.js';

/** A message carries its own record of deferrals, so that the record survives a restart or a change of node. */
const COUNT_HEADER = 'x-deferrals';
const SINCE_HEADER = 'x-deferred-since';
const SCOPE_HEADER = 'x-deferred-scope';

/** Removes the record. A message that fails was taken by a handler, which ends a run of deferrals. */
export const NO_DEFERRALS: FieldTable = {
  [COUNT_HEADER]: undefined,
  [SINCE_HEADER]: undefined,
  [SCOPE_HEADER]: undefined,
};

/** What waits together with a deferred message: its whole queue, or its fair key. */
export type DeferralScope = 'queue' | 'key';

/** A consumer puts a message off, without having failed at it. */
export interface Deferral {
  /** How long a run of deferrals with a limit may last, from the first of them. */
  readonly limitMs?: number;
  readonly scope?: DeferralScope;
}

/** The message as it should wait, and for how long. It is `undefined` once the deferral's limit has passed. */
export function deferred(
  message: Message,
  delayMs: number,
  { limitMs }: Deferral,
  wallMs: number,
): { message: Message; delayMs: number } | undefined {
  const sinceMs = Math.min(numberIn(message, SINCE_HEADER) ?? wallMs, wallMs);
  const leftMs = limitMs === undefined ? Infinity : sinceMs + limitMs - wallMs;
  if (leftMs <= 0) return undefined;
  const headers = {
    [COUNT_HEADER]: (numberIn(message, COUNT_HEADER) ?? 0) + 1,
    [SINCE_HEADER]: limitMs === undefined ? undefined : Math.floor(sinceMs),
  };
  return { message: message.edited({ headers }), delayMs: Math.min(delayMs, leftMs) };
}

/** What a waiting retry holds back. */
export function scopeOf(message: Message): DeferralScope | undefined {
  const scope = message.brokerHeader(SCOPE_HEADER);
  return scope === 'queue' || scope === 'key' ? scope : undefined;
}

/** Every retry passes through this, so that none waits with the scope of an earlier deferral, or a publisher's. */
export function withScope(message: Message, scope: DeferralScope | undefined): Message {
  return scopeOf(message) === scope ? message : message.edited({ headers: { [SCOPE_HEADER]: scope } });
}

function numberIn(message: Message, name: string): number | undefined {
  const value = message.header(name);
  return typeof value === 'number' && value >= 0 ? value : undefined;
}
