import type { FieldTable } from '../../../../codec/field-table.js';
import { BrokerError, preconditionFailed } from '../../broker-error.js';
import { checkField, type FieldCheck, flag, listOf, text } from '../../message/field-checks.js';
import { describeResource } from '../../quote.js';
import type { DeclaredQueue } from '../declared-queue.js';
import { compileSelection } from './selection.js';
import type { StreamSubscription } from './stream-read.js';
import { STREAM_START } from './stream-start.js';

const VALUES = listOf(text(1024), 1000);
const FILTER_VALUES: FieldCheck<string[]> = {
  expected: `a string, or ${VALUES.expected}`,
  parse: (value) => VALUES.parse(Array.isArray(value) ? value : [value]),
};
const FILTER: FieldCheck<string> = {
  expected: 'a string',
  parse: (value) => (typeof value === 'string' ? value : undefined),
};

/** Checks a request to consume, and says how it reads a stream. It gives nothing for a queue of another type. */
export function streamSubscriptionOf(
  { definition, settings }: DeclaredQueue,
  request: { readonly noAck: boolean; readonly prefetch: number; readonly arguments: FieldTable },
): StreamSubscription | undefined {
  const queue = describeResource('queue', definition.name, definition.vhost);
  const argument = <Value>(name: string, check: FieldCheck<Value>): Value | undefined =>
    checkField(request.arguments[name], check, `consumer arg '${name}' for ${queue}`);
  const refuse = (name: string, reason: string): void => {
    if (request.arguments[name] !== undefined)
      throw preconditionFailed(`invalid consumer arg '${name}': ${queue} ${reason}`);
  };
  if (!settings.type.isLog) {
    for (const name of ['x-stream-offset', 'x-filter']) refuse(name, 'is no stream');
    return undefined;
  }
  if (request.noAck)
    throw new BrokerError('NOT_IMPLEMENTED', `${queue} is a stream, whose consumers must acknowledge`);
  if (request.prefetch === 0)
    throw preconditionFailed(`consumer prefetch count is not set for ${queue}, which is a stream`);
  refuse('x-retry-delays', 'is a stream, which delivers nothing again');
  const select = {
    filter: argument('x-filter', FILTER),
    values: argument('x-stream-filter', FILTER_VALUES),
    matchUnfiltered: argument('x-stream-match-unfiltered', flag),
  };
  compileSelection(select);
  return { from: argument('x-stream-offset', STREAM_START) ?? 'next', select };
}
