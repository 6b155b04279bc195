import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { describe, expect, it } from '@jest/globals';
import { encodeMethod } from '../../src/modules/transport/amqp/methods.js';
import { onCleanup } from '../support/cleanup.js';
import { until } from '../support/until.js';
import { type Client, MINUTE, range, scene, text } from './scene.js';

const socketOf = (client: Client) => (client.model.connection as unknown as { stream: Socket }).stream;

function frame(type: number, channel: number, payload: Buffer) {
  const prefix = Buffer.of(type, 0, channel, 0, 0, 0, 0);
  prefix.writeUInt32BE(payload.length, 3);
  return Buffer.concat([prefix, payload, Buffer.of(0xce)]);
}

describe('a client', () => {
  it('that declares, binds and publishes on three channels without waiting, and leaves, is served in order', async () => {
    const { channel, has } = await scene();
    const hasty = await channel();
    for (const _ of range(2)) await hasty.model.createChannel();
    const flags = { passive: false, durable: true, exclusive: false, autoDelete: false };
    const common = { reserved: 0, noWait: true, arguments: {} };
    const address = { exchange: 'amq.fanout', routingKey: '' };
    const bind = (queue: string) => encodeMethod('queue.bind', { ...common, ...address, queue });
    socketOf(hasty).end(
      Buffer.concat([
        frame(1, 1, encodeMethod('queue.declare', { ...common, ...flags, queue: 'new' })),
        frame(1, 2, bind('new')),
        frame(
          1,
          3,
          encodeMethod('basic.publish', { reserved: 0, ...address, mandatory: false, immediate: false }),
        ),
        // A content header for no body and no properties.
        frame(2, 3, Buffer.from('003c'.padEnd(28, '0'), 'hex')),
        frame(1, 1, bind('q')),
        frame(1, 2, encodeMethod('queue.declare', { ...common, ...flags, queue: 'last' })),
      ]),
    );
    await has({ messageCount: 0 }, 'last');
    await has({ messageCount: 1 }, 'new');
    await has({ messageCount: 0 });
  });

  it('that does not read leaves its messages in the queue, and gets them when it does', async () => {
    const { client, channel, service, has } = await scene();
    const reader = await channel();
    const { all } = await reader.collect('q', { noAck: true });
    const listeners = socketOf(reader).listeners('readable') as Array<() => void>;
    socketOf(reader).removeAllListeners('readable').pause();
    // More than the system's socket buffers hold.
    for (const index of range(64))
      await client.put('q', String(index).padEnd(1_000_000), { persistent: false });
    expect((await service.checkQueue('q')).messageCount).toBeGreaterThan(10);
    for (const listener of listeners) {
      socketOf(reader).on('readable', listener);
      listener();
    }
    await until(() => all.length === 64);
    expect(all.map(text)).toEqual(range(64).map(String));
    await has({ messageCount: 0 });
  });

  it('that stalls in its handshake is dropped, while others are served', async () => {
    const { client, portOf, logs } = await scene();
    const closes = ['', 'AMQ', 'AMQP\x00\x00\x09\x01', 'AMQP\x00\x00\x09\x01\x01\x00'].map((bytes) => {
      const socket = connect(portOf('amqp'), '127.0.0.1').on('error', () => undefined);
      onCleanup(() => socket.destroy());
      socket.resume().write(bytes, 'latin1');
      return once(socket, 'close');
    });
    await client.put('q', 'served');
    await Promise.all(closes);
    expect(logs.filter((line) => line.includes('did not finish its handshake'))).toHaveLength(4);
    expect(await client.drain('q')).toEqual(['served']);
  });

  it.each([
    ['the broker', {}, {}, 30],
    ['its queue', { 'x-consumer-timeout': 5 * MINUTE }, {}, 5],
    ['its own argument', { 'x-consumer-timeout': 5 * MINUTE }, { 'x-consumer-timeout': 60 * MINUTE }, 60],
  ])(
    'that does not settle loses its channel when %s says',
    async (_, queueArguments, consumerArguments, minutes) => {
      const { client, advance, has } = await scene(queueArguments);
      await client.put('q', 'a');
      await (await client.collect('q', { arguments: consumerArguments })).next();
      await advance((minutes - 1) * MINUTE);
      await has({ unackedCount: 1 });
      await advance(MINUTE);
      expect((await client.failure).message).toMatch(/406.*timed out/);
      await has({ messageCount: 1, consumerCount: 0 });
    },
  );
});
