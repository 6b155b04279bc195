// Usage, after a build: node test/storage/write-fixture.mjs test/fixtures/format-N
// Run it once for each new format version. The directories of earlier versions stay as they are.
import 'reflect-metadata';
import { cpSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { NestFactory } from '@nestjs/core';
import { BrokerService } from '../../dist/src/modules/broker/broker.service.js';
import { CurrentBroker } from '../../dist/src/modules/broker/current-broker.js';
import { DESCRIBE_PARENT } from '../../dist/src/modules/broker/queues/features/jobs/job-operations.js';
import { putPolicy } from '../../dist/src/modules/broker/topology/vhost-operations.js';
import { MessageFiles } from '../../dist/src/modules/storage/messages/message-files.js';
import { MqBrokerModule } from '../../dist/src/mq-broker.module.js';
import { MovableClock } from '../../dist/src/testing/movable-clock.js';

const HOUR_MS = 3_600_000;
const target = process.argv[2];
const dataDir = mkdtempSync(join(tmpdir(), 'nestmq-fixture-'));
const clock = new MovableClock();
clock.skip(Date.UTC(2026, 0, 1) - clock.wallMs());

async function start() {
  const module = MqBrokerModule.forRoot({ dataDir, port: false, standIns: { clock } });
  const app = await NestFactory.createApplicationContext(module);
  return [app, app.get(BrokerService)];
}

/** Puts a message into every kind of series. */
async function fill(app, service, place) {
  const put = (queue, body, options) => service.publish('', queue, `${body} in ${place}`, options);
  await service.publish('shop', 'order.new', `fan-out in ${place}`, {
    headers: { count: 3, list: ['é', null] },
  });
  const definition = { 'message-ttl': place === 'segment' ? HOUR_MS : 5 * HOUR_MS };
  const policy = { name: 'ttl', pattern: `^ttl$`, applyTo: 'queues', priority: 0, definition };
  await putPolicy(app.get(CurrentBroker).require().topology.vhost('/'), policy);
  await put('ttl', 'expiring');
  await put('priority', 'high', { priority: 2 });
  await put('dedup', 'once', { headers: { 'x-dedup-id': place } });
  await put('delayed', 'after', { headers: { 'x-deliver-after': HOUR_MS } });
  await put('delayed', 'at', { headers: { 'x-deliver-at': clock.wallMs() + 2 * HOUR_MS } });
  for (const queue of ['retrying', `due-${place}`]) {
    await put(queue, 'retry');
    await service.nack(await service.get(queue));
  }
  await fillStream(service, place);
  await fillJobs(app, service, place);
  for (const key of ['busy', 'busy', 'quiet']) await put('fair', key, { headers: { 'x-fair-key': key } });
  await put('rated', 'counted');
  await service.get('rated', { noAck: true });
  await service.schedule('ticks', place, { everyMs: 90 * 60_000 }, `tick in ${place}`);
  await pause(100);
}

/** Retention drops the first offsets. The group starts behind those, and takes one message each time. */
async function fillStream(service, place) {
  const count = place === 'segment' ? 100 : 2;
  for (let index = 0; index < count; index++)
    await service.publish('', 'stream', `${index} in ${place}`.padEnd(100));
  const args = { 'x-follow': 'stream', 'x-follow-from': 95, 'x-follow-keys': ['stream'], 'x-max-length': 2 };
  await service.declareQueue('group', { arguments: args });
  await service.get('group', { noAck: true });
}

/** A parent with one child that has ended, and one that waits. */
async function fillJobs(app, service, place) {
  const put = (queue, id, headers) =>
    service.publish('', queue, id, { headers: { 'x-nestmq-job-id': id, ...headers } });
  const children = `children-${place}`;
  await service.declareQueue(children);
  await put('parents', place, { 'x-nestmq-children': { [children]: 2 } });
  const { handle } = app.get(CurrentBroker).require().topology.vhost('/').queue('parents');
  const { token } = await handle.call(DESCRIBE_PARENT, { id: place });
  for (const position of [0, 1])
    await put(children, `${place}:${position}`, {
      'x-nestmq-parent-token': token,
      'x-nestmq-position': position,
    });
  service.ack(await service.get(children));
}

let [app, service] = await start();
await service.declareExchange('shop', 'topic');
for (const [name, args] of Object.entries({
  priority: { 'x-max-priority': 2 },
  quorum: { 'x-queue-type': 'quorum' },
  dedup: { 'x-dedup-window': 24 * HOUR_MS },
  retrying: { 'x-retry-delays': [HOUR_MS] },
  'due-segment': { 'x-retry-delays': [1] },
  'due-journal': { 'x-retry-delays': [1] },
  delayed: {},
  ttl: {},
  acks: {},
  deleted: {},
  stream: { 'x-queue-type': 'stream', 'x-max-length-bytes': 4000 },
  parents: {},
  fair: {},
  rated: { 'x-rate-limit': 2, 'x-rate-window': HOUR_MS },
  ticks: {},
}))
  await service.declareQueue(name, { arguments: args });
for (const queue of ['priority', 'quorum']) await service.bind(queue, 'shop', 'order.*');
await fill(app, service, 'segment');
for (const body of ['acked', 'acked later', 'delivered', 'untouched'])
  await service.publish('', 'acks', body);
await app.close();

[app, service] = await start();
await service.get('acks', { noAck: true });
await service.nack(await service.get('quorum'));
await app.close();

[app, service] = await start();
await service.get('acks', { noAck: true });
await service.get('acks');
await service.publish('', 'deleted', 'gone');
await service.deleteQueue('deleted');
await fill(app, service, 'journal');
await app.get(MessageFiles).store.synced();
// The messages are copied as a kill would leave them.
for (const name of ['journal', 'queues'])
  cpSync(join(dataDir, name), join(target, name), { recursive: true });
await app.close();
cpSync(join(dataDir, 'meta.db'), join(target, 'meta.db'));
rmSync(dataDir, { recursive: true });
