import { batched } from '../../../common/batched.js';
import type { Clock } from '../../../common/clock.js';
import { atMost } from '../../../common/timers.js';
import type { Log } from '../../../common/log.js';
import type { MessageStore, QueueIdentity, QueueStore } from '../../broker/ports/message-store.js';
import { CONNECTIONS } from '../database/connections.js';
import type { ConnectionPool, Database, Query } from '../database/database.js';
import { BatchWriter, type WriterObserver } from './batch-writer.js';
import { ChunkReader } from './chunk-reader.js';
import { LeaseCommits } from './lease-commits.js';
import { PostgresSeries } from './postgres-series.js';
import type { SeriesTotals } from './series-changes.js';

const CLOSE_WAIT_MS = 5000;

/** The lease's row is written, so that what is read here has reached the standby too. */
const LOAD = `
  WITH fence AS (UPDATE leases SET tail = tail WHERE epoch = $2 RETURNING epoch)
  SELECT placements.queue, ARRAY(
    SELECT json_build_object('number', number, 'lastId', last_id, 'deliveredId', delivered_id,
      'count', count, 'bodyBytes', body_bytes)
    FROM series WHERE queue = placements.queue::uuid ORDER BY number) AS series
  FROM fence JOIN placements USING (epoch) WHERE queue = ANY ($1::text[])`;

/** The messages of the replicated queues that one node owns under one lease. */
export class ReplicatedStore implements MessageStore {
  private readonly pool: ConnectionPool;
  private readonly writer: BatchWriter;
  private readonly loaded = new Map<string, QueueStore>();
  private readonly reader = new ChunkReader((text, values) => this.pool.query(text, values));
  /** Runs a statement on one of the connections that read. */
  readonly read: Query = this.reader.query;
  /** The queues of a takeover share a statement, since each one waits for the standby. */
  private readonly loadTotals = batched(async (ids: string[]) => {
    const rows = await this.read<{ queue: string; series: SeriesTotals[] }>(LOAD, [ids, this.epoch]);
    return new Map(rows.map(({ queue, series }) => [queue, series]));
  });

  constructor(
    database: Database,
    private readonly epoch: number,
    private readonly files: Pick<MessageStore, 'scratch'>,
    private readonly clock: Clock,
    log: Log,
    observer: WriterObserver,
    /** Nothing is confirmed while the database's settings let it commit without a standby. */
    needsStandby: boolean = false,
  ) {
    this.pool = database.openPool(CONNECTIONS.readers + CONNECTIONS.writer);
    this.writer = new BatchWriter(
      new LeaseCommits(this.pool, epoch, needsStandby, clock, log),
      clock,
      observer,
    );
  }

  get writable(): boolean {
    return !this.writer.stopped;
  }

  get backlog(): Pick<BatchWriter, 'isFull' | 'pendingMs'> {
    return this.writer;
  }

  async open(queues: readonly QueueIdentity[]): Promise<void> {
    await Promise.all(queues.map((queue) => this.load(queue)));
  }

  /** Rejects unless the database places the queue under this lease. */
  async load({ id }: QueueIdentity): Promise<void> {
    const series = (await this.loadTotals(id)).get(id);
    if (!series) throw new Error('this node does not own it');
    this.loaded.set(id, this.queueStore(id, series));
  }

  durable({ id }: QueueIdentity): QueueStore {
    const store = this.loaded.get(id);
    if (!store) throw new Error(`the queue ${id} is not loaded`);
    return store;
  }

  scratch(queue: QueueIdentity): QueueStore {
    return this.files.scratch(queue);
  }

  /** Code that runs without a break falls within one batch, which only a full database splits. */
  begin(): void {
    this.writer.group.begin();
  }

  commit(): void {
    this.writer.group.commit();
  }

  synced(): Promise<boolean> {
    // A publish that repeats an earlier one adds no message, but relies on that one.
    this.writer.group.added();
    return this.writer.synced();
  }

  /** Deletes a transaction's part in the same commit as the changes of this turn. */
  partTaken(id: string): Promise<boolean> {
    this.writer.partTaken(id);
    return this.writer.synced();
  }

  freed(): Promise<boolean> {
    return this.writer.freed();
  }

  /** Waits a while for what is pending, which the database may never take. */
  async flush(): Promise<void> {
    const written = await atMost(this.clock, CLOSE_WAIT_MS, this.synced());
    if (!written) this.abandon();
  }

  abandon(): void {
    this.writer.stop();
    this.pool.close();
  }

  async close(): Promise<void> {
    await this.flush();
    this.abandon();
  }

  private queueStore(queue: string, stored: readonly SeriesTotals[]): QueueStore {
    const all = new Map<number, PostgresSeries>();
    let destroyed = false;
    const add = (totals: Omit<SeriesTotals, 'queue'>): PostgresSeries => {
      const series = new PostgresSeries(this.reader, this.writer, { ...totals, queue });
      series.destroyed = destroyed;
      all.set(totals.number, series);
      return series;
    };
    stored.forEach(add);
    return {
      recoveredLastId: Math.max(0, ...stored.map(({ lastId }) => lastId)),
      recoveredSeries: stored.filter(({ count }) => count > 0).map(({ number }) => number),
      series: (number) =>
        all.get(number) ?? add({ number, lastId: 0, deliveredId: 0, count: 0, bodyBytes: 0 }),
      destroy: async () => {
        destroyed = true;
        for (const series of all.values()) series.destroyed = true;
        this.loaded.delete(queue);
        this.writer.destroy(queue);
        if (!(await this.freed())) throw new Error('the deletion could not be written to the database');
      },
    };
  }
}
