import assert from 'node:assert';
import Denque from 'denque';
import { MIB } from '../../../limits.js';
import type { MessageSeries, ReadLimit, StoredMessage } from '../../../ports/message-store.js';
import { type Entry, fairKeyOf } from '../../entry.js';
import { PagedEntry } from '../../entry-pager.js';
import { OrderedById } from '../ordered-by-id.js';
import type { Outline } from '../outline.js';
import type { FifoOwner, SparedEntries } from '../paged-fifo.js';
import type { LaneFront, PageSource, Lane } from '../lane.js';
import type { FairKeys } from './fair-keys.js';
import { IdQueue } from './id-queue.js';
import { type FairKey, KeyLine, Turns } from './key-line.js';
import { KeyedMessages, type Order, type ReadPlanner } from './keyed-messages.js';
import { tagOf } from './message-tag.js';
import { ReadPlan, type Wanted } from './read-plan.js';

const RECOVERY_LIMIT: ReadLimit = { messages: 4096, bytes: MIB };
/** This is roughly what an id takes in a `Set`. */
const SKIPPED_ID_BYTES = 40;
/** A plan assumes this much for a message's address and properties, until it sees the sizes. */
const USUAL_HEAD_BYTES = 100;

/** What a restart found, and the messages that come before all of that has been put in line. */
interface Recovery {
  readonly throughId: number;
  readonly laterIds: IdQueue;
  readonly laterKeys: Denque<FairKey>;
}

/**
 * The ready messages of one priority that have a fair key. They lie in one series, in the order of their arrival.
 * Each key has a line of ids in memory, the lines take turns, and the messages of the coming turns are read ahead.
 * As a `LaneFront` it is the line whose turn it is, once `takesTurn` has said that there is one.
 */
export class FairLane implements Lane, ReadPlanner {
  count = 0;
  bodyBytes = 0;
  private turns = new Turns();
  private lineCount = 0;
  private readonly messages: KeyedMessages;
  /** The ids of messages that were taken from the middle of a line. None is ever the first of its `IdQueue`. */
  private readonly skippedIds = new Set<number>();
  /** Only a queue that drops messages needs this. */
  private listedByAge: OrderedById<KeyLine> | undefined = undefined;
  private recovery: Recovery | undefined = undefined;

  /** The line that has waited longest, whether or not its key is held. */
  readonly oldest: LaneFront = {
    head: () => this.oldestLine && this.messages.head(this.oldestLine.firstId, 'age'),
    peek: () => this.oldestLine && this.messages.peek(this.oldestLine.firstId, 'age'),
    shift: () => this.shiftFrom(this.oldestLine!, 'age', false),
  };

  constructor(
    private readonly owner: FifoOwner,
    private readonly keys: FairKeys,
    readonly number: number,
  ) {
    this.messages = new KeyedMessages(owner, number, this);
    if (!owner.storage.recoveredSeries.includes(number)) return;
    ({ count: this.count, bodyBytes: this.bodyBytes } = this.messages.series.recovered);
    this.recovery = {
      throughId: owner.storage.lastId,
      laterIds: new IdQueue(keys.pool),
      laterKeys: new Denque(),
    };
  }

  /** Until this is over the lane takes messages, and gives none. */
  get isRecovering(): boolean {
    return this.recovery !== undefined;
  }

  get hasAwakeLines(): boolean {
    return this.turns.awakeCount > 0;
  }

  get oldestId(): number {
    return this.recovery ? 0 : (this.oldestLine?.id ?? Infinity);
  }

  private get lineInTurn(): KeyLine | undefined {
    return this.recovery ? undefined : this.turns.first;
  }

  private get oldestLine(): KeyLine | undefined {
    return this.recovery ? undefined : this.byAge.first;
  }

  private get byAge(): OrderedById<KeyLine> {
    if (this.listedByAge) return this.listedByAge;
    const listed = (this.listedByAge = new OrderedById<KeyLine>());
    for (const line of this.lines()) {
      line.id = line.oldestId;
      listed.set(line);
    }
    return listed;
  }

  /** Reads the series once, to learn each message's key. Nothing may be taken out of the lane meanwhile. */
  async recover(): Promise<void> {
    const { recovery, keys, messages } = this;
    const { pager, storage, context } = this.owner;
    if (!recovery) return;
    const nextTurn = (): Promise<void> => new Promise((turn) => context.clock.defer(turn));
    // Damaged messages are never read, so the store's counts give way to what is found.
    let { count, bodyBytes } = messages.series.recovered;
    for (let afterId = 0; afterId < recovery.throughId; await nextTurn()) {
      const { bytes } = RECOVERY_LIMIT;
      const read = (): Promise<StoredMessage[]> => messages.series.read(afterId, RECOVERY_LIMIT);
      const page = await pager.turnToRead(bytes, () => pager.read(bytes, read));
      if (storage.closed) return;
      for (const { id, message, dueAtMs } of page) {
        if (id > recovery.throughId) break;
        // Every message here has the header, so it is not worth summarizing the properties first.
        const key = keys.named(String(message.header('x-fair-key') as string | number | bigint));
        keys.countWaiting(key, 1);
        this.lineUp(key, id, tagOf(message.size, true), dueAtMs !== 0);
        count--;
        bodyBytes -= message.bodySize;
      }
      afterId = page.at(-1)?.id ?? Infinity;
    }
    const { laterIds, laterKeys } = recovery;
    for (let done = 1; laterIds.length > 0 && !storage.closed; done++) {
      this.lineUp(laterKeys.shift()!, laterIds.firstId, laterIds.firstTag, false);
      laterIds.shift();
      if (done % RECOVERY_LIMIT.messages === 0) await nextTurn();
    }
    if (storage.closed) return;
    this.count -= count;
    this.bodyBytes -= bodyBytes;
    this.recovery = undefined;
  }

  persist(entry: Entry): void {
    (entry.series = this.messages.series).append(entry);
  }

  push(entry: Entry): void {
    const key = this.countIn(entry);
    const tag = tagOf(entry.message.size, entry.series !== undefined);
    this.messages.add(entry, key.waiting === 1);
    if (!this.recovery) return this.lineUp(key, entry.id, tag, entry.dueAtMs !== 0);
    this.recovery.laterIds.push(entry.id, tag);
    this.recovery.laterKeys.push(key);
  }

  restore(entry: Entry): void {
    const line = this.lineOf(this.countIn(entry));
    (line.returned ??= new OrderedById()).set(this.messages.addReturned(entry));
    this.relist(line);
  }

  /** Says whether a key of this lane is next. The messages without a key keep their turn if `unkeyedWait`. */
  takesTurn(unkeyedWait: boolean): boolean {
    const { turns } = this;
    while (turns.awakeCount > 0) {
      const line = turns.first;
      if (line && !this.keys.isHeld(line.key)) return true;
      if (!line && unkeyedWait) return false;
      if (!line) this.endUnkeyedTurn();
    }
    return false;
  }

  endUnkeyedTurn(): void {
    this.turns.end(this.turns.unkeyed);
  }

  head(): Entry | Outline | undefined {
    const line = this.lineInTurn;
    return line && this.messages.head(line.firstId, 'turn');
  }

  peek(): Entry | undefined {
    const line = this.lineInTurn;
    return line && this.messages.peek(line.firstId, 'turn');
  }

  /** A message that is only dropped does not use up its key's turn. */
  shift(endsTurn: boolean = false): Entry {
    return this.shiftFrom(this.lineInTurn!, 'turn', endsTurn);
  }

  extractReturned(stored: StoredMessage): Entry | undefined {
    const line = this.lineWith(stored);
    const returned = line?.returned?.get(stored.id);
    if (!returned) return undefined;
    line!.returned!.delete(returned);
    this.countOut(line!, stored.message.bodySize);
    return this.messages.take(stored.id, returned, stored);
  }

  extract(stored: StoredMessage): Entry | undefined {
    const line = this.lineWith(stored);
    const ids = stored.dueAtMs === 0 ? line?.fresh : line?.retries;
    if (!ids?.spans(stored.id) || this.skippedIds.has(stored.id)) return undefined;
    this.skip(line!, stored.id);
    this.countOut(line!, stored.message.bodySize);
    return this.messages.take(stored.id, undefined, stored);
  }

  pageSources(): PageSource[] {
    return this.messages.sources;
  }

  clear(spared: ReadonlyMap<MessageSeries, SparedEntries>): void {
    this.messages.clear(spared);
    this.forget();
  }

  /** The caller also clears the `FairKeys`, which hold the lines. */
  forget(): void {
    this.messages.forget();
    this.owner.context.memory.features -= this.skippedIds.size * SKIPPED_ID_BYTES;
    this.skippedIds.clear();
    this.turns = new Turns();
    this.listedByAge = undefined;
    this.count = this.bodyBytes = this.lineCount = 0;
  }

  plan(order: Order, budgetBytes: number): ReadPlan {
    const { skippedIds, messages } = this;
    const plan = new ReadPlan(budgetBytes, this.bodyBytes / this.count + USUAL_HEAD_BYTES, (id) =>
      skippedIds.has(id) ? 'gone' : messages.whereIs(id),
    );
    if (order === 'age') plan.addOldest(this.byAge);
    else plan.addRounds(this.turns, this.lineCount);
    return plan;
  }

  stillWaits({ line, id, paged, isRetry }: Wanted): boolean {
    if (paged) return line.returned?.get(id) === paged;
    return (isRetry ? line.retries! : line.fresh).spans(id) && !this.skippedIds.has(id);
  }

  dropDamaged({ line, id, paged }: Wanted): void {
    if (paged) {
      line.returned!.delete(paged);
      this.messages.release(paged);
    } else this.skip(line, id);
    this.countOut(line, paged?.bodySize ?? 0);
    this.owner.lost({ id, orderKey: paged?.orderKey });
  }

  checkInvariants(): Array<Entry | PagedEntry> {
    const inMemory = this.messages.checkInvariants();
    if (this.recovery) return inMemory;
    const lines = this.lines();
    const returned = lines.flatMap((line) => [...(line.returned ?? [])]);
    const ids = new Set(returned.map(({ id }) => id));
    for (const { fresh, retries } of lines)
      for (const queue of [fresh, retries]) queue?.every((id) => this.skippedIds.has(id) || !!ids.add(id));
    const awakeCount = lines.filter(({ key }) => !key.heldBy).length;
    assert.deepEqual(
      [this.count, this.lineCount, this.turns.awakeCount, [...this.turns.lines()].length],
      [ids.size, lines.length, awakeCount, awakeCount],
      'the lines of fair keys are miscounted',
    );
    assert(
      inMemory.every(({ id }) => ids.has(id)),
      'a message is in memory, and in no line',
    );
    const paged = returned.filter((each) => each instanceof PagedEntry);
    return [...inMemory, ...paged.filter(({ id }) => this.messages.whereIs(id) === 'disk')];
  }

  private lines(): KeyLine[] {
    return [...this.keys.all()].flatMap((key) => key.lineIn(this.turns) ?? []);
  }

  private lineWith({ message }: StoredMessage): KeyLine | undefined {
    return this.keys.find(fairKeyOf(message)!)?.lineIn(this.turns);
  }

  private lineOf(key: FairKey): KeyLine {
    const line = key.lineIn(this.turns);
    if (line) return line;
    this.lineCount++;
    return new KeyLine(key, this.turns, new IdQueue(this.keys.pool));
  }

  /** Puts an id at the end of its key's line. */
  private lineUp(key: FairKey, id: number, tag: number, isRetry: boolean): void {
    const line = this.lineOf(key);
    (isRetry ? (line.retries ??= new IdQueue(this.keys.pool)) : line.fresh).push(id, tag);
    this.relist(line);
  }

  private shiftFrom(line: KeyLine, order: Order, endsTurn: boolean): Entry {
    const returned = line.returned?.first;
    const entry = this.messages.take(line.firstId, returned);
    if (returned) line.returned!.delete(returned);
    else this.advance(line.firstQueue);
    line.streak++;
    if (endsTurn) this.turns.end(line);
    this.countOut(line, entry.message.bodySize);
    if (this.count > this.messages.countInMemory) this.messages.readAhead(order);
    return entry;
  }

  /** Removes the first id, and those after it that are to be skipped. */
  private advance(ids: IdQueue): void {
    for (ids.shift(); this.skippedIds.size > 0 && ids.length > 0; ids.shift()) {
      if (!this.skippedIds.delete(ids.firstId)) return;
      this.owner.context.memory.features -= SKIPPED_ID_BYTES;
    }
  }

  private skip({ fresh, retries }: KeyLine, id: number): void {
    const startsWithIt = [fresh, retries].find((ids) => ids?.length && ids.firstId === id);
    if (startsWithIt) return this.advance(startsWithIt);
    this.skippedIds.add(id);
    this.owner.context.memory.features += SKIPPED_ID_BYTES;
  }

  private countIn(entry: Entry): FairKey {
    const key = this.keys.named(entry.fairKey!);
    this.keys.countWaiting(key, 1);
    this.count++;
    this.bodyBytes += entry.message.bodySize;
    return key;
  }

  private countOut(line: KeyLine, bodySize: number): void {
    // The size of a damaged message is unknown, so the bytes are only sure again once the lane is empty.
    this.bodyBytes = --this.count === 0 ? 0 : this.bodyBytes - bodySize;
    this.relist(line);
    if (line.oldestId === Infinity) {
      line.end();
      this.lineCount--;
    }
    this.keys.countWaiting(line.key, -1);
  }

  private relist(line: KeyLine): void {
    const listed = this.listedByAge;
    if (!listed || line.id === line.oldestId) return;
    if (line.id > 0) listed.delete(line);
    if (line.oldestId === Infinity) return;
    line.id = line.oldestId;
    listed.set(line);
  }
}
