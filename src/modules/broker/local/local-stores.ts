import type { SharedNames, SharedStore, SharedStores } from '../ports/shared-store.js';
import { STORE_QUEUE_PREFIX } from '../topology/names.js';
import type { Topology } from '../topology/topology.js';
import { QueueBackedStore } from './queue-backed-store.js';

/** The plugins' stores of a single broker, each of which is a queue of its virtual host. */
export class LocalStores implements SharedStores {
  constructor(private readonly topology: Topology) {}

  open(vhost: string, name: string): Promise<SharedStore> {
    return QueueBackedStore.open(this.topology.vhost(vhost), STORE_QUEUE_PREFIX + name);
  }

  async openNames(): Promise<SharedNames> {
    return {
      addHolder: () => undefined,
      holdingFree: async (names, task) => {
        await Promise.all(names.map(task));
      },
      review: () => undefined,
    };
  }

  vhostsWith(name: string): string[] {
    const vhosts = [...this.topology.vhosts.values()];
    return vhosts.filter(({ queues }) => queues.has(STORE_QUEUE_PREFIX + name)).map((vhost) => vhost.name);
  }

  synced(): Promise<boolean> {
    return this.topology.context.store.synced();
  }

  /** No other node can leave, so the listener is never called. */
  onVacancy(): void {}
}
