import { dirname, join } from 'node:path';
import type { QueueIdentity } from '../../broker/ports/message-store.js';
import type { Journal } from './journal/journal.js';
import { QueueStatFile } from './queue-stat.js';
import type { Segment } from './segments/segment.js';
import { parseSegmentFile } from './segments/segment-name.js';
import { Series } from './series.js';
import type { StoreContext } from './store-context.js';

export const QUEUES_DIRECTORY = 'queues';

/**
 * The id makes the name unique. The queue's name is a user's text, so only its safe characters are added, as
 * a hint for people.
 */
export function folderName({ id, name }: QueueIdentity): string {
  return `${id}-${name.replaceAll(/[^A-Za-z0-9_-]+/g, '_').slice(0, 40)}`;
}

export function queueIdOfFolder(name: string): string | undefined {
  return /^([0-9a-f]{32})-/.exec(name)?.[1];
}

/**
 * One queue's series, and the folder that holds their segments. The folder is made at the first checkpoint.
 */
export class QueueFolder {
  readonly path: string;
  readonly allSeries = new Map<number, Series>();
  exists = false;
  /**
   * Files were added or removed since the folder was last synced. This starts out true, since the previous
   * process may have left such changes.
   */
  namesChanged = true;
  /** These segments were replaced or emptied, but their files are still there. */
  readonly obsolete: Segment[] = [];
  private readonly statFile: QueueStatFile;

  constructor(
    private readonly context: StoreContext,
    private readonly journal: Journal,
    readonly id: string,
    name: string,
  ) {
    this.path = join(context.root, QUEUES_DIRECTORY, name);
    this.statFile = new QueueStatFile(context, this.path);
  }

  get segments(): Segment[] {
    // A long stream has many, and `flatMap` copies them many times more slowly.
    return ([] as Segment[]).concat(...[...this.allSeries.values()].map(({ segments }) => segments));
  }

  series(number: number): Series {
    let series = this.allSeries.get(number);
    if (!series)
      this.allSeries.set(number, (series = new Series(this.journal, this.id, number, this.context)));
    return series;
  }

  async create(): Promise<void> {
    if (this.exists) return;
    await this.context.disk.makeDirectory(this.path);
    await this.context.disk.syncDirectory(dirname(this.path));
    this.exists = true;
  }

  async syncNames(): Promise<void> {
    if (this.exists && this.namesChanged) await this.context.disk.syncDirectory(this.path);
    this.namesChanged = false;
  }

  /** A data file is deleted before its acks file, or a crash in between would bring acked messages back. */
  async deleteObsolete(): Promise<void> {
    if (this.obsolete.length === 0) return;
    await this.syncNames();
    for (const segment of this.obsolete) {
      await segment.readsDone();
      await this.context.disk.remove(segment.data.path);
    }
    await this.context.disk.syncDirectory(this.path);
    for (const { acks } of this.obsolete.splice(0)) await this.context.disk.remove(acks.path);
  }

  /** Prepares the folder's removal while the queue could still come back, so that no data outlives its acks. */
  async deleteDataFiles(): Promise<void> {
    const { disk } = this.context;
    await this.deleteObsolete();
    const files = await disk.list(this.path);
    await disk.remove(this.statFile.path);
    for (const { name } of files)
      if (parseSegmentFile(name)?.extension === 'data') await disk.remove(join(this.path, name));
    if (files.length > 0) await disk.syncDirectory(this.path);
  }

  async saveStat(): Promise<void> {
    if (this.exists) await this.statFile.save(this.segments);
  }
}
