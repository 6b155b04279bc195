import { preconditionFailed } from '../broker-error.js';
import type { PolicyDefinition, TopologyChange, VhostDefinition } from '../ports/topology-store.js';
import { DEFAULT_QUEUE_TYPE } from '../queues/types/queue-types.js';
import { quote } from '../quote.js';
import { GLOBAL } from './global-parameters.js';
import { checkName, normalizedArguments } from './names.js';
import { checkPolicy } from './policies.js';
import type { Topology } from './topology.js';
import type { VirtualHost } from './virtual-host.js';

const QUEUES_DESTROYED_AT_ONCE = 200;

export type VhostChanges = Partial<Omit<VhostDefinition, 'name'>>;

export function vhostDefinition(topology: Topology, name: string, changes: VhostChanges): VhostDefinition {
  checkName('virtual host name', name);
  if (name === '') throw preconditionFailed('a virtual host needs a name');
  const { coordinator } = topology.context;
  if ((changes.defaultQueueType ?? DEFAULT_QUEUE_TYPE.name) !== DEFAULT_QUEUE_TYPE.name)
    coordinator.requireEverywhere('default queue types');
  if (changes.protectedFromDeletion) coordinator.requireEverywhere('deletion protection');
  const defaults = {
    name,
    description: '',
    tags: [],
    defaultQueueType: DEFAULT_QUEUE_TYPE.name,
    protectedFromDeletion: false,
    tracing: false,
    maxConnections: null,
    maxQueues: null,
  };
  const given = Object.entries(changes).filter(([, value]) => value !== undefined);
  return { ...(topology.vhosts.get(name)?.definition ?? defaults), ...Object.fromEntries(given) };
}

/**
 * Creates a virtual host, or changes one. `saveNew` stores a new one together with its first permissions. `check`
 * runs within the edit, and refuses it by throwing.
 */
export function putVhost(
  topology: Topology,
  name: string,
  changes: VhostChanges = {},
  saveNew?: (creation: readonly TopologyChange[]) => Promise<void>,
  check?: () => void,
): Promise<void> {
  return topology.edit(() => {
    check?.();
    return topology.commit(
      [{ action: 'put', vhost: vhostDefinition(topology, name, changes) }],
      topology.vhosts.has(name) ? undefined : saveNew,
    );
  });
}

/** Only a reset deletes one that is protected from deletion. */
export function deleteVhost(
  topology: Topology,
  name: string,
  { isReset = false }: { isReset?: boolean } = {},
): Promise<void> {
  return topology.edit(async () => {
    const vhost = topology.vhosts.get(name);
    if (!vhost) return;
    if (vhost.definition.protectedFromDeletion && !isReset)
      throw preconditionFailed(`vhost ${quote(name)} is protected from deletion`);
    const queues = [...vhost.queues.values()];
    const destroyed: typeof queues = [];
    try {
      for (let first = 0; first < queues.length; first += QUEUES_DESTROYED_AT_ONCE) {
        const some = queues.slice(first, first + QUEUES_DESTROYED_AT_ONCE);
        destroyed.push(...some);
        await Promise.all(some.map(({ handle }) => handle.destroy()));
        if (topology.pacer.isDue) await topology.pacer.nextTurn();
      }
      await topology.commit([{ action: 'remove', vhost: vhost.definition }]);
    } catch (error) {
      for (const queue of destroyed) vhost.reopen(queue);
      throw error;
    }
  });
}

/** Deletes everything, and creates the virtual host that a new broker has. */
export async function resetTopology(topology: Topology): Promise<void> {
  for (const name of topology.vhosts.keys()) await deleteVhost(topology, name, { isReset: true });
  const parameters = topology.globalParameters.all(GLOBAL.component);
  await topology.edit(() =>
    topology.commit(parameters.map((parameter) => ({ action: 'remove', parameter }))),
  );
  await putVhost(topology, '/');
}

export function newPolicyDefinition(request: PolicyDefinition): PolicyDefinition {
  const policy = { ...request, definition: normalizedArguments(request.definition) };
  checkPolicy(policy);
  return policy;
}

/** `check` runs within the edit, and refuses it by throwing. */
export async function putPolicy(
  vhost: VirtualHost,
  request: Omit<PolicyDefinition, 'vhost'>,
  check?: () => void,
): Promise<void> {
  const policy = newPolicyDefinition({ ...request, vhost: vhost.name });
  await vhost.topology.edit(() => {
    check?.();
    return vhost.topology.commit([{ action: 'put', policy }]);
  }, vhost);
}

export function deletePolicy(vhost: VirtualHost, name: string): Promise<void> {
  return vhost.topology.edit(async () => {
    const policy = vhost.policies.find(name);
    if (policy) await vhost.topology.commit([{ action: 'remove', policy }]);
  }, vhost);
}

export function deleteParameter(vhost: VirtualHost, component: string, name: string): Promise<void> {
  return vhost.topology.edit(async () => {
    const parameter = vhost.parameters.find(component, name);
    if (parameter) await vhost.topology.commit([{ action: 'remove', parameter }]);
  }, vhost);
}
