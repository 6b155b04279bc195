import { BrokerError } from '../broker-error.js';
import type { BrokerContext } from '../context.js';
import { errorMessage } from '../../../common/error-message.js';
import type { Pacer, Steps } from '../../../common/pacer.js';
import { Binding, bindingKey, Exchange } from '../exchanges/exchange.js';
import { NO_ROUTES } from '../exchanges/router.js';
import { copyKeysOf, type Destinations, Routing } from '../exchanges/routing.js';
import type { Message } from '../message/message.js';
import type {
  BindingDefinition,
  ExchangeDefinition,
  ParameterDefinition,
  QueueDefinition,
  TopologyChange,
  VhostDefinition,
} from '../ports/topology-store.js';
import { DeclaredQueue } from '../queues/declared-queue.js';
import type { QueueHandle, Target } from '../queues/queue-handle.js';
import type { QueueHost } from '../queues/queue-host.js';
import type { QueueSettings } from '../queues/settings/queue-settings.js';
import { resolveQueueSettings } from '../queues/settings/resolve-settings.js';
import { describeResource, quote } from '../quote.js';
import type { Tracer } from '../tracer.js';
import { effectivePolicy, OPERATOR_POLICY, operatorPolicyOf } from './operator-policies.js';
import { Parameters } from './parameters.js';
import { Policies } from './policies.js';
import type { Declaration } from './shared-edits.js';

export const SETTLE_EXCHANGE = 'amq.nestmq.settle';
export const TRACE_EXCHANGE = 'amq.rabbitmq.trace';

export const BUILT_IN_EXCHANGES: ReadonlyMap<string, string> = new Map([
  ['', 'direct'],
  ['amq.direct', 'direct'],
  ['amq.fanout', 'fanout'],
  ['amq.headers', 'headers'],
  ['amq.match', 'headers'],
  [SETTLE_EXCHANGE, 'direct'],
  [TRACE_EXCHANGE, 'topic'],
  ['amq.topic', 'topic'],
]);

export type OpenQueue = (
  host: QueueHost,
  definition: QueueDefinition,
  settings: QueueSettings,
) => QueueHandle;

/** The part of `Topology` that work within one virtual host needs. Its members are explained there. */
export interface VhostTopology {
  readonly context: BrokerContext;
  readonly vhosts: ReadonlyMap<string, VirtualHost>;
  readonly frozen: boolean;
  readonly pacer: Pacer;
  readonly openQueue: OpenQueue;
  edit<Result>(task: () => Promise<Result> | Result, within?: VirtualHost): Promise<Result>;
  declare<Result>(declaration: Declaration<Result>, within: VirtualHost): Promise<Result>;
  inspect<Result>(task: () => Promise<Result> | Result): Promise<Result>;
  commit(changes: readonly TopologyChange[]): Promise<void>;
  queuesDeclaredBy(user: string): number;
  countQueue(user: string, change: number): void;
  provideQueue(vhost: VirtualHost, name: string, durable: boolean): Promise<void>;
  retireQueue(vhost: VirtualHost, name: string, id: string): Promise<void>;
}

/** The copy in memory of one virtual host's topology, which routing reads. */
export class VirtualHost implements QueueHost, Destinations {
  readonly name: string;
  readonly context: BrokerContext;
  readonly exchanges = new Map<string, Exchange>();
  readonly queues = new Map<string, DeclaredQueue>();
  readonly policies = new Policies((problem) =>
    this.context.log.warn(`In vhost ${quote(this.name)}, ${problem}`),
  );
  readonly operatorPolicies = new Policies((problem) =>
    this.context.log.warn(`Among the operator policies of vhost ${quote(this.name)}, ${problem}`),
  );
  readonly parameters = new Parameters();
  readonly pseudoQueues = new Map<string, Target>();
  readonly routing: Routing = new Routing(this);
  tracer: Tracer | undefined = undefined;

  constructor(
    readonly topology: VhostTopology,
    public definition: VhostDefinition,
  ) {
    this.name = definition.name;
    this.context = topology.context;
    for (const [name, type] of BUILT_IN_EXCHANGES) {
      const internal = name === TRACE_EXCHANGE;
      this.putExchange({
        vhost: this.name,
        name,
        type,
        durable: true,
        autoDelete: false,
        internal,
        arguments: {},
      });
    }
  }

  exchange(name: string): Exchange {
    return this.exchanges.get(name) ?? this.missing('exchange', name);
  }

  queue(name: string): DeclaredQueue {
    return this.queues.get(name) ?? this.missing('queue', name);
  }

  destinationOf({ destinationKind, destination }: BindingDefinition): Exchange | DeclaredQueue | undefined {
    return (destinationKind === 'queue' ? this.queues : this.exchanges).get(destination);
  }

  findPseudoQueue(name: string): Target | undefined {
    return this.pseudoQueues.get(name) ?? this.context.coordinator.findReplyTarget(this.name, name);
  }

  findQueue(name: string): DeclaredQueue | undefined {
    return this.queues.get(name);
  }

  findTarget(queue: string): Target | undefined {
    return this.queues.get(queue)?.handle;
  }

  findStream(name: string): DeclaredQueue | undefined {
    const queue = this.queues.get(name);
    return queue?.settings.type.isLog ? queue : undefined;
  }

  /** Throws if that takes too many steps, or a plugin's exchange fails. */
  routeThrough(name: string, routingKey: string, message: Message): readonly Target[] {
    const exchange = this.exchanges.get(name);
    if (!exchange) return NO_ROUTES;
    const copyKeys = copyKeysOf(message.headers());
    const { steps } = this.routing;
    try {
      return this.routing.route(exchange, routingKey, message, copyKeys.length > 0 ? copyKeys : undefined);
    } finally {
      this.context.deadLetterPace.chargeRouting(this.routing.steps - steps);
    }
  }

  provideQueue(name: string, durable: boolean): Promise<void> {
    return this.topology.provideQueue(this, name, durable);
  }

  retireQueue(name: string, id: string): void {
    this.topology.retireQueue(this, name, id).catch((error: unknown) => {
      this.context.log.error(
        `Cannot delete ${describeResource('queue', name, this.name)}: ${errorMessage(error)}`,
      );
    });
  }

  /** Makes memory follow a change that was checked and stored. A new queue still has to be started, and a policy to be followed. */
  apply(change: Exclude<TopologyChange, { vhost: VhostDefinition }>): void {
    const put = change.action === 'put';
    if ('exchange' in change) {
      if (put) this.putExchange(change.exchange);
      else this.exchanges.delete(change.exchange.name);
    } else if ('queue' in change) {
      if (put) this.putQueue(change.queue);
      else this.removeQueue(change.queue);
    } else if ('binding' in change) this.applyBinding(change.binding, put);
    else if ('parameter' in change) this.applyParameter(change.parameter, put);
    else if (put) this.policies.put(change.policy);
    else this.policies.remove(change.policy.name);
  }

  /** Gives each queue and exchange its policies, after those of either kind with the names `changed` were put or removed. */
  *followPolicies(changed: ReadonlySet<string>): Steps {
    const { policies, operatorPolicies } = this;
    for (const exchange of this.exchanges.values()) {
      if (policies.mayAffect(changed, exchange))
        exchange.configure(policies.forExchange(exchange.definition));
      yield;
    }
    for (const queue of this.queues.values()) {
      const { name, definition, policy, operatorPolicy } = queue;
      if (policies.mayAffect(changed, queue)) queue.policy = policies.forQueue(definition);
      if (operatorPolicies.mayAffect(changed, { name, policy: operatorPolicy }))
        queue.operatorPolicy = operatorPolicies.forQueue(definition);
      if (queue.policy !== policy || queue.operatorPolicy !== operatorPolicy) {
        queue.settings = settingsOf(queue);
        this.configure(queue);
      }
      yield;
    }
  }

  /** Hands a queue its settings, which also starts it. */
  configure(queue: DeclaredQueue): void {
    queue.handle.configure(queue.settings, queue.definition.paused);
  }

  /** Replaces the handle of a queue that was destroyed, but whose definition remains. */
  reopen(queue: DeclaredQueue): void {
    queue.alone = [this.topology.openQueue(this, queue.definition, queue.settings)];
    this.configure(queue);
  }

  private putExchange(definition: ExchangeDefinition): void {
    const exchange = new Exchange(definition, this.context.hooks.exchangeTypes);
    exchange.configure(this.policies.forExchange(definition));
    this.exchanges.set(definition.name, exchange);
  }

  private putQueue(definition: QueueDefinition): void {
    const existing = this.queues.get(definition.name);
    if (existing) {
      // Limits, and a consumer group's arguments, can change.
      existing.definition = definition;
      existing.settings = settingsOf(existing);
      return;
    }
    const policy = this.policies.forQueue(definition);
    const operatorPolicy = this.operatorPolicies.forQueue(definition);
    const settings = settingsOf({ definition, policy, operatorPolicy });
    const queue = new DeclaredQueue(
      definition,
      settings,
      this.topology.openQueue(this, definition, settings),
    );
    queue.policy = policy;
    queue.operatorPolicy = operatorPolicy;
    this.queues.set(definition.name, queue);
    this.topology.countQueue(definition.declaredBy, 1);
  }

  private removeQueue({ name, declaredBy }: QueueDefinition): void {
    const queue = this.queue(name);
    queue.owner?.delete(queue);
    this.queues.delete(name);
    this.topology.countQueue(declaredBy, -1);
  }

  private applyBinding(definition: BindingDefinition, put: boolean): void {
    const [source, target] = [this.exchanges.get(definition.source), this.destinationOf(definition)];
    const existing = source?.bindings.get(bindingKey(definition));
    if (existing) source?.unbind(existing);
    if (put && source && target) source.bind(new Binding(definition, source, target));
  }

  private applyParameter(parameter: ParameterDefinition, put: boolean): void {
    this.parameters[put ? 'put' : 'remove'](parameter);
    if (parameter.component !== OPERATOR_POLICY) return;
    if (put) this.operatorPolicies.put(operatorPolicyOf(parameter));
    else this.operatorPolicies.remove(parameter.name);
  }

  private missing(kind: 'queue' | 'exchange', name: string): never {
    throw new BrokerError('NOT_FOUND', `no ${describeResource(kind, name, this.name)}`);
  }
}

function settingsOf(queue: Pick<DeclaredQueue, 'definition' | 'policy' | 'operatorPolicy'>): QueueSettings {
  return resolveQueueSettings(queue.definition, effectivePolicy(queue.policy, queue.operatorPolicy));
}
