import assert from 'node:assert/strict';
import type {
  MessageSeries,
  MessageStore,
  QueueIdentity,
  QueueStore,
  StoredMessage,
  StoreObserver,
} from '../../src/modules/broker/ports/message-store.js';
import { countsOf, type History, keyOf, type Row, rowOf } from './history.js';

export interface Checks {
  readonly history: History;
  /** Runs after recovery, before the broker touches anything. */
  recovered(queues: readonly QueueIdentity[]): Promise<void>;
  /** For what must end the run, though the broker would catch it. */
  fail(error: unknown): void;
  alive(): boolean;
  diskIsFull(): boolean;
}

/** Stands between broker and store, writes the history, and holds both sides to the port's rules. */
export class CheckedStore implements MessageStore {
  readonly destroying = new Set<string>();
  private readonly history: History;

  constructor(
    private readonly store: MessageStore,
    private readonly checks: Checks,
  ) {
    this.history = checks.history;
  }

  get writable() {
    return this.store.writable;
  }

  async open(queues: readonly QueueIdentity[], observer: StoreObserver) {
    await this.store.open(queues, observer);
    await this.checks.recovered(queues);
  }

  close() {
    return this.store.close();
  }

  scratch(queue: QueueIdentity) {
    return this.store.scratch(queue);
  }

  begin(isAck?: boolean) {
    this.history.begin();
    this.store.begin(isAck);
  }

  commit() {
    this.history.commit();
    this.store.commit();
  }

  synced() {
    const [outcome, note] = [this.store.synced(), this.history.whenSynced()];
    void outcome.then((stored) => stored && this.checks.alive() && note());
    return outcome;
  }

  durable(queue: QueueIdentity): QueueStore {
    const store = this.store.durable(queue);
    const all = new Map<number, MessageSeries>();
    let destroyed = false;
    const rows = (series?: number) =>
      [...this.history.current.values()].filter(
        (row) => row.queueId === queue.id && row.series === (series ?? row.series),
      );
    assert.ok(
      rows().every(({ id, series }) => id <= store.recoveredLastId && store.recoveredSeries.includes(series)),
    );
    return {
      recoveredLastId: store.recoveredLastId,
      recoveredSeries: store.recoveredSeries,
      series: (number) => {
        if (!all.has(number))
          all.set(
            number,
            this.series(
              store.series(number),
              queue.id,
              number,
              () => rows(number),
              () => destroyed,
            ),
          );
        return all.get(number)!;
      },
      destroy: async () => {
        destroyed = true;
        this.remove(rows());
        const note = this.history.whenSynced();
        const wasUsed = all.size > 0;
        this.destroying.add(queue.id);
        if (this.checks.diskIsFull() || !this.store.writable) this.history.halfDeleted.add(queue.id);
        await store.destroy();
        if (!this.checks.alive()) return;
        this.destroying.delete(queue.id);
        this.history.halfDeleted.delete(queue.id);
        if (wasUsed) note();
      },
    };
  }

  private remove(rows: Row[]) {
    this.history.record(rows.map(({ queueId, series, id }) => [keyOf(queueId, series, id), undefined]));
  }

  private series(
    series: MessageSeries,
    queueId: string,
    number: number,
    rows: () => Row[],
    destroyed: () => boolean,
  ): MessageSeries {
    const { history, checks } = this;
    const key = (id: number) => keyOf(queueId, number, id);
    const live = (id: number) => history.current.get(key(id)) ?? assert.fail(`${key(id)} is not live`);
    const bodyBytes = rows().reduce((sum, row) => sum + row.bodySize, 0);
    assert.deepEqual([series.recovered.count, series.recovered.bodyBytes], [rows().length, bodyBytes]);

    /** What was live before and after a read must be in it, as it was stored, and nothing else may be. */
    const checked = async (
      wanted: (id: number) => boolean,
      read: () => Promise<StoredMessage[]>,
      whole: boolean,
    ) => {
      const before = new Map(rows().flatMap((row) => (wanted(row.id) ? [[row.id, row]] : [])));
      const lastId = newestId;
      const page = await read();
      if (destroyed() || !checks.alive()) return page;
      const throughId = whole ? Infinity : (page.at(-1)?.id ?? Infinity);
      const wrong = page.find((stored, index) => {
        const [old, now] = [before.get(stored.id), history.current.get(key(stored.id))];
        if (stored.id <= (page[index - 1]?.id ?? 0)) return true;
        if (!old) return stored.id <= lastId;
        const { content, counts } = rowOf(queueId, number, stored);
        return content !== old.content || (now === old && counts !== old.counts);
      });
      const missing = [...before.keys()].find(
        (id) => id <= throughId && history.current.has(key(id)) && !page.some((stored) => stored.id === id),
      );
      if (wrong)
        checks.fail(new Error(`a read gave ${key(wrong.id)}, which is dead, changed or out of order`));
      if (missing) checks.fail(new Error(`a read left out ${key(missing)}`));
      return page;
    };
    let newestId = rows().at(-1)?.id ?? 0;
    return {
      recovered: series.recovered,
      markAsHistory: () => series.markAsHistory?.(),
      append: (stored) => {
        assert.ok(stored.id > newestId && !destroyed(), `${key(stored.id)} is appended out of order`);
        history.record([[key((newestId = stored.id)), rowOf(queueId, number, stored)]]);
        series.append(stored);
      },
      remove: (id, bodySize) => {
        assert.equal(bodySize, live(id).bodySize);
        this.remove([live(id)]);
        series.remove(id, bodySize);
      },
      get lastId() {
        return series.lastId;
      },
      removeThrough: (lastId, removed) => {
        const dropped = rows().filter(({ id }) => id <= lastId);
        const droppedBytes = dropped.reduce((sum, row) => sum + row.bodySize, 0);
        if (removed.count !== dropped.length || removed.bodyBytes !== droppedBytes)
          checks.fail(new Error(`the removal through ${key(lastId)} has the wrong totals`));
        this.remove(dropped);
        series.removeThrough(lastId, removed);
      },
      update: (stored) => {
        history.record([[key(stored.id), { ...live(stored.id), counts: countsOf(stored) }]]);
        series.update(stored);
      },
      markDelivered: (id) => series.markDelivered(id),
      clear: (keep) => {
        const purged = rows().filter(({ id }) => !keep?.ids.includes(id));
        assert(
          purged.every(({ id }) => id >= (keep?.allBelowId ?? 0)),
          'a purge passes over a message',
        );
        this.remove(purged);
        series.clear(keep);
      },
      read: (afterId, limit) =>
        checked(
          (id) => id > afterId,
          () => series.read(afterId, limit),
          false,
        ),
      fetch: (ids) =>
        checked(
          (id) => ids.includes(id),
          () => series.fetch(ids),
          true,
        ),
    };
  }
}
