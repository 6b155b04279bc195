import { closeSync, constants, openSync, readFileSync, rmSync } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, it, jest } from '@jest/globals';
import { BLOCK_BYTES, withFile } from '../../src/modules/storage/messages/disk/disk.js';
import { NodeDisk } from '../../src/modules/storage/messages/disk/node-disk.js';
import { Random } from '../simulation/random.js';
import { startBroker } from '../support/broker.js';
import { onCleanup, temporaryDirectory } from '../support/cleanup.js';
import { until } from '../support/until.js';
import { range, SimulatedStore } from './simulated-store.js';

function bytesOf(size: number, random: Random) {
  return Buffer.alloc(size, Buffer.from(range(1, 251).map(() => random.below(256))));
}

function realDisk() {
  const disk = new NodeDisk();
  onCleanup(() => disk.close());
  return { disk, path: join(temporaryDirectory(), 'file') };
}

/** Puts `around` in place of each direct write, which alone has a resizable buffer. */
async function onDirectWrite(around: (write: (length?: number) => Promise<unknown>) => Promise<unknown>) {
  const handle = await open(temporaryDirectory());
  await handle.close();
  const prototype = Object.getPrototypeOf(handle) as FileHandle;
  const original = Reflect.get(prototype, 'write') as (...args: unknown[]) => Promise<unknown>;
  const spy = jest.spyOn(prototype, 'write').mockImplementation(function (
    this: FileHandle,
    bytes: Buffer<ArrayBuffer>,
    offset: number,
    whole: number,
    position: number,
  ) {
    const write = (length = whole) => original.call(this, bytes, offset, length, position);
    return bytes.buffer.resizable ? around(write) : write();
  } as never);
  onCleanup(() => spy.mockRestore());
}

const failure = (code: string) => Promise.reject(Object.assign(new Error(code), { code }));

it.each([1, 2, 3])('reads what was written past the cache, at any place and size (seed %d)', async (seed) => {
  const { disk, path } = realDisk();
  const fill = async (name: string, random: Random) => {
    const place = () => random.below(4) * BLOCK_BYTES + random.pick([0, 0, 1, 4096, BLOCK_BYTES - 1]);
    let expected = Buffer.alloc(0);
    await withFile(disk, name, async (file) => {
      for (const step of range(1, 12)) {
        const bytes = bytesOf(step === 6 ? 20 * BLOCK_BYTES : place(), random);
        // Some writes cover bytes that the last read has cached, as the retry of a failed checkpoint does.
        const at = Math.max(expected.length - random.pick([0, place()]), 0);
        await file.writeUncached(bytes, at);
        expected = Buffer.concat([expected.subarray(0, at), bytes, expected.subarray(at + bytes.length)]);
        expect((await disk.read(name, 0, expected.length + 1)).equals(expected)).toBe(true);
      }
    });
  };
  await Promise.all([fill(path, new Random(seed)), fill(`${path}-2`, new Random(100 + seed))]);
});

function hasDirectWrites() {
  const path = join(tmpdir(), `nestmq-direct-${process.pid}`);
  try {
    closeSync(openSync(path, constants.O_CREAT | constants.O_WRONLY | constants.O_DIRECT));
    return constants.O_DIRECT !== undefined;
  } catch {
    return false;
  } finally {
    rmSync(path, { force: true });
  }
}

// macOS, Windows and some file systems have no direct writes, so there the tests above cover all that runs.
(hasDirectWrites() ? describe : describe.skip)('a direct write', () => {
  const bytes = bytesOf(4 * BLOCK_BYTES, new Random(1));
  const writeTwice = async () => {
    const { disk, path } = realDisk();
    await withFile(disk, path, async (file) => {
      await file.writeUncached(bytes, 0);
      await file.writeUncached(bytes, bytes.length);
    });
    expect(readFileSync(path).equals(Buffer.concat([bytes, bytes]))).toBe(true);
  };

  it('is aligned as the system wants', async () => {
    const results: unknown[] = [];
    await onDirectWrite((write) => write().then((result) => (results.push(result), result)));
    await writeTwice();
    expect(results).toMatchObject([{ bytesWritten: bytes.length }, { bytesWritten: bytes.length }]);
  });

  it('is completed through the cache if it falls short', async () => {
    await onDirectWrite((write) => write(BLOCK_BYTES));
    await writeTwice();
  });

  it('is not tried again in a file that has refused one', async () => {
    const refuse = jest.fn(() => failure('EINVAL'));
    await onDirectWrite(refuse);
    await writeTwice();
    expect(refuse).toHaveBeenCalledTimes(1);
  });

  it('reports any other error', async () => {
    await onDirectWrite(() => failure('ENOSPC'));
    await expect(writeTwice()).rejects.toThrow('ENOSPC');
  });
});

describe('a checkpoint', () => {
  async function watched() {
    const subject = await new SimulatedStore().open();
    const openFile = subject.disk.open.bind(subject.disk);
    const uncached = jest.fn();
    subject.disk.open = async (path) => {
      const file = await openFile(path);
      return { ...file, writeUncached: (bytes, at) => (uncached(), file.writeUncached(bytes, at)) };
    };
    const passesCache = async (ids: number[]) => {
      uncached.mockClear();
      await subject.append(ids);
      await subject.rest();
      return uncached.mock.calls.length > 0;
    };
    return { subject, passesCache };
  }

  it("writes a queue's messages through the cache", async () => {
    const { passesCache } = await watched();
    expect(await passesCache(range(1, 50))).toBe(false);
  });

  it('writes a history past the cache, unless its files were read in the last minute', async () => {
    const { subject, passesCache } = await watched();
    subject.series().markAsHistory!();
    expect(await passesCache(range(1, 50))).toBe(true);
    expect(await subject.ids()).toEqual(range(1, 50));
    expect(await passesCache(range(51, 100))).toBe(false);
    await subject.run(subject.clock.sleep(60_000));
    expect(await passesCache(range(101, 150))).toBe(true);
    await subject.restart();
    expect([await subject.ids(), subject.logs]).toEqual([range(1, 150), []]);
  });
});

it('writes a busy stream past the cache, also after a restart, and replays it whole', async () => {
  const dataDir = temporaryDirectory();
  const bodies = range(1, 40).map((seed) => bytesOf(50_000 + seed, new Random(seed)));
  const uncached = jest.fn();
  class WatchedDisk extends NodeDisk {
    override async open(path: string) {
      const file = await super.open(path);
      const writeUncached = (bytes: Buffer, at: number) => (uncached(), file.writeUncached(bytes, at));
      return { ...file, writeUncached };
    }
  }
  for (const half of [bodies.slice(0, 20), bodies.slice(20)]) {
    uncached.mockClear();
    const broker = await startBroker({ dataDir }, { disk: new WatchedDisk() });
    const channel = await broker.channel();
    await channel.assertQueue('history', { arguments: { 'x-queue-type': 'stream' } });
    for (const body of half) channel.sendToQueue('history', body);
    await channel.waitForConfirms();
    await broker.runtime.close();
    expect(uncached).toHaveBeenCalled();
  }
  const channel = await (await startBroker({ dataDir })).channel();
  const replayed: Buffer[] = [];
  await channel.prefetch(bodies.length);
  const options = { arguments: { 'x-stream-offset': 'first' } };
  await channel.consume('history', (message) => replayed.push(message!.content), options);
  await until(() => replayed.length === bodies.length);
  expect(Buffer.concat(replayed).equals(Buffer.concat(bodies))).toBe(true);
});
