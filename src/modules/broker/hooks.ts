import { BUILT_IN_EXCHANGE_TYPES } from './exchanges/built-in-types.js';
import type { ExchangeType } from './exchanges/router.js';
import type { Message } from './message/message.js';
import { Answerers } from './ports/questions.js';
import type { ParameterDefinition } from './ports/topology-store.js';

/** Something that happened in the broker, other than to a message. */
export type BrokerEvent =
  | { readonly type: 'vhost.created' | 'vhost.updated' | 'vhost.deleted'; readonly vhost: string }
  | {
      readonly type: 'exchange.created' | 'exchange.deleted' | 'queue.created' | 'queue.deleted';
      readonly vhost: string;
      readonly name: string;
    }
  | {
      readonly type: 'binding.created' | 'binding.deleted';
      readonly vhost: string;
      readonly source: string;
      readonly destination: string;
      readonly routingKey: string;
    }
  | {
      readonly type: 'connection.opened' | 'connection.closed';
      readonly vhost: string;
      readonly name: string;
      readonly user: string;
      readonly protocol: string;
    }
  | { readonly type: 'alarm.raised' | 'alarm.cleared'; readonly resource: 'memory' | 'disk' | 'database' }
  | { readonly type: 'store.failed'; readonly error: Error };

/** Returns the message to publish in its place, or throws `BrokerError` to refuse it. */
export type PublishHook = (message: Message, origin: { vhost: string; user: string }) => Message;

/** Where other modules plug into the broker. */
export class Hooks {
  readonly exchangeTypes = new Map<string, ExchangeType>(BUILT_IN_EXCHANGE_TYPES);
  readonly onPublish: PublishHook[] = [];
  /** Observers must not throw. */
  readonly observers: Array<(event: BrokerEvent) => void> = [];
  /** They hear of each parameter that is put or removed. It is no event, since a value may hold a password. */
  readonly parameterObservers = new Set<(parameter: ParameterDefinition) => void>();
  readonly answerers = new Answerers();

  emit(event: BrokerEvent): void {
    for (const observe of this.observers) observe(event);
  }
}
