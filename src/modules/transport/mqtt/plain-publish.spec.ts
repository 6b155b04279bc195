import { expect, it } from '@jest/globals';
import { generate, type QoS } from 'mqtt-packet';
import { encodePlainPublish, readPlainPublish } from './plain-publish.js';

it.each([4, 5])('reads and writes a PUBLISH of version %i as mqtt-packet does', (protocolVersion) => {
  const isVersion5 = protocolVersion === 5;
  for (const size of [0, 118, 119, 120, 121, 122, 16_374, 16_375, 16_376, 16_377, 16_378, 70_000]) {
    for (let flags = 0; flags < 12; flags++) {
      const qos = (flags >> 2) as QoS;
      const packet = {
        cmd: 'publish' as const,
        topic: 'a/ü',
        qos,
        dup: (flags & 1) !== 0,
        retain: (flags & 2) !== 0,
        messageId: qos > 0 ? 40_000 : undefined,
        payload: Buffer.alloc(size, 'payload'),
      };
      const bytes = generate(packet, { protocolVersion });
      expect(encodePlainPublish(packet, isVersion5).equals(bytes)).toBe(true);
      const { payload, ...read } = readPlainPublish(bytes, isVersion5)!;
      expect({ ...read, payload: packet.payload.equals(payload as Buffer) }).toEqual({
        ...packet,
        payload: true,
      });
    }
  }
});

it.each([
  ['has both QoS bits', '36050001610001'],
  ['has no topic', '300100'],
  ['ends in its topic', '3003000261'],
  ['ends in its packet id', '320400016100'],
  ['lacks the size of its properties', '3003000161'],
  ['has properties', '3006000161020101'],
])('leaves a PUBLISH that %s to the full parser', (_, hex) => {
  expect(readPlainPublish(Buffer.from(hex, 'hex'), true)).toBeUndefined();
});
