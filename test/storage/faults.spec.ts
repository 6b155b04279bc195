import {
  appendFileSync,
  cpSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { once } from 'node:events';
import { dirname, join } from 'node:path';
import { describe, expect, it, jest } from '@jest/globals';
import { SyncError } from '../../src/modules/storage/messages/disk/disk.js';
import { NodeDisk } from '../../src/modules/storage/messages/disk/node-disk.js';
import { fileHeader } from '../../src/modules/storage/messages/format/file-header.js';
import { openChannel, startBroker } from '../support/broker.js';
import { spawnBroker } from '../support/broker-process.js';
import { onCleanup, temporaryDirectory } from '../support/cleanup.js';
import { until } from '../support/until.js';
import { contentsOf, filesIn, spoil, stoppedBroker } from './data-directory.js';

/** The real disk, with faults that a test turns on. */
class FaultyDisk extends NodeDisk {
  free = 2 ** 40;
  full = false;
  beforeSync = async (_path: string): Promise<unknown> => undefined;

  override async open(path: string) {
    const file = await super.open(path);
    const writeNow = (bytes: Buffer, position: number) => {
      file.writeNow(this.full ? bytes.subarray(0, 10) : bytes, position);
      if (this.full) throw new Error('ENOSPC: no space left on device, write');
    };
    return { ...file, writeNow, sync: () => this.beforeSync(path).then(() => file.sync()) };
  }

  override async freeBytes() {
    return this.free;
  }
}

async function onFaultyDisk(onFailure?: (error: Error) => void) {
  const disk = new FaultyDisk();
  const broker = await startBroker({}, { disk, onFailure });
  const channel = await broker.channel();
  await channel.assertQueue('orders');
  await channel.put('orders', 'first');
  return { ...broker, disk, channel, connect: broker.channel };
}

async function reopen(dataDir: string) {
  const broker = await startBroker({ dataDir });
  return { ...broker, channel: await broker.channel(), log: () => broker.logs.join('\n') };
}

const ORDERS = ['order one', 'order two', 'order three'];

describe('a confirm', () => {
  it('waits for a sync that began after its message was written', async () => {
    const { disk, channel } = await onFaultyDisk();
    const syncs: Array<{ covers: string; finish: () => void }> = [];
    disk.beforeSync = (path) =>
      new Promise<void>((finish) => syncs.push({ covers: readFileSync(path, 'latin1'), finish }));
    const confirmed: string[] = [];
    const publish = (body: string) => channel.put('orders', body).then(() => confirmed.push(body));
    const early = publish('early');
    await until(() => syncs.length === 1);
    const late = publish('late');
    expect(await channel.checkQueue('orders')).toMatchObject({ messageCount: 3 });
    expect([confirmed, syncs[0]!.covers.includes('early')]).toEqual([[], true]);
    syncs[0]!.finish();
    await early;
    await until(() => syncs.length === 2);
    await channel.checkQueue('orders');
    expect([confirmed, syncs[1]!.covers.includes('late')]).toEqual([['early'], true]);
    disk.beforeSync = async () => undefined;
    syncs[1]!.finish();
    await late;
  });
});

describe('a broker that starts on spoiled files', () => {
  it('cuts off a torn tail', async () => {
    const { runtime, channel } = await onFaultyDisk();
    const dataDir = temporaryDirectory();
    await channel.put('orders', 'second');
    cpSync(runtime.dataDir, dataDir, { recursive: true });
    const [journal] = filesIn(dataDir, /\.log$/);
    appendFileSync(journal!, 'half an entry');
    const restarted = await reopen(dataDir);
    expect(await restarted.channel.drain('orders')).toEqual(['first', 'second']);
    expect(restarted.log()).toContain(`${journal} ends in a torn write`);
    expect(restarted.runtime.store!.health.damagedRanges).toBe(0);
  });

  it('skips a damaged record, sets it aside and counts it', async () => {
    const dataDir = await stoppedBroker({ orders: ORDERS, mail: ['a', 'b'] });
    const [data] = filesIn(dataDir, /orders.*\.data$/);
    spoil(data!, 'order two');
    const { channel, runtime, log } = await reopen(dataDir);
    expect(await channel.drain('orders')).toEqual(['order one', 'order three']);
    expect(await channel.drain('mail')).toEqual(['a', 'b']);
    expect(log()).toMatch(/has \d+ damaged bytes at offset \d+/);
    expect(log()).toContain(data);
    expect(runtime.store!.health.damagedRanges).toBe(1);
    expect(readFileSync(filesIn(dataDir, /\.damaged$/)[0]!, 'latin1')).toContain('rder two');
  });

  it.each([
    ['missing', (path: string) => rmSync(path)],
    ['cut short', (path: string) => writeFileSync(path, '{"magic":')],
    [
      'wrong',
      (path: string) => writeFileSync(path, readFileSync(path, 'utf8').replaceAll('"count":3', '"count":0')),
    ],
  ])('rebuilds a queue_stat.json that is %s', async (_, harm) => {
    const dataDir = await stoppedBroker({ orders: ORDERS });
    const [stat] = filesIn(dataDir, /queue_stat\.json$/);
    const original = readFileSync(stat!, 'utf8');
    harm(stat!);
    const { channel, log, restart } = await reopen(dataDir);
    expect(await channel.checkQueue('orders')).toMatchObject({ messageCount: 3 });
    expect(log()).toContain(`${stat} is missing or damaged, and is rebuilt`);
    await restart();
    expect(readFileSync(stat!, 'utf8')).toBe(original);
  });

  it('keeps every message file without meta.db, and gives advice that works', async () => {
    const dataDir = await stoppedBroker({ orders: ORDERS });
    const folder = dirname(filesIn(dataDir, /\.data$/)[0]!);
    const before = contentsOf(folder);
    rmSync(join(dataDir, 'meta.db'));
    const { channel, runtime, log } = await reopen(dataDir);
    expect(log()).toContain(
      `${folder} belongs to no queue in meta.db, and is kept as it is. Restore meta.db`,
    );
    await channel.assertQueue('rescued');
    const { id } = runtime.running!.topology.vhost('/').queue('rescued').definition;
    await runtime.close();
    expect(contentsOf(folder)).toEqual(before);
    renameSync(folder, join(dataDir, 'queues', `${id}-rescued`));
    expect(await (await reopen(dataDir)).channel.drain('rescued')).toEqual(ORDERS);
  });

  it('keeps messages that were only in the journal, without meta.db', async () => {
    const { runtime } = await onFaultyDisk();
    const dataDir = temporaryDirectory();
    cpSync(join(runtime.dataDir, 'journal'), join(dataDir, 'journal'), { recursive: true });
    const restarted = await reopen(dataDir);
    await restarted.runtime.close();
    expect(restarted.log()).toMatch(/-unknown belongs to no queue/);
    expect(readFileSync(filesIn(dataDir, /-unknown.*\.data$/)[0]!, 'latin1')).toContain('first');
    expect(readdirSync(join(dataDir, 'set-aside'))).toEqual([expect.stringMatching(/^journal-.*\.log$/)]);
  });

  it.each(['journal', 'data', 'acks'] as const)(
    'refuses a newer %s file, and touches nothing',
    async (kind) => {
      const dataDir = await stoppedBroker({ orders: ORDERS });
      const [data] = filesIn(dataDir, /\.data$/);
      const path = kind === 'journal' ? join(dataDir, 'journal', '7.log') : data!.replace(/data$/, kind);
      writeFileSync(path, Buffer.concat([fileHeader(kind, 3), Buffer.from('of the future')]));
      const before = contentsOf(dataDir);
      await expect(startBroker({ dataDir })).rejects.toThrow(`${path} has format version 3`);
      expect(contentsOf(dataDir)).toEqual(before);
    },
  );
});

describe('a running broker', () => {
  type Running = Awaited<ReturnType<typeof onFaultyDisk>>;

  function diskPressure({ disk, clock }: Running) {
    return (high: boolean) => {
      disk.free = high ? 1000 : 2 ** 40;
      clock.skip(1000);
    };
  }

  function memoryPressure() {
    const rss = jest.spyOn(process.memoryUsage, 'rss');
    onCleanup(() => rss.mockRestore());
    return (high: boolean) => void rss.mockReturnValue(high ? 2 ** 50 : 1);
  }

  it.each([
    ['disk', diskPressure, /Publishers are blocked: the disk of .* has 0 MiB free/],
    ['memory', memoryPressure, /Publishers are blocked: the process uses \d+ MiB/],
  ])('blocks publishers, but no consumer, while it is low on %s', async (resource, pressureOn, line) => {
    const broker = await onFaultyDisk();
    const { channel, runtime, logs } = broker;
    const consumer = await broker.connect();
    const setPressure = pressureOn(broker);
    const [blocked, unblocked] = [once(channel.model, 'blocked'), once(channel.model, 'unblocked')];
    setPressure(true);
    await until(() => !runtime.running!.context.flow.checkOpen());
    const confirm = channel.put('orders', 'second');
    expect(await blocked).toEqual([`low on ${resource}`]);
    expect(await consumer.drain('orders')).toEqual(['first']);
    expect(logs.join('\n')).toMatch(line);
    setPressure(false);
    await Promise.all([unblocked, confirm]);
    expect(await consumer.drain('orders')).toEqual(['second']);
    expect(logs.join('\n')).toContain(`The ${resource} alarm is over`);
  });

  it('nacks while the disk is full, and recovers when there is room', async () => {
    const { disk, channel, clock, runtime, logs, restart, connect } = await onFaultyDisk();
    disk.full = true;
    await expect(channel.put('orders', 'in doubt')).rejects.toThrow('nacked');
    await expect(channel.put('orders', 'refused')).rejects.toThrow('nacked');
    expect(logs.join('\n')).toMatch(/Cannot write .*1\.log, .*ENOSPC/);
    disk.full = false;
    clock.skip(1000);
    await until(() => runtime.store!.writable);
    await channel.put('orders', 'last');
    await restart();
    const bodies = await (await connect()).drain('orders');
    expect(bodies.filter((body) => body !== 'in doubt')).toEqual(['first', 'last']);
  });

  it('keeps a dead letter for a delayed exchange while the disk is full', async () => {
    const { disk, channel, service } = await onFaultyDisk();
    await channel.assertExchange('later', 'x-delayed-message', { arguments: { 'x-delayed-type': 'fanout' } });
    await channel.bindQueue('orders', 'later', '');
    await channel.assertQueue('work', { deadLetterExchange: 'later' });
    await channel.put('work', 'a', { headers: { 'x-delay': 3_600_000 } });
    disk.full = true;
    await expect(channel.put('orders', 'in doubt')).rejects.toThrow('nacked');
    service.nack((await service.get('work'))!, { requeue: false });
    expect(await service.checkQueue('orders')).toMatchObject({ delayedCount: 1 });
  });

  it('confirms nothing after a failed sync, and tells the app', async () => {
    const failures: Error[] = [];
    const { disk, channel, logs } = await onFaultyDisk((error) => failures.push(error));
    disk.beforeSync = (path) => Promise.reject(new SyncError(path, new Error('EIO')));
    await expect(channel.put('orders', 'second')).rejects.toThrow('nacked');
    disk.beforeSync = async () => undefined;
    await expect(channel.put('orders', 'third')).rejects.toThrow('nacked');
    await until(() => failures.length);
    expect(failures.map(String)).toEqual([expect.stringMatching(/cannot sync .*1\.log: EIO/)]);
    expect(logs.join('\n')).toMatch(/Nothing more is confirmed .*1\.log: EIO/);
  });

  it('exits with 1 after a failed sync, when it runs standalone', async () => {
    const preload = new URL('failing-sync.mjs', import.meta.url).href;
    const broker = await spawnBroker(temporaryDirectory(), [], { NODE_OPTIONS: `--import=${preload}` });
    const channel = await openChannel(broker.url);
    await channel.assertQueue('orders');
    await expect(channel.put('orders', 'first')).rejects.toThrow();
    const { code, stdout, stderr } = await broker.exited;
    expect(code).toBe(1);
    expect(stdout + stderr).toMatch(/cannot sync .*1\.log: EIO/);
  });
});
