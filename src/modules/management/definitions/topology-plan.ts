import { errorMessage } from '../../../common/error-message.js';
import { preconditionFailed } from '../../broker/broker-error.js';
import { bindingKey } from '../../broker/exchanges/exchange.js';
import type {
  BindingDefinition,
  ExchangeDefinition,
  ParameterDefinition,
  PolicyDefinition,
  QueueDefinition,
  TopologyChange,
  VhostDefinition,
} from '../../broker/ports/topology-store.js';
import { withSelectionOf } from '../../broker/queues/features/follow/follow-settings.js';
import { withNewLimits } from '../../broker/queues/settings/limit-settings.js';
import { checkQueueDefinition } from '../../broker/queues/settings/settings-table.js';
import { describeResource, quote } from '../../broker/quote.js';
import {
  type BindingRequest,
  checkBinding,
  newBindingDefinition,
} from '../../broker/topology/binding-operations.js';
import {
  type ExchangeRequest,
  newExchangeDefinition,
  requireSameExchange,
} from '../../broker/topology/exchange-operations.js';
import { refuseReservedName } from '../../broker/topology/names.js';
import {
  newQueueDefinition,
  type QueueRequest,
  requireSameQueue,
  withDefaultType,
} from '../../broker/topology/queue-operations.js';
import type { Topology } from '../../broker/topology/topology.js';
import {
  newPolicyDefinition,
  type VhostChanges,
  vhostDefinition,
} from '../../broker/topology/vhost-operations.js';
import { VirtualHost } from '../../broker/topology/virtual-host.js';

const keyOf = (...parts: string[]): string => JSON.stringify(parts);

/** Changes that are checked against the topology and each other, and not yet made. To be used within one edit. */
export class TopologyPlan {
  private readonly vhosts = new Map<string, VhostDefinition>();
  /** Stand-ins for new virtual hosts, which have the built-in exchanges. */
  private readonly drafts = new Map<string, VirtualHost>();
  private readonly policies: PolicyDefinition[] = [];
  private readonly parameters: ParameterDefinition[] = [];
  private readonly exchanges = new Map<string, ExchangeDefinition>();
  private readonly queues = new Map<string, QueueDefinition>();
  private readonly addedQueues = new Map<string, number>();
  private readonly bindings = new Map<string, BindingDefinition>();

  /** With `keepsExisting`, a queue or exchange that differs from the wanted one is no error, and `notice` hears of it. */
  constructor(
    private readonly topology: Topology,
    private readonly keepsExisting: boolean,
    private readonly notice: (text: string) => void,
  ) {}

  requireVhost(name: string): VirtualHost {
    const vhost = this.topology.vhosts.get(name) ?? this.drafts.get(name);
    if (!vhost) throw preconditionFailed(`no vhost ${quote(name)}`);
    return vhost;
  }

  putVhost(name: string, changes: VhostChanges): void {
    const given = Object.fromEntries(Object.entries(changes).filter(([, value]) => value !== undefined));
    const definition = vhostDefinition(this.topology, name, { ...this.vhosts.get(name), ...given });
    this.vhosts.set(name, definition);
    if (!this.topology.vhosts.has(name)) this.drafts.set(name, new VirtualHost(this.topology, definition));
  }

  defaultQueueTypeOf(vhost: string): string {
    return (this.vhosts.get(vhost) ?? this.requireVhost(vhost).definition).defaultQueueType;
  }

  putPolicy(policy: PolicyDefinition): void {
    this.policies.push(newPolicyDefinition(policy));
  }

  putParameter(parameter: ParameterDefinition): void {
    this.parameters.push(parameter);
  }

  declareExchange(vhost: string, request: ExchangeRequest): void {
    const wanted = newExchangeDefinition(vhost, request, this.topology.context.hooks);
    const existing = this.exchange(vhost, wanted.name);
    const isStored = this.requireVhost(vhost).exchanges.has(wanted.name);
    if (existing) return void this.agrees(isStored, () => requireSameExchange(wanted, existing));
    refuseReservedName('exchange', wanted.name);
    this.exchanges.set(keyOf(vhost, wanted.name), wanted);
  }

  declareQueue(vhost: string, request: QueueRequest): void {
    const { definition: stored, queues } = this.requireVhost(vhost);
    const definition = this.vhosts.get(vhost) ?? stored;
    const existing = this.queue(vhost, request.name);
    const wanted = withDefaultType(newQueueDefinition(vhost, '', request), definition, existing);
    checkQueueDefinition(wanted);
    if (existing?.exclusive) throw preconditionFailed('an exclusive queue has this name');
    if (existing) {
      if (!this.agrees(queues.has(wanted.name), () => requireSameQueue(wanted, existing))) return;
      const reselected = withSelectionOf(wanted, existing);
      const limited = withNewLimits((reselected ?? existing).arguments, wanted.arguments);
      const changed = limited ? { ...existing, arguments: limited } : reselected;
      if (changed) this.queues.set(keyOf(vhost, wanted.name), changed);
      return;
    }
    const limit = definition.maxQueues ?? Infinity;
    const added = this.addedQueues.get(vhost) ?? 0;
    if (queues.size + added >= limit)
      throw preconditionFailed(`queue limit in vhost ${quote(vhost)} (${limit}) is reached`);
    this.addedQueues.set(vhost, added + 1);
    this.queues.set(keyOf(vhost, wanted.name), wanted);
  }

  bind(vhost: string, request: BindingRequest): void {
    const wanted = newBindingDefinition(vhost, request);
    const { source, destinationKind, destination } = wanted;
    const exchange = this.exchange(vhost, source);
    if (!exchange) throw preconditionFailed(`no ${describeResource('exchange', source, vhost)}`);
    if (!this[destinationKind](vhost, destination))
      throw preconditionFailed(`no ${describeResource(destinationKind, destination, vhost)}`);
    checkBinding(wanted, exchange, this.topology.context.hooks);
    const existing = this.requireVhost(vhost)
      .exchanges.get(source)
      ?.bindings.get(bindingKey(wanted))?.definition;
    if (existing && existing.arguments['x-filter'] === wanted.arguments['x-filter']) return;
    this.bindings.set(keyOf(vhost, source, bindingKey(wanted)), { ...wanted, id: existing?.id ?? wanted.id });
  }

  *changes(): Generator<TopologyChange> {
    const action = 'put';
    for (const vhost of this.vhosts.values()) yield { action, vhost };
    for (const policy of this.policies) yield { action, policy };
    for (const parameter of this.parameters) yield { action, parameter };
    for (const exchange of this.exchanges.values()) yield { action, exchange };
    for (const queue of this.queues.values()) yield { action, queue };
    for (const binding of this.bindings.values()) yield { action, binding };
  }

  /** Of two entries with one name in the same file, the first counts, as in RabbitMQ. */
  private agrees(isStored: boolean, requireSame: () => void): boolean {
    try {
      requireSame();
      return true;
    } catch (error) {
      if (isStored && !this.keepsExisting) throw error;
      this.notice(`kept ${isStored ? 'what exists' : 'the first entry'}, despite an ${errorMessage(error)}`);
      return false;
    }
  }

  private exchange(vhost: string, name: string): ExchangeDefinition | undefined {
    return this.requireVhost(vhost).exchanges.get(name)?.definition ?? this.exchanges.get(keyOf(vhost, name));
  }

  private queue(vhost: string, name: string): QueueDefinition | undefined {
    return this.requireVhost(vhost).queues.get(name)?.definition ?? this.queues.get(keyOf(vhost, name));
  }
}
