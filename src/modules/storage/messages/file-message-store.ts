import { join } from 'node:path';
import type { Clock } from '../../../common/clock.js';
import type { Log } from '../../../common/log.js';
import { NumberPool } from '../../../common/number-list.js';
import type {
  MessageStore,
  QueueIdentity,
  QueueStore,
  StoreObserver,
} from '../../broker/ports/message-store.js';
import { DamageLog } from './damage-log.js';
import type { Disk } from './disk/disk.js';
import { withoutSyncs } from './disk/disk-views.js';
import { EarlySyncs } from './disk/early-syncs.js';
import { DiskAlarm } from './disk-alarm.js';
import { checkRepository } from './invariants.js';
import { JOURNAL_DIRECTORY, journalPath } from './journal/journal-file.js';
import { BlockPool } from './journal/journal-image.js';
import { recover } from './recovery/recover.js';
import { Repository } from './repository.js';
import { DEFAULT_STORE_LIMITS, type StoreContext, type StoreLimits } from './store-context.js';

const TRANSIENT_DIRECTORY = 'transient';
/** The pool has room for all the lists that the checkpoint of the longest run gives back. */
const SPARE_LISTS = 8;
/** A list that is shorter than this share of the longest run is too little garbage to be worth pooling. */
const SHORTEST_POOLED_SHARE = 1 / 128;

export interface FileStoreOptions {
  readonly dataDir: string;
  readonly disk: Disk;
  readonly clock: Clock;
  readonly log: Log;
  readonly limits?: Partial<StoreLimits>;
  /** Hears how long each sync of the journal took. */
  readonly onSync?: (durationMs: number) => void;
}

export function storeContext({ dataDir: root, disk, clock, log, limits }: FileStoreOptions): StoreContext {
  const allLimits = { ...DEFAULT_STORE_LIMITS, ...limits };
  return {
    root,
    disk,
    clock,
    log,
    limits: allLimits,
    damage: new DamageLog(root, disk, log),
    earlySyncs: new EarlySyncs(allLimits.earlySyncBytes),
    indexedFiles: new Set(),
    spareBuffers: [],
    blocks: new BlockPool(allLimits.journalBytes),
    numbers: new NumberPool(
      SHORTEST_POOLED_SHARE * allLimits.runMessages,
      SPARE_LISTS * allLimits.runMessages,
    ),
  };
}

/**
 * Stores messages in files. It has one repository for durable messages, and a second one, which never syncs,
 * for transient messages that do not fit in memory.
 */
export class FileMessageStore implements MessageStore {
  private readonly context: StoreContext;
  private readonly durables: Repository;
  private readonly transients: Repository;
  private readonly diskAlarm: DiskAlarm;
  private readonly congested = new Set<string>();
  private observer: StoreObserver | undefined = undefined;

  constructor(options: FileStoreOptions) {
    this.context = storeContext(options);
    const { root, disk } = this.context;
    this.durables = this.repository(this.context, options.onSync);
    this.transients = this.repository({
      ...this.context,
      root: join(root, TRANSIENT_DIRECTORY),
      disk: withoutSyncs(disk),
      isScratch: true,
    });
    this.diskAlarm = new DiskAlarm(this.context, (raised) => this.observer?.diskAlarm(raised));
  }

  get writable(): boolean {
    return this.durables.journal.writable;
  }

  get health(): { freeBytes: number; minFreeBytes: number; damagedRanges: number } {
    const { limits, damage } = this.context;
    return {
      freeBytes: this.diskAlarm.freeBytes,
      minFreeBytes: limits.minFreeBytes,
      damagedRanges: damage.found.size,
    };
  }

  async open(queues: readonly QueueIdentity[], observer: StoreObserver): Promise<void> {
    const { disk, log } = this.context;
    for (const { path } of await recover(this.durables, queues)) {
      log.warn(
        `${path} belongs to no queue in meta.db, and is kept as it is. Restore meta.db from a backup; or declare a ` +
          "durable queue, stop the broker, and put that queue's id (see `nestmq verify`) in the folder's name.",
      );
    }
    await disk.remove(this.transients.context.root);
    await disk.makeDirectory(join(this.transients.context.root, JOURNAL_DIRECTORY));
    this.observer = observer;
    this.durables.maintenance.start(queues);
    this.transients.maintenance.start([]);
    await this.diskAlarm.check();
  }

  async close(): Promise<void> {
    this.diskAlarm.close();
    if (this.observer) {
      for (const repository of [this.durables, this.transients]) {
        await repository.maintenance.close(repository === this.durables);
        await repository.journal.close();
      }
      await this.context.disk.remove(this.transients.context.root);
    }
    this.observer?.holds?.(0);
    this.observer = undefined;
    await this.context.disk.close();
  }

  durable(queue: QueueIdentity): QueueStore {
    return this.durables.store(queue);
  }

  scratch(queue: QueueIdentity): QueueStore {
    // A queue that comes back from another node of a cluster numbers its messages anew, so what it left here
    // must go. The journal logs a write that fails, and nothing in this repository has to be durable.
    if (this.transients.folders.has(queue.id))
      this.transients
        .store(queue)
        .destroy()
        .catch(() => undefined);
    return this.transients.store(queue);
  }

  begin(isAck: boolean = false): void {
    this.durables.journal.begin(isAck);
    // Transient messages need no atomicity, but one that goes to many queues in one entry is written once.
    this.transients.journal.begin(isAck);
  }

  commit(): void {
    this.durables.journal.commit();
    this.transients.journal.commit();
  }

  beginLong(): () => void {
    const { journal } = this.durables;
    journal.beginLong();
    return () => journal.commitLong();
  }

  synced(): Promise<boolean> {
    return this.durables.journal.synced();
  }

  written(): Promise<boolean> {
    return this.durables.journal.written();
  }

  /**
   * Lists the files for a backup. While `use` runs, the first `size` bytes of each stay as they are, and
   * together they form a whole store. A hard link that it makes keeps them.
   */
  snapshot<Result>(
    use: (files: ReadonlyArray<{ path: string; size: number }>) => Promise<Result>,
  ): Promise<Result> {
    const { journal, folders, maintenance } = this.durables;
    return maintenance.exclusively(async () => {
      await journal.rotate();
      if (!journal.writable) throw new Error('the journal cannot be written');
      maintenance.backedUpThrough = journal.current.number - 1;
      const logs = journal.full.map(({ number, image }) => ({
        path: journalPath(this.context.root, number),
        size: image.size,
      }));
      const segments = [...folders.values()].flatMap((folder) => folder.segments);
      const files = segments.flatMap(({ data, acks }) =>
        [data, acks].map(({ path, size }) => ({ path, size })),
      );
      return use([...logs, ...files.filter(({ size }) => size > 0)]);
    });
  }

  /** Throws if the state in memory is inconsistent. It is too slow for anything but tests. */
  checkInvariants(): void {
    checkRepository(this.durables);
    checkRepository(this.transients);
  }

  private repository(context: StoreContext, synced?: (durationMs: number) => void): Repository {
    return new Repository(context, {
      synced,
      resized: () =>
        this.observer?.holds?.(this.durables.journal.heldBytes + this.transients.journal.heldBytes),
      filled: () => void this.diskAlarm.check(),
      failed: (error) => this.observer?.failed(error),
      congested: (active) => {
        if (active) this.congested.add(context.root);
        else this.congested.delete(context.root);
        this.observer?.congested(this.congested.size > 0);
      },
    });
  }
}
