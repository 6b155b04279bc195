import { crc32 } from 'node:zlib';
import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { viewOf } from '../../../../codec/copy-bytes.js';
import { anyBytes, FUZZ, mutated, valueOr } from '../../../../../test/support/fuzz.js';
import { Message } from '../../../broker/message/message.js';
import { JournalFile } from '../journal/journal-file.js';
import { BlockPool, JournalImage } from '../journal/journal-image.js';
import { decodeQueueStat, encodeQueueStat } from '../queue-stat.js';
import { checksum, joinChecksums } from './checksum.js';
import { fileHeader, refuseNewerFormat } from './file-header.js';
import { FRAME_HEADER_BYTES, FrameBuffer, scanFrames } from './frames.js';
import { IdRanges } from './id-ranges.js';
import { readOperations, seriesKey } from './operations.js';
import {
  appendContent,
  HEAD_BYTES,
  isRecord,
  MalformedFrameError,
  readRecord,
  writeHead,
} from './records.js';
import { StateChanges } from './state-changes.js';

const QUEUE_ID = 'c'.repeat(32);
const message = Message.of({ exchange: 'e', routingKey: 'k' }, { deliveryMode: 2 }, Buffer.from('body'));
const stored = { id: 5, message, enqueuedAtMs: 1, dueAtMs: 2, deliveryCount: 3, failedAttempts: 4 };
const written = (buffer: FrameBuffer, from = 0) => buffer.bytes.subarray(from, buffer.size);
const around = (valid: Buffer) => fc.oneof(anyBytes, mutated(fc.constant(valid)));

function framed(payloads: Buffer[], salt: number) {
  const buffer = new FrameBuffer(Buffer.alloc(0));
  for (const payload of payloads) {
    const start = buffer.reserve(FRAME_HEADER_BYTES + payload.length);
    payload.copy(buffer.bytes, start + FRAME_HEADER_BYTES);
    buffer.seal(start, 0, salt);
  }
  return written(buffer);
}

function payloadsOf(file: Buffer, salt: number) {
  const payloads: Buffer[] = [];
  scanFrames(
    file,
    { base: 0, fileSize: file.length, salt },
    (start, end) => payloads.push(file.subarray(start, end)) > 0,
  );
  return payloads;
}

describe('frames', () => {
  it('have the CRC-32 of zlib at every length', () => {
    const bytes = fc.uint8Array({ minLength: 248, maxLength: 248 });
    fc.assert(
      fc.property(bytes, fc.nat(8), fc.integer(), (source, start, seed) => {
        const lengths = Array.from({ length: 240 }, (_, length) => length + 1);
        const view = viewOf(Buffer.from(source));
        expect(lengths.map((length) => checksum(view, start, length, seed))).toEqual(
          lengths.map((length) => crc32(source.subarray(start, start + length), seed >>> 0) | 0),
        );
      }),
      { ...FUZZ, numRuns: 50 },
    );
  });

  it('have the same CRC-32 when it is joined from those of their parts', () => {
    const sizes = fc.oneof(fc.nat(20_000), fc.constantFrom(0, 4095, 4096, 4097, 8192));
    fc.assert(
      fc.property(anyBytes, fc.uint8Array({ minLength: 1 }), sizes, (first, pattern, size) => {
        const second = Buffer.alloc(size, pattern);
        return joinChecksums(crc32(first) | 0, crc32(second) | 0, size) === (crc32(second, crc32(first)) | 0);
      }),
      { ...FUZZ, numRuns: 300 },
    );
  });

  it('lose only the one with a changed byte', () => {
    const payloads = fc.array(
      anyBytes.filter(({ length }) => length > 0),
      { minLength: 1, maxLength: 4 },
    );
    fc.assert(
      fc.property(payloads, fc.nat(), fc.integer({ min: 1, max: 255 }), (all, place, bits) => {
        const file = framed(all, 7);
        const at = place % file.length;
        const hit = all.findIndex((_, index) => at < framed(all.slice(0, index + 1), 7).length);
        file[at]! ^= bits;
        return Buffer.concat(payloadsOf(file, 7)).equals(Buffer.concat(all.toSpliced(hit, 1)));
      }),
      { ...FUZZ, numRuns: 500 },
    );
  });

  it('are not found in noise, in another file, or inside a damaged body', () => {
    fc.assert(
      fc.property(anyBytes, (noise) => payloadsOf(noise, 7).length === 0),
      { ...FUZZ, numRuns: 500 },
    );
    const inner = framed([Buffer.from('inner')], 7);
    expect(payloadsOf(inner, 8)).toEqual([]);
    expect(payloadsOf(framed([inner], 7).fill(0, 0, 4), 7)).toEqual([]);
  });
});

describe('a payload with a good checksum', () => {
  it('gives operations that lie within it, or a MalformedFrameError', () => {
    const file = new JournalFile(1, new JournalImage(Buffer.alloc(0), new BlockPool(400)));
    const key = seriesKey(QUEUE_ID, 258);
    file.append(key, stored);
    file.remove(key, 1, 4, true);
    file.update(key, stored, true);
    file.delivered(key, 5);
    file.destroy(key);
    file.synced(99);
    const entry = Buffer.concat(file.image.pieces(FRAME_HEADER_BYTES, file.image.size));
    const read = (bytes: Buffer) => readOperations(bytes, viewOf(bytes), 0, bytes.length);
    expect(read(entry)).toMatchObject([
      { type: 'append', queueId: QUEUE_ID, series: 258, id: 5 },
      { type: 'remove', firstId: 1, lastId: 4 },
      { type: 'update', id: 5, counts: { deliveryCount: 3, failedAttempts: 4 } },
      { type: 'delivered', id: 5 },
      { type: 'destroy' },
      { type: 'synced', throughOffset: 99 },
    ]);
    fc.assert(
      fc.property(around(entry), (bytes) =>
        (valueOr(MalformedFrameError, () => read(bytes)) ?? []).every((operation) => {
          if (operation.type !== 'append') return true;
          const { message } = readRecord(
            bytes,
            viewOf(bytes),
            operation.headAt,
            operation.contentAt,
            undefined,
          );
          return message.bodyStart + message.bodySize <= operation.headAt;
        }),
      ),
      FUZZ,
    );
  });

  it('is a record that fills it exactly, or none', () => {
    const buffer = new FrameBuffer(Buffer.alloc(HEAD_BYTES));
    writeHead(buffer.view, buffer.reserve(HEAD_BYTES), stored);
    appendContent(buffer, message);
    expect(isRecord(buffer.view, 0, buffer.size)).toBe(true);
    fc.assert(
      fc.property(around(written(buffer)), (bytes) => {
        if (!isRecord(viewOf(bytes), 0, bytes.length)) return true;
        const { id, message } = readRecord(bytes, viewOf(bytes), 0, HEAD_BYTES, undefined);
        return Number.isSafeInteger(id) && message.bodyStart + message.bodySize === bytes.length;
      }),
      FUZZ,
    );
  });

  it('gives acks with whole ids, or a MalformedFrameError and no change', () => {
    const [changes, buffer] = [new StateChanges(), new FrameBuffer(Buffer.alloc(0))];
    changes.removed.addAll([
      [1, 3],
      [7, 7],
    ]);
    changes.counts.set(5, { deliveryCount: 3, failedAttempts: 4 });
    changes.appendTo(buffer);
    fc.assert(
      fc.property(around(written(buffer, FRAME_HEADER_BYTES)), (bytes) => {
        const read = new StateChanges();
        const accepted = valueOr(
          MalformedFrameError,
          () => (read.readFrame(viewOf(bytes), 0, bytes.length), true),
        );
        const ids = [read.deliveredThroughId, ...read.counts.keys(), ...[...read.removed.within()].flat()];
        return accepted ? ids.every(Number.isSafeInteger) : read.isEmpty;
      }),
      FUZZ,
    );
  });
});

describe('a changed byte', () => {
  it('never passes for a newer format in a header', () => {
    expect(() => refuseNewerFormat('data', fileHeader('data', 3), 'x')).toThrow('format version 3');
    for (let bit = 0; bit < 64; bit++) {
      const header = fileHeader('data');
      header[bit >> 3]! ^= 1 << (bit & 7);
      expect(() => refuseNewerFormat('data', header, 'x')).not.toThrow();
    }
  });

  it('voids a queue_stat.json, or changes nothing', () => {
    expect(decodeQueueStat(encodeQueueStat([]), 'x')).toEqual({});
    fc.assert(
      fc.property(
        around(encodeQueueStat([])),
        (bytes) => Object.keys(decodeQueueStat(bytes, 'x') ?? {}).length === 0,
      ),
      FUZZ,
    );
  });
});

describe('id ranges', () => {
  it('hold what a set would, in ranges that do not touch', () => {
    fc.assert(
      fc.property(fc.array(fc.tuple(fc.nat(60), fc.nat(5))), (additions) => {
        const ranges = new IdRanges();
        for (const [first, more] of additions) ranges.add(first, first + more);
        const has = (id: number) => additions.some(([first, more]) => id >= first && id <= first + more);
        const ids = Array.from({ length: 70 }, (_, id) => id);
        return (
          ids.every((id) => ranges.has(id) === has(id)) &&
          ranges.rangeCount === ids.filter((id) => has(id) && !has(id - 1)).length
        );
      }),
      { ...FUZZ, numRuns: 500 },
    );
  });
});
