import type { Clock } from '../../../common/clock.js';
import { retry } from '../../../common/retry.js';
import { atMost } from '../../../common/timers.js';
import { decodeFieldTable, encodeFieldTable, type FieldTable } from '../../../codec/field-table.js';
import type { Acceptance } from '../../broker/flow/acceptance.js';
import { BrokerError } from '../../broker/broker-error.js';
import type { MemoryAccount } from '../../broker/flow/memory-account.js';
import { MIB } from '../../broker/limits.js';
import {
  type Holder,
  RECORD_OVERHEAD_BYTES,
  type SharedStore,
  storeMayGrow,
} from '../../broker/ports/shared-store.js';
import { databaseProblem, type Query } from '../database/database.js';
import { Deferred } from '../../../common/deferred.js';
import { type AskHolder, Claims } from './claims.js';
import { type Change, readRecords, writeRecords } from './record-statements.js';

/** The driver turns a value into one string of hex digits, and a string's length is limited. */
const MAX_RECORD_BYTES = 128 * MIB;
const REFRESH_WAIT_MS = 20_000;
const RETRY_MS = 250;

const weightOf = (key: string, value: Buffer | null | undefined): number =>
  value ? key.length + value.length + RECORD_OVERHEAD_BYTES : 0;

/** What is written, and then read, in one exchange with the database. */
class Round {
  readonly changes = new Map<string, Change[1]>();
  readonly outcome = new Deferred<boolean>();
  reads = false;
}

/** One node's copy of a store in the table `records`. Of two writes to a key, the later commit wins. */
export class RecordStore implements SharedStore {
  readonly claims: Claims;
  /** Memory has every change up to this one. */
  version = 0;
  private readonly changeListeners: Array<(key: string) => void> = [];
  private readonly records = new Map<string, Buffer>();
  private readonly expired = new Set<string>();
  private bytes = 0;
  private next: Round | undefined = undefined;
  private current: Round | undefined = undefined;
  private written: Promise<boolean> = Promise.resolve(true);
  private problem = 'it is busy';
  private stopped = false;

  constructor(
    private readonly query: Query,
    readonly id: number,
    private readonly epoch: number,
    ask: AskHolder,
    private readonly clock: Clock,
    private readonly memory: MemoryAccount,
  ) {
    this.claims = new Claims(query, this, epoch, ask, clock);
  }

  onChangeElsewhere(listener: (key: string) => void): void {
    this.changeListeners.push(listener);
  }

  addHolder(holder: Holder): void {
    this.claims.addHolder(holder);
  }

  keys(): Iterable<string> {
    return this.records.keys();
  }

  get(key: string): FieldTable | undefined {
    const value = this.records.get(key);
    return value && decodeFieldTable(value);
  }

  set(key: string, table: FieldTable): Acceptance {
    const value = encodeFieldTable(table);
    const growth = weightOf(key, value) - weightOf(key, this.records.get(key));
    return (
      value.length <= MAX_RECORD_BYTES &&
      storeMayGrow(this.memory, this.bytes, growth) &&
      this.write(key, value)
    );
  }

  /** The deletion is written even for a key that is not here, since another node may just have set it. */
  delete(key: string): Acceptance {
    return this.write(key, null);
  }

  expire(key: string): void {
    this.expired.add(key);
    this.round();
  }

  async refresh(): Promise<void> {
    const round = this.round();
    round.reads = true;
    const done = await atMost(this.clock, REFRESH_WAIT_MS, round.outcome.promise);
    if (!done) throw new BrokerError('RESOURCE_ERROR', `cannot use the cluster's database: ${this.problem}`);
  }

  holding<Result>(
    name: string,
    task: () => Promise<Result>,
    request?: () => Promise<string>,
  ): Promise<Result> {
    return this.claims.holding(name, task, request);
  }

  holdingFree(names: readonly string[], task: (name: string) => Promise<unknown>): Promise<void> {
    return this.claims.holdingFree(names, task);
  }

  review(name: string): void {
    this.claims.review(name);
  }

  synced(): Promise<boolean> {
    return this.written;
  }

  /** What is not known to be committed counts as refused, now and later. */
  stop(reason: string): void {
    if (!this.stopped) this.memory.plugins -= this.bytes;
    this.stopped = true;
    this.problem = reason;
    for (const round of [this.current, this.next]) round?.outcome.resolve(false);
    this.next = undefined;
  }

  private write(key: string, value: Buffer | null): Acceptance {
    if (this.stopped) return false;
    this.remember(key, value);
    const round = this.round();
    round.changes.set(key, value);
    return (this.written = round.outcome.promise);
  }

  private remember(key: string, value: Buffer | null): void {
    this.expired.delete(key);
    const growth = weightOf(key, value) - weightOf(key, this.records.get(key));
    this.bytes += growth;
    if (!this.stopped) this.memory.plugins += growth;
    if (value) this.records.set(key, value);
    else this.records.delete(key);
  }

  private round(): Round {
    const round = this.next ?? new Round();
    if (this.stopped) round.outcome.resolve(false);
    else {
      if (!this.next && !this.current) this.clock.defer(() => void this.runRounds());
      this.next = round;
    }
    return round;
  }

  /** Rounds run one at a time, so that no read can bring back what a later write has replaced. */
  private async runRounds(): Promise<void> {
    while ((this.current = this.next)) {
      this.next = undefined;
      const round = this.current;
      await this.untilDone(() => this.send([...round.changes]));
      // Each node expires a record by its own timer, so this may find nothing left to do.
      const expiries = [...this.expired].map((key): Change => [key, null]);
      await this.untilDone(() => this.send(expiries, this.version));
      if (round.reads || expiries.length > 0) await this.untilDone(() => this.read());
      for (const [key] of expiries) if (!this.records.has(key)) this.expired.delete(key);
      round.outcome.resolve(!this.stopped);
    }
  }

  private untilDone(step: () => Promise<void>): Promise<void> {
    return retry(step, {
      clock: this.clock,
      pauseMs: RETRY_MS,
      wanted: () => !this.stopped,
      failed: (error) => {
        if (!this.stopped) this.problem = databaseProblem(error);
      },
    });
  }

  private async send(changes: readonly Change[], ifNotAfter?: number): Promise<void> {
    for await (const version of writeRecords(this.query, this.id, this.epoch, changes, ifNotAfter)) {
      if (version === undefined) return this.stop("the store is deleted, or this node's lease has expired");
      if (version === this.version + 1 && ifNotAfter === undefined) this.version = version;
    }
  }

  private async read(): Promise<void> {
    const news = await readRecords(this.query, this.id, this.version);
    if (!news) return this.stop('the store is deleted');
    const { changes } = news;
    if (news.isWhole) for (const key of this.records.keys()) if (!changes.has(key)) changes.set(key, null);
    this.version = news.version;
    for (const [key, value] of changes) {
      const known = this.records.get(key);
      if (this.next?.changes.has(key) || (value && known ? value.equals(known) : !value && !known)) continue;
      this.remember(key, value);
      for (const listener of this.changeListeners) listener(key);
    }
  }
}
