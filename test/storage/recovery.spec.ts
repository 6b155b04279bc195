import { basename } from 'node:path';
import { describe, expect, it } from '@jest/globals';
import { Random } from '../simulation/random.js';
import type { File } from '../simulation/volume.js';
import { BODY, range, SimulatedStore } from './simulated-store.js';
import { HOSTILE, ORDERS, readAll, stored } from './store-contract.js';

const forever = () => new Promise<void>(() => undefined);

/** Lets a checkpoint run, in which `sync` stands in for that of each data file. */
async function withDataSync(subject: SimulatedStore, sync: () => Promise<void>) {
  const opening = subject.disk.open.bind(subject.disk);
  subject.disk.open = async (path) => {
    const handle = await opening(path);
    return path.endsWith('.data') ? { ...handle, sync } : handle;
  };
  await subject.clock.run(subject.clock.sleep(2500), () => false);
}

describe('recovery', () => {
  it('gives no new message an id that the acks of an interrupted checkpoint name', async () => {
    let cutOff = 0;
    for (let operations = 0; operations < 30; operations++) {
      const subject = await new SimulatedStore().open();
      await subject.append([1]);
      await subject.rest();
      await subject.append([2]);
      const opening = subject.disk.open.bind(subject.disk);
      subject.disk.open = (path) => {
        if (path.endsWith('.data')) {
          // The ack comes once the record is copied, so that it goes to the acks file.
          subject.clock.setTimer(2, () => subject.series().remove(2, BODY.length));
          subject.disk.operationsLeft = operations;
        }
        return opening(path);
      };
      await subject.rest();
      const hasAcks = subject.files(/\.acks$/).length > 0;
      await subject.open();
      if (hasAcks && /\.data ends in an unfinished write/.test(subject.logs.join())) cutOff++;
      await subject.rest();
      await subject.restart();
      const id = subject.store.durable(ORDERS).recoveredLastId + 1;
      await subject.append([id]);
      await subject.restart();
      expect(await subject.ids()).toContain(id);
    }
    expect(cutOff).toBeGreaterThan(0);
  });

  it.each([
    ['a checkpoint that failed', 'checkpoint'],
    ['a recovery that was killed', 'recovery'],
  ])('brings back nothing that %s cut off, at a later power cut', async (_, cutter) => {
    for (let seed = 1; seed <= 25; seed++) {
      const subject = await new SimulatedStore().open();
      await subject.append([1]);
      await subject.rest();
      await subject.append([2]);
      const file = subject.volume.get<File>(subject.files(/\.data$/)[0]!);
      const size = file.visible.length;
      await withDataSync(
        subject,
        cutter === 'checkpoint' ? () => Promise.reject(new Error('ENOSPC')) : forever,
      );
      if (cutter === 'recovery') file.change({ size });
      expect(file.visible.length).toBe(size);
      await subject.open();
      subject.series().remove(2, BODY.length);
      await subject.rest();
      subject.volume.root.cut(new Random(seed));
      await subject.open();
      expect([await subject.ids(), subject.store.health.damagedRanges]).toEqual([[1], 0]);
    }
  });

  it('finds a message that is written again, ahead of where a torn checkpoint had put it', async () => {
    const subject = await new SimulatedStore().open();
    await subject.append([1]);
    await subject.rest();
    await subject.append(range(2, 12));
    const file = subject.volume.get<File>(subject.files(/\.data$/)[0]!);
    const position = file.visible.length;
    await withDataSync(subject, forever);
    // Of the first records, the power cut leaves only a hole.
    file.change({ position, bytes: Buffer.alloc(700) });
    await subject.open();
    await subject.remove([2, 3, 4]);
    await subject.rest();
    for (const id of range(5, 12)) {
      const found = await subject.run(subject.series().fetch([id]));
      expect(found!.map((each) => each.id)).toEqual([id]);
    }
    expect(subject.store.health.damagedRanges).toBe(0);
  });

  it.each([0, 1, 2, 3, 4, 5])('keeps all of a change that spans turns, or none (kill %i)', async (turns) => {
    const subject = await new SimulatedStore().open();
    await subject.append([1, 2]);
    const end = subject.store.beginLong();
    subject.series().remove(1, BODY.length);
    let isSynced = false;
    const synced = subject.store.synced().then(() => (isSynced = true));
    for (let turn = 0; turn < Math.min(turns, 4); turn++) {
      for (const id of range(3 + 50 * turn, 52 + 50 * turn)) subject.series().append(stored(id, {}, BODY));
      await subject.clock.run(subject.clock.sleep(1500), () => false);
      expect(subject.size('/journal')).toBeGreaterThan(5000 * (turn + 1));
    }
    expect(isSynced).toBe(false);
    if (turns === 5) {
      end();
      await subject.run(synced);
    }
    await subject.open();
    expect(await subject.ids()).toEqual(turns === 5 ? range(2, 202) : [1, 2]);
    expect(subject.store.health.damagedRanges).toBe(0);
  });

  it('writes a change that spans turns whole, once a full disk has room again', async () => {
    const subject = await new SimulatedStore().open();
    await subject.append([1]);
    subject.volume.capacityBytes = subject.size() + 3000;
    for (const first of [2, 52]) {
      const end = subject.store.beginLong();
      for (const id of range(first, first + 49)) {
        subject.series().append(stored(id, {}, BODY));
        await subject.clock.run(subject.clock.sleep(10), () => false);
      }
      end();
      expect(await subject.run(subject.store.synced())).toBe(false);
    }
    subject.volume.capacityBytes = Infinity;
    await subject.run(subject.clock.sleep(300));
    await subject.open();
    expect(await subject.ids()).toEqual(range(1, 101));
  });

  it('loses to a damaged byte one publish, or a few acks whole with their notes, and never both', async () => {
    const [ids, lateId] = [range(1, 60), 61];
    const written = await new SimulatedStore({ journalBytes: 100_000 }).open();
    const notesOf = ({ store }: SimulatedStore) => store.durable(ORDERS).series(1);
    await written.append(ids);
    const acksAt = written.size('/journal/1.log');
    for (const id of ids) {
      if (id === 50) written.series().append(stored(lateId));
      written.store.begin(true);
      written.series().remove(id, BODY.length);
      notesOf(written).append(stored(id));
      written.store.commit();
    }
    await written.run(written.store.synced());
    const end = written.size('/journal/1.log');
    await written.append([1], HOSTILE);
    const losses = new Set<string>();
    for (let at = acksAt + 30; at < end - 30; at += 53) {
      const subject = new SimulatedStore();
      await subject.copyFrom(written);
      subject.flip('/journal/1.log', at);
      const back = await (await subject.open()).ids();
      const noted = (await subject.run(readAll(notesOf(subject))))!.map(({ id }) => id);
      expect(noted).toEqual(ids.filter((id) => !back.includes(id)));
      losses.add(`${ids.length - noted.length} acks, ${Number(!back.includes(lateId))} publishes`);
    }
    // Thirty-one of these acks fill 4 KiB, and the publish ends the entry of the next eighteen.
    expect([...losses]).toEqual([
      '31 acks, 0 publishes',
      '18 acks, 0 publishes',
      '0 acks, 1 publishes',
      '11 acks, 0 publishes',
    ]);
  });

  it('keeps over a kill what it has called written, which takes no sync', async () => {
    const subject = await new SimulatedStore().open();
    await subject.append([1, 2]);
    subject.series().remove(1, BODY.length);
    let isSynced = false;
    void subject.store.synced().then(() => (isSynced = true));
    expect(await subject.run(subject.store.written().then((written) => [written, isSynced]))).toEqual([
      true,
      false,
    ]);
    await subject.open();
    expect(await subject.ids()).toEqual([2]);
  });

  it('includes in a snapshot the journal file that is just being completed', async () => {
    const subject = await new SimulatedStore().open();
    await subject.append([1]);
    await subject.run(subject.clock.sleep(100));
    subject.series().append(stored(2, {}, 'x'.repeat(5000)));
    const taken = subject.clock.sleep(0).then(() => subject.store.snapshot(async (files) => files));
    expect(await subject.run(taken)).toMatchObject([{ path: '/journal/1.log' }]);
  });

  it('writes over retired journal files, and brings back none of their bytes after a kill', async () => {
    const subject = await new SimulatedStore().open();
    const files = new Set<File>();
    let id = 0;
    do {
      await subject.append([++id]);
      await subject.remove([id - 1].filter(Boolean));
      for (const path of subject.files(/\.log$/)) files.add(subject.volume.get<File>(path));
    } while (id < 400 || subject.files(/\.spare$/).length === 0);
    const newest = Math.max(...subject.files(/\.log$/).map((path) => parseInt(basename(path))));
    expect(files.size).toBeLessThan(newest / 2);
    await subject.open();
    expect(subject.files(/\.spare$/)).toEqual([]);
    expect(await subject.ids()).toEqual([id]);
    expect(subject.store.health.damagedRanges).toBe(0);
  });

  it('keeps no bytes of retired journal files once it is quiet', async () => {
    const subject = await new SimulatedStore({ idleCheckpointBytes: 3000 }).open();
    await subject.append(range(1, 200));
    await subject.rest();
    expect(subject.size('/journal')).toBe(0);
  });

  it('writes over no journal file that a snapshot has listed', async () => {
    const subject = await new SimulatedStore().open();
    await subject.append(range(1, 100));
    const linkLogs = async () => subject.files(/\.log$/).map((path) => subject.volume.get<File>(path));
    const linked = (await subject.run(subject.store.snapshot(linkLogs)))!;
    const contents = () => linked.map(({ visible }) => visible.toString('hex'));
    const before = contents();
    await subject.append(range(101, 300));
    expect(before).not.toEqual([]);
    expect(contents()).toEqual(before);
  });

  it('syncs the name of a segment that could not be made at first', async () => {
    const subject = await new SimulatedStore().open();
    subject.series().append(stored(1, {}, 'x'.repeat(9000)));
    await subject.rest();
    await subject.append([2]);
    subject.volume.capacityBytes = subject.size();
    await subject.rest();
    subject.volume.capacityBytes = Infinity;
    await subject.rest();
    subject.random.chance = () => false;
    subject.volume.root.cut(subject.random);
    await subject.open();
    expect(await subject.ids()).toEqual([1, 2]);
  });

  it.each(['.log', '.data', '.acks', '.json'])(
    'loses one record at most to any flipped byte in %s',
    async (kind) => {
      const model = await new SimulatedStore().open();
      await model.append([1], HOSTILE);
      await model.append([1, 2, 3]);
      await model.rest();
      await model.remove([2]);
      await model.rest();
      await model.append([4]);
      await model.append([5]);
      await model.run(model.clock.sleep(100));
      const target = model.files(/./).findLast((path) => path.endsWith(kind) && !path.includes(HOSTILE.id))!;
      const losses = new Set<string>();
      for (const position of range(0, model.size(target) - 1)) {
        const subject = new SimulatedStore();
        await subject.copyFrom(model);
        subject.flip(target, position);
        await subject.open();
        const found = (await subject.run(readAll(subject.series())))!;
        expect(found.filter(({ message }) => message.body().toString() !== BODY)).toEqual([]);
        const ids = found.map(({ id }) => id);
        const lost = [1, 3, 4, 5].filter((id) => !ids.includes(id));
        losses.add(`${lost.join()}${ids.includes(2) ? 'an ack' : ''}`);
        if (ids.join() !== '1,3,4,5') {
          expect(subject.logs.join()).toContain(`${target} has`);
          const [copy] = subject.files(/set-aside/);
          expect(subject.volume.get<File>(copy!).visible.length).toBeGreaterThan(0);
        }
        await subject.append([9]);
        await subject.rest();
        await subject.restart();
        expect([await subject.ids(), await subject.ids(HOSTILE)]).toEqual([[...ids, 9], [1]]);
      }
      const expected = {
        '.log': ['', '4', '5'],
        '.data': ['', '1', '3'],
        '.acks': ['', 'an ack'],
        '.json': [''],
      };
      expect([...losses].sort()).toEqual(expected[kind as '.log']);
    },
  );
});
