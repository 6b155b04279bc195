import { dirname } from 'node:path';
import type { MessageSeries, QueueIdentity } from '../../src/modules/broker/ports/message-store.js';
import { FileMessageStore } from '../../src/modules/storage/messages/file-message-store.js';
import type { StoreLimits } from '../../src/modules/storage/messages/store-context.js';
import { Random } from '../simulation/random.js';
import { SimulatedClock } from '../simulation/simulated-clock.js';
import { SimulatedDisk } from '../simulation/simulated-disk.js';
import { Directory, type File, sizeOf, Volume } from '../simulation/volume.js';
import { HOSTILE, ORDERS, readAll, stored } from './store-contract.js';

export const SMALL_LIMITS = {
  journalBytes: 4000,
  runMessages: 16,
  journalFreedBytes: 16_000,
  journalPaddingBytes: 0,
  idleCheckpointBytes: 1,
  segmentBytes: 8000,
  compactionRecords: 20,
  stepBytes: 1000,
  indexSpacingBytes: 500,
  minFreeBytes: 0,
};
export const BODY = 'x'.repeat(100);
export const range = (first: number, last: number) =>
  Array.from({ length: last - first + 1 }, (_, at) => first + at);

/** A file store on a simulated disk, whose files a test can look at and spoil. */
export class SimulatedStore {
  readonly volume = new Volume();
  readonly logs: string[] = [];
  readonly random = new Random(1);
  clock!: SimulatedClock;
  disk!: SimulatedDisk;
  store!: FileMessageStore;

  constructor(private readonly limits: Partial<StoreLimits> = {}) {}

  /** Whatever ran before is killed. */
  async open(queues: QueueIdentity[] = [ORDERS, HOSTILE]) {
    const note = (line: string) => void this.logs.push(line);
    const clock = (this.clock = new SimulatedClock());
    const disk = (this.disk = new SimulatedDisk(this.volume, { clock, random: this.random }));
    const log = { log: note, warn: note, error: note };
    this.store = new FileMessageStore({
      dataDir: '/',
      disk,
      clock,
      log,
      limits: { ...SMALL_LIMITS, ...this.limits },
    });
    await this.run(this.store.open(queues, { congested() {}, diskAlarm() {}, failed() {} }));
    return this;
  }

  async copyFrom(other: SimulatedStore) {
    const disk = new SimulatedDisk(this.volume);
    for (const path of other.files(/./)) {
      await disk.makeDirectory(dirname(path));
      (await disk.open(path)).writeNow(other.volume.get<File>(path).visible, 0);
    }
  }

  async restart() {
    await this.run(this.store.close());
    await this.open();
  }

  async run<Result>(work: Promise<Result>) {
    const result = await this.clock.run(work, () => this.disk.dead);
    this.store.checkInvariants();
    return result;
  }

  /** Lets checkpoints and compaction finish. */
  rest() {
    return this.run(this.clock.sleep(8000));
  }

  series(queue: QueueIdentity = ORDERS): MessageSeries {
    return this.store.durable(queue).series(0);
  }

  async append(ids: number[], queue: QueueIdentity = ORDERS) {
    for (const id of ids) {
      this.series(queue).append(stored(id, {}, BODY));
      if (id % 5 === 0 || id === ids.at(-1)) await this.run(this.store.synced());
    }
  }

  remove(ids: number[], queue: QueueIdentity = ORDERS) {
    for (const id of ids) this.series(queue).remove(id, BODY.length);
    return this.run(this.store.synced());
  }

  async ids(queue: QueueIdentity = ORDERS) {
    return (await this.run(readAll(this.series(queue))))!.map(({ id }) => id);
  }

  files(pattern: RegExp, path = ''): string[] {
    const inode = this.volume.get(path);
    if (!(inode instanceof Directory)) return pattern.test(path) ? [path] : [];
    return [...inode.visible.keys()].flatMap((name) => this.files(pattern, `${path}/${name}`));
  }

  size(path = '/') {
    return sizeOf(this.volume.find(path));
  }

  flip(path: string, position: number) {
    const file = this.volume.get<File>(path);
    file.change({ position, bytes: Buffer.of(file.visible[position]! ^ 0x12) });
  }
}
