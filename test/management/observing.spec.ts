import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { Message } from '../../src/modules/broker/message/message.js';
import { SystemClock } from '../../src/common/system-clock.js';
import { emptyReading, Series } from '../../src/modules/management/observing/series.js';
import { TraceRecord } from '../../src/modules/management/tracing/trace-record.js';
import { connectTo } from '../mqtt/clients.js';
import { eventually } from '../support/until.js';
import { startManaged } from './api-client.js';

const samplesOf = (text: string): Record<string, string> =>
  Object.fromEntries(text.split('\n').map((line) => line.split(/ (?=\S+$)/)));

/** Puts RabbitMQ's prefix before each name, and the labels after it. */
const rabbitmq = (figures: Record<string, number>, labels = ''): Record<string, string> =>
  Object.fromEntries(
    Object.entries(figures).map(([name, value]) => [`rabbitmq_${name}${labels}`, `${value}`]),
  );

test('gives Prometheus the figures of each queue', async () => {
  const { api, clock, channel: open } = await startManaged();
  const channel = await open();
  const name = 'a"b\\c';
  await api.put('queues/%2F/two%0Alines');
  await channel.assertQueue(name);
  for (const headers of [{}, {}, {}, { 'x-deliver-after': 3_600_000 }])
    await channel.put(name, 'm', { headers });
  await channel.get(name);
  clock.skip(60_000);
  const scrape = async () => samplesOf(await api.get('/metrics'));
  const metrics = await scrape();
  const of = (metric: string) => Number(metrics[`nestmq_queue_${metric}{vhost="/",queue="a\\"b\\\\c"}`]);
  expect(
    ['ready', 'unacked', 'delayed', 'dead_lettered_total'].map((state) => of(`messages_${state}`)),
  ).toEqual([2, 1, 1, 0]);
  expect(of('head_message_age_seconds')).toBeGreaterThanOrEqual(60);
  expect(Number(metrics.nestmq_journal_sync_seconds_count)).toBeGreaterThanOrEqual(4);
  expect(Number(metrics.nestmq_event_loop_delay_seconds)).toBeGreaterThanOrEqual(0);
  expect(Number(metrics['nestmq_message_memory_bytes{holder="unsettled"}'])).toBeGreaterThan(0);
  await channel.deleteQueue(name);
  expect(await scrape()).toMatchObject({
    'nestmq_message_memory_bytes{holder="unsettled"}': '0',
    nestmq_messages_published_total: '4',
    nestmq_up: '1',
    'nestmq_queue_consumers{vhost="/",queue="two\\nlines"}': '0',
    'nestmq_alarm{resource="disk"}': '0',
  });
});

test("counts under RabbitMQ's names, and no counter falls when a client or a queue goes", async () => {
  const { api, channel: open, portOf } = await startManaged({ mqttPort: 0 });
  const channel = await open();
  await channel.assertQueue('c');
  for (let times = 0; times < 2; times++)
    await channel.assertQueue('q', { arguments: { 'x-queue-type': 'quorum' } });
  for (const queue of ['c', 'q']) await channel.bindQueue(queue, 'amq.fanout', '');
  await channel.get('q');
  for (const size of [0, 100, 101, 5000]) channel.publish('amq.fanout', '', Buffer.alloc(size));
  for (const mandatory of [true, false, false]) await channel.put('nowhere', '', { mandatory });
  await channel.get('q', { noAck: true });
  await channel.get('q');
  channel.ackAll();
  await channel.get('q');
  channel.nackAll();
  await channel.consume('q', () => undefined);
  await channel.consume('c', () => undefined, { noAck: true });
  await expect((await open()).consume('c', () => undefined, { exclusive: true })).rejects.toThrow('403');
  await (await connectTo(portOf('mqtt'))).publish('nobody', 'm', { qos: 1 });

  // MQTT keeps its own records in queues.
  const queues: number = (await api.get('queues')).length;
  const counters = {
    ...rabbitmq({
      queues_declared_total: 3,
      queues_created_total: queues,
      channel_messages_published_total: 8,
    }),
    ...rabbitmq(
      {
        global_messages_received_total: 7,
        global_messages_received_confirm_total: 7,
        global_messages_confirmed_total: 7,
        global_messages_routed_total: 8,
        global_messages_unroutable_returned_total: 1,
        global_messages_unroutable_dropped_total: 2,
        message_size_bytes_sum: 5201,
      },
      '{protocol="amqp091"}',
    ),
    ...rabbitmq({ message_size_bytes_bucket: 5 }, '{protocol="amqp091",le="100"}'),
    ...rabbitmq({ message_size_bytes_bucket: 6 }, '{protocol="amqp091",le="1000"}'),
    ...rabbitmq(
      {
        global_messages_delivered_total: 5,
        global_messages_delivered_consume_manual_ack_total: 2,
        global_messages_delivered_get_manual_ack_total: 2,
        global_messages_delivered_get_auto_ack_total: 1,
        global_messages_get_empty_total: 1,
        global_messages_redelivered_total: 1,
        global_messages_acknowledged_total: 1,
      },
      '{protocol="amqp091",queue_type="rabbit_quorum_queue"}',
    ),
    ...rabbitmq(
      { global_messages_delivered_consume_auto_ack_total: 4 },
      '{protocol="amqp091",queue_type="rabbit_classic_queue"}',
    ),
    ...rabbitmq(
      { global_messages_confirmed_total: 1, global_messages_unroutable_dropped_total: 1 },
      '{protocol="mqtt50"}',
    ),
  };
  const scrape = async (path: string) => samplesOf(await api.get(path));
  await eventually(async () =>
    expect(await scrape('/metrics')).toMatchObject({
      ...counters,
      ...rabbitmq({
        queues,
        queue_messages_unacked: 2,
        channel_messages_unacked: 2,
        consumers: 2,
        channels: 2,
      }),
      ...rabbitmq({ global_publishers: 1 }, '{protocol="amqp091"}'),
    }),
  );
  const ofQueue = '{vhost="/",queue="q"}';
  const perObject = await scrape('/metrics/per-object');
  expect(perObject).toMatchObject(rabbitmq({ queue_messages: 2, queue_consumers: 1 }, ofQueue));
  expect(perObject).not.toHaveProperty('rabbitmq_queue_messages');
  const detailed = '/metrics/detailed?family=queue_coarse_metrics&family=ra_metrics&vhost=';
  expect(await scrape(`${detailed}%2F`)).toMatchObject(rabbitmq({ detailed_queue_messages: 2 }, ofQueue));
  expect(await api.get(`${detailed}other`)).toMatch(/^(?!.*queue="q").*has no family "ra_metrics"/s);

  await channel.deleteQueue('c');
  for (const { name } of await api.get('connections'))
    await api.delete(`connections/${encodeURIComponent(name)}`);
  await api.delete('vhosts/%2F');
  await eventually(async () =>
    expect(await scrape('/metrics')).toMatchObject({
      ...counters,
      ...rabbitmq({ queues: 0, queues_deleted_total: queues, connections: 0, channels: 0, consumers: 0 }),
      ...rabbitmq({ global_publishers: 0 }, '{protocol="amqp091"}'),
    }),
  );
});

test('keeps a history, and notices a queue that grows', async () => {
  const { api, clock, service } = await startManaged();
  await service.declareQueue('q', { durable: false });
  const latest = async (path = 'history/%2F/q?age=300') => (await api.get(path)).samples.at(-1);
  for (let ready = 1; ready <= 3; ready++) {
    await service.publish('', 'q', 'm');
    await eventually(async () => (clock.skip(5000), expect((await latest()).ready).toBe(ready)));
    if (ready < 3) clock.skip(30_000);
  }
  await service.publish('', 'q', 'm');
  await eventually(async () => (clock.skip(5000), expect((await latest('history')).ready).toBe(4)));
  const { samples, interval_ms: intervalMs } = await api.get('history/%2F/q?age=300');
  expect([intervalMs, Math.round(samples.reduce((sum, sample) => sum + 5 * sample.publish_rate, 0))]).toEqual(
    [5000, 4],
  );
  expect((await api.get('queues/%2F/q')).attention).toEqual(['growing', 'no_consumers']);
  const sampling = 'lengths_age=120&lengths_incr=5&msg_rates_age=120&msg_rates_incr=5';
  const [queue, [listed], vhost, overview] = await Promise.all(
    ['queues/%2F/q', 'queues', 'vhosts/%2F', 'overview'].map((path) => api.get(`${path}?${sampling}`)),
  );
  for (const { messages_details: lengths } of [queue, listed, vhost, overview.queue_totals]) {
    const values = lengths.samples.map(({ sample }) => sample);
    expect([values.length, values[0], values.includes(1), values.includes(2)]).toEqual([25, 4, true, true]);
    expect(values).toEqual(values.toSorted((left, right) => right - left));
    expect(lengths.samples[0].timestamp - lengths.samples[1].timestamp).toBe(5000);
  }
  expect(queue.message_stats.publish_details.samples).toContainEqual(expect.objectContaining({ sample: 2 }));
  await eventually(
    async () => (
      clock.skip(7_200_000),
      expect((await api.get('queues/%2F/q')).attention).toEqual(['no_consumers'])
    ),
  );
  expect((await api.get('history')).samples.length).toBeLessThanOrEqual(61);
});

test('thins a series without changing what can be asked of it', () => {
  const gaps = fc.array(fc.integer({ min: 1, max: 15 }), { minLength: 1, maxLength: 400, size: 'max' });
  const property = fc.property(gaps, (steps) => {
    const series = new Series();
    let now = 0;
    const ticks = steps.map((step) => (now += step));
    for (const tick of ticks) series.add(tick, { ...emptyReading(), ready: tick });
    const asked = Array.from({ length: 733 }, (_, ago) => now - ago).filter(
      (tick) => tick >= now - 60 || tick % 12 === 0,
    );
    expect(asked.map((tick) => series.at(tick).ready)).toEqual(
      asked.map((tick) => ticks.findLast((each) => each <= tick) ?? 0),
    );
  });
  fc.assert(property, { seed: 1, numRuns: 20 });
});

test('tells what happened to a message, to those who may read its queue', async () => {
  const { api, addUser, runtime, channel: open } = await startManaged();
  const channel = await open();
  await channel.assertQueue('q', { arguments: { 'x-retry-delays': [1] } });
  await channel.assertQueue('q.dlq');
  await api.put('vhosts/%2F', { tracing: true });
  const { next } = await channel.collect('q');
  await channel.put('q', 'm', { messageId: 'm-1', headers: { 'x-key': 7, padding: 'x'.repeat(5000) } });
  await channel.put('elsewhere', 'other', { messageId: 'm-2' });
  channel.nack(await next());
  channel.nack(await next());
  const steps = async (client, query: string) =>
    (await client.get(`vhosts/%2F/trace?${query}`)).events.map(({ step, queue }) => `${step} ${queue}`);
  await eventually(async () => expect(await steps(api, 'key=7')).toContain('dead-lettered q'));
  expect(await steps(api, 'message_id=m-1')).toEqual([
    'published null',
    'enqueued q',
    'delivered q',
    'retrying q',
    'delivered q',
    'dead-lettered q',
    'enqueued q.dlq',
  ]);
  expect((await api.get('vhosts/%2F/trace?message_id=m-2')).events).toMatchObject([
    { routing_key: 'elsewhere', routed_to: [], user: 'guest' },
  ]);
  expect(await steps(await addUser('ada', 'management', { read: 'dlq' }), '')).toEqual(['enqueued q.dlq']);
  await api.put('vhosts/%2F', { tracing: false });
  expect(runtime.running!.topology.vhost('/').tracer).toBeUndefined();
});

test('traces a redrive ahead of its effects, and a release, a purge and the deletion of a queue', async () => {
  const { api, service } = await startManaged();
  await service.declareQueue('q', { arguments: { 'x-max-length': 1 } });
  await service.declareQueue('dead');
  await api.put('vhosts/%2F', { tracing: true });
  for (const messageId of ['moved', 'left'])
    await service.publish('', 'dead', '', { messageId, headers: { 'x-original-queue': 'q' } });
  await service.redrive('dead');
  await service.get('q');
  await service.publish('', 'q', '', { messageId: 'early', headers: { 'x-deliver-after': 1e6 } });
  await service.releaseDelayed('q', 'early');
  await service.purge('q');
  await service.deleteQueue('q');
  const steps = async (id: string) =>
    (await api.get(`vhosts/%2F/trace?message_id=${id}`)).events.slice(1).map(({ step }) => step);
  expect(await steps('moved')).toEqual(['enqueued', 'redriven', 'enqueued', 'delivered', 'queue-deleted']);
  expect(await steps('left')).toEqual(['enqueued']);
  expect(await steps('early')).toEqual(['delayed', 'released', 'purged']);
});

test('traces the error with which a consumer gave a message up', async () => {
  const { api, channel: open } = await startManaged();
  const channel = await open();
  await channel.assertQueue('q', { arguments: { 'x-retry-delays': [1] } });
  await api.put('vhosts/%2F', { tracing: true });
  const { next } = await channel.collect('q');
  await channel.put('q', 'm', { messageId: 'm-1' });
  const headers = {
    'x-delivery-tag': (await next()).fields.deliveryTag,
    'x-outcome': 'dead',
    'x-error': 'card declined',
  };
  channel.publish('amq.nestmq.settle', '', Buffer.alloc(0), { headers });
  await eventually(async () =>
    expect((await api.get('vhosts/%2F/trace')).events.at(-2)).toMatchObject({
      step: 'dead-lettered',
      detail: 'card declined',
    }),
  );
});

test.each([0, 3000])('keeps only the latest steps, intact, with %i bytes of headers', (padding) => {
  const record = new TraceRecord(new SystemClock());
  const messages = ['a', 'bb', 'ccc'].map((messageId) =>
    Message.of(
      { exchange: '', routingKey: 'q' },
      { messageId, headers: { p: 'x'.repeat(padding) } },
      Buffer.alloc(0),
    ),
  );
  const count = padding ? 12_000 : 140_000;
  for (let index = 0; index < count; index++) record.add('acked', messages[index % 3]!, 'q', undefined);
  const ids = Array.from(record.newestFirst(), ({ messageId }) => messageId);
  expect(ids.length).toBeLessThan(count);
  expect(ids.length).toBeGreaterThan(5000);
  expect(ids.every((id, ago) => id === ['a', 'bb', 'ccc'][(count - 1 - ago) % 3])).toBe(true);
});

test("feeds RabbitMQ's firehose, also after a restart, without tracing its own copies", async () => {
  const { api, restart, channel: open } = await startManaged();
  await api.put('vhosts/%2F', { tracing: true });
  await restart();
  const channel = await open();
  for (const queue of ['q', 'hose']) await channel.assertQueue(queue);
  await channel.bindQueue('q', 'amq.direct', 'k');
  await channel.bindQueue('hose', 'amq.rabbitmq.trace', '#');
  const hose = await channel.collect('hose', { noAck: true });
  await channel.collect('q', { noAck: true });
  for (const body of ['one', 'two']) await channel.send('amq.direct', 'k', body, { messageId: body });
  await eventually(() => expect(hose.bodies()).toEqual(['one', 'one', 'two', 'two']));
  expect(hose.all.slice(0, 2).map(({ fields }) => fields.routingKey)).toEqual([
    'publish.amq.direct',
    'deliver.q',
  ]);
  expect(hose.all[0]!.properties.headers).toMatchObject({
    exchange_name: 'amq.direct',
    routing_keys: ['k'],
    routed_queues: ['q'],
    user: 'guest',
    properties: { message_id: 'one' },
  });
});

test('starts the history of a restarted broker at its real depth', async () => {
  const { api, clock, runtime, channel: open } = await startManaged();
  const channel = await open();
  await channel.assertQueue('q');
  await channel.put('q', 'kept', { persistent: true });
  await runtime.stop();
  await runtime.start();
  const depths = async (path: string) => (await api.get(path)).samples.map(({ ready }) => ready);
  await eventually(async () => (clock.skip(5000), expect((await depths('history?age=300')).at(-2)).toBe(1)));
  for (const path of ['history', 'history?age=300', 'history/%2F/q?age=300'])
    expect(await depths(path)).not.toContain(0);
});

test('calls for attention to paused and failing queues, and not to one behind a wait queue', async () => {
  const { api, clock, channel: open } = await startManaged();
  const channel = await open();
  const deadLettersTo = (name: string) => ({ deadLetterExchange: '', deadLetterRoutingKey: name });
  await channel.assertQueue('wait', { messageTtl: 60_000, ...deadLettersTo('work') });
  await channel.assertQueue('expiring', { messageTtl: 60_000, ...deadLettersTo('expired') });
  await channel.assertQueue('later', { messageTtl: 60_000, ...deadLettersTo('idle') });
  await channel.assertQueue('failing', { arguments: { 'x-retry-delays': [60_000] } });
  for (const name of ['work', 'expired', 'idle', 'paused']) await channel.assertQueue(name);
  await api.post('queues/%2F/paused/pause');
  await channel.prefetch(1);
  for (const name of ['work', 'paused']) await channel.collect(name);
  for (const name of ['work', 'work', 'expiring', 'expired', 'idle', 'paused', 'failing'])
    await channel.put(name, 'm');
  await channel.get('expiring', { noAck: true });
  clock.skip(5000);
  channel.nack((await channel.get('failing')) || undefined!);
  await eventually(async () =>
    expect(await api.get('queues?attention=true&columns=name,attention')).toEqual([
      { name: 'expired', attention: ['dead_letters'] },
      { name: 'failing', attention: ['retrying'] },
      { name: 'idle', attention: ['no_consumers'] },
      { name: 'paused', attention: ['paused'] },
    ]),
  );
});
