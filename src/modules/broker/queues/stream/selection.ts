import type { FieldTable } from '../../../../codec/field-table.js';
import { compileFilter, type Filter } from '../../exchanges/filter/compile-filter.js';
import type { Route } from '../../exchanges/router.js';
import { copyKeysOf } from '../../exchanges/routing.js';
import { TopicRouter } from '../../exchanges/topic-router.js';
import type { Message } from '../../message/message.js';
import type { StepBudget } from '../../step-budget.js';
import type { KeyPattern, StreamSelection } from './stream-read.js';

/** Says whether a reader wants a message. It throws if that takes more steps than `budget` has. */
export type Selector = (message: Message, budget: StepBudget) => boolean;

/** Gives nothing if every message is selected. Throws `PRECONDITION_FAILED` for a filter that is malformed. */
export function compileSelection(selection: StreamSelection = {}): Selector | undefined {
  const parts: Selector[] = [];
  if (selection.keys) parts.push(byKey(selection.keys));
  if (selection.values) parts.push(byFilterValue(new Set(selection.values), selection.matchUnfiltered));
  if (selection.filter !== undefined) {
    const filter = compileFilter(selection.filter);
    parts.push((message, budget) => filter(message.headers(), budget));
  }
  return parts.length > 1 ? (message, budget) => parts.every((part) => part(message, budget)) : parts[0];
}

function byKey(patterns: readonly KeyPattern[]): Selector {
  const router = new TopicRouter<Route & { filter: Filter | undefined }>();
  for (const { key: routingKey, filter: source } of patterns) {
    const filter = source === undefined ? undefined : compileFilter(source);
    router.add({ routingKey, filter, arguments: {}, destination: '' });
  }
  return (message, budget) => {
    const copyKeys = message.brokerHeader('CC');
    const keys = [message.address().routingKey, ...(copyKeys ? copyKeysOf({ CC: copyKeys }) : [])];
    let headers: FieldTable | undefined;
    return router
      .matchAny(keys, budget)
      .some(({ filter }) => !filter || filter((headers ??= message.headers()), budget));
  };
}

function byFilterValue(values: ReadonlySet<string>, matchUnfiltered: boolean = false): Selector {
  return (message) => {
    const value = message.brokerHeader('x-stream-filter-value');
    return typeof value === 'string' ? values.has(value) : matchUnfiltered;
  };
}
