import { KIB, MIB } from '../../broker/limits.js';
import type { Clock } from '../../../common/clock.js';
import type { Log } from '../../../common/log.js';
import type { NumberPool } from '../../../common/number-list.js';
import type { DamageLog } from './damage-log.js';
import type { Disk } from './disk/disk.js';
import type { EarlySyncs } from './disk/early-syncs.js';
import type { BlockPool } from './journal/journal-image.js';

export interface StoreLimits {
  /** A journal file is full at this size. */
  readonly journalBytes: number;
  /**
   * A journal file is also full once its acks free this much in queue files, so that the space comes back
   * soon.
   */
  readonly journalFreedBytes: number;
  /** This many zeros are written ahead of small batches, whose syncs then need not record a new file size. */
  readonly journalPaddingBytes: number;
  /** A quiet journal that holds less is not worth a checkpoint. */
  readonly idleCheckpointBytes: number;
  /** A checkpoint copies at most this many of a series' messages at a time, and lists those in memory. */
  readonly runMessages: number;
  /** A segment takes no more checkpoints from this size on. */
  readonly segmentBytes: number;
  /** A segment that is still growing is compacted only above this many records. */
  readonly compactionRecords: number;
  /** Checkpoints and compaction handle at most this much in one turn of the event loop. */
  readonly stepBytes: number;
  /** They start a sync each time that they have written this much, unless one is under way. */
  readonly earlySyncBytes: number;
  /** A data file's index remembers one record in every this many bytes. */
  readonly indexSpacingBytes: number;
  /** A line of `queue_stat.json` describes at most this many segments. */
  readonly statLineSegments: number;
  /** Publishers are blocked while less is free. */
  readonly minFreeBytes: number;
}

export const DEFAULT_STORE_LIMITS: StoreLimits = {
  journalBytes: 8 * MIB,
  journalFreedBytes: 32 * MIB,
  journalPaddingBytes: 256 * KIB,
  idleCheckpointBytes: 64 * KIB,
  runMessages: 2 ** 17,
  segmentBytes: 8 * MIB,
  compactionRecords: 2000,
  stepBytes: 512 * KIB,
  earlySyncBytes: MIB,
  indexSpacingBytes: 16 * KIB,
  statLineSegments: 256,
  minFreeBytes: 50 * MIB,
};

/** What every part of one repository shares. */
export interface StoreContext {
  readonly root: string;
  /** No start reads its files, so nothing is written for recovery's sake alone. */
  readonly isScratch?: boolean;
  readonly disk: Disk;
  readonly clock: Clock;
  readonly log: Log;
  readonly limits: StoreLimits;
  readonly damage: DamageLog;
  readonly earlySyncs: EarlySyncs;
  /** The data files whose index may be forgotten, the oldest index first. */
  readonly indexedFiles: Set<{ forgetIndex(): void }>;
  /** Buffers are used again, because they live so long that only a full garbage collection would free them. */
  readonly spareBuffers: Buffer[];
  readonly blocks: BlockPool;
  readonly numbers: NumberPool;
}
