import { performance } from 'node:perf_hooks';
import Denque from 'denque';

/** The deliveries that may be waiting for their handlers, or inside them, at once. */
const MAX_UNFINISHED = 10_000;
const MAX_WAITING_BYTES = 16 * 1024 * 1024;

/** When the handlers of a client run. */
export interface HandlerTurns {
  defer(task: () => void): void;
  /** After this long, the client's remaining handlers wait for another turn. */
  readonly turnMs: number;
}

/** Runs handlers in a later turn, in order, so that a user's code never runs inside a queue's. */
export class HandlerQueue {
  private readonly calls = new Denque<{ readonly bytes: number; readonly call: () => unknown }>();
  private waitingBytes = 0;
  private unfinished = 0;
  private wasFull = false;
  private scheduled = false;

  constructor(
    private readonly turns: HandlerTurns,
    private readonly hasRoomAgain: () => void,
  ) {}

  get hasRoom(): boolean {
    return !this.wasFull;
  }

  /** `call` must neither throw nor reject. */
  add(bytes: number, call: () => unknown): void {
    this.calls.push({ bytes, call });
    this.unfinished++;
    this.waitingBytes += bytes;
    this.wasFull ||= this.isFull;
    this.schedule();
  }

  private get isFull(): boolean {
    return this.unfinished >= MAX_UNFINISHED || this.waitingBytes >= MAX_WAITING_BYTES;
  }

  private schedule(): void {
    if (this.scheduled) return;
    this.scheduled = true;
    this.turns.defer(() => this.run());
  }

  private run(): void {
    this.scheduled = false;
    const endsAtMs = performance.now() + this.turns.turnMs;
    for (let left = this.calls.length; left > 0; left--) {
      const { bytes, call } = this.calls.shift()!;
      this.waitingBytes -= bytes;
      const result = call();
      if (result instanceof Promise) void result.then(() => this.done());
      else this.done();
      if (left > 1 && performance.now() >= endsAtMs) return this.schedule();
    }
    this.reopen();
  }

  private done(): void {
    if (--this.unfinished === MAX_UNFINISHED / 2) this.reopen();
  }

  private reopen(): void {
    if (!this.wasFull || this.isFull) return;
    this.wasFull = false;
    this.hasRoomAgain();
  }
}
