import type { BrokerContext } from '../context.js';

/** Where the publishes of one connection wait while the disk is behind or an alarm is raised, in every protocol. */
export class PublishGate {
  /** The number of publishes that are waiting. */
  waiting = 0;
  private last: Promise<unknown> = Promise.resolve();
  private wake: (() => void) | undefined = undefined;
  private closed = false;
  private pause: Promise<unknown> | undefined = undefined;

  constructor(
    private readonly context: Pick<BrokerContext, 'clock' | 'flow'>,
    /** Hears of the alarm that a publish waits for, and gets `undefined` when there is none. */
    private readonly blocked: (reason: string | undefined) => void,
  ) {}

  get isPaused(): boolean {
    return this.pause !== undefined;
  }

  checkOpen(): boolean {
    return this.waiting === 0 && this.context.flow.checkOpen() && !this.isPaused;
  }

  /** Lets other connections go first, after publishes that were costly to route. */
  pauseUntil(end: Promise<void>): void {
    this.pause ??= end.then(() => (this.pause = undefined));
  }

  /** While the disk is only behind, a connection that sends little may still publish without waiting. */
  admits(messageBytes: number): boolean {
    return !this.isPaused && this.context.flow.admits(this, messageBytes);
  }

  /**
   * Calls `publish` at once, or after the earlier ones when publishers may go on. The wait also ends when the
   * connection closes or `maxWaitMs` has passed, so `publish` has to check for those.
   */
  pass<Result>(
    publish: () => Result | Promise<Result>,
    maxWaitMs: number = Infinity,
  ): Result | Promise<Result> {
    if (this.checkOpen()) return publish();
    const untilMs = this.context.clock.monotonicMs() + maxWaitMs;
    const wait = (): Promise<void> => this.untilOpen(untilMs);
    const turn = this.waiting++ === 0 ? wait() : this.last.then(wait);
    this.last = turn;
    return turn.then(() => {
      this.waiting--;
      return publish();
    });
  }

  close(): void {
    this.closed = true;
    this.wake?.();
  }

  private async untilOpen(untilMs: number): Promise<void> {
    const { clock, flow } = this.context;
    if (this.pause) await this.pause;
    while (!flow.checkOpen() && !this.closed && clock.monotonicMs() < untilMs) {
      this.blocked(flow.alarmReason);
      let wake!: () => void;
      const woken = new Promise<void>((resolve) => (this.wake = wake = resolve));
      const timer = untilMs < Infinity ? clock.setTimer(untilMs - clock.monotonicMs(), wake) : undefined;
      const withdraw = flow.onChange(wake);
      await woken;
      timer?.cancel();
      withdraw();
    }
    this.blocked(undefined);
  }
}
