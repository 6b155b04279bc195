import 'reflect-metadata';
import { describe, expect, it } from '@jest/globals';
import { SystemClock } from '../../../src/common/system-clock.js';
import type { MessageSeries } from '../../../src/modules/broker/ports/message-store.js';
import { PostgresDriver } from '../../../src/modules/cluster/database/postgres-driver.js';
import { prepareDatabase } from '../../../src/modules/cluster/database/prepare.js';
import { SpaceReclaimer } from '../../../src/modules/cluster/database/space-reclaimer.js';
import { ReplicatedStore } from '../../../src/modules/cluster/store/replicated-store.js';
import { NodeDisk } from '../../../src/modules/storage/messages/disk/node-disk.js';
import { FileMessageStore } from '../../../src/modules/storage/messages/file-message-store.js';
import { MetadataDatabase } from '../../../src/modules/storage/metadata/metadata-database.js';
import { TypeormTopologyStore } from '../../../src/modules/storage/metadata/typeorm-topology-store.js';
import {
  describeMessageStore,
  describeTopologyStore,
  HOSTILE,
  kept,
  ORDERS,
  readAll,
  stored,
} from '../../storage/store-contract.js';
import { onCleanup, temporaryDirectory } from '../../support/cleanup.js';
import { until } from '../../support/until.js';
import { fillDatabase } from './full-database.js';
import { useServer } from './local-cluster.js';

const server = useServer();
const log = { log() {}, warn() {}, error() {} };

async function provision() {
  const { name, url } = await server.newDatabase();
  const database = new PostgresDriver().databaseAt(url);
  const metadata = new MetadataDatabase('');
  onCleanup(() => metadata.close());
  await prepareDatabase(database, false, () => metadata.openOn(database.dataSourceOptions));
  const sql = (text: string, values?: unknown[]) =>
    metadata.transaction((manager) => manager.query(text, values));
  await sql(`UPDATE cluster SET editor = current_setting('application_name')`);
  const refusals: string[] = [];
  /** Ends the last lease, as a takeover does. */
  async function takeOver() {
    await sql('DELETE FROM leases');
    const [{ epoch }] = await sql('INSERT INTO leases DEFAULT VALUES RETURNING epoch');
    await sql('DELETE FROM placements');
    await sql(`INSERT INTO placements SELECT unnest($1::text[]), 'a', $2, 'replicated'`, [
      [ORDERS.id, HOSTILE.id],
      epoch,
    ]);
    const files = new FileMessageStore({
      dataDir: temporaryDirectory(),
      log,
      disk: new NodeDisk(),
      clock: new SystemClock(),
    });
    await files.open([], { congested() {}, diskAlarm() {}, failed() {} });
    const store = new ReplicatedStore(database, Number(epoch), files, new SystemClock(), log, {
      congested() {},
      fenced: (reason) => refusals.push(reason),
    });
    onCleanup(() => files.close());
    onCleanup(() => store.abandon());
    return store;
  }
  async function owner() {
    const store = await takeOver();
    await store.open([ORDERS]);
    return { store, series: store.durable(ORDERS).series(0) };
  }
  return { name, database, metadata, sql, refusals, takeOver, owner };
}

describeMessageStore('ReplicatedStore', async () => (await provision()).takeOver);

describeTopologyStore('TypeormTopologyStore on PostgreSQL', async () => {
  const { metadata } = await provision();
  return () => new TypeormTopologyStore(metadata);
});

describe('ReplicatedStore', () => {
  it('confirms exactly what the next owner finds, when writes race a takeover', async () => {
    const { owner, refusals } = await provision();
    const confirmed: number[] = [];
    let current = await owner();
    for (let round = 0, id = 0; round < 10; round++) {
      const { store, series } = current;
      const writing = (async () => {
        for (series.append(stored(++id)); await store.synced(); series.append(stored(++id)))
          confirmed.push(id);
      })();
      current = await owner();
      const found = (await readAll(current.series)).map((each) => each.id);
      await writing;
      expect(found).toEqual(confirmed);
    }
    expect(new Set(refusals)).toEqual(new Set(['its lease has expired']));
  });

  it('does not confirm a commit whose wait for the standby was cancelled, and stores it once', async () => {
    const { owner } = await provision();
    const { store, series } = await owner();
    const waiting = `FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query LIKE '%write_messages%'`;
    let outcome: boolean | undefined;
    await server.postgres.withoutStandby(async () => {
      series.append(stored(1));
      void store.synced().then((synced) => (outcome = synced));
      const { pid } = await until(async () => (await server.postgres.query(`SELECT pid ${waiting}`))[0]);
      await server.postgres.query('SELECT pg_cancel_backend($1)', [pid]);
      await until(async () => (await server.postgres.query(`SELECT ${waiting} AND pid <> $1`, [pid]))[0]);
      expect(outcome).toBeUndefined();
    });
    expect(await store.synced()).toBe(true);
    expect((await owner()).series.recovered.count).toBe(1);
  });

  it('gives each of many reads at once its own page', async () => {
    const { store } = await (await provision()).owner();
    const all = Array.from({ length: 100 }, (_, number) => store.durable(ORDERS).series(number));
    for (const offset of [1, 2, 3]) {
      all.forEach((series, number) => series.append(stored(10 * number + offset)));
      await store.synced();
    }
    const pages = await Promise.all(
      all.map((series, number) => series.read(10 * number + 1, { messages: 1 + (number % 2), bytes: 1e6 })),
    );
    expect(pages.map((page) => page.map(({ id }) => id))).toEqual(
      all.map((_, number) => (number % 2 ? [2, 3] : [2]).map((offset) => 10 * number + offset)),
    );
  });

  it('stops when the database has lost commits', async () => {
    const { owner, sql, refusals } = await provision();
    const { store, series } = await owner();
    series.append(stored(1));
    await store.synced();
    await sql('UPDATE leases SET tail = 0');
    series.append(stored(2));
    expect([await store.synced(), refusals]).toEqual([false, ['the database has lost commits']]);
  });

  it('keeps bodies of many parts, in a batch of several statements, and leaves no row behind', async () => {
    const { owner, sql } = await provision();
    const { store } = await owner();
    const body = Buffer.alloc(17 * 2 ** 20 + 5, 'abcdefg');
    const all = [0, 1, 2, 3, 4].map((number) => store.durable(ORDERS).series(number));
    for (const series of all) series.append(stored(1, {}, body));
    expect((await readAll(all[4]!))[0]!.message.body().equals(body)).toBe(true);
    for (const series of all) series.remove(1, body.length);
    await store.synced();
    expect(await sql('SELECT queue FROM chunks UNION SELECT queue FROM chunk_parts')).toEqual([]);
  });
});

describe('ReplicatedStore in a full database', () => {
  const SIZE = stored(1).message.bodySize;
  const idsIn = async (series: MessageSeries) => (await readAll(series)).map(({ id }) => id);

  /** The messages 1 to 4 are stored, and 5 to 7 wait for room. */
  async function filled() {
    const provided = await provision();
    const { store, series } = await provided.owner();
    for (const id of [1, 2, 3, 4]) series.append(stored(id));
    await store.synced();
    const makeRoom = await fillDatabase(provided.sql);
    for (const id of [5, 6, 7]) series.append(stored(id));
    const confirm = { outcome: undefined as boolean | undefined };
    void store.synced().then((outcome) => (confirm.outcome = outcome));
    await until(() => store.backlog.isFull);
    return { ...provided, store, series, makeRoom, confirm };
  }

  it('shows every change in reads, and confirms only once there is room', async () => {
    const { owner, store, series, makeRoom, confirm } = await filled();
    for (const id of [1, 6]) series.remove(id, SIZE);
    series.update(stored(2, { deliveryCount: 3 }));
    series.append(stored(8));
    const expected = [2, 3, 4, 5, 7, 8];
    expect(await idsIn(series)).toEqual(expected);
    expect(await series.fetch([1, 2, 6, 7])).toMatchObject([{ id: 2, deliveryCount: 3 }, { id: 7 }]);
    expect([await store.freed(), confirm.outcome]).toEqual([true, undefined]);
    await makeRoom();
    expect(await until(() => confirm.outcome)).toBe(true);
    const next = await owner();
    expect([await idsIn(next.series), next.series.recovered.count]).toEqual([expected, 6]);
  });

  it.each(['acks', 'a purge'])('writes %s, but not the removal that is half of a move', async (how) => {
    const { owner, store, series, confirm } = await filled();
    store.begin();
    series.remove(2, SIZE);
    store.durable(ORDERS).series(1).append(stored(8));
    store.commit();
    if (how === 'acks') for (const id of [1, 3, 5]) series.remove(id, SIZE);
    else series.clear(kept([4, 7]));
    expect(await store.freed()).toBe(true);
    const next = await owner();
    expect(await idsIn(next.series)).toEqual([2, 4]);
    expect(next.series.recovered).toMatchObject({ count: 2, bodyBytes: 2 * SIZE });
    await until(() => confirm.outcome === false);
  });

  it('goes on when the messages that did not fit have been consumed', async () => {
    const { store, series } = await filled();
    for (const id of [5, 6, 7]) series.remove(id, SIZE);
    expect([await store.synced(), store.backlog.isFull]).toEqual([true, false]);
  });

  it('lets no attempt that was thought lost write after its place has gone to removals', async () => {
    const { database, owner, sql } = await provision();
    const openPool = database.openPool.bind(database);
    let delayed: [string, unknown[]] | undefined;
    database.openPool = (connections) => {
      const pool = openPool(connections);
      const session = pool.session.bind(pool);
      pool.session = (work) =>
        session((query) =>
          work((text, values) => {
            if (delayed || !text.includes('write_messages')) return query(text, values);
            delayed = [text, values!];
            return Promise.reject(new Error('Query read timeout'));
          }),
        );
      return pool;
    };
    const { store, series } = await owner();
    const makeRoom = await fillDatabase(sql);
    series.append(stored(1));
    await until(() => store.backlog.isFull);
    series.append(stored(2));
    await makeRoom();
    await sql(...delayed!);
    expect(await store.synced()).toBe(true);
    expect(await idsIn((await owner()).series)).toEqual([1, 2]);
  });
});

describe('SpaceReclaimer', () => {
  it('gives up its reserve for a vacuum that has no room', async () => {
    const { database, sql } = await provision();
    const pool = database.openPool(1);
    onCleanup(() => pool.close());
    const reserveBytes = async () =>
      Number((await sql(`SELECT pg_relation_size('reserve') AS size`))[0].size);
    let vacuums = 0;
    const query: typeof pool.query = async (text, values) => {
      if (text.startsWith('VACUUM')) {
        if ((await reserveBytes()) > 0) await pool.query('DO $$ BEGIN RAISE disk_full; END $$');
        vacuums++;
      }
      return pool.query(text, values);
    };
    const reclaimer = new SpaceReclaimer(query, new SystemClock(), log);
    await reclaimer.keepReserve();
    expect(await reserveBytes()).toBeGreaterThan(1_000_000);
    await reclaimer.reclaim();
    expect([vacuums, await reserveBytes()]).toEqual([1, 0]);
  });
});
