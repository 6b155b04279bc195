import pLimit from 'p-limit';
import type { Clock } from '../../common/clock.js';
import { Deferred } from '../../common/deferred.js';
import { errorMessage } from '../../common/error-message.js';
import { pause } from '../../common/timers.js';
import type { OnStall, QueueMove } from './queue-move.js';
import { describeQueue } from './survey.js';

const QUEUES_AT_ONCE = 8;
/** A later pass takes what was published or dead-lettered during the one before. */
const FINAL_PASSES = 3;
/** Outside `--follow`, a queue is given up when NestMQ has taken none of it for this long. */
const PATIENCE_MS = 5000;
const PAUSE_MS = { busy: 20, idle: 250, full: 100, failed: 1000 };
/** RabbitMQ takes a moment to notice that the consumers of a killed run are gone. */
const CONSUMER_CHECKS = 5;
const CONSUMER_CHECK_MS = 300;

/** Gives the queues their turns to move. */
export class Moves {
  /** Why a queue's latest attempt failed. */
  readonly problems = new Map<QueueMove, string>();
  private readonly givenUp = new Set<QueueMove>();
  private readonly inTurn = pLimit(QUEUES_AT_ONCE);

  constructor(
    readonly all: readonly QueueMove[],
    private readonly clock: Clock,
    private readonly warn: (text: string) => void,
  ) {}

  total(figure: 'moved' | 'repeats' | 'left'): number {
    return this.all.reduce((sum, move) => sum + move[figure], 0);
  }

  /** Visits a few at a time, and keeps each failure as that queue's problem. */
  async each(
    visit: (move: QueueMove) => Promise<unknown>,
    some: readonly QueueMove[] = this.all,
  ): Promise<void> {
    const attempt = (move: QueueMove): Promise<unknown> =>
      visit(move).catch((error: unknown) => this.problems.set(move, errorMessage(error)));
    await Promise.all(some.map((move) => this.inTurn(attempt, move)));
  }

  /** Counts the messages, and finds the queues that cannot be moved now. */
  async measure(): Promise<void> {
    await this.each((move) => move.measure());
    for (let check = 1; check < CONSUMER_CHECKS && this.problems.size > 0; check++) {
      const doubtful = [...this.problems.keys()];
      this.problems.clear();
      await pause(this.clock, CONSUMER_CHECK_MS);
      await this.each((move) => move.measure(), doubtful);
    }
  }

  /** Moves whatever arrives, until the cutover. No failure ends it. */
  async follow(cutover: AbortSignal): Promise<void> {
    // Each look at a queue is a request, so many queues are looked at less often.
    const idleMs = Math.max(PAUSE_MS.idle, this.all.length);
    const followOne = async (move: QueueMove): Promise<void> => {
      while (!cutover.aborted) {
        const before = move.moved;
        const succeeded = await this.round(move, cutover);
        await pause(this.clock, !succeeded ? PAUSE_MS.failed : move.moved > before ? PAUSE_MS.busy : idleMs);
      }
    };
    await Promise.all(this.all.map(followOne));
  }

  /** Moves what the queues hold now. */
  async finish(): Promise<void> {
    for (let pass = 0; pass < FINAL_PASSES; pass++) {
      const before = this.total('moved');
      const open = this.all.filter((move) => !this.givenUp.has(move));
      const outcomes = await Promise.all(open.map((move) => this.round(move)));
      if (outcomes.includes(false)) await pause(this.clock, PAUSE_MS.failed);
      else if (this.total('moved') === before) return;
    }
  }

  /** Resolves with whether it succeeded. */
  private async round(move: QueueMove, cutover?: AbortSignal): Promise<boolean> {
    // A queue that stalls keeps its deliveries, but gives its turn to the next.
    const turnOver = new Deferred<void>();
    const onStall: OnStall = async ({ reason, isRefusal }, forMs) => {
      turnOver.resolve();
      this.note(move, reason);
      if (forMs > PATIENCE_MS && (cutover?.aborted ?? true)) {
        this.givenUp.add(move);
        throw new Error(reason);
      }
      await pause(this.clock, isRefusal ? PAUSE_MS.full : PAUSE_MS.failed);
    };
    await new Promise<void>((begin) => void this.inTurn(() => (begin(), turnOver.promise)));
    try {
      await move.round(onStall, cutover === undefined);
      this.problems.delete(move);
      return true;
    } catch (error) {
      this.note(move, errorMessage(error));
      return false;
    } finally {
      turnOver.resolve();
    }
  }

  private note(move: QueueMove, problem: string): void {
    if (this.problems.get(move) !== problem) this.warn(`${describeQueue(move.queue)} waits: ${problem}`);
    this.problems.set(move, problem);
  }
}
