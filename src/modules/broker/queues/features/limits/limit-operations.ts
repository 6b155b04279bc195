import { z } from 'zod';
import type { Hold, KeyHold } from '../../queue-handle.js';
import { operation } from '../../queue-operation.js';
import type { Rate } from '../../settings/limit-settings.js';
import { LIST_REQUEST } from '../list-request.js';

export const MAX_LISTED_KEYS = 1000;

export interface KeyBacklog {
  /** It is `null` for the messages that have no key. */
  readonly key: string | null;
  readonly ready: number;
  readonly unsettled: number;
  readonly heldBy: KeyHold | null;
}

export interface KeyList {
  /** The longest backlog comes first, unless another order was asked for. */
  readonly keys: KeyBacklog[];
  /** How many keys there are, listed or not. */
  readonly total: number;
  /** How many of them the search finds. */
  readonly matching: number;
  /** It is false while a queue that has just opened is still finding its keys. */
  readonly complete: boolean;
}

export const LIST_FAIR_KEYS = operation<KeyList>()({
  name: 'fair-keys.list',
  permission: 'read',
  request: z.strictObject({
    ...LIST_REQUEST,
    limit: z.int().min(1).max(MAX_LISTED_KEYS).default(100),
    sort: z.enum(['key', 'ready', 'unsettled']).default('ready'),
    descending: z.boolean().default(true),
  }),
});
export type KeyListRequest = z.output<typeof LIST_FAIR_KEYS.request>;

/** The strictest of the limits in force. There is one rate for each length of window. */
export interface LimitsInForce {
  readonly rates: Rate[];
  readonly maxActive: number | null;
  readonly keyRates: Rate[];
  readonly keyMaxActive: number | null;
  readonly heldBy: Hold | null;
}

export const READ_LIMITS = operation<LimitsInForce>()({
  name: 'limits.read',
  permission: 'read',
  request: z.strictObject({}),
});
