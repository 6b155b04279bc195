import { describe, expect, it } from '@jest/globals';
import { Message } from '../../src/modules/broker/message/message.js';
import type {
  MessageSeries,
  MessageStore,
  StoredMessage,
} from '../../src/modules/broker/ports/message-store.js';
import type { TopologyChange, TopologyStore } from '../../src/modules/broker/ports/topology-store.js';
import { onCleanup } from '../support/cleanup.js';

/** Makes empty storage for the current test. Each call of the result gives a new store on that storage. */
export type Provision<Store> = () => Promise<() => Store | Promise<Store>>;

export const ORDERS = { id: 'a'.repeat(32), name: 'orders' };
export const HOSTILE = { id: 'b'.repeat(32), name: `../'; --/${'é'.repeat(120)}` };
const EVERYTHING = { messages: 1000, bytes: 2 ** 30 };

export function stored(
  id: number,
  changes: Partial<StoredMessage> = {},
  body: string | Uint8Array = `body ${id}`,
) {
  const properties = { deliveryMode: 2, headers: { id } };
  const message = Message.of({ exchange: 'shop', routingKey: `key.${id}` }, properties, Buffer.from(body));
  return { id, message, enqueuedAtMs: 1000.5, dueAtMs: 0, deliveryCount: 0, failedAttempts: 0, ...changes };
}

export function kept(ids: number[], allBelowId = 1) {
  const bodySizes = Float64Array.from(ids, (id) => stored(id).message.bodySize);
  return { ids: Float64Array.from(ids), bodySizes, allBelowId };
}

export async function readAll(series: MessageSeries, limit = EVERYTHING) {
  const all: StoredMessage[] = [];
  for (let page; (page = await series.read(all.at(-1)?.id ?? 0, limit)).length > 0;) all.push(...page);
  return all;
}

const idsOf = (all: StoredMessage[]) => all.map(({ id }) => id);
const liveIds = async (series: MessageSeries) => idsOf(await readAll(series));
const append = (series: MessageSeries, ...ids: number[]) => ids.forEach((id) => series.append(stored(id)));
const remove = (series: MessageSeries, ...ids: number[]) =>
  ids.forEach((id) => series.remove(id, stored(id).message.bodySize));
const plain = ({ id, message, enqueuedAtMs, dueAtMs, deliveryCount, failedAttempts }: StoredMessage) => ({
  facts: [id, enqueuedAtMs, dueAtMs, deliveryCount, failedAttempts],
  content: [message.address(), message.properties(), message.body().toString('base64')],
});

/** What every `MessageStore` must do. What it does in a crash needs tests of its own. */
export function describeMessageStore(name: string, provision: Provision<MessageStore>) {
  async function start() {
    const create = await provision();
    const open = async (queues = [ORDERS, HOSTILE]) => {
      const store = await create();
      await store.open(queues, { congested() {}, diskAlarm() {}, failed() {} });
      return store;
    };
    const subject = {
      store: await open(),
      series: (number = 0, queue = ORDERS) => subject.store.durable(queue).series(number),
      reopen: async (queues?: Array<typeof ORDERS>) => {
        await subject.store.close();
        subject.store = await open(queues);
      },
    };
    onCleanup(() => subject.store.close());
    return subject;
  }

  describe(`${name}, as a message store`, () => {
    it('starts empty and writable', async () => {
      const { store, series } = await start();
      expect(store.writable).toBe(true);
      expect(store.durable(ORDERS)).toMatchObject({ recoveredLastId: 0, recoveredSeries: [] });
      expect(series().recovered).toEqual({ count: 0, bodyBytes: 0, deliveredThroughId: 0 });
      expect(await liveIds(series())).toEqual([]);
      expect(await store.synced()).toBe(true);
    });

    it('gives back every field and byte, at once and after a restart', async () => {
      const { series, reopen } = await start();
      const all = [
        stored(1, {}, ''),
        stored(2, { dueAtMs: 2e12 + 0.25, deliveryCount: 7, failedAttempts: 3 }),
        stored(2 ** 53 - 1, {}, Buffer.alloc(300_000, '00ff80', 'hex')),
      ];
      const first = series();
      for (const each of all) first.append(each);
      expect((await readAll(first)).map(plain)).toEqual(all.map(plain));
      await reopen();
      expect((await readAll(series())).map(plain)).toEqual(all.map(plain));
      expect(series().recovered).toMatchObject({ count: 3, bodyBytes: 300_006 });
    });

    it('vouches for nothing once it is closed', async () => {
      const { store, reopen } = await start();
      await reopen();
      expect(await store.synced()).toBe(false);
    });

    it('copies what it is given', async () => {
      const { series, reopen } = await start();
      const original = stored(1);
      series().append(original);
      original.message.buffer.fill(0);
      await reopen();
      expect((await readAll(series())).map(plain)).toEqual([plain(stored(1))]);
    });

    it('keeps queues and series apart', async () => {
      const subject = await start();
      append(subject.series(0), 1);
      append(subject.series(65_535), 2);
      append(subject.series(0, HOSTILE), 1, 9);
      remove(subject.series(0), 1);
      await subject.reopen();
      expect(subject.store.durable(ORDERS).recoveredSeries).toEqual([65_535]);
      expect(subject.store.durable(HOSTILE).recoveredLastId).toBeGreaterThanOrEqual(9);
      expect(await liveIds(subject.series(65_535))).toEqual([2]);
      expect(await liveIds(subject.series(0, HOSTILE))).toEqual([1, 9]);
    });

    it('reads within its limits and without a gap, and at least one message', async () => {
      const { series, reopen } = await start();
      append(series(), 1, 2, 5, 6);
      await reopen();
      const both = series();
      append(both, 7, 20);
      remove(both, 2, 7);
      expect(idsOf(await both.read(1, { messages: 1, bytes: 1000 }))).toEqual([5]);
      expect(idsOf(await both.read(0, { messages: 10, bytes: 1 }))).toEqual([1]);
      expect(idsOf(await readAll(both, { messages: 2, bytes: 1000 }))).toEqual([1, 5, 6, 20]);
      expect(idsOf(await both.fetch([20, 2, 3, 6, 1, 7, 99]))).toEqual([1, 6, 20]);
    });

    it('keeps removals, counts and the delivery mark', async () => {
      const { series, reopen } = await start();
      append(series(), 1, 2, 3);
      await reopen();
      const both = series();
      append(both, 4, 5);
      remove(both, 1, 5);
      both.markDelivered(3);
      for (const id of [2, 4]) both.update(stored(id, { deliveryCount: id, failedAttempts: 1 }));
      const expected = [
        stored(2, { deliveryCount: 2, failedAttempts: 1 }),
        stored(3),
        stored(4, { deliveryCount: 4, failedAttempts: 1 }),
      ].map(plain);
      expect((await readAll(both)).map(plain)).toEqual(expected);
      await reopen();
      expect((await series().fetch([2, 3, 4])).map(plain)).toEqual(expected);
      expect(series().recovered).toEqual({ count: 3, bodyBytes: 18, deliveredThroughId: 3 });
    });

    it('clears all but the kept, and takes more afterwards', async () => {
      const { series, reopen } = await start();
      append(series(), 1, 2, 3);
      await reopen();
      const both = series();
      append(both, 4, 5);
      both.clear(kept([4, 2]));
      append(both, 6);
      expect(await liveIds(both)).toEqual([2, 4, 6]);
      await reopen();
      expect(await liveIds(series())).toEqual([2, 4, 6]);
      expect(series().recovered).toMatchObject({ count: 3, bodyBytes: 18 });
    });

    it.each([3, 6, Infinity])('keeps its totals when a clear need not look below %d', async (allBelowId) => {
      const { series, reopen } = await start();
      append(series(), 1, 2, 3, 4);
      await reopen();
      const both = series();
      append(both, 5, 6, 7);
      remove(both, 2, ...[3, 6].filter((id) => id < allBelowId));
      both.clear(kept([7, 1, 5, 4], allBelowId));
      expect(await liveIds(both)).toEqual([1, 4, 5, 7]);
      await reopen();
      expect(await liveIds(series())).toEqual([1, 4, 5, 7]);
      expect(series().recovered).toMatchObject({ count: 4, bodyBytes: 24 });
    });

    it('removes from the front, and keeps its totals and its last id', async () => {
      const { series, reopen } = await start();
      append(series(), 1, 2, 3, 4);
      await reopen();
      const both = series();
      append(both, 5, 6, 7);
      both.removeThrough(2, { count: 2, bodyBytes: 12 });
      expect(await liveIds(both)).toEqual([3, 4, 5, 6, 7]);
      await reopen();
      expect(series()).toMatchObject({ lastId: 7, recovered: { count: 5, bodyBytes: 30 } });
      append(series(), 8, 9);
      series().removeThrough(8, { count: 6, bodyBytes: 36 });
      expect(await liveIds(series())).toEqual([9]);
      await reopen();
      expect(await liveIds(series())).toEqual([9]);
      expect(series()).toMatchObject({ lastId: 9, recovered: { count: 1, bodyBytes: 6 } });
    });

    it('lets no old removal touch a message that is numbered after a restart', async () => {
      const subject = await start();
      append(subject.series(), 1, 2, 3);
      await subject.reopen();
      remove(subject.series(), 2, 3);
      await subject.reopen();
      const id = subject.store.durable(ORDERS).recoveredLastId + 1;
      append(subject.series(), id);
      await subject.reopen();
      expect(await liveIds(subject.series())).toEqual([1, id]);
    });

    it('answers one batch with one promise, and batches in order', async () => {
      const { store, series, reopen } = await start();
      const order: string[] = [];
      store.begin();
      append(series(), 1);
      const first = store.synced();
      store.begin();
      append(series(0, HOSTILE), 1);
      store.commit();
      expect(store.synced()).toBe(first);
      store.commit();
      void first.then(() => order.push('first'));
      await new Promise(setImmediate);
      append(series(), 2);
      order.push(`second ${await store.synced()}`);
      expect(order).toEqual(['first', 'second true']);
      await reopen();
      expect([await liveIds(series()), await liveIds(series(0, HOSTILE))]).toEqual([[1, 2], [1]]);
    });

    it('destroys one queue, which then reopens empty', async () => {
      const subject = await start();
      append(subject.series(), 1);
      append(subject.series(0, HOSTILE), 1);
      await subject.reopen();
      append(subject.series(), 2);
      await subject.store.durable(ORDERS).destroy();
      await subject.reopen();
      expect(subject.store.durable(ORDERS).recoveredSeries).toEqual([]);
      expect([await liveIds(subject.series()), await liveIds(subject.series(0, HOSTILE))]).toEqual([[], [1]]);
    });

    it('keeps the messages of a queue that it is not told of', async () => {
      const { series, reopen } = await start();
      append(series(), 1);
      await reopen([HOSTILE]);
      await reopen();
      expect(await liveIds(series())).toEqual([1]);
    });

    it('keeps scratch messages apart from durable ones, and not over a restart', async () => {
      const subject = await start();
      const scratch = subject.store.scratch(ORDERS).series(0);
      append(scratch, 1, 2, 3);
      remove(scratch, 2);
      expect([await liveIds(scratch), await liveIds(subject.series())]).toEqual([[1, 3], []]);
      await subject.reopen();
      expect(await liveIds(subject.store.scratch(ORDERS).series(0))).toEqual([]);
    });
  });
}

/** What every `TopologyStore` must do. A new store on the same storage ends the one before. */
export function describeTopologyStore(name: string, provision: Provision<TopologyStore>) {
  const table = {
    text: "'; --",
    big: 2n ** 60n,
    bytes: Buffer.from([0, 255]),
    list: [1.5, null, { a: true }],
  };
  const flags = { durable: true, autoDelete: false, arguments: table };

  function definitions(vhost: string, digit: string) {
    const [id, name] = [digit.repeat(32), "Ünï'code"];
    return {
      vhost: {
        name: vhost,
        description: 'a test',
        tags: ['a'],
        defaultQueueType: 'quorum',
        protectedFromDeletion: true,
        tracing: true,
        maxConnections: 0,
        maxQueues: null,
      },
      exchange: { vhost, name, type: 'topic', internal: true, ...flags },
      queue: { id, vhost, name, exclusive: false, paused: false, declaredBy: 'guest', ...flags },
      binding: {
        id,
        vhost,
        source: 'amq.topic',
        destinationKind: 'queue',
        destination: name,
        routingKey: '#',
        arguments: table,
      },
      policy: { vhost, name, pattern: '^a', applyTo: 'queues', priority: -1, definition: table },
      parameter: { vhost, component: 'shovel', name, value: { uris: ['a\0'], count: 2 } },
    } as const;
  }
  const [shop, other] = [definitions('shop', '1'), definitions('Shop', '2')];
  const changes = (action: 'put' | 'remove', all: object) =>
    Object.entries(all).map(([kind, definition]) => ({ action, [kind]: definition }) as TopologyChange);
  const only = ({ exchange, queue, binding, policy, parameter }: typeof shop) => ({
    exchanges: [exchange],
    queues: [queue],
    bindings: [binding],
    policies: [policy],
    parameters: [parameter],
  });
  const NOTHING = { exchanges: [], queues: [], bindings: [], policies: [], parameters: [] };

  async function after(...batches: TopologyChange[][]) {
    const create = await provision();
    const store = await create();
    for (const batch of batches) await store.apply(batch);
    return (await create()).load();
  }

  describe(`${name}, as a topology store`, () => {
    it('starts with the vhost /', async () => {
      expect(await after()).toMatchObject({ ...NOTHING, vhosts: [{ name: '/' }], clockOffsetMs: 0 });
    });

    it('never lowers the bound of message numbers, and gives no two reservations the same part', async () => {
      const create = await provision();
      const store = await create();
      expect(await Promise.all([store.reserveNumbers(50, 10), store.reserveNumbers(0, 2 ** 50)])).toEqual([
        { earlierId: 0, throughId: 60 },
        { earlierId: 60, throughId: 60 + 2 ** 50 },
      ]);
      expect(await (await create()).reservedNumbers()).toBe(60 + 2 ** 50);
    });

    it('gives back every field', async () => {
      const loaded = await after(changes('put', shop));
      expect(loaded).toMatchObject(only(shop));
      expect(loaded.vhosts).toContainEqual(shop.vhost);
    });

    it('replaces what has the same name or id', async () => {
      const edited = { queue: { ...shop.queue, paused: true }, policy: { ...shop.policy, priority: 5 } };
      const vhost = { ...shop.vhost, maxQueues: 3 };
      const loaded = await after(changes('put', shop), changes('put', { vhost, ...edited }));
      expect(loaded).toMatchObject({ ...only(shop), queues: [edited.queue], policies: [edited.policy] });
      expect(loaded.vhosts).toContainEqual(vhost);
    });

    it('removes one definition alone', async () => {
      const { queue, exchange, binding, policy, parameter } = shop;
      expect(
        await after(changes('put', shop), changes('remove', { queue, exchange, parameter })),
      ).toMatchObject({
        ...NOTHING,
        bindings: [binding],
        policies: [policy],
      });
      const loaded = await after(changes('put', shop), changes('remove', { binding, policy, parameter }));
      expect(loaded).toMatchObject({ ...NOTHING, queues: [queue], exchanges: [exchange] });
    });

    it('removes a vhost with all that is in it', async () => {
      const removal = changes('remove', { vhost: shop.vhost });
      const loaded = await after(changes('put', shop), changes('put', other), removal);
      expect(loaded).toMatchObject(only(other));
      expect(loaded.vhosts.map(({ name }) => name).sort()).toEqual(['/', 'Shop']);
    });

    it('applies all of a batch or none, also beside other batches', async () => {
      const create = await provision();
      const store = await create();
      const unstorable = { ...other, policy: { ...other.policy, definition: { tooLarge: 2n ** 64n } } };
      const outcomes = await Promise.allSettled(
        [unstorable, shop].map((all) => store.apply(changes('put', all))),
      );
      expect(outcomes.map(({ status }) => status)).toEqual(['rejected', 'fulfilled']);
      expect(await (await create()).load()).toMatchObject(only(shop));
    });

    it("keeps the clock's latest offset", async () => {
      const create = await provision();
      const store = await create();
      for (const offsetMs of [5, -(2 ** 40)]) await store.saveClockOffset(offsetMs);
      expect((await (await create()).load()).clockOffsetMs).toBe(-(2 ** 40));
    });
  });
}
