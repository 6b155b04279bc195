import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { Message } from '../../message/message.js';
import { offsetOf, withOffset } from './offset-header.js';

const text = fc.string({ maxLength: 40 });
const headers = fc.dictionary(fc.constantFrom('a', 'x-stream-offset', 'x-fifteen-chars', 'BCC'), text);
const properties = fc.record(
  { contentType: text, contentEncoding: text, headers, priority: fc.nat(255), messageId: text },
  { requiredKeys: [] },
);

it('adds the offset, takes out BCC, and changes nothing else', () => {
  const property = fc.property(
    properties,
    fc.maxSafeNat(),
    fc.uint8Array({ maxLength: 80 }),
    (given, offset, body) => {
      const address = { exchange: 'shop', routingKey: 'order.paid' };
      const stamped = withOffset(Message.of(address, given, body), offset);
      const expected = { ...given, headers: { ...given.headers, BCC: undefined, 'x-stream-offset': offset } };
      expect([stamped.address(), stamped.properties(), stamped.body()]).toEqual([
        address,
        expected,
        Buffer.from(body),
      ]);
      expect([offsetOf(stamped), stamped.summary.hasBcc]).toEqual([offset, false]);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 300 });
});
