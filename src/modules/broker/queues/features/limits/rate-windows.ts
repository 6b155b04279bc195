import type { Steps } from '../../../../../common/pacer.js';
import { Deadline } from '../../../broker-time.js';
import type { BrokerContext } from '../../../context.js';
import { Message } from '../../../message/message.js';
import type { MessageSeries } from '../../../ports/message-store.js';
import { type QueueStorage, SERIES } from '../../queue-storage.js';
import type { Rate } from '../../settings/limit-settings.js';
import { DeliveryLog } from './delivery-log.js';

const NO_ADDRESS = { exchange: '', routingKey: '' };
const [MIN_SWEEP_GAP_MS, MAX_SWEEP_GAP_MS] = [1000, 60_000];
const SWEPT_PER_TURN = 5000;
/** This is roughly what a log takes in memory, beside its key and its runs. */
const LOG_BYTES = 300;

/** A fair key, or `null` for the whole queue. */
export type RateScope = string | null;

/** The logs for the limits that have windows of one length. */
class Window {
  /** These are `Infinity` while no such limit is in force. The logs stay, since it may come back. */
  queueLimit = Infinity;
  keyLimit = Infinity;
  readonly logs = new Map<RateScope, DeliveryLog>();

  constructor(readonly lengthMs: number) {}

  limitFor(scope: RateScope): number {
    return scope === null ? this.queueLimit : this.keyLimit;
  }
}

type StoredLog = [windowMs: number, scope: RateScope, runs: number[]];

/**
 * Counts a queue's deliveries against its rate limits. Limits with windows of different lengths all apply, since
 * neither is stricter in every case. Each log is stored, so that a restart or a takeover begins no new window.
 */
export class RateWindows {
  limitsQueue = false;
  limitsKeys = false;
  private windows: Window[] = [];
  private readonly unsaved = new Map<DeliveryLog, [Window, RateScope]>();
  private readonly sweeping: Deadline;
  private sweep: Steps | undefined = undefined;
  private memoryBytes = 0;

  constructor(private readonly queue: { readonly context: BrokerContext; readonly storage: QueueStorage }) {
    this.sweeping = new Deadline(queue.context.clock, () => this.sweepSome());
  }

  private get series(): MessageSeries {
    return this.queue.storage.series(SERIES.deliveryLogs, true);
  }

  private get skippedMs(): number {
    return this.queue.context.clock.skippedMs ?? 0;
  }

  private get sweepGapMs(): number {
    const shortestMs = Math.min(MAX_SWEEP_GAP_MS, ...this.windows.map(({ lengthMs }) => lengthMs));
    return Math.max(shortestMs, MIN_SWEEP_GAP_MS);
  }

  async recover(): Promise<void> {
    for await (const page of this.queue.storage.scan(this.series)) {
      for (const { id, message, enqueuedAtMs } of page) {
        const [windowMs, scope, runs] = JSON.parse(message.body().toString()) as StoredLog;
        const log = this.addLog(this.windowOf(windowMs), scope, shifted(runs, enqueuedAtMs));
        [log.recordId, log.recordBytes] = [id, message.bodySize];
      }
    }
  }

  setLimits(ofQueue: readonly Rate[], ofKeys: readonly Rate[]): void {
    this.windows = this.windows.filter(({ logs }) => logs.size > 0);
    for (const { windowMs } of [...ofQueue, ...ofKeys]) this.windowOf(windowMs);
    for (const window of this.windows) {
      const lowest = (rates: readonly Rate[]): number =>
        Math.min(...rates.filter(({ windowMs }) => windowMs === window.lengthMs).map(({ limit }) => limit));
      window.queueLimit = lowest(ofQueue);
      window.keyLimit = lowest(ofKeys);
    }
    this.limitsQueue = ofQueue.length > 0;
    this.limitsKeys = ofKeys.length > 0;
    this.armSweep();
  }

  /** The earliest time at which the limits allow another delivery. */
  opensAtMs(scope: RateScope, isPaced: boolean): number {
    const { limits, time } = this.queue.context;
    let atMs = -Infinity;
    for (const window of this.windows) {
      const limit = window.limitFor(scope);
      if (limit === Infinity) continue;
      const log = window.logs.get(scope);
      if (log) atMs = Math.max(atMs, log.opensAtMs(limit, window.lengthMs, isPaced));
      // A key that cannot be counted waits until the log of another has run out.
      else if (scope !== null && window.logs.size > limits.maxFairKeys)
        atMs = Math.max(atMs, time.nowMs() + this.sweepGapMs);
    }
    return atMs;
  }

  count(scope: RateScope, nowMs: number): void {
    const { storage } = this.queue;
    for (const window of this.windows) {
      const limit = window.limitFor(scope);
      if (limit === Infinity) continue;
      const log = window.logs.get(scope) ?? this.addLog(window, scope, []);
      const { length } = log.runs;
      log.add(nowMs, limit, window.lengthMs, this.skippedMs);
      this.charge(Float64Array.BYTES_PER_ELEMENT * (log.runs.length - length));
      if (!storage.survivesRestart || this.unsaved.has(log)) continue;
      // A burst is stored once, and still before the turn ends in which its deliveries are sent.
      if (this.unsaved.size === 0) queueMicrotask(() => this.save());
      this.unsaved.set(log, [window, scope]);
    }
  }

  close(): void {
    this.sweeping.cancel();
    this.unsaved.clear();
    this.windows = [];
    this.charge(-this.memoryBytes);
  }

  private windowOf(lengthMs: number): Window {
    let window = this.windows.find((each) => each.lengthMs === lengthMs);
    if (!window) this.windows.push((window = new Window(lengthMs)));
    return window;
  }

  private addLog(window: Window, scope: RateScope, runs: number[]): DeliveryLog {
    const log = new DeliveryLog(runs, this.skippedMs);
    window.logs.set(scope, log);
    this.charge(weightOf(scope, log));
    if (runs.length === 0) this.armSweep();
    return log;
  }

  /** While writes fail the records stay as they are, since new ones would only pile up in memory. */
  private save(): void {
    const { context, storage } = this.queue;
    const { store, time } = context;
    if (this.unsaved.size === 0 || !store.writable) return this.unsaved.clear();
    const enqueuedAtMs = time.nowMs();
    store.begin();
    for (const [log, [{ lengthMs }, scope]] of this.unsaved) {
      // Times are stored as distances from the record's own, so that an import into a cluster shifts them too.
      const content: StoredLog = [lengthMs, scope, shifted(log.runs, -enqueuedAtMs).map(Math.ceil)];
      const message = Message.of(NO_ADDRESS, {}, Buffer.from(JSON.stringify(content)));
      const id = storage.nextId();
      this.series.append({ id, message, enqueuedAtMs, dueAtMs: 0, deliveryCount: 0, failedAttempts: 0 });
      this.removeRecord(log);
      [log.recordId, log.recordBytes] = [id, message.bodySize];
    }
    store.commit();
    this.unsaved.clear();
  }

  private removeRecord({ recordId, recordBytes }: DeliveryLog): void {
    if (recordId > 0) this.series.remove(recordId, recordBytes);
  }

  private armSweep(): void {
    if (this.memoryBytes === 0) return;
    const nowMs = this.queue.context.time.nowMs();
    this.sweeping.noLaterThan(nowMs + this.sweepGapMs, nowMs);
  }

  private sweepSome(): void {
    if (!(this.sweep ??= this.dropExpired()).next().done) {
      const nowMs = this.queue.context.time.nowMs();
      return this.sweeping.noLaterThan(nowMs, nowMs);
    }
    this.sweep = undefined;
    this.armSweep();
  }

  private *dropExpired(): Steps {
    const nowMs = this.queue.context.time.nowMs();
    let seen = 0;
    for (const { logs, lengthMs } of this.windows) {
      for (const [scope, log] of logs) {
        if (log.isOver(nowMs, lengthMs, this.skippedMs)) {
          logs.delete(scope);
          this.unsaved.delete(log);
          this.removeRecord(log);
          this.charge(-weightOf(scope, log));
        }
        if (++seen % SWEPT_PER_TURN === 0) yield;
      }
    }
  }

  private charge(bytes: number): void {
    this.memoryBytes += bytes;
    this.queue.context.memory.features += bytes;
  }
}

function weightOf(scope: RateScope, { runs }: DeliveryLog): number {
  return LOG_BYTES + (scope?.length ?? 0) + Float64Array.BYTES_PER_ELEMENT * runs.length;
}

function shifted(runs: readonly number[], byMs: number): number[] {
  return runs.map((value, at) => (at % 2 === 0 ? value + byMs : value));
}
