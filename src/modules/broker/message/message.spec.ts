import { expect, it } from '@jest/globals';
import { viewOf } from '../../../codec/copy-bytes.js';
import { Message } from './message.js';

it('lets go of its chunk when it is retained, also through its view', () => {
  const address = { exchange: 'shop', routingKey: 'order.'.repeat(10) };
  const properties = { headers: { tenant: 'a'.repeat(50) } };
  const whole = Message.of(address, properties, Buffer.alloc(100, 'body'));
  const chunk = Buffer.alloc(65_536).subarray(9);
  const at = (offset: number) => 700 + offset;
  whole.copyTo(chunk, at(0));
  const [propertiesAt, bodyAt] = [at(whole.propertiesStart), at(whole.bodyStart)];
  const message = new Message(
    chunk,
    at(0),
    propertiesAt,
    propertiesAt,
    bodyAt,
    bodyAt,
    100,
    undefined,
    viewOf(chunk),
  );
  message.retain();
  chunk.fill(0);
  expect([message.address(), message.properties(), message.body()]).toEqual([
    address,
    properties,
    whole.body(),
  ]);
  expect(message.view).toBeUndefined();
});
