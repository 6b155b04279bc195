import { dirname } from 'node:path';
import type { Disk } from '../disk/disk.js';

export const SPARE_SUFFIX = '.spare';

/**
 * Retired journal files, kept to be written over by later ones. A sync of blocks that a file has already is several
 * times cheaper than one of new blocks. The old frames are never valid under the new number. A file is made only
 * when none is spare, so the journal takes no more room than it did at its largest.
 */
export class SpareFiles {
  private readonly kept: Array<{ readonly path: string; readonly size: number }> = [];

  constructor(private readonly disk: Disk) {}

  get count(): number {
    return this.kept.length;
  }

  /** It is used only once its old name is gone for good, or a crash would leave new bytes under that name. */
  async keep(journalPath: string, size: number): Promise<void> {
    const path = journalPath + SPARE_SUFFIX;
    await this.disk.rename(journalPath, path);
    await this.disk.syncDirectory(dirname(path));
    this.kept.push({ path, size });
  }

  /** Resolves with the size of the one that it moved. */
  async moveOneTo(journalPath: string): Promise<number> {
    const { path, size } = this.kept.pop()!;
    await this.disk.rename(path, journalPath);
    return size;
  }

  removeOne(): Promise<void> {
    return this.disk.remove(this.kept.pop()!.path);
  }
}
