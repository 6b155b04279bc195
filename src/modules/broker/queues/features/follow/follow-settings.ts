import { types } from 'node:util';
import type { FieldTable, FieldValue } from '../../../../../codec/field-table.js';
import { preconditionFailed } from '../../../broker-error.js';
import { compileFilter } from '../../../exchanges/filter/compile-filter.js';
import { KIB } from '../../../limits.js';
import { checkField, type FieldCheck, listOf, text } from '../../../message/field-checks.js';
import { sameField } from '../../../message/field-equality.js';
import type { QueueDefinition } from '../../../ports/topology-store.js';
import { describeResource } from '../../../quote.js';
import type { Setting } from '../../settings/setting.js';
import type { KeyPattern, StreamStart } from '../../stream/stream-read.js';
import { STREAM_START } from '../../stream/stream-start.js';

const MAX_KEY_PATTERNS = 1000;
const KEY = text(255);
const FILTER = text(128 * KIB);

const KEY_PATTERN: FieldCheck<KeyPattern> = {
  expected: "a routing-key pattern, or a table of 'key' and 'filter'",
  parse(value) {
    const table = (typeof value === 'string' ? { key: value } : Object(value)) as FieldTable;
    const { key = null, filter, ...others } = table;
    const pattern = { key: KEY.parse(key), filter: filter === undefined ? undefined : FILTER.parse(filter) };
    const isValid =
      pattern.key !== undefined && pattern.filter === filter && Object.keys(others).length === 0;
    return isValid ? (pattern as KeyPattern) : undefined;
  },
};
const KEY_PATTERNS = listOf(KEY_PATTERN, MAX_KEY_PATTERNS);

const ARGUMENT = { onlyIn: 'arguments', extension: true } as const;
const CHANGEABLE = { ...ARGUMENT, mayDifferOnRedeclare: true };

export const FOLLOW: Setting<string> = { name: 'follow', check: text(255), ...ARGUMENT };
export const FOLLOW_FROM: Setting<StreamStart> = { name: 'follow-from', check: STREAM_START, ...CHANGEABLE };
export const FOLLOW_FILTER: Setting<string> = { name: 'follow-filter', check: FILTER, ...CHANGEABLE };
export const FOLLOW_KEYS: Setting<KeyPattern[]> = {
  name: 'follow-keys',
  check: {
    expected: `1 to ${MAX_KEY_PATTERNS} items, each ${KEY_PATTERN.expected}`,
    // An empty list would select nothing, which is more likely a slip than a wish.
    parse: (value) =>
      Array.isArray(value) && value.length === 0 ? undefined : KEY_PATTERNS.parse([value].flat()),
  },
  ...CHANGEABLE,
};

export const FOLLOW_SETTINGS: readonly Setting[] = [FOLLOW, FOLLOW_FROM, FOLLOW_KEYS, FOLLOW_FILTER];

const SELECTION_ARGUMENTS = [FOLLOW_KEYS, FOLLOW_FILTER].map(({ name }) => `x-${name}`);

/** The name of the stream that a queue follows, if it is a consumer group. */
export function followedStream({ arguments: args, durable, exclusive }: QueueDefinition): string | undefined {
  const stream: FieldValue | undefined = args['x-follow'];
  return typeof stream === 'string' && durable && !exclusive ? stream : undefined;
}

/** Throws `PRECONDITION_FAILED` if the arguments of a consumer group are wrong, or do not fit the queue. */
export function checkFollowing(definition: QueueDefinition): void {
  const subject = describeResource('queue', definition.name, definition.vhost);
  const read = <Value>({ name, check }: Setting<Value>): Value | undefined =>
    checkField(definition.arguments[`x-${name}`], check, `arg 'x-${name}' for ${subject}`);
  const given = FOLLOW_SETTINGS.filter((setting) => read(setting) !== undefined);
  if (given.length === 0) return;
  if (given[0] !== FOLLOW)
    throw preconditionFailed(`invalid arg 'x-${given[0]!.name}' without 'x-follow' for ${subject}`);
  if (followedStream(definition) === undefined)
    throw preconditionFailed(`invalid arg 'x-follow' for ${subject}: it has to be durable and not exclusive`);
  for (const filter of [read(FOLLOW_FILTER), ...(read(FOLLOW_KEYS) ?? []).map((pattern) => pattern.filter)])
    if (filter !== undefined) compileFilter(filter);
}

/** Exported definitions would show a timestamp as a number, which an import would take for an offset. */
export function withStartAsText(args: FieldTable): FieldTable {
  const from = args['x-follow-from'];
  if (types.isDate(from) && from.getUTCFullYear() <= 9999) args['x-follow-from'] = from.toISOString();
  return args;
}

/** A group that is declared again takes on the new selection. This gives its definition then, if that differs. */
export function withSelectionOf(
  wanted: QueueDefinition,
  current: QueueDefinition,
): QueueDefinition | undefined {
  if (followedStream(current) === undefined) return undefined;
  if (SELECTION_ARGUMENTS.every((name) => sameField(wanted.arguments[name], current.arguments[name])))
    return undefined;
  const args = { ...current.arguments };
  for (const name of SELECTION_ARGUMENTS) {
    if (wanted.arguments[name] === undefined) delete args[name];
    else args[name] = wanted.arguments[name];
  }
  return { ...current, arguments: args };
}
