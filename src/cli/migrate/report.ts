import { SingleBar } from 'cli-progress';
import { quote } from '../../modules/broker/quote.js';
import { type Output, printable, printError, type Row } from '../output.js';
import type { ClientPool } from './client-pool.js';
import type { Moves } from './moves.js';

const PROGRESS_MS = 100;

/** What the operator is told. Notices are shown even with `--quiet`, and for a program all comes at the end. */
export class Report {
  private readonly notices: string[] = [];

  constructor(private readonly out: Output) {}

  tell(heading: string, notices: readonly string[]): void {
    this.notices.push(...notices);
    if (this.out.isJson || notices.length === 0) return;
    console.log([`${heading}:`, ...notices.map((notice) => `  ${printable(notice)}`)].join('\n'));
  }

  /** Shows a bar for as long as `work` takes. */
  async showingProgress(moves: Moves, destination: ClientPool, work: () => Promise<void>): Promise<void> {
    const format = 'Moving {bar} {value} of {total}; {repeats} may be repeats';
    const bar = this.out.isQuiet
      ? undefined
      : new SingleBar({ format, noTTYOutput: true, gracefulExit: false });
    let alarm: string | undefined;
    const update = (): void => {
      const moved = moves.total('moved');
      bar?.setTotal(moved + moves.total('left'));
      bar?.update(moved, { repeats: moves.total('repeats') });
      const { blockedBy } = destination;
      if (blockedBy !== undefined && blockedBy !== alarm)
        printError(`NestMQ has an alarm, and the move waits: ${quote(blockedBy)}`);
      alarm = blockedBy;
    };
    bar?.start(moves.total('left'), 0, { repeats: 0 });
    const timer = setInterval(update, PROGRESS_MS);
    try {
      await work();
    } finally {
      clearInterval(timer);
      update();
      bar?.stop();
    }
  }

  end(queues: readonly Row[], summary: string, totals: Row): void {
    if (!this.out.isJson) this.out.table(queues, Object.keys(queues[0] ?? {}));
    this.out.result(summary, { ...totals, queues, notices: this.notices });
  }
}
