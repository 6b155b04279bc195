import { compileFilter } from '../../exchanges/filter/compile-filter.js';
import type { Message } from '../../message/message.js';
import type { StepBudget } from '../../step-budget.js';
import type { StreamSelection } from './stream-read.js';

/** Says whether a reader wants a message. It throws if that takes more steps than `budget` has. */
export type Selector = (message: Message, budget: StepBudget) => boolean;

/** Gives nothing if every message is selected. Throws `PRECONDITION_FAILED` for a filter that is malformed. */
export function compileSelection(selection: StreamSelection = {}): Selector | undefined {
  const parts: Selector[] = [];
  if (selection.values) parts.push(byFilterValue(new Set(selection.values), selection.matchUnfiltered));
  if (selection.filter !== undefined) {
    const filter = compileFilter(selection.filter);
    parts.push((message, budget) => filter(message.headers(), budget));
  }
  return parts.length > 1 ? (message, budget) => parts.every((part) => part(message, budget)) : parts[0];
}

function byFilterValue(values: ReadonlySet<string>, matchUnfiltered: boolean = false): Selector {
  return (message) => {
    const value = message.brokerHeader('x-stream-filter-value');
    return typeof value === 'string' ? values.has(value) : matchUnfiltered;
  };
}
