import { expect, it } from '@jest/globals';
import { Random } from '../simulation/random.js';
import { range, SimulatedStore } from './simulated-store.js';
import { ORDERS } from './store-contract.js';

it('reports no deletion of a queue before it is on disk, however often it is tried', async () => {
  const subject = await new SimulatedStore().open();
  const destroy = () => subject.run(subject.store.durable(ORDERS).destroy());
  await subject.append([1]);
  subject.volume.capacityBytes = subject.size();
  await expect(destroy()).rejects.toThrow('the deletion could not be written');
  await expect(destroy()).rejects.toThrow('the deletion could not be written');
  subject.volume.capacityBytes = Infinity;
  await destroy();
  subject.logs.length = 0;
  await subject.open([]);
  expect(subject.logs).toEqual([]);
});

it('brings back no acked message when the power fails during a deletion on a full disk', async () => {
  for (let seed = 0; seed < 100; seed++) {
    const subject = await new SimulatedStore().open();
    await subject.append(range(1, 10));
    await subject.rest();
    await subject.remove([2, 4]);
    await subject.restart();
    subject.volume.capacityBytes = 0;
    subject.disk.operationsLeft = 2 + (seed % 5);
    await subject.run(subject.store.durable(ORDERS).destroy().catch(String));
    subject.volume.root.cut(new Random(seed));
    subject.volume.capacityBytes = Infinity;
    await subject.open();
    expect((await subject.ids()).filter((id) => id === 2 || id === 4)).toEqual([]);
  }
});

it('keeps what a start found of a half-deleted queue through a later power cut', async () => {
  for (let seed = 0; seed < 30; seed++) {
    const subject = await new SimulatedStore().open();
    await subject.append(range(1, 10));
    await subject.restart();
    subject.volume.capacityBytes = 0;
    subject.disk.operationsLeft = seed % 10;
    await subject.run(subject.store.durable(ORDERS).destroy().catch(String));
    subject.volume.capacityBytes = Infinity;
    const found = await (await subject.open()).ids();
    subject.volume.root.cut(new Random(seed));
    expect(await (await subject.open()).ids()).toEqual(found);
  }
});
