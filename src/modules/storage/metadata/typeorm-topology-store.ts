import type { EntityManager, EntityTarget, ObjectLiteral } from 'typeorm';
import type { StoredTopology, TopologyChange, TopologyStore } from '../../broker/ports/topology-store.js';
import { BindingEntity } from './binding.entity.js';
import { ExchangeEntity } from './exchange.entity.js';
import { FactEntity } from './fact.entity.js';
import type { MetadataDatabase } from './metadata-database.js';
import { ParameterEntity } from './parameter.entity.js';
import { PermissionEntity } from './permission.entity.js';
import { PolicyEntity } from './policy.entity.js';
import { QueueEntity } from './queue.entity.js';
import { TopicPermissionEntity } from './topic-permission.entity.js';
import { VhostEntity } from './vhost.entity.js';

const CLOCK_OFFSET = 'clockOffsetMs';
const RESERVED_NUMBERS = 'reservedNumbers';
const MAX_ROWS_PER_STATEMENT = 100;

export class TypeormTopologyStore implements TopologyStore {
  constructor(private readonly database: MetadataDatabase) {}

  load(): Promise<StoredTopology> {
    return this.database.transaction(async (manager) => ({
      vhosts: await manager.find(VhostEntity),
      exchanges: await manager.find(ExchangeEntity),
      queues: await manager.find(QueueEntity),
      bindings: await manager.find(BindingEntity),
      policies: await manager.find(PolicyEntity),
      parameters: await manager.find(ParameterEntity),
      clockOffsetMs: Number((await manager.findOneBy(FactEntity, { name: CLOCK_OFFSET }))?.value ?? 0),
    }));
  }

  apply(changes: readonly TopologyChange[]): Promise<void> {
    return this.database.transaction((manager) => writeTopologyChanges(manager, changes));
  }

  async saveClockOffset(offsetMs: number): Promise<void> {
    const fact = { name: CLOCK_OFFSET, value: String(offsetMs) };
    await this.database.transaction((manager) => manager.upsert(FactEntity, fact, ['name']));
  }

  async reservedNumbers(): Promise<number> {
    const fact = await this.database.transaction((manager) =>
      manager.findOneByOrFail(FactEntity, { name: RESERVED_NUMBERS }),
    );
    return Number(fact.value);
  }

  reserveNumbers(givenId: number, count: number): Promise<{ earlierId: number; throughId: number }> {
    const key = { name: RESERVED_NUMBERS };
    return this.database.transaction(async (manager) => {
      // Writing the row first locks it, so that nodes of a cluster take turns.
      await manager.update(FactEntity, key, { value: () => 'value' });
      const earlierId = Number((await manager.findOneByOrFail(FactEntity, key)).value);
      const throughId = Math.max(earlierId, givenId) + count;
      await manager.update(FactEntity, key, { value: String(throughId) });
      return { earlierId, throughId };
    });
  }
}

export async function writeTopologyChanges(
  manager: EntityManager,
  changes: readonly TopologyChange[],
): Promise<void> {
  for (let next = 0; next < changes.length;) {
    const change = changes[next]!;
    const [entity, , key] = rowOf(change);
    if (change.action === 'put') {
      const rows = leadingRows(entity, changes.slice(next, next + MAX_ROWS_PER_STATEMENT));
      await manager.upsert(entity, rows, Object.keys(key));
      next += rows.length;
      continue;
    }
    await manager.delete(entity, key);
    next++;
    if (!('vhost' in change)) continue;
    for (const inside of [
      ExchangeEntity,
      QueueEntity,
      BindingEntity,
      PolicyEntity,
      ParameterEntity,
      PermissionEntity,
      TopicPermissionEntity,
    ]) {
      await manager.delete(inside, { vhost: change.vhost.name });
    }
  }
}

/** The rows that the first changes put into one table. PostgreSQL lets a statement write no row twice. */
function leadingRows(
  table: EntityTarget<ObjectLiteral>,
  changes: readonly TopologyChange[],
): ObjectLiteral[] {
  const rows = new Map<string, ObjectLiteral>();
  for (const change of changes) {
    const [entity, row, key] = rowOf(change);
    const id = JSON.stringify(key);
    if (change.action !== 'put' || entity !== table || rows.has(id)) break;
    rows.set(id, { ...row });
  }
  return [...rows.values()];
}

function rowOf(change: TopologyChange): [EntityTarget<ObjectLiteral>, ObjectLiteral, ObjectLiteral] {
  if ('vhost' in change) return [VhostEntity, change.vhost, { name: change.vhost.name }];
  if ('queue' in change) return [QueueEntity, change.queue, { id: change.queue.id }];
  if ('binding' in change) return [BindingEntity, change.binding, { id: change.binding.id }];
  if ('parameter' in change) {
    const { value: _, ...key } = change.parameter;
    return [ParameterEntity, change.parameter, key];
  }
  const row = 'exchange' in change ? change.exchange : change.policy;
  return ['exchange' in change ? ExchangeEntity : PolicyEntity, row, { vhost: row.vhost, name: row.name }];
}
