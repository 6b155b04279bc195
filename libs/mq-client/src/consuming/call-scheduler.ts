import { AsyncResource } from 'node:async_hooks';
import Denque from 'denque';
import { nextTick, setImmediate } from '../event-loop.js';

/** How long handlers may follow one another before the event loop gets a turn. */
const TIME_SLICE_MS = 8;
/** The ack of a call that took longer does not wait for the end of the slice. */
const SLOW_CALL_MS = 2;
/** It is made while the library loads, so it carries no request's `AsyncLocalStorage` stores. */
const EMPTY_CONTEXT = new AsyncResource('MqModule');

/**
 * Starts an app's handler calls one at a time, each in an async context of its own. A run of calls that never
 * wait for I/O would keep the event loop from sending their acks, so the loop gets a turn between time slices.
 */
export class CallScheduler {
  private readonly waiting = new Denque<() => void>();
  private isScheduled = false;
  private isYieldDue = false;
  private sliceEndMs: number | undefined;

  schedule(start: () => void): void {
    this.waiting.push(start);
    if (!this.isScheduled) this.continueSoon();
  }

  /** The ack of a slow call is sent before the next call, which may block, is started. */
  noteDuration(durationMs: number): void {
    if (durationMs > SLOW_CALL_MS) this.yieldFirst();
  }

  /** Lets what has been written to a channel leave before the next call starts. */
  yieldFirst(): void {
    this.isYieldDue = true;
    afterWrites(() => (this.isYieldDue = false));
  }

  /** A tick that a microtask queues runs after all microtasks, and so after whatever the last call can do at once. */
  private continueSoon(): void {
    this.isScheduled = true;
    void Promise.resolve().then(() => nextTick(this.startNext));
  }

  private readonly startNext = (): void => {
    const nowMs = performance.now();
    if (this.isYieldDue || nowMs > (this.sliceEndMs ?? Infinity)) return afterWrites(this.startSlice);
    if (this.sliceEndMs === undefined) this.beginSlice(nowMs);
    const start = this.waiting.shift()!;
    // `enterWith` changes the resource that is current, so no two calls may share one.
    EMPTY_CONTEXT.runInAsyncScope(() => new AsyncResource('MqHandler').runInAsyncScope(start));
    if (this.waiting.isEmpty()) this.isScheduled = false;
    else this.continueSoon();
  };

  /** It does not yield again, or a steady stream of slow calls that end could keep any from starting. */
  private readonly startSlice = (): void => {
    this.isYieldDue = false;
    this.sliceEndMs = undefined;
    this.startNext();
  };

  /** A slice also ends when the event loop turns by itself. */
  private beginSlice(nowMs: number): void {
    const endMs = (this.sliceEndMs = nowMs + TIME_SLICE_MS);
    afterWrites(() => {
      if (this.sliceEndMs === endMs) this.sliceEndMs = undefined;
    });
  }
}

/** amqplib writes what it has queued in an immediate of its own, which may follow the first of these. */
function afterWrites(next: () => void): void {
  setImmediate(() => setImmediate(next));
}
