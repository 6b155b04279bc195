import { invalid } from '../checks.js';
import { deadLetterQueueOf } from '../connection/topology.js';
import { quote } from '../text.js';
import { type Address, type HandlerOptions, termsOf } from './contract.js';

/**
 * Adds the binding that brings a contract's messages to `queue`, as far as the options do not give one.
 * Throws, naming the handler, if none of those messages would come.
 */
export function withBinding(handler: string, queue: string, options: HandlerOptions): HandlerOptions {
  if (!('message' in options)) return options;
  // An import cycle leaves a contract undefined, and the handler would then take anything.
  const terms = termsOf(options.message);
  if (!terms) throw invalid(`${handler}: message`, 'a result of defineMessage', options.message);
  // Dead letters come by no binding, and one would fill their queue with live messages.
  if (queue.endsWith(deadLetterQueueOf(''))) return options;
  const address = options.message as Address;
  // A consumer group has no binding, and selects from its stream by the same key.
  const follows = options.stream !== undefined;
  const { exchange = follows ? undefined : address.exchange, routingKey = address.routingKey } = options;
  if (!follows && exchange === undefined && address.queue !== queue && options.declare !== false) {
    throw new Error(
      `${handler} consumes ${quote(queue)}, but ${quote(terms.name)} is sent to the queue ${quote(address.queue)}`,
    );
  }
  if (terms.routingKeyOf && routingKey === undefined)
    throw new Error(`${handler} needs a routingKey, since ${quote(terms.name)} computes its own`);
  return { ...options, exchange, routingKey };
}
