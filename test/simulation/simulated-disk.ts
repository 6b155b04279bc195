import { basename, dirname, join } from 'node:path';
import { type Disk, SyncError } from '../../src/modules/storage/messages/disk/disk.js';
import type { Random } from './random.js';
import type { SimulatedClock } from './simulated-clock.js';
import { Directory, File, fileError, sizeOf, type Volume } from './volume.js';

/** One process's access to a volume. Operations overlap and take random times, or none without `timing`. */
export class SimulatedDisk implements Disk {
  /** The process dies in place of the operation that comes after this many. */
  operationsLeft = Infinity;
  /** It may also die soon after a step like `rename /a`, since the gaps that matter are short and rare. */
  ambush: RegExp | undefined;
  failNextSync = false;
  syncFailed = false;

  constructor(
    private readonly volume: Volume,
    private readonly timing?: { clock: Pick<SimulatedClock, 'sleep'>; random: Random },
  ) {}

  get dead() {
    return this.operationsLeft < 0;
  }

  async perform<Result>(operation: () => Result, slowness = 1) {
    if (this.timing) {
      const { clock, random } = this.timing;
      await clock.sleep(random.below((random.chance(0.03) ? 40 : 2) * slowness));
    }
    if (--this.operationsLeft < 0) await new Promise(() => undefined);
    return operation();
  }

  async open(path: string) {
    const { volume } = this;
    const file = await this.perform(() => volume.create(path, new File()));
    const write = (bytes: Buffer, position: number) =>
      this.step(`write ${path}`, () => volume.write(path, file, bytes, position));
    return {
      writeNow: (bytes: Buffer, position: number) => {
        if (--this.operationsLeft >= 0) volume.write(path, file, bytes, position);
      },
      write,
      writeUncached: (bytes: Buffer, position: number) => write(bytes, position).then(() => bytes.length),
      truncate: (size: number) => this.perform(() => file.change({ size })),
      sync: () => this.sync(path, file),
      close: async () => undefined,
    };
  }

  read(path: string, position: number, size: number) {
    return this.perform(() =>
      Buffer.from(this.volume.get<File>(path).visible.subarray(position, position + size)),
    );
  }

  async list(path: string) {
    return [...((this.volume.find(path) as Directory | undefined)?.visible ?? [])].map(([name, inode]) => ({
      name,
      size: sizeOf(inode),
      isDirectory: inode instanceof Directory,
    }));
  }

  async makeDirectory(path: string) {
    if (this.volume.find(path)) return;
    await this.makeDirectory(dirname(path));
    await this.perform(() => this.volume.create(path, new Directory()));
  }

  async syncDirectory(path: string) {
    await this.sync(path, this.volume.get(path));
  }

  rename(from: string, to: string) {
    return this.step(`rename ${from}`, () => {
      const [source, target] = [from, to].map((path) => this.volume.get<Directory>(dirname(path)));
      const inode = this.volume.get(from);
      if (source !== target) target!.change([[basename(to), inode]]);
      source!.change([
        [basename(from), undefined],
        ...(source === target ? [[basename(to), inode] as [string, File]] : []),
      ]);
    });
  }

  async remove(path: string) {
    const inode = this.volume.find(path);
    if (!inode) return;
    if (inode instanceof Directory)
      await Promise.all([...inode.visible.keys()].map((name) => this.remove(join(path, name))));
    await this.step(`remove ${path}`, () =>
      this.volume.get<Directory>(dirname(path)).change([[basename(path), undefined]]),
    );
  }

  async freeBytes() {
    return this.volume.freeBytes;
  }

  async close() {}

  private step(description: string, operation: () => void) {
    return this.perform(() => {
      operation();
      if (this.ambush?.test(description) && this.timing!.random.chance(0.4))
        this.operationsLeft = Math.min(this.operationsLeft, this.timing!.random.pick([0, 0, 1, 2, 3]));
    });
  }

  private sync(path: string, inode: File | Directory) {
    const finish = inode.startSync();
    return this.perform(() => {
      if (!this.failNextSync) return finish();
      [this.failNextSync, this.syncFailed] = [false, true];
      throw new SyncError(path, fileError('EIO', path));
    }, 3);
  }
}
