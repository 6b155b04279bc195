import assert from 'node:assert';
import { RowChains } from '../../../../../common/row-chains.js';
import { RowFinder } from '../../../../../common/row-finder.js';
import { NO_ROW, RowTable } from '../../../../../common/row-table.js';
import { DIGEST_WORDS } from './id-digest.js';
import { isEnd, STORED_STATES, type StoredState } from './job-records.js';

// A row has 64 bytes, of which the last four are unused. Three of its cells mean one thing until the job ends, and another from then on.
const ROW_DOUBLES = 8;
const [RUN, STATE_ID, MESSAGE_ID, STARTED_AT] = [0, 1, 2, 3];
const [DIGEST, NEXT_BY_MESSAGE, ATTEMPT, PACKED, PARENT_TAG] = [8, 11, 12, 13, 14];
const [ENDED_AT, NEXT_ENDED, PREVIOUS_ENDED] = [MESSAGE_ID, NEXT_BY_MESSAGE, ATTEMPT];
/** `PACKED` holds the state in 3 bits, the size of the start record in 9, and that of the state record in 20. */
const [STATE_MASK, START_SHIFT, START_MASK, STATE_SHIFT] = [7, 3, 511, 12];

/** Neighbouring numbers get neighbouring buckets, which the processor has at hand, and a regular stride still spreads. */
function hashOfNumber(id: number): number {
  return (id + (id >>> 7) + (id >>> 15)) | 0;
}

/**
 * What a queue keeps in memory of its jobs: where their records are, and enough to end one without a read. It
 * finds a job by the digest of its id, and an unfinished one also by its message's number. A removal renumbers
 * another row, so a row's number must not be kept over one, or over a wait.
 */
export class JobIndex {
  /** The job that ended first. */
  oldestEnded = NO_ROW;
  private newestEnded = NO_ROW;
  private readonly counts = STORED_STATES.map(() => 0);
  private readonly table: RowTable;
  private readonly byId: RowFinder;
  /** Messages are looked for in about their order, so chains are quick here, and they take less memory. */
  private readonly byMessage: RowChains;

  constructor(charge: (bytes: number) => void) {
    const table = (this.table = new RowTable(ROW_DOUBLES, charge));
    this.byId = new RowFinder(charge);
    const hashOf = (row: number): number => hashOfNumber(table.double(row, MESSAGE_ID));
    this.byMessage = new RowChains(table, NEXT_BY_MESSAGE, hashOf, charge);
  }

  get size(): number {
    return this.table.size;
  }

  get unfinishedCount(): number {
    return this.count('ready') + this.count('delayed') + this.count('retrying');
  }

  count(state: StoredState): number {
    return this.counts[STORED_STATES.indexOf(state)]!;
  }

  find(digest: Int32Array): number {
    const { table, byId } = this;
    for (let row = byId.first(digest[0]!); row !== NO_ROW; row = byId.next()) {
      let word = 1;
      while (word < DIGEST_WORDS && table.integer(row, DIGEST + word) === digest[word]) word++;
      if (word === DIGEST_WORDS) return row;
    }
    return NO_ROW;
  }

  findByMessage(messageId: number): number {
    let row = this.byMessage.first(hashOfNumber(messageId));
    while (row !== NO_ROW && this.messageId(row) !== messageId) row = this.byMessage.next(row);
    return row;
  }

  /** A removal only ever moves a row down, so a walk that waits misses no job, though it may meet one twice. */
  *rowsDownwards(): Generator<number> {
    for (let row = this.size - 1; row >= 0; row = Math.min(row, this.size) - 1) yield row;
  }

  /** Adds an unfinished job. `run` is the number of its message, and of its start record. */
  add(digest: Int32Array, run: number, state: StoredState, startBytes: number, parentTag: number): void {
    const { table } = this;
    const row = table.push();
    const code = STORED_STATES.indexOf(state);
    for (let word = 0; word < DIGEST_WORDS; word++) table.setInteger(row, DIGEST + word, digest[word]!);
    table.setDouble(row, RUN, run);
    table.setDouble(row, STATE_ID, 0);
    table.setDouble(row, MESSAGE_ID, run);
    table.setInteger(row, PACKED, code | (startBytes << START_SHIFT));
    table.setInteger(row, PARENT_TAG, parentTag);
    this.setAttempt(row, 0, 0);
    this.counts[code]!++;
    this.byId.add(digest[0]!, row);
    this.byMessage.link(row);
  }

  /** Follows a new state record. `key` is the time of an end, and otherwise the number of the job's message. */
  change(row: number, state: StoredState, key: number, stateId: number, stateBytes: number): void {
    const { table } = this;
    const wasEnded = this.hasEnded(row);
    const packed = table.integer(row, PACKED);
    const code = STORED_STATES.indexOf(state);
    this.detach(row);
    this.counts[packed & STATE_MASK]!--;
    this.counts[code]!++;
    table.setInteger(
      row,
      PACKED,
      code | (packed & (START_MASK << START_SHIFT)) | (stateBytes << STATE_SHIFT),
    );
    table.setDouble(row, STATE_ID, stateId);
    table.setDouble(row, MESSAGE_ID, key);
    if (isEnd(state)) return this.placeEnded(row, this.newestEnded, NO_ROW);
    if (wasEnded) this.setAttempt(row, 0, 0);
    this.byMessage.link(row);
  }

  /** The last row takes its place. */
  remove(row: number): void {
    const { table } = this;
    this.counts[table.integer(row, PACKED) & STATE_MASK]!--;
    this.byId.remove(table.integer(row, DIGEST), row);
    this.detach(row);
    if (row < table.size - 1) this.move(table.size - 1, row);
    table.pop();
    if (table.size === 0) this.clear();
  }

  clear(): void {
    this.table.clear();
    this.byId.clear();
    this.byMessage.clear();
    this.counts.fill(0);
    this.oldestEnded = this.newestEnded = NO_ROW;
  }

  state(row: number): StoredState {
    return STORED_STATES[this.table.integer(row, PACKED) & STATE_MASK]!;
  }

  hasEnded(row: number): boolean {
    return isEnd(this.state(row));
  }

  run(row: number): number {
    return this.table.double(row, RUN);
  }

  startBytes(row: number): number {
    return (this.table.integer(row, PACKED) >> START_SHIFT) & START_MASK;
  }

  /** It is 0 while the job has only its start record. */
  stateId(row: number): number {
    return this.table.double(row, STATE_ID);
  }

  stateBytes(row: number): number {
    return this.table.integer(row, PACKED) >>> STATE_SHIFT;
  }

  /** A checksum of its parent's token, or 0 if it is no child. */
  parentTag(row: number): number {
    return this.table.integer(row, PARENT_TAG);
  }

  /** Only for a job that has ended. */
  endedAtMs(row: number): number {
    return this.table.double(row, ENDED_AT);
  }

  /** This and the next three are only for an unfinished job. */
  messageId(row: number): number {
    return this.table.double(row, MESSAGE_ID);
  }

  attempt(row: number): number {
    return this.table.integer(row, ATTEMPT);
  }

  startedAtMs(row: number): number {
    return this.table.double(row, STARTED_AT);
  }

  setAttempt(row: number, attempt: number, startedAtMs: number): void {
    this.table.setInteger(row, ATTEMPT, attempt);
    this.table.setDouble(row, STARTED_AT, startedAtMs);
  }

  checkInvariants(): void {
    const { table } = this;
    const counts = STORED_STATES.map(() => 0);
    for (let row = 0; row < table.size; row++) {
      const digest = Int32Array.from({ length: DIGEST_WORDS }, (_, word) =>
        table.integer(row, DIGEST + word),
      );
      assert.equal(this.find(digest), row, 'a job is not found by its id');
      if (!this.hasEnded(row))
        assert.equal(this.findByMessage(this.messageId(row)), row, 'a job is not found by its message');
      counts[table.integer(row, PACKED) & STATE_MASK]!++;
    }
    assert.deepEqual(this.counts, counts, 'jobs are miscounted');
    let listed = 0;
    for (let row = this.oldestEnded; row !== NO_ROW; row = table.integer(row, NEXT_ENDED)) listed++;
    assert.equal(listed, this.size - this.unfinishedCount, 'the list of ended jobs is incomplete');
  }

  private move(from: number, to: number): void {
    const { table, byId, byMessage } = this;
    const isEnded = this.hasEnded(from);
    if (!isEnded) byMessage.unlink(from);
    for (let cell = 0; cell < 2 * ROW_DOUBLES; cell++) table.setInteger(to, cell, table.integer(from, cell));
    byId.remove(table.integer(to, DIGEST), from);
    byId.add(table.integer(to, DIGEST), to);
    if (isEnded) this.placeEnded(to, table.integer(to, PREVIOUS_ENDED), table.integer(to, NEXT_ENDED));
    else byMessage.link(to);
  }

  private detach(row: number): void {
    if (!this.hasEnded(row)) return this.byMessage.unlink(row);
    this.joinEnded(this.table.integer(row, PREVIOUS_ENDED), this.table.integer(row, NEXT_ENDED));
  }

  private placeEnded(row: number, previous: number, next: number): void {
    this.joinEnded(previous, row);
    this.joinEnded(row, next);
  }

  private joinEnded(earlier: number, later: number): void {
    if (earlier === NO_ROW) this.oldestEnded = later;
    else this.table.setInteger(earlier, NEXT_ENDED, later);
    if (later === NO_ROW) this.newestEnded = earlier;
    else this.table.setInteger(later, PREVIOUS_ENDED, earlier);
  }
}
