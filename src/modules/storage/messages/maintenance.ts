import assert from 'node:assert/strict';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { errorMessage } from '../../../common/error-message.js';
import type { Timer } from '../../../common/clock.js';
import type { QueueIdentity } from '../../broker/ports/message-store.js';
import { prepareAcks, saveMessages } from './checkpoint.js';
import { compact, dropEmptySegments, planCompaction } from './compaction.js';
import { SET_ASIDE_DIRECTORY } from './damage-log.js';
import { SyncError } from './disk/disk.js';
import type { Journal } from './journal/journal.js';
import { JOURNAL_DIRECTORY, type JournalFile, journalPath } from './journal/journal-file.js';
import { type QueueFolder, QUEUES_DIRECTORY } from './queue-folder.js';
import type { StoreContext } from './store-context.js';

const TICK_MS = 1000;
/** A journal that is never quiet and never full is still retired this often. */
const MAX_JOURNAL_TICKS = 30;
/** A file of more than this many times the usual size takes too much memory to wait for a newer one. */
const OVERSIZE_FACTOR = 4;
/** Node has four threads for files, and beside one early sync this leaves one for the journal's sync. */
const FOLDERS_AT_ONCE = 2;

/**
 * The only task that changes queue files. It runs checkpoints, deletions and compactions one at a time, so
 * none of them has to allow for another.
 */
export class Maintenance {
  /** The queues of these folders are deleted, but their files are still there. */
  readonly foldersToDelete: QueueFolder[] = [];
  /**
   * These journal files hold messages of unknown queues, so they are set aside after their checkpoint, and
   * not deleted.
   */
  readonly preserved = new Set<JournalFile>();
  /** A backup may still be reading the journal files up to this number, so they are not written over. */
  backedUpThrough = 0;
  /** Runs a task while no other maintenance does. */
  readonly exclusively = pLimit(1);
  /** These folders have new acks or damage, which may leave something to delete or compact. */
  private readonly foldersToClean = new Set<QueueFolder>();
  /** Cleaning these folders failed. They wait for the next tick, so that they do not hold up the others. */
  private readonly postponed = new Set<QueueFolder>();
  /** A crash would undo an unfinished checkpoint, so compaction must not build on what that has written. */
  private checkpointIsUnfinished = false;
  /**
   * Journal files up to this number are due for their checkpoint. Otherwise the newest full file waits for
   * another, so that messages which are consumed promptly are never copied.
   */
  private retireThrough = 0;
  private lastTick = { file: 0, size: 0, ticks: 0, damages: 0 };
  private timer: Timer | undefined = undefined;
  private unknownQueueIds = new Set<string>();
  private closing = false;
  private lastProblem = '';

  constructor(
    private readonly context: StoreContext,
    private readonly journal: Journal,
    private readonly folders: ReadonlyMap<string, QueueFolder>,
  ) {}

  /**
   * Starts the periodic work. Folders that belong to none of `queues` are never cleaned, so that an operator
   * can rescue them.
   */
  start(queues: readonly QueueIdentity[]): void {
    const known = new Set(queues.map(({ id }) => id));
    this.unknownQueueIds = new Set([...this.folders.keys()].filter((id) => !known.has(id)));
    this.retireThrough = this.journal.current.number - 1;
    for (const folder of this.folders.values()) if (folder.exists) this.foldersToClean.add(folder);
    this.timer = this.context.clock.setTimer(TICK_MS, () => this.tick());
    if (this.retireThrough > 0) void this.run();
  }

  /**
   * Does all the work that is due. It never rejects: what fails is logged, and tried again at the next tick.
   */
  async run(): Promise<void> {
    if (this.exclusively.pendingCount > 0 && !this.closing) return;
    await this.exclusively(async () => {
      try {
        while (!this.journal.failed && (await this.step()));
        if (this.postponed.size === 0) this.lastProblem = '';
      } catch (error) {
        this.report(error);
      }
    });
  }

  /** With `checkpoint`, it leaves no journal for the next start to replay. */
  async close(checkpoint: boolean): Promise<void> {
    this.closing = true;
    this.timer?.cancel();
    await (checkpoint ? this.retireAll() : this.exclusively(() => undefined));
  }

  private report(error: unknown): void {
    if (error instanceof SyncError) return this.journal.fail(error);
    const problem = `Cannot write the queue files in ${this.context.root} for now: ${errorMessage(error)}`;
    if (problem !== this.lastProblem) this.context.log.error((this.lastProblem = problem));
  }

  private async retireAll(): Promise<void> {
    await this.journal.rotate();
    this.retireThrough = this.journal.current.number - 1;
    await this.run();
  }

  private tick(): void {
    const { current, full } = this.journal;
    const sameFile = this.lastTick.file === current.number;
    const quiet = sameFile && this.lastTick.size === current.image.size;
    const damages = this.context.damage.found.size;
    if (damages > this.lastTick.damages)
      for (const folder of this.folders.values()) this.foldersToClean.add(folder);
    for (const folder of this.postponed) this.foldersToClean.add(folder);
    this.postponed.clear();
    this.lastTick = {
      file: current.number,
      size: current.image.size,
      ticks: sameFile ? this.lastTick.ticks + 1 : 0,
      damages,
    };
    const needsCheckpoint =
      full.length > 0 ||
      this.journal.holdsRetiredBytes ||
      current.freedBytes > 0 ||
      current.image.size >= this.context.limits.idleCheckpointBytes;
    void (needsCheckpoint && (quiet || this.lastTick.ticks >= MAX_JOURNAL_TICKS)
      ? this.retireAll()
      : this.run());
    this.timer = this.context.clock.setTimer(TICK_MS, () => this.tick());
  }

  /** Does the most urgent piece of work, and returns whether there was any. */
  private async step(): Promise<boolean> {
    const [file, newer] = this.journal.full;
    const [folder] = this.foldersToClean;
    if (this.journal.spares.count > 0 && this.isWindingDown) await this.journal.spares.removeOne();
    else if (this.foldersToDelete.length > 0) await this.deleteFolders();
    // Cleaning comes before checkpoints, or steady traffic would keep it from ever giving space back.
    else if (folder && !this.checkpointIsUnfinished)
      await this.clean(folder).catch((error) => this.postpone(folder, error));
    else if (file && (newer || this.isDue(file))) await this.checkpoint(file);
    else return false;
    return true;
  }

  /** No file has filled since all were retired, as they are when the broker is quiet or stops. */
  private get isWindingDown(): boolean {
    return this.journal.current.number - 1 <= this.retireThrough;
  }

  private isDue({ number, image }: JournalFile): boolean {
    return number <= this.retireThrough || image.size > OVERSIZE_FACTOR * this.context.limits.journalBytes;
  }

  private postpone(folder: QueueFolder, error: unknown): void {
    this.postponed.add(folder);
    this.report(error);
  }

  private async deleteFolders(): Promise<void> {
    const { disk, root } = this.context;
    const folders = [...this.foldersToDelete];
    // The journal records the deletions before the files go. If the disk is too full for that, the files go
    // anyway, which makes the room.
    const isRecorded = await this.journal.synced();
    if (this.journal.failed) return;
    if (!isRecorded) await forEachLimited(folders, (folder) => folder.deleteDataFiles());
    for (const { path } of folders) await disk.remove(path);
    await disk.syncDirectory(join(root, QUEUES_DIRECTORY));
    this.foldersToDelete.splice(0, folders.length);
  }

  /** Moves a journal file's messages and acks to the queues' own files, and then retires it. */
  private async checkpoint(file: JournalFile): Promise<void> {
    const folders = [...file.queueIds].flatMap((id) => this.folders.get(id) ?? []);
    this.checkpointIsUnfinished = true;
    // Deleting comes first, because on a full disk it makes the room for the rest.
    await this.deleteEmptySegments(folders.filter(({ id }) => !this.unknownQueueIds.has(id)));
    await forEachLimited(folders, (folder) => saveMessages(this.context, folder, file));
    const ackWrites = folders.map(prepareAcks);
    await this.syncJournal();
    await forEachLimited(ackWrites, (write) => write());
    await forEachLimited(folders, (folder) => folder.syncNames());
    for (const { allSeries } of folders)
      for (const { runs } of allSeries.values())
        assert(runs[0]?.file !== file, 'a journal file must outlast the runs in it');
    await this.removeFromJournal(file);
    this.checkpointIsUnfinished = false;
    this.journal.retire();
    for (const folder of folders) if (folder.exists) this.foldersToClean.add(folder);
  }

  private async removeFromJournal(file: JournalFile): Promise<void> {
    const { disk, root, limits, isScratch } = this.context;
    const path = journalPath(root, file.number);
    const isReusable =
      file.number > Math.max(this.retireThrough, this.backedUpThrough) &&
      file.image.size <= 2 * limits.journalBytes;
    if (isReusable && !isScratch) return this.journal.spares.keep(path, file.image.size);
    if (this.preserved.delete(file)) {
      await disk.makeDirectory(join(root, SET_ASIDE_DIRECTORY));
      await disk.rename(
        path,
        join(root, SET_ASIDE_DIRECTORY, `journal-${this.context.clock.wallMs()}-${file.number}.log`),
      );
    } else await disk.remove(path);
    await disk.syncDirectory(join(root, JOURNAL_DIRECTORY));
  }

  /** Deletes empty segments, and compacts one group at most, so that a step stays short. */
  private async clean(folder: QueueFolder): Promise<void> {
    this.foldersToClean.delete(folder);
    if (this.folders.get(folder.id) !== folder || this.unknownQueueIds.has(folder.id)) return;
    await this.deleteEmptySegments([folder]);
    for (const series of this.closing ? [] : folder.allSeries.values()) {
      const inputs = planCompaction(series, this.context.limits);
      if (inputs.length === 0) continue;
      await compact(this.context, folder, series, inputs, () => this.syncJournal());
      this.foldersToClean.add(folder);
      break;
    }
    await folder.deleteObsolete();
    if (!this.context.isScratch) await folder.saveStat();
  }

  private async deleteEmptySegments(folders: readonly QueueFolder[]): Promise<void> {
    await dropEmptySegments(folders, () => this.syncJournal());
    await forEachLimited(folders, (folder) => folder.deleteObsolete());
  }

  /**
   * Makes the acks so far durable. No message may be left out or deleted for good because of an ack that a
   * crash could undo.
   */
  private async syncJournal(): Promise<void> {
    if (!(await this.journal.synced())) throw new Error('the journal cannot be written');
  }
}

/**
 * Runs a few tasks at a time. It waits for all of them before it fails, so that none still runs when the work
 * is tried again.
 */
async function forEachLimited<Item>(
  items: readonly Item[],
  task: (item: Item) => Promise<void>,
): Promise<void> {
  const limit = pLimit(FOLDERS_AT_ONCE);
  const results = await Promise.allSettled(items.map((item) => limit(task, item)));
  const errors = results.flatMap((result) => (result.status === 'rejected' ? [result.reason as Error] : []));
  if (errors.length > 0) throw errors.find((error) => error instanceof SyncError) ?? errors[0]!;
}
