import type { TopologyChange } from '../ports/topology-store.js';
import type { VirtualHost } from './virtual-host.js';

/** Counts the queues that the changes will create and delete. Memory must not have followed them yet. */
export function queueChurn(
  vhosts: ReadonlyMap<string, VirtualHost>,
  changes: readonly TopologyChange[],
): { created: number; deleted: number } {
  const churn = { created: 0, deleted: 0 };
  for (const change of changes) {
    if ('queue' in change) {
      if (change.action === 'remove') churn.deleted++;
      else if (!vhosts.get(change.queue.vhost)?.queues.has(change.queue.name)) churn.created++;
    } else if ('vhost' in change && change.action === 'remove')
      churn.deleted += vhosts.get(change.vhost.name)?.queues.size ?? 0;
  }
  return churn;
}
