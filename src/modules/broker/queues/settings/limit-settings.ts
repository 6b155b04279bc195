import { decodeFieldTable, encodeFieldTable, type FieldTable } from '../../../../codec/field-table.js';
import { preconditionFailed } from '../../broker-error.js';
import { checkField, type FieldCheck } from '../../message/field-checks.js';
import type { Setting } from './setting.js';

const MAX_COUNT = 1_000_000_000;
const MAX_WINDOW_MS = 31 * 24 * 60 * 60 * 1000;
const DEFAULT_WINDOW_MS = 1000;

export interface Rate {
  readonly limit: number;
  readonly windowMs: number;
}

/** The limits that one consumer, a queue's arguments or a policy ask for. It crosses to other nodes as JSON. */
export interface Limits {
  readonly rate?: Rate;
  readonly maxActive?: number;
  readonly keyRate?: Rate;
  readonly keyMaxActive?: number;
}

/** Some clients can send only strings. A fraction is refused, since rounding it would change the limit. */
function wholeNumber(max: number): FieldCheck<number> {
  return {
    expected: `a whole number from 1 to ${max}`,
    parse(value) {
      const isNumeric = typeof value === 'bigint' || (typeof value === 'string' && /^\d{1,20}$/.test(value));
      const number = isNumeric ? Number(value) : value;
      const fits = typeof number === 'number' && Number.isInteger(number) && number >= 1 && number <= max;
      return fits ? number : undefined;
    },
  };
}

function limitSetting(name: string, max: number): Setting<number> {
  return { name, check: wholeNumber(max), mayDifferOnRedeclare: true, extension: true };
}

const RATE_LIMIT = limitSetting('rate-limit', MAX_COUNT);
const RATE_WINDOW = limitSetting('rate-window', MAX_WINDOW_MS);
const MAX_ACTIVE = limitSetting('max-active', MAX_COUNT);
const KEY_RATE_LIMIT = limitSetting('key-rate-limit', MAX_COUNT);
const KEY_RATE_WINDOW = limitSetting('key-rate-window', MAX_WINDOW_MS);
const KEY_MAX_ACTIVE = limitSetting('key-max-active', MAX_COUNT);

/** A window belongs to the limit that stands beside it, and is never combined with one from elsewhere. */
const RATES = [
  [RATE_LIMIT, RATE_WINDOW],
  [KEY_RATE_LIMIT, KEY_RATE_WINDOW],
] as const;

export const LIMIT_SETTINGS: readonly Setting<number>[] = [...RATES.flat(), MAX_ACTIVE, KEY_MAX_ACTIVE];

/** `prefix` is `x-` in arguments, and empty in a policy. It gives `undefined` if the table sets no limit. */
export function readLimits(table: FieldTable, prefix: string): Limits | undefined {
  const read = ({ name, check }: Setting<number>): number | undefined => {
    const value = table[prefix + name];
    return value === undefined ? undefined : check.parse(value);
  };
  const [rate, keyRate] = RATES.map(([limitName, windowName]) => {
    const limit = read(limitName);
    return limit === undefined ? undefined : { limit, windowMs: read(windowName) ?? DEFAULT_WINDOW_MS };
  });
  const [maxActive, keyMaxActive] = [read(MAX_ACTIVE), read(KEY_MAX_ACTIVE)];
  return rate || keyRate || maxActive || keyMaxActive
    ? { rate, maxActive, keyRate, keyMaxActive }
    : undefined;
}

/** Throws `PRECONDITION_FAILED`. `subject` completes "invalid …" for the name of a field. */
export function checkLimits(table: FieldTable, prefix: string, subject: (name: string) => string): void {
  for (const { name, check } of LIMIT_SETTINGS)
    checkField(table[prefix + name], check, subject(prefix + name));
  for (const [limit, window] of RATES) {
    if (table[prefix + window.name] !== undefined && table[prefix + limit.name] === undefined)
      throw preconditionFailed(`invalid ${subject(prefix + window.name)}: it needs '${prefix}${limit.name}'`);
  }
}

/**
 * A queue's arguments after a declaration that may give other limits, or `undefined` if it changes none. A limit
 * that it leaves out stays, so a publisher need not know the limits to declare the queue.
 */
export function withNewLimits(current: FieldTable, declared: FieldTable): FieldTable | undefined {
  const groups = [...RATES, [MAX_ACTIVE], [KEY_MAX_ACTIVE]].map((group) =>
    group.map(({ name }) => `x-${name}`),
  );
  const given = groups.filter(([limit]) => declared[limit!] !== undefined).flat();
  if (given.every((name) => declared[name] === current[name])) return undefined;
  const changed = decodeFieldTable(encodeFieldTable(current));
  for (const name of given) {
    if (declared[name] === undefined) delete changed[name];
    else changed[name] = declared[name];
  }
  return changed;
}
