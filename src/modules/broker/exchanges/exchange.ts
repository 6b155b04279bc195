import type { FieldTable } from '../../../codec/field-table.js';
import { fieldKey } from '../message/field-equality.js';
import type { BindingDefinition, ExchangeDefinition, PolicyDefinition } from '../ports/topology-store.js';
import type { DeclaredQueue } from '../queues/declared-queue.js';
import { DELAYED_EXCHANGE_TYPE, routingTypeOf } from './delayed-exchange.js';
import { compileFilter, type Filter } from './filter/compile-filter.js';
import type { ExchangeType, Route, Router } from './router.js';

export class Binding implements Route {
  readonly routingKey: string;
  readonly arguments: FieldTable;
  readonly destination: string;
  readonly filter: Filter | undefined;

  constructor(
    readonly definition: BindingDefinition,
    readonly source: Exchange,
    readonly target: Exchange | DeclaredQueue,
  ) {
    ({ routingKey: this.routingKey, arguments: this.arguments, destination: this.destination } = definition);
    const filter = definition.arguments['x-filter'];
    this.filter = typeof filter === 'string' ? compileFilter(filter) : undefined;
  }
}

/** Two bindings of one exchange are the same if they differ at most in their filter. */
export function bindingKey(binding: Omit<BindingDefinition, 'id'>): string {
  const compared = { ...binding.arguments, 'x-filter': undefined };
  return fieldKey([binding.destinationKind, binding.destination, binding.routingKey, compared]);
}

export class Exchange {
  readonly kind = 'exchange';
  readonly name: string;
  readonly delays: boolean;
  /** Topic permissions apply to it. */
  readonly hasTopics: boolean;
  /** This is absent if the plugin that provides the exchange's type is not loaded. */
  readonly router: Router<Binding> | undefined;
  /** The bindings from it, by `bindingKey`, and those that lead to it. */
  readonly bindings = new Map<string, Binding>();
  readonly incoming = new Set<Binding>();
  policy: PolicyDefinition | undefined = undefined;
  alternate: string | undefined = undefined;
  /** The number of the last routing that reached it, which keeps a message from going round a cycle. */
  reachedIn = 0;

  constructor(
    readonly definition: ExchangeDefinition,
    types: ReadonlyMap<string, ExchangeType>,
  ) {
    this.name = definition.name;
    this.delays = definition.type === DELAYED_EXCHANGE_TYPE;
    this.hasTopics = routingTypeOf(definition) === 'topic';
    this.router = types.get(routingTypeOf(definition))?.createRouter(definition.arguments);
  }

  configure(policy: PolicyDefinition | undefined): void {
    const alternate =
      this.definition.arguments['alternate-exchange'] ?? policy?.definition['alternate-exchange'];
    this.policy = policy;
    this.alternate = typeof alternate === 'string' ? alternate : undefined;
  }

  bind(binding: Binding): void {
    this.bindings.set(bindingKey(binding.definition), binding);
    this.router?.add(binding);
    binding.target.incoming.add(binding);
  }

  unbind(binding: Binding): void {
    this.bindings.delete(bindingKey(binding.definition));
    this.router?.remove(binding);
    binding.target.incoming.delete(binding);
  }
}
