import { describe, expect, it } from '@jest/globals';
import type { Delivery } from '../../src/modules/broker/api/types.js';
import { BrokerError } from '../../src/modules/broker/broker-error.js';
import { until } from '../support/until.js';
import { HOUR, MINUTE, range, scene, take, TO_DEAD } from './scene.js';

describe('BrokerService', () => {
  it('shares topology and messages with AMQP clients, durable by default', async () => {
    const { service, reopen } = await scene();
    await service.declareExchange('events', 'topic');
    await service.bind('q', 'events', 'a.*');
    const properties = {
      messageId: 'm',
      contentType: 'text/plain',
      timestamp: 5,
      headers: { list: [1, 'a'] },
    };
    expect(await service.publish('events', 'a.b', 'héllo', properties)).toEqual({ routed: true });
    const client = await reopen();
    expect(await take(client)).toMatchObject({ content: Buffer.from('héllo'), properties });
    await client.send('events', 'a.c', 'back', properties);
    expect(await service.get('q', { noAck: true })).toMatchObject({
      routingKey: 'a.c',
      body: Buffer.from('back'),
      properties,
    });
    await service.unbind('q', 'events', 'a.*');
    expect(await service.publish('events', 'a.b', '')).toEqual({ routed: false });
    await service.deleteExchange('events');
    await expect(service.publish('events', 'a.b', '')).rejects.toMatchObject({ code: 'NOT_FOUND' });
    expect(await service.deleteQueue('q')).toBe(0);
  });

  it('consumes within its prefetch, and settles once, also after a cancel', async () => {
    const { service, has } = await scene(TO_DEAD);
    await Promise.all(range(4).map((index) => service.publish('', 'q', `${index}`)));
    const held: Delivery[] = [];
    const tag = await service.consume('q', (delivery) => held.push(delivery), { prefetch: 3 });
    await until(() => held.length === 3);
    await service.cancel(tag);
    expect([service.ack(held[0]!), service.ack(held[0]!)]).toEqual([true, false]);
    service.nack(held[1]!);
    service.nack(held[2]!, { requeue: false });
    await has({ messageCount: 2, unackedCount: 0, consumerCount: 0 });
    await has({ messageCount: 1 }, 'dead');
    expect(await service.get('q')).toMatchObject({ body: Buffer.from('1'), redelivered: true });
  });

  it("retries a handler that throws, and dead-letters with the handler's error", async () => {
    const { service, advance, has, logs } = await scene();
    await service.publish('', 'q', 'a');
    await service.consume('q', () => Promise.reject(new Error('no stock')), {
      arguments: { 'x-retry-delays': [HOUR] },
    });
    await has({ retryingCount: 1 });
    await advance(HOUR);
    await has({ messageCount: 1 }, 'q.dlq');
    expect((await service.get('q.dlq'))!.properties.headers).toMatchObject({
      'x-error': 'no stock',
      'x-attempt': 2,
    });
    expect(logs.join()).toContain('no stock');
  });

  it('tells a consumer that the broker ended it, and serves the others on', async () => {
    const { service, advance, has } = await scene();
    const reasons: string[] = [];
    for (const queue of ['q', 'dead'])
      await service.consume(queue, () => undefined, { onCancel: (reason) => reasons.push(reason) });
    await service.publish('', 'q', 'never acked');
    await advance(31 * MINUTE);
    await has({ consumerCount: 0, messageCount: 1 });
    await has({ consumerCount: 1 }, 'dead');
    await service.deleteQueue('dead');
    await until(() => reasons.length === 2);
    expect(reasons).toEqual([expect.stringContaining('timed out'), 'its queue was deleted']);
  });

  it('keeps virtual hosts apart', async () => {
    const { service, has } = await scene();
    const vhost = 'tenant/a';
    for (const _ of range(2)) {
      await service.createVhost(vhost);
      expect(await service.declareQueue('q', { vhost })).toMatchObject({ messageCount: 0 });
      await service.publish('', 'q', 'a', { vhost });
      await has({ messageCount: 0 });
      expect(service.ack((await service.get('q', { vhost }))!)).toBe(true);
      await service.publish('', 'q', 'b', { vhost });
      await service.deleteVhost(vhost);
      await expect(service.get('q', { vhost })).rejects.toThrow("vhost 'tenant/a' not found");
    }
  });

  it('holds publishes in order during an alarm, for a minute at most', async () => {
    const { service, runtime, advance, ready } = await scene();
    const { flow } = runtime.running!.context;
    flow.setAlarm('disk', true);
    const late = service.publish('', 'q', 'late').catch((error: Error) => error.message);
    await advance(MINUTE);
    expect(await late).toContain('low on disk');
    const waiting = ['a', 'b'].map((body) => service.publish('', 'q', body));
    expect(await ready()).toEqual([]);
    flow.setAlarm('disk', false);
    await Promise.all([...waiting, service.publish('', 'q', 'c')]);
    expect(await ready()).toEqual(['a', 'b', 'c']);
  });

  it('refuses a waiting publish and a late ack at once when the broker stops', async () => {
    const { service, runtime } = await scene();
    await service.publish('', 'q', 'a');
    const delivery = await service.get('q');
    runtime.running!.context.flow.setAlarm('disk', true);
    const waiting = service.publish('', 'q', 'b').catch((error: BrokerError) => error.code);
    await runtime.stop();
    expect([await waiting, service.ack(delivery!)]).toEqual(['CONNECTION_FORCED', false]);
  });

  it('refuses bad input with a BrokerError that names it, and stays usable', async () => {
    const { service, has } = await scene({}, { maxMessageBytes: 100 });
    const any = (value: unknown) => value as never;
    const cases: Array<[() => Promise<unknown>, string]> = [
      [() => service.publish('', 'q', any({ a: 1 })), 'body'],
      [() => service.publish('', 'q', 'x'.repeat(101)), 'larger'],
      [() => service.publish('', any(undefined), ''), 'routing key'],
      [() => service.publish('', 'k'.repeat(256), ''), 'routing key'],
      [() => service.publish(any(7), 'q', ''), 'exchange'],
      [() => service.publish('', 'q', '', { expiration: any(5000) }), 'expiration'],
      [() => service.publish('', 'q', '', { priority: 300 }), 'priority'],
      [() => service.publish('', 'q', '', { headers: { 'x-deliver-after': -1 } }), 'x-deliver-after'],
      [() => service.declareQueue('n', { arguments: { 'x-queue-type': 'ring' } }), 'ring'],
      [() => service.declareQueue('q', { durable: false }), 'durable'],
      [() => service.consume('q', any(undefined)), 'handler'],
      [() => service.consume('q', () => undefined, { prefetch: -1 }), 'prefetch'],
      [() => service.consume('missing', () => undefined), 'missing'],
      [() => service.browse('q', { state: any('acked') }), 'state'],
      [() => service.browse('q', { limit: 10_001 }), 'limit'],
      [() => service.browse('q', { after: NaN }), 'after'],
      [() => service.redrive('q', { limit: -1 }), 'limit'],
      [() => service.deleteMessage('q', any(undefined)), 'message id'],
      [() => service.pause('missing'), 'missing'],
    ];
    for (const [call, cause] of cases) {
      const error = await call().catch((thrown: unknown) => thrown);
      expect({ isBrokerError: error instanceof BrokerError, text: String(error) }).toEqual({
        isBrokerError: true,
        text: expect.stringContaining(cause),
      });
    }
    await service.publish('', 'q', 'fine');
    await has({ messageCount: 1, consumerCount: 0 });
  });
});

it('refuses a message that no AMQP consumer could be sent', async () => {
  const { service } = await scene();
  await expect(service.publish('', 'q', 'a', { headers: { note: 'a'.repeat(131_072) } })).rejects.toThrow(
    'properties are over 131052 bytes',
  );
  await expect(service.publish('', 'q', new Float64Array(1) as never)).rejects.toMatchObject({
    code: 'PRECONDITION_FAILED',
  });
});
