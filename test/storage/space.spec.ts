import { describe, expect, it } from '@jest/globals';
import { Random } from '../simulation/random.js';
import { BODY, range, SimulatedStore, SMALL_LIMITS } from './simulated-store.js';
import { HOSTILE, ORDERS, stored } from './store-contract.js';

const { segmentBytes, journalBytes, journalFreedBytes } = SMALL_LIMITS;
/** A frame, a head and the content's sizes come on top of a message. */
const RECORD_BYTES = 54 + stored(1000, {}, BODY).message.size;

async function backlog(count: number) {
  const subject = await new SimulatedStore().open();
  await subject.append(range(1, count));
  await subject.rest();
  return subject;
}

describe('disk space', () => {
  it('splits segments, and deletes the wholly dead without touching the others', async () => {
    const subject = await backlog(300);
    const before = subject.files(/\.data$/);
    expect(before.length).toBeGreaterThan(4);
    for (const path of before) expect(subject.size(path)).toBeLessThan(segmentBytes + 1.5 * journalBytes);
    const thirdFromId = Number(/\/0-(\d+)-/.exec(before[2]!)![1]);
    await subject.remove(range(1, thirdFromId - 1));
    await subject.rest();
    expect(subject.files(/\.(data|acks)$/)).toEqual(before.slice(2));
  });

  it('leaves segments that are half live, and compacts and merges sparser ones', async () => {
    const subject = await backlog(300);
    const before = subject.files(/\.data$/);
    await subject.remove(range(1, 300).filter((id) => id % 3 === 0));
    await subject.rest();
    expect(subject.files(/\.data$/)).toEqual(before);
    await subject.remove(range(1, 300).filter((id) => id % 3 !== 0 && id % 30 !== 1));
    await subject.rest();
    expect(subject.files(/\.data$/)).toHaveLength(1);
    expect(subject.size()).toBeLessThan(13 * RECORD_BYTES);
    await subject.restart();
    expect(await subject.ids()).toEqual(range(1, 300).filter((id) => id % 30 === 1));
  });

  it('keeps the delivery mark through a power cut at the rename of a compaction', async () => {
    for (let seed = 0; seed < 40; seed++) {
      const subject = await backlog(25);
      subject.series().markDelivered(25);
      await subject.remove(range(2, 25));
      const rename = subject.disk.rename.bind(subject.disk);
      subject.disk.rename = (from, to) => rename(from, to).finally(() => (subject.disk.operationsLeft = -1));
      await subject.rest();
      subject.volume.root.cut(new Random(seed));
      expect((await subject.open()).series().recovered.deliveredThroughId).toBeGreaterThanOrEqual(1);
    }
  });

  it('compacts a segment that is sparse by bytes alone', async () => {
    const subject = await backlog(10);
    subject.series().append(stored(11, {}, 'x'.repeat(segmentBytes)));
    await subject.rest();
    subject.series().remove(11, segmentBytes);
    await subject.rest();
    expect(subject.size()).toBeLessThan(12 * RECORD_BYTES);
    expect(await subject.ids()).toEqual(range(1, 10));
  });

  it.each([
    [20, false],
    [21, true],
  ])('compacts a growing segment of %i records: %s', async (count, compacts) => {
    const subject = await backlog(count);
    await subject.remove(range(2, count));
    await subject.rest();
    expect(subject.size() < 5 * RECORD_BYTES).toBe(compacts);
  });

  it('stays within twice the live bytes and a constant, behind one old message', async () => {
    const subject = await backlog(400);
    const live = range(2, 400);
    const constant = 7 * journalBytes + 2 * journalFreedBytes + 2 * segmentBytes;
    let peakBytes = 0;
    for (let id = 401; id < 4000; id += 10) {
      await subject.append(range(id, id + 9));
      live.push(...range(id, id + 9));
      await subject.remove(range(1, 10).flatMap(() => live.splice(subject.random.below(live.length), 1)));
      await subject.run(subject.clock.sleep(100));
      peakBytes = Math.max(peakBytes, subject.size());
    }
    expect(peakBytes).toBeLessThan(2 * 400 * RECORD_BYTES + constant);
    await subject.remove(live);
    await subject.rest();
    expect(await subject.ids()).toEqual([1]);
    expect(subject.size('/journal')).toBe(0);
    expect(subject.size()).toBeLessThan(SMALL_LIMITS.compactionRecords * RECORD_BYTES);
  });

  it('never copies a message that is consumed promptly', async () => {
    const subject = await new SimulatedStore().open();
    for (const id of range(1, 200)) {
      await subject.append([id]);
      await subject.remove([id]);
    }
    expect(subject.files(/queues/)).toEqual([]);
  });

  it.each([
    ['drained', (subject: SimulatedStore) => subject.remove(range(1, 200))],
    ['purged', async (subject: SimulatedStore) => subject.series().clear()],
    ['deleted', (subject: SimulatedStore) => subject.run(subject.store.durable(ORDERS).destroy())],
  ])('gives back the space of a %s queue', async (_, empty) => {
    const subject = await backlog(200);
    await empty(subject);
    await subject.rest();
    expect(subject.size()).toBeLessThan(100);
  });

  it('compacts once there is room, after it had none', async () => {
    const subject = await backlog(100);
    subject.volume.capacityBytes = subject.size() + 1000;
    await subject.remove(range(1, 100).filter((id) => id % 20 > 7));
    await subject.rest();
    expect(subject.logs.join()).toMatch(/ENOSPC.*\.tmp/);
    subject.volume.capacityBytes = Infinity;
    await subject.rest();
    expect(subject.size()).toBeLessThan(50 * RECORD_BYTES);
  });

  it('can be drained when a fan-out outgrows the disk at its checkpoint', async () => {
    const queues = range(10, 49).map((number) => ({ id: String(number).repeat(16), name: 'fan' }));
    const subject = await new SimulatedStore({ minFreeBytes: 20_000 }).open([...queues, HOSTILE]);
    subject.volume.capacityBytes = 30_000;
    const large = stored(1, {}, 'x'.repeat(900));
    subject.store.begin();
    for (const queue of queues) subject.series(queue).append(large);
    subject.store.commit();
    await subject.rest();
    expect(subject.logs.join()).toContain('the last free space is kept for acks');
    for (const queue of queues) subject.series(queue).remove(1, 900);
    expect(await subject.run(subject.store.synced())).toBe(true);
    await subject.rest();
    expect(subject.size()).toBeLessThan(4000);
  });

  it('writes acks when there is no room to pad the journal', async () => {
    const subject = await new SimulatedStore({ journalPaddingBytes: 50_000 }).open();
    await subject.append(range(1, 50));
    await subject.rest();
    subject.volume.capacityBytes = subject.size() + 500;
    expect(await subject.remove(range(1, 50))).toBe(true);
  });
});
