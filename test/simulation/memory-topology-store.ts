import type {
  StoredTopology,
  TopologyChange,
  TopologyStore,
} from '../../src/modules/broker/ports/topology-store.js';

/** Holds the queues and bindings of the vhost `/`. A change is durable once `write` has run it. */
export class MemoryTopologyStore implements TopologyStore {
  write = async (change: () => void) => change();
  private readonly queues = new Map<string, StoredTopology['queues'][number]>();
  private readonly bindings = new Map<string, StoredTopology['bindings'][number]>();
  private clockOffsetMs = 0;
  private reservedId = 0;

  async load() {
    return {
      vhosts: [
        {
          name: '/',
          description: '',
          tags: [],
          defaultQueueType: 'classic',
          protectedFromDeletion: false,
          tracing: false,
          maxConnections: null,
          maxQueues: null,
        },
      ],
      exchanges: [],
      policies: [],
      parameters: [],
      queues: [...this.queues.values()],
      bindings: [...this.bindings.values()],
      clockOffsetMs: this.clockOffsetMs,
    };
  }

  apply(changes: readonly TopologyChange[]) {
    return this.write(() => {
      for (const change of changes) {
        if ('queue' in change) edit(this.queues, change.action, change.queue);
        else if ('binding' in change) edit(this.bindings, change.action, change.binding);
        else throw new Error('only queues and bindings are simulated');
      }
    });
  }

  async reservedNumbers() {
    return this.reservedId;
  }

  async reserveNumbers(givenId: number, count: number) {
    const earlierId = this.reservedId;
    const throughId = Math.max(earlierId, givenId) + count;
    await this.write(() => (this.reservedId = throughId));
    return { earlierId, throughId };
  }

  saveClockOffset(offsetMs: number) {
    return this.write(() => (this.clockOffsetMs = offsetMs));
  }
}

function edit<Row extends { id: string }>(rows: Map<string, Row>, action: 'put' | 'remove', row: Row) {
  if (action === 'put') rows.set(row.id, row);
  else rows.delete(row.id);
}
