import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { messageToSend, writeEnvelope } from './envelope.js';
import { FIRST, HELD, type MqEventEntry, type MqRelayTurn, NEW } from './outbox-store.js';
import { dropEvent, RelayPass, type SendOutcome } from './relay-pass.js';

/** An outbox in memory, and a broker that notes each event the first time it takes it. */
class Scene {
  readonly rows = new Map<number, MqEventEntry>();
  readonly added: MqEventEntry[] = [];
  readonly taken = new Set<number>();
  nowMs = 1e12;
  rowsFound = 0;

  readonly turn: MqRelayTurn = {
    due: async (nowMs, limit) => {
      const due = this.select(({ dueAtMs }) => dueAtMs >= NEW && dueAtMs <= nowMs);
      const found = due.sort((a, b) => a.dueAtMs - b.dueAtMs).slice(0, limit);
      this.rowsFound += found.length;
      return found;
    },
    blockedKeys: async (keys) =>
      this.select((row) => row.dueAtMs > NEW && keys.includes(row.orderKey!)).map((row) => row.orderKey!),
    held: async (key, limit) =>
      this.select((row) => row.orderKey === key && row.dueAtMs === HELD).slice(0, limit),
    load: async (ids) =>
      ids.filter((id) => this.rows.has(id)).map((id) => ({ id, envelope: '', body: Buffer.alloc(0) })),
    apply: async (removedIds, updates) => {
      for (const id of removedIds) this.rows.delete(id);
      for (const { ids, dueAtMs, attempts } of updates)
        for (const id of ids) this.rows.set(id, { ...this.rows.get(id)!, dueAtMs, attempts });
    },
  };

  select(wanted: (row: MqEventEntry) => boolean) {
    return [...this.rows.values()].filter(wanted);
  }

  add(orderKey: string | null, count = 1, size = 10) {
    for (let i = 0; i < count; i++) {
      const row = { id: this.added.length + 1, orderKey, dueAtMs: NEW, attempts: 0, size };
      this.added.push(row);
      this.rows.set(row.id, row);
    }
  }

  pass(answer: (id: number) => SendOutcome = () => 'confirmed', turn = this.turn) {
    const send = async ({ id }: { id: number }) => {
      const outcome = answer(id);
      if (outcome === 'confirmed') this.taken.add(id);
      return outcome;
    };
    return new RelayPass(turn, send, this.nowMs).run();
  }
}

const key = fc.constantFrom('a', 'b', 'c', null);
const step = fc.oneof(
  fc.record({ add: key, count: fc.constantFrom(1, 2, 19, 20, 21, 45), size: fc.constantFrom(10, 10, 6e6) }),
  fc.record({
    pass: fc.constantFrom<SendOutcome>('confirmed', 'interrupted', { error: 'no' }),
    everyNth: fc.integer({ min: 1, max: 30 }),
    found: fc.constantFrom(1, 3, 25, 1_000),
    crashes: fc.constantFrom(false, false, false, true),
  }),
  fc.record({ waitMs: fc.constantFrom(1_000, 300_000) }),
  fc.record({ drop: fc.nat() }),
);

test('through refusals, outages, crashes and drops, every event that is not dropped arrives in the order of its key', async () => {
  const property = fc.asyncProperty(fc.array(step, { maxLength: 40, size: 'max' }), async (steps) => {
    const scene = new Scene();
    const dropped = new Set<number>();
    for (const each of steps) {
      if ('add' in each) scene.add(each.add, each.count, each.size);
      else if ('waitMs' in each) scene.nowMs += each.waitMs;
      else if ('drop' in each) {
        const failed = scene.select(({ dueAtMs }) => dueAtMs > FIRST);
        const event = failed[each.drop % failed.length];
        if (event && (await dropEvent(scene.turn, event))) dropped.add(event.id);
      } else {
        await scene.pass((id) => (id % each.everyNth === 0 ? each.pass : 'confirmed'), {
          ...scene.turn,
          due: (nowMs) => scene.turn.due(nowMs, each.found),
          ...(each.crashes && { apply: async () => undefined }),
        });
      }
    }
    scene.nowMs += 300_000;
    for (let passes = 0; passes < 500 && scene.rows.size > 0; passes++) await scene.pass();
    expect(scene.rows.size).toBe(0);
    const arrived = [...scene.taken].filter((id) => !dropped.has(id)).map((id) => scene.added[id - 1]!);
    expect(arrived.length).toBe(scene.added.length - dropped.size);
    for (const name of ['a', 'b', 'c']) {
      const ids = arrived.filter(({ orderKey }) => orderKey === name).map(({ id }) => id);
      expect(ids).toEqual(ids.toSorted((a, b) => a - b));
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

test('the events behind a refused one are looked at once, and not at every poll', async () => {
  const scene = new Scene();
  const refuse = (): SendOutcome => ({ error: 'no' });
  scene.add('stuck', 3_000);
  for (let passes = 0; passes < 4; passes++) await scene.pass(refuse);
  scene.rowsFound = 0;
  scene.nowMs += 1_000;
  await scene.pass(refuse);
  expect(scene.rowsFound).toBe(1);
  expect(scene.rows.get(1)).toMatchObject({ attempts: 2, dueAtMs: scene.nowMs + 2_000 });
});

test("a busy key's backlog does not have to be sent before another key's event", async () => {
  const scene = new Scene();
  scene.add('busy', 3_000);
  scene.add('quiet');
  while (!scene.taken.has(3_001)) await scene.pass();
  expect(scene.taken.size).toBeLessThan(50);
});

test('a pass stops loading at 16 MiB', async () => {
  const scene = new Scene();
  scene.add(null, 10, 6 * 1024 * 1024);
  await scene.pass();
  expect([...scene.taken]).toEqual([1, 2, 3]);
});

test('an envelope is ASCII, and keeps the header values that JSON lacks', () => {
  const headers = {
    bytes: Buffer.of(0, 255),
    list: [NaN, -Infinity, 2n ** 63n, null],
    text: '\0é😀"',
    'x-dedup-id': 'own',
  };
  const message = { exchange: 'é', routingKey: 'k', body: Buffer.of(1), properties: { headers } };
  const envelope = writeEnvelope(message, 'ours');
  expect(envelope).toMatch(/^[ -~]+$/);
  expect(messageToSend({ id: 1, envelope, body: message.body }, true)).toEqual(message);
});
