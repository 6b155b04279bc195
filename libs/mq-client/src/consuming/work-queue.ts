import Denque from 'denque';
import type { CallScheduler } from './call-scheduler.js';
import type { Delivery } from './delivery.js';
import type { KeyPace } from './key-pace.js';
import type { QueuePlan, Recipient } from './queue-plan.js';
import type { StartPace } from './start-pace.js';

/** What one call of a handler gets. */
export interface Task {
  readonly recipient: Recipient;
  readonly deliveries: Delivery[];
  /** When it was complete, and began to wait for a slot. */
  readyAtMs: number;
  timer?: NodeJS.Timeout;
}

/** Holds a queue's deliveries until their batch is complete and a slot of `concurrency` is free. */
export class WorkQueue {
  /** The number of deliveries that no handler has started on. */
  backlog = 0;
  running = 0;
  pace: StartPace | undefined;
  /** A batch has messages of many keys, so a queue with batches has none. */
  keyPace: KeyPace | undefined;
  private readonly forming = new Map<Recipient, Task>();
  private readonly ready = new Denque<Task>();
  private isScheduled = false;
  private isSuspended = false;

  /** `endCall` must follow each call of `run`. */
  constructor(
    private readonly plan: QueuePlan,
    private readonly scheduler: CallScheduler,
    private readonly run: (task: Task) => void,
  ) {}

  get freeSlots(): number {
    return this.plan.concurrency - this.running;
  }

  /** Since when the first task that no free slot is left for has waited. */
  get waitingSinceMs(): number {
    return this.ready.peekAt(this.freeSlots)?.readyAtMs ?? Infinity;
  }

  add(recipient: Recipient, delivery: Delivery): void {
    const { batch } = this.plan;
    this.backlog++;
    if (!batch) return this.submit({ recipient, deliveries: [delivery], readyAtMs: 0 });
    const task: Task = this.forming.get(recipient) ?? { recipient, deliveries: [], readyAtMs: 0 };
    if (task.deliveries.push(delivery) >= batch.size) return this.complete(task);
    this.forming.set(recipient, task);
    task.timer ??= setTimeout(() => this.complete(task), batch.maxWaitMs);
  }

  endCall(): void {
    this.running--;
    this.scheduleNext();
  }

  /** No call starts while it is suspended. */
  setSuspended(isSuspended: boolean): void {
    this.isSuspended = isSuspended;
    this.scheduleNext();
  }

  /** The deliveries that have not started, but for those of the first `keptTasks` tasks. */
  waiting(keptTasks: number): Delivery[] {
    return [...this.ready.toArray().slice(keptTasks), ...this.forming.values()]
      .flatMap(({ deliveries }) => deliveries)
      .sort((left, right) => left.message.fields.deliveryTag - right.message.fields.deliveryTag);
  }

  /** Removes what `waiting` lists, and returns it. */
  takeWaiting(keptTasks: number = 0): Delivery[] {
    const taken = this.waiting(keptTasks);
    for (const { timer } of this.forming.values()) clearTimeout(timer);
    this.forming.clear();
    while (this.ready.length > keptTasks) this.ready.pop();
    this.backlog -= taken.length;
    return taken;
  }

  /** Lets incomplete batches start. */
  completeBatches(): void {
    for (const task of this.forming.values()) this.complete(task);
  }

  private complete(task: Task): void {
    clearTimeout(task.timer);
    this.forming.delete(task.recipient);
    this.submit(task);
  }

  private submit(task: Task): void {
    task.readyAtMs = performance.now();
    this.ready.push(task);
    this.scheduleNext();
  }

  /** The position of the task that may start now, if one may. */
  private nextToStart(): number | undefined {
    const { ready, pace, keyPace } = this;
    if (this.isSuspended || this.freeSlots <= 0 || ready.isEmpty()) return undefined;
    if (pace && !pace.admits(this.scheduleNext)) return undefined;
    if (!keyPace) return 0;
    const count = Math.min(ready.length, this.plan.concurrency);
    return keyPace.firstAdmitted(count, (at) => ready.peekAt(at)!.deliveries[0]!, this.scheduleNext);
  }

  private readonly scheduleNext = (): void => {
    if (this.isScheduled || this.nextToStart() === undefined) return;
    this.isScheduled = true;
    this.scheduler.schedule(this.startNext);
  };

  private readonly startNext = (): void => {
    this.isScheduled = false;
    const at = this.nextToStart();
    if (at === undefined) return;
    const task = at === 0 ? this.ready.shift()! : this.ready.removeOne(at)!;
    this.backlog -= task.deliveries.length;
    this.running++;
    this.pace?.started(task.deliveries.length);
    this.keyPace?.started(task.deliveries[0]!);
    this.scheduleNext();
    this.run(task);
  };
}
