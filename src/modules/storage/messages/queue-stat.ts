import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { withFile } from './disk/disk.js';
import { FORMAT_VERSION, NewerFormatError } from './format/file-header.js';
import type { Segment, Totals } from './segments/segment.js';
import { segmentBaseName } from './segments/segment-name.js';
import type { StoreContext } from './store-context.js';

export const QUEUE_STAT_FILE = 'queue_stat.json';
const MAGIC = 'nestmq-queue-stat';
const NEWLINE = 0x0a;

/** A scan of a segment's two files would find this, as long as they have these lengths. */
export interface SegmentStat {
  readonly dataBytes: number;
  readonly acksBytes: number;
  readonly lastId: number;
  readonly reservedThroughId: number;
  readonly deliveredThroughId: number;
  readonly total: Totals;
  readonly live: Totals;
}

/** A damaged segment has `null`, so that the next start scans it. */
export type QueueStat = Partial<Record<string, SegmentStat | null>>;

/**
 * Writes `queue_stat.json`. That is only a cache, so it is neither synced nor replaced atomically. A queue with
 * many segments appends a line with those that changed, so that a checkpoint writes no more as the queue grows.
 */
export class QueueStatFile {
  readonly path: string;
  /** What the file holds, unless it has not been written since the start or a failure. */
  private written: { bytes: number; entries: number } | undefined = undefined;

  constructor(
    private readonly context: StoreContext,
    folder: string,
  ) {
    this.path = join(folder, QUEUE_STAT_FILE);
  }

  async save(all: readonly Segment[]): Promise<void> {
    const { written } = this;
    const changed = all.filter((segment) => segment.listedBytes !== bytesToList(segment));
    const isLong = all.length > this.context.limits.statLineSegments;
    const appends = written && isLong && written.entries + changed.length <= 2 * all.length;
    if (changed.length === 0 && (appends || written?.entries === all.length)) return;
    this.written = undefined;
    const [segments, kept] = appends ? [changed, written] : [all, { bytes: 0, entries: 0 }];
    const bytes = await this.write(segments, kept.bytes);
    this.written = { bytes, entries: kept.entries + segments.length };
  }

  /** Writes one line in each turn of the event loop, and returns where the file ends. */
  private write(segments: readonly Segment[], position: number): Promise<number> {
    const { disk, limits } = this.context;
    return withFile(disk, this.path, async (file) => {
      let index = 0;
      do {
        const listed = segments.slice(index, (index += limits.statLineSegments));
        for (const segment of listed) segment.listedBytes = bytesToList(segment);
        const line = encodeQueueStat(listed);
        await file.write(line, position);
        position += line.length;
      } while (index < segments.length);
      await file.truncate(position);
      return position;
    });
  }
}

/** A segment's files only grow, and its entry changes only with them or with damage. */
function bytesToList({ data, acks, damaged }: Segment): number {
  return damaged ? -1 : data.size + acks.size;
}

/** Gives one line of the file. */
export function encodeQueueStat(listed: readonly Segment[]): Buffer {
  const segments: QueueStat = {};
  for (const segment of listed)
    segments[segmentBaseName(segment.name)] = segment.damaged ? null : statOf(segment);
  const stat = { magic: MAGIC, version: FORMAT_VERSION, crc32: checksum(FORMAT_VERSION, segments), segments };
  return Buffer.from(`${JSON.stringify(stat)}\n`);
}

function statOf(segment: Segment): SegmentStat {
  return {
    dataBytes: segment.data.size,
    acksBytes: segment.acks.size,
    lastId: segment.lastId,
    reservedThroughId: segment.reservedThroughId,
    deliveredThroughId: segment.savedDeliveredThroughId,
    total: segment.total,
    live: segment.savedLive,
  };
}

/** A later line wins, and a damaged one is passed over. Returns `undefined` if no line is intact. */
export function decodeQueueStat(bytes: Buffer, path: string): QueueStat | undefined {
  let stat: QueueStat | undefined;
  for (let start = 0; start < bytes.length;) {
    const end = bytes.indexOf(NEWLINE, start) + 1 || bytes.length;
    const line = decodeLine(bytes.subarray(start, end), path);
    if (line) stat = Object.assign(stat ?? {}, line);
    start = end;
  }
  return stat;
}

function decodeLine(bytes: Buffer, path: string): QueueStat | undefined {
  let stat: { magic?: string; version?: number; crc32?: string; segments?: QueueStat } | null;
  try {
    stat = JSON.parse(bytes.toString()) as typeof stat;
  } catch {
    return undefined;
  }
  if (stat?.magic !== MAGIC || stat.crc32 !== checksum(stat.version, stat.segments)) return undefined;
  if (Number(stat.version) > FORMAT_VERSION) throw new NewerFormatError(path, Number(stat.version));
  return stat.segments;
}

/** The checksum covers the version, so that a flipped bit does not pass for a newer format. */
function checksum(version: number | undefined, segments: QueueStat | undefined): string {
  return crc32(JSON.stringify([version, segments]))
    .toString(16)
    .padStart(8, '0');
}
