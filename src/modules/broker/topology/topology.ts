import pLimit from 'p-limit';
import { BrokerError } from '../broker-error.js';
import type { BrokerContext } from '../context.js';
import { errorMessage } from '../../../common/error-message.js';
import { Pacer, runAtOnce, type Steps } from '../../../common/pacer.js';
import type { BrokerEvent } from '../hooks.js';
import type { StoredTopology, TopologyChange, TopologyStore } from '../ports/topology-store.js';
import type { DeclaredQueue } from '../queues/declared-queue.js';
import { quote } from '../quote.js';
import { durableChanges } from './durable-changes.js';
import { CLUSTER_NAME, GLOBAL } from './global-parameters.js';
import { OPERATOR_POLICY } from './operator-policies.js';
import { Parameters } from './parameters.js';
import { queueChurn } from './queue-churn.js';
import { provideQueue, retireQueue } from './queue-operations.js';
import { type Declaration, SharedEdits } from './shared-edits.js';
import { type OpenQueue, type VhostTopology, VirtualHost } from './virtual-host.js';

const QUEUES_OPENED_AT_ONCE = 16;

/** All virtual hosts. Edits run one at a time, and reach the store before they reach memory. */
export class Topology implements VhostTopology {
  readonly vhosts = new Map<string, VirtualHost>();
  readonly globalParameters = new Parameters();
  /** It is set at shutdown, so that an auto-delete queue stays although its consumers are disconnected. */
  frozen = false;
  /** All edits share it, since many short ones in a row hold the event loop as one long one does. */
  readonly pacer: Pacer;
  private readonly queueCounts = new Map<string, number>();
  private readonly sharedEdits = new SharedEdits(
    (task) => this.edit(task),
    (changes) => this.commit(changes),
  );

  constructor(
    readonly context: BrokerContext,
    private readonly store: TopologyStore,
    readonly openQueue: OpenQueue,
  ) {
    this.pacer = new Pacer(context.clock);
  }

  /** The name that an operator has given, if any. */
  get clusterName(): string | undefined {
    return this.globalParameters.find(GLOBAL.component, CLUSTER_NAME)?.value as string | undefined;
  }

  vhost(name: string): VirtualHost {
    const vhost = this.vhosts.get(name);
    if (!vhost) throw new BrokerError('NOT_ALLOWED', `vhost ${quote(name)} not found`);
    return vhost;
  }

  *allQueues(): Generator<DeclaredQueue> {
    for (const vhost of this.vhosts.values()) yield* vhost.queues.values();
  }

  queuesDeclaredBy(user: string): number {
    return this.queueCounts.get(user) ?? 0;
  }

  countQueue(user: string, change: number): void {
    this.queueCounts.set(user, this.queuesDeclaredBy(user) + change);
  }

  async restore(stored: StoredTopology): Promise<void> {
    const action = 'put';
    for (const vhost of stored.vhosts) this.apply({ action, vhost });
    for (const parameter of stored.parameters) this.apply({ action, parameter });
    for (const policy of stored.policies) this.apply({ action, policy });
    for (const vhost of this.vhosts.values())
      runAtOnce(vhost.followPolicies(new Set(vhost.policies.all().map(({ name }) => name))));
    for (const exchange of stored.exchanges) this.apply({ action, exchange });
    for (const queue of stored.queues) this.apply({ action, queue });
    for (const binding of stored.bindings) this.apply({ action, binding });
    const limit = pLimit(QUEUES_OPENED_AT_ONCE);
    await Promise.all([...this.allQueues()].map(({ handle }) => limit(() => handle.open())));
    for (const vhost of this.vhosts.values())
      for (const queue of vhost.queues.values()) vhost.configure(queue);
  }

  /** Runs `task` when no other edit does, so that what it checks still holds when it commits. */
  edit<Result>(task: () => Promise<Result> | Result, within?: VirtualHost): Promise<Result> {
    const checked = async (): Promise<Result> => {
      if (this.pacer.isDue) await this.pacer.nextTurn();
      if (within) this.requireExisting(within);
      return task();
    };
    this.sharedEdits.interrupt();
    return this.context.coordinator.edit(checked);
  }

  /** As `edit`, but the declarations that wait at the same time share their commit. */
  declare<Result>(declaration: Declaration<Result>, within: VirtualHost): Promise<Result> {
    return this.sharedEdits.add({
      subject: () => declaration.subject(),
      run: async (commit) => {
        if (this.pacer.isDue) await this.pacer.nextTurn();
        this.requireExisting(within);
        return declaration.run(commit);
      },
    });
  }

  /** Runs `task`, which commits nothing, after the edits that were asked for so far. */
  inspect<Result>(task: () => Promise<Result> | Result): Promise<Result> {
    this.sharedEdits.interrupt();
    return this.context.coordinator.inspect(task);
  }

  /** To be called within `edit`. `save` replaces the store's own, for a wider transaction. */
  async commit(
    changes: readonly TopologyChange[],
    save?: (durable: readonly TopologyChange[]) => Promise<void>,
  ): Promise<void> {
    const write = async (stored: readonly TopologyChange[]): Promise<void> => {
      if (save) await save(stored);
      else if (stored.length > 0) await this.store.apply(stored);
    };
    const durable = await this.pacer.run(durableChanges(this.vhosts, changes));
    const isDurable = (change: TopologyChange): boolean => durable.has(change);
    const { created, deleted } = queueChurn(this.vhosts, changes);
    let unfollowed: readonly TopologyChange[];
    try {
      unfollowed = await this.context.coordinator.commit({ changes, isDurable, write });
    } catch (error) {
      this.context.log.error(`Cannot store a change of the topology: ${errorMessage(error)}`);
      throw new BrokerError('RESOURCE_ERROR', `the change could not be stored: ${errorMessage(error)}`);
    }
    this.context.activity.queues.created += created;
    this.context.activity.queues.deleted += deleted;
    await this.follow(unfollowed);
  }

  provideQueue(vhost: VirtualHost, name: string, durable: boolean): Promise<void> {
    return provideQueue(vhost, name, durable);
  }

  retireQueue(vhost: VirtualHost, name: string, id: string): Promise<void> {
    return retireQueue(vhost, name, id);
  }

  /** Makes memory follow changes that are stored, and lets traffic through while there are many. */
  follow(changes: Iterable<TopologyChange>): Promise<void> {
    return this.pacer.run(this.following(changes));
  }

  private requireExisting(vhost: VirtualHost): void {
    if (this.vhosts.get(vhost.name) !== vhost)
      throw new BrokerError('NOT_ALLOWED', `vhost ${quote(vhost.name)} was deleted`);
  }

  private *following(changes: Iterable<TopologyChange>): Steps {
    // Policies are followed together, so that no queue takes on one that the next change outranks.
    const changedPolicies = new Map<string, Set<string>>();
    for (const change of changes) {
      const event = this.eventOf(change);
      this.apply(change);
      const policy = policyIn(change);
      if (policy) {
        const { vhost, name } = policy;
        changedPolicies.set(vhost, (changedPolicies.get(vhost) ?? new Set<string>()).add(name));
      } else if ('queue' in change && change.action === 'put') {
        const vhost = this.vhost(change.queue.vhost);
        vhost.configure(vhost.queue(change.queue.name));
      }
      if ('parameter' in change)
        for (const observe of this.context.hooks.parameterObservers) observe(change.parameter);
      if (event) this.context.hooks.emit(event);
      yield;
    }
    for (const [vhost, names] of changedPolicies) yield* this.vhosts.get(vhost)?.followPolicies(names) ?? [];
  }

  private apply(change: TopologyChange): void {
    if ('parameter' in change && change.parameter.vhost === GLOBAL.vhost)
      return this.globalParameters[change.action](change.parameter);
    if (!('vhost' in change)) return this.vhost(subjectOf(change).vhost).apply(change);
    const existing = this.vhosts.get(change.vhost.name);
    if (change.action === 'remove') {
      for (const { definition } of existing?.queues.values() ?? [])
        this.countQueue(definition.declaredBy, -1);
      this.vhosts.delete(change.vhost.name);
    } else if (existing) existing.definition = change.vhost;
    else this.vhosts.set(change.vhost.name, new VirtualHost(this, change.vhost));
  }

  private eventOf(change: TopologyChange): BrokerEvent | undefined {
    const verb = change.action === 'put' ? 'created' : 'deleted';
    if ('vhost' in change) {
      const isUpdate = verb === 'created' && this.vhosts.has(change.vhost.name);
      return { type: isUpdate ? 'vhost.updated' : `vhost.${verb}`, vhost: change.vhost.name };
    }
    const { vhost } = subjectOf(change);
    if ('exchange' in change) return { type: `exchange.${verb}`, vhost, name: change.exchange.name };
    if ('binding' in change) {
      const { source, destination, routingKey } = change.binding;
      return { type: `binding.${verb}`, vhost, source, destination, routingKey };
    }
    if (!('queue' in change) || (verb === 'created' && this.vhost(vhost).queues.has(change.queue.name)))
      return undefined;
    return { type: `queue.${verb}`, vhost, name: change.queue.name };
  }
}

/** Finds a policy of either kind. */
function policyIn(change: TopologyChange): { readonly vhost: string; readonly name: string } | undefined {
  if ('policy' in change) return change.policy;
  return 'parameter' in change && change.parameter.component === OPERATOR_POLICY
    ? change.parameter
    : undefined;
}

function subjectOf(change: Exclude<TopologyChange, { vhost: unknown }>): { readonly vhost: string } {
  if ('exchange' in change) return change.exchange;
  if ('parameter' in change) return change.parameter;
  return 'queue' in change ? change.queue : 'binding' in change ? change.binding : change.policy;
}
