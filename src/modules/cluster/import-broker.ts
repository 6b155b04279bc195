import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { EntityManager, EntityTarget, ObjectLiteral } from 'typeorm';
import type { Clock } from '../../common/clock.js';
import { keepingProcessAlive } from '../../common/keep-alive.js';
import { MIB } from '../broker/limits.js';
import type { Log } from '../../common/log.js';
import type { MessageSeries, QueueStore } from '../broker/ports/message-store.js';
import type { StoredTopology } from '../broker/ports/topology-store.js';
import { revised } from '../broker/queues/entry.js';
import { holdsMessages, SERIES } from '../broker/queues/queue-storage.js';
import { describeResource } from '../broker/quote.js';
import { SystemClock } from '../../common/system-clock.js';
import { NodeDisk } from '../storage/messages/disk/node-disk.js';
import { FileMessageStore } from '../storage/messages/file-message-store.js';
import { BindingEntity } from '../storage/metadata/binding.entity.js';
import { ExchangeEntity } from '../storage/metadata/exchange.entity.js';
import { FactEntity } from '../storage/metadata/fact.entity.js';
import { METADATA_FILE, MetadataDatabase } from '../storage/metadata/metadata-database.js';
import { ParameterEntity } from '../storage/metadata/parameter.entity.js';
import { PermissionEntity } from '../storage/metadata/permission.entity.js';
import { PolicyEntity } from '../storage/metadata/policy.entity.js';
import { QueueEntity } from '../storage/metadata/queue.entity.js';
import { TopicPermissionEntity } from '../storage/metadata/topic-permission.entity.js';
import { TypeormTopologyStore } from '../storage/metadata/typeorm-topology-store.js';
import { UserEntity } from '../storage/metadata/user.entity.js';
import { VhostEntity } from '../storage/metadata/vhost.entity.js';
import { IMPORT_FACT, NODE_FACT } from './cluster.js';
import { PostgresDriver } from './database/postgres-driver.js';
import { prepareDatabase } from './database/prepare.js';
import { importStores, isStoreQueue } from './shared/import-stores.js';
import { ReplicatedStore } from './store/replicated-store.js';

const TABLES: ReadonlyArray<EntityTarget<ObjectLiteral>> = [
  VhostEntity,
  ExchangeEntity,
  QueueEntity,
  BindingEntity,
  PolicyEntity,
  ParameterEntity,
  UserEntity,
  PermissionEntity,
  TopicPermissionEntity,
  FactEntity,
];
const PAGE = { messages: 10_000, bytes: 4 * MIB };
const ROWS_PER_INSERT = 500;
const PROGRESS_MS = 1000;

export interface ImportOptions {
  readonly dataDir: string;
  readonly url: string;
  readonly trustDurability: boolean;
  readonly log: Log;
}

/** Copies a stopped single broker into a database that no node has used. A second run starts over. */
export function importBroker(options: ImportOptions): Promise<void> {
  // While the database is away, nothing is open but the timer of the next attempt to write.
  return keepingProcessAlive(() => copyBroker(options, new SystemClock()));
}

async function copyBroker(
  { dataDir, url, trustDurability, log }: ImportOptions,
  clock: Clock,
): Promise<void> {
  if (!existsSync(join(dataDir, METADATA_FILE))) throw new Error(`${dataDir} holds no broker's data`);
  const database = new PostgresDriver().databaseAt(url);
  const [source, target] = [new MetadataDatabase(dataDir), new MetadataDatabase(dataDir)];
  const files = new FileMessageStore({ dataDir, log, disk: new NodeDisk(), clock });
  let store: ReplicatedStore | undefined;
  try {
    await source.open();
    if (await source.transaction((manager) => manager.existsBy(FactEntity, { name: NODE_FACT })))
      throw new Error(`${dataDir} belongs to a node of a cluster`);
    const topology = await new TypeormTopologyStore(source).load();
    const ignore = (): void => undefined;
    await files.open(topology.queues, { congested: ignore, diskAlarm: ignore, failed: ignore });
    await prepareDatabase(database, trustDurability, () => target.openOn(database.dataSourceOptions));
    const epoch = await source.transaction((from) => target.transaction((to) => copyDefinitions(from, to)));
    store = new ReplicatedStore(database, epoch, files, clock, log, { congested: ignore, fenced: ignore });
    const queues = topology.queues.filter((queue) => !isStoreQueue(queue));
    const total = await copyMessages({ ...topology, queues }, files, store, clock, log);
    await target.transaction((manager) =>
      importStores((text, values) => manager.query(text, values), epoch, topology.queues, files),
    );
    await target.transaction(async (manager) => {
      // The first node finds the queues without an owner, and adopts them.
      const [, ended] = await manager.query<[unknown, number]>('DELETE FROM leases WHERE epoch = $1', [
        epoch,
      ]);
      if (ended === 0) throw overtaken();
      await manager.delete(FactEntity, { name: IMPORT_FACT });
    });
    log.log(`Imported ${queues.length} queues with ${total} messages.`);
  } finally {
    store?.abandon();
    await files.close();
    await Promise.all([source.close(), target.close()]);
  }
}

/** Resolves with the lease under which the messages are to be written. */
async function copyDefinitions(from: EntityManager, to: EntityManager): Promise<number> {
  await to.query(`UPDATE cluster SET editor = current_setting('application_name')`);
  if ((await to.exists(UserEntity)) && !(await to.existsBy(FactEntity, { name: IMPORT_FACT })))
    throw new Error('the database already holds a cluster; import into an empty one, before any node starts');
  await to.query('DELETE FROM leases');
  await to.query('TRUNCATE chunks, chunk_parts, attempts, series, placements, stores, records, claims');
  for (const table of TABLES) {
    await to.clear(table);
    for (const rows = await from.find(table); rows.length > 0;)
      await to.insert(table, rows.splice(0, ROWS_PER_INSERT));
  }
  await to.insert(FactEntity, { name: IMPORT_FACT, value: 'true' });
  const [lease] = await to.query<Array<{ epoch: string }>>(
    'INSERT INTO leases DEFAULT VALUES RETURNING epoch',
  );
  await to.query(
    `INSERT INTO placements (queue, node, epoch, storage) SELECT id, '', $1, 'replicated' FROM queues`,
    [lease!.epoch],
  );
  return Number(lease!.epoch);
}

async function copyMessages(
  { queues, clockOffsetMs }: StoredTopology,
  files: FileMessageStore,
  store: ReplicatedStore,
  clock: Clock,
  log: Log,
): Promise<number> {
  let total = 0;
  for (const [index, queue] of queues.entries()) {
    await store.load(queue);
    const from = files.durable(queue);
    const subject = `${index + 1}/${queues.length} ${describeResource('queue', queue.name, queue.vhost)}`;
    let [copied, reportedAtMs] = [0, clock.monotonicMs()];
    for (const number of from.recoveredSeries) {
      for await (const count of copySeries(
        from,
        store.durable(queue).series(number),
        number,
        clockOffsetMs,
      )) {
        if (!(await store.synced())) throw overtaken();
        if (holdsMessages(number)) copied += count;
        if (clock.monotonicMs() - reportedAtMs < PROGRESS_MS) continue;
        reportedAtMs = clock.monotonicMs();
        log.log(`${subject}: ${copied} messages so far`);
      }
    }
    log.log(`${subject}: ${copied} messages`);
    total += copied;
  }
  return total;
}

/** Yields the size of each page. Times go from the broker's own clock to the database's. */
async function* copySeries(
  queue: QueueStore,
  to: MessageSeries,
  number: number,
  offsetMs: number,
): AsyncGenerator<number> {
  const from = queue.series(number);
  for (let afterId = 0, page; (page = await from.read(afterId, PAGE)).length > 0;) {
    for (const stored of page) {
      const keepsDue = stored.dueAtMs === 0 || number === SERIES.delayedUntil;
      const dueAtMs = stored.dueAtMs - (keepsDue ? 0 : offsetMs);
      to.append(revised(stored, { enqueuedAtMs: stored.enqueuedAtMs - offsetMs, dueAtMs }));
    }
    afterId = page.at(-1)!.id;
    to.markDelivered(Math.min(from.recovered.deliveredThroughId, afterId));
    yield page.length;
  }
}

function overtaken(): Error {
  return new Error('another import into this database has begun');
}
