import { crc32 } from 'node:zlib';
import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { FUZZ } from '../../../../../test/support/fuzz.js';
import { viewOf } from '../../../../codec/copy-bytes.js';
import { Message } from '../../../broker/message/message.js';
import { fileHeader } from '../format/file-header.js';
import { FRAME_HEADER_BYTES, FrameBuffer } from '../format/frames.js';
import { appendContent, bodySizeAt } from '../format/records.js';
import { BlockPool, JournalImage } from './journal-image.js';

const SALT = 7;
const contents = fc.array(
  fc.record({
    body: fc.uint8Array({ maxLength: 300, size: 'max' }),
    hasView: fc.boolean(),
    hasOwnSum: fc.boolean(),
    isSummed: fc.boolean(),
  }),
  { minLength: 1 },
);

it('holds the same bytes as one buffer would, wherever its blocks end', () => {
  fc.assert(
    fc.property(fc.integer({ min: 8, max: 4000 }), fc.array(contents), (journalBytes, frames) => {
      const image = new JournalImage(fileHeader('journal'), new BlockPool(journalBytes));
      const whole = new FrameBuffer(fileHeader('journal'));
      whole.size = image.size;
      for (const frame of frames) {
        const start = whole.reserve(FRAME_HEADER_BYTES);
        image.beginFrame(SALT);
        for (const { body, hasView, hasOwnSum, isSummed } of frame) {
          const message = Message.of({ exchange: 'e', routingKey: 'k' }, {}, body);
          const expectedAt = appendContent(whole, message);
          if (hasView) message.view = viewOf(message.buffer);
          const at = image.appendContent(message);
          expect([at, image.decode(at, bodySizeAt)]).toEqual([expectedAt, body.length]);
          if (hasOwnSum) expect(image.sumFrom(at)).toBe(crc32(whole.bytes.subarray(at, whole.size)) | 0);
          if (isSummed) image.sumUpTo(image.size);
        }
        whole.seal(start, 0, SALT);
        image.seal();
      }
      const expected = whole.bytes.subarray(3, whole.size);
      const copy = new FrameBuffer(Buffer.alloc(expected.length));
      image.copy(3, image.size, copy, 0);
      return expected.equals(copy.bytes) && expected.equals(Buffer.concat(image.pieces(3, image.size, 50)));
    }),
    { ...FUZZ, numRuns: 100 },
  );
});
