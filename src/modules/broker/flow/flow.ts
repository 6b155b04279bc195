import type { Hooks } from '../hooks.js';
import { KIB, MIB } from '../limits.js';

/** `database` is raised on a node of a cluster while its database cannot keep messages safe. */
export type AlarmResource = 'memory' | 'disk' | 'database';

/** What one publisher, and all together, may still send each time that the disk falls behind. */
const ALLOWANCE_BYTES = { each: 128 * KIB, all: 16 * MIB };
const MESSAGE_OVERHEAD_BYTES = 128;

export interface AlarmSource {
  /** Runs before each publish is let in, to raise an alarm that cannot wait for its timer. */
  raiseOverdueAlarms?(): void;
}

/** Holds publishers back: for a moment while the disk catches up, or for as long as an alarm lasts. */
export class Flow {
  readonly alarms = new Set<AlarmResource>();
  /** The disk is behind. */
  congested = false;
  private isOpen = true;
  private spent = { byPublisher: new WeakMap<object, number>(), total: 0 };
  private databaseProblem: string | undefined = undefined;
  private waiters = new Set<() => void>();

  constructor(
    private readonly hooks: Hooks,
    private readonly source?: AlarmSource,
  ) {}

  /** Why publishers are blocked, worded as RabbitMQ's `connection.blocked` words it. */
  get alarmReason(): string | undefined {
    if (this.databaseProblem) return this.databaseProblem;
    return this.alarms.size > 0 ? `low on ${[...this.alarms].join(' & ')}` : undefined;
  }

  /** Raises the alarms that are overdue, and then says whether every publisher may go on. */
  checkOpen(): boolean {
    this.source?.raiseOverdueAlarms?.();
    return this.isOpen;
  }

  /** Congestion holds back the publishers that cause it, and lets a quiet one through. An alarm holds all. */
  admits(publisher: object, messageBytes: number): boolean {
    if (this.checkOpen() || this.alarms.size > 0) return this.isOpen;
    return this.spend(publisher, messageBytes);
  }

  /** Says whether a queue may go on moving messages, as to a dead-letter queue. */
  admitsMove(queue: object, messageBytes: number): boolean {
    return !this.congested || this.spend(queue, messageBytes);
  }

  setCongested(congested: boolean): void {
    if (!this.congested) this.spent = { byPublisher: new WeakMap(), total: 0 };
    this.congested = congested;
    this.changed();
  }

  setAlarm(resource: AlarmResource, raised: boolean): void {
    if (raised === this.alarms.has(resource)) return;
    if (raised) this.alarms.add(resource);
    else this.alarms.delete(resource);
    this.hooks.emit({ type: raised ? 'alarm.raised' : 'alarm.cleared', resource });
    this.changed();
  }

  /** Raises the alarm `database` with this reason, or ends it. */
  setDatabaseProblem(problem: string | undefined): void {
    this.databaseProblem = problem;
    this.setAlarm('database', problem !== undefined);
  }

  /** Calls `waiter` once, at the next change. Returns the function that withdraws it. */
  onChange(waiter: () => void): () => void {
    const { waiters } = this;
    waiters.add(waiter);
    return () => void waiters.delete(waiter);
  }

  private spend(publisher: object, messageBytes: number): boolean {
    const bytes = messageBytes + MESSAGE_OVERHEAD_BYTES;
    const own = (this.spent.byPublisher.get(publisher) ?? 0) + bytes;
    if (own > ALLOWANCE_BYTES.each || this.spent.total + bytes > ALLOWANCE_BYTES.all) return false;
    this.spent.byPublisher.set(publisher, own);
    this.spent.total += bytes;
    return true;
  }

  private changed(): void {
    const { waiters } = this;
    this.isOpen = !this.congested && this.alarms.size === 0;
    this.waiters = new Set();
    for (const waiter of waiters) waiter();
  }
}
