import { errorMessage } from '../../common/error-message.js';
import { keepingProcessAlive } from '../../common/keep-alive.js';
import { runAll } from '../../common/run-all.js';
import { SystemClock } from '../../common/system-clock.js';
import { pause } from '../../common/timers.js';
import { EXIT, Failure } from '../failure.js';
import { printError, type Row } from '../output.js';
import type { Invocation } from '../verb.js';
import { ClientPool } from './client-pool.js';
import { Destination } from './destination.js';
import { Moves } from './moves.js';
import { type Brokers, QueueMove } from './queue-move.js';
import { Rabbitmq, type SourceQueue } from './rabbitmq.js';
import { Report } from './report.js';
import { StreamCopy } from './stream-copy.js';
import { describeQueue, isInScope, isTemporary, type Scope, Survey } from './survey.js';

const CUTOVER_SIGNALS = ['SIGINT', 'SIGTERM'] as const;
/** RabbitMQ's statistics are five seconds apart by default, and may still show this run's own deliveries. */
const STATISTICS_LOOKS = 15;
const STATISTICS_PAUSE_MS = 1000;

export interface MigrateFlags {
  readonly from: string;
  readonly fromApi: string;
  readonly to?: string;
  readonly queues?: string;
  readonly dryRun?: boolean;
  readonly follow?: boolean;
  readonly definitionsOnly?: boolean;
}

export async function migrate(invocation: Invocation<MigrateFlags>): Promise<void> {
  const { api, flags } = invocation;
  const rabbitmq = new Rabbitmq(flags.from, flags.fromApi);
  const scope = { vhost: flags.vhost ?? rabbitmq.uri.vhost, queues: patternOf(flags.queues) };
  const clock = new SystemClock();
  const runName = JSON.stringify([rabbitmq.uri.host, rabbitmq.uri.port, scope.vhost, flags.queues]);
  const destination = await Destination.find(api, flags.to, runName, clock);
  const brokers = { from: new ClientPool(rabbitmq.uri, clock), to: destination.pool, toApi: api, clock };
  await keepingProcessAlive(() =>
    runAll(
      () => new Migration(invocation, rabbitmq, destination, brokers, scope).run(),
      () => brokers.from.close(),
      () => destination.close(),
    ),
  );
}

function patternOf(text: string | undefined): RegExp | undefined {
  try {
    return text === undefined ? undefined : new RegExp(text);
  } catch (error) {
    throw new Failure(EXIT.usage, `--queues: ${errorMessage(error)}`);
  }
}

/** The steps of one run, in their order. It keeps no state: what is still on RabbitMQ is what is left to do. */
class Migration {
  private readonly report: Report;

  constructor(
    private readonly invocation: Invocation<MigrateFlags>,
    private readonly rabbitmq: Rabbitmq,
    private readonly destination: Destination,
    private readonly brokers: Brokers,
    private readonly scope: Scope,
  ) {
    this.report = new Report(invocation.out);
  }

  async run(): Promise<void> {
    const { rabbitmq, destination, brokers, report } = this;
    const { flags, out } = this.invocation;
    const [definitions, queues] = await Promise.all([rabbitmq.definitions(), rabbitmq.queues()]);
    const survey = new Survey(definitions, queues, this.scope, await destination.operator());
    const lacking = await destination.import(survey.definitions, true);
    report.tell('What does not carry over as it is', [...lacking, ...survey.notices]);
    const all = (flags.definitionsOnly ? [] : survey.queues).map(
      (queue) => new (queue.type === 'stream' ? StreamCopy : QueueMove)(queue, brokers),
    );
    const moves = new Moves(all, brokers.clock, printError);
    await moves.measure();
    if (flags.dryRun) return this.predict(moves);
    requireNone('nothing was changed, as these queues cannot be moved now', problemsOf(moves));
    await destination.import(survey.definitions, false);
    if (flags.definitionsOnly) return report.end([], 'Imported the definitions.', {});
    out.say('Imported the definitions.');
    await destination.logIn(new Set(all.map(({ queue }) => queue.vhost)));
    await this.move(moves);
  }

  private predict(moves: Moves): void {
    this.report.tell('What would be refused now', problemsOf(moves));
    const rows = moves.all.map(({ queue: { vhost, name, type }, left }) => ({
      vhost,
      name,
      type,
      messages: left,
    }));
    const messages = moves.total('left');
    this.report.end(
      rows,
      `Would move ${messages} messages from ${rows.length} queues. Nothing was changed.`,
      { messages },
    );
  }

  private async move(planned: Moves): Promise<void> {
    const { brokers, report } = this;
    const { flags, out } = this.invocation;
    const before = new Map<QueueMove, number>();
    await planned.each(async (move) => {
      const counts = await move.count('to');
      if (!counts) throw new Error('NestMQ has no such queue');
      before.set(move, counts.ready);
    });
    const moves = new Moves(
      planned.all.filter((move) => before.has(move)),
      brokers.clock,
      printError,
    );
    if (flags.follow) out.say('Following. Press Ctrl-C when no publisher uses RabbitMQ any more.');
    await report.showingProgress(moves, brokers.to, async () => {
      if (flags.follow) await moves.follow(cutoverSignal());
      await moves.finish();
    });
    for (const [move, problem] of moves.problems) planned.problems.set(move, problem);
    await this.check(planned, before);
  }

  /** Counts on both sides. It fails unless RabbitMQ has nothing left that was to be moved. */
  private async check(moves: Moves, before: ReadonlyMap<QueueMove, number>): Promise<void> {
    const after = new Map<QueueMove, number | undefined>();
    const listed = await this.listOnceSettled(moves);
    await moves.each(async (move) => {
      await move.measure();
      if (before.has(move)) after.set(move, (await move.count('to'))?.ready);
      if (moves.problems.has(move)) return;
      const unacked = unackedOf(move, listed);
      move.left += unacked;
      if (unacked > 0)
        throw new Error(`RabbitMQ shows ${unacked} that a client has taken and not acked; close that client`);
      if (move.left > 0) throw new Error('more keep arriving; stop its publishers, or use --follow');
    });
    const shortfalls = moves.all.flatMap((move) => {
      const gone = (before.get(move) ?? 0) + move.moved - (after.get(move) ?? 0);
      return move.moved > 0 && gone > 0 ? `${describeQueue(move.queue)}: ${gone}` : [];
    });
    this.report.tell('Confirmed by NestMQ, and since consumed or expired there', shortfalls);
    const rows = moves.all.map((move): Row => {
      const { queue, moved, repeats, left } = move;
      return {
        vhost: queue.vhost,
        name: queue.name,
        moved,
        maybe_repeated: repeats,
        left_behind: left,
        on_nestmq: after.get(move),
      };
    });
    const [moved, repeats, left] = [moves.total('moved'), moves.total('repeats'), moves.total('left')];
    this.report.end(
      rows,
      `Moved ${moved} messages from ${rows.length} queues, and ${left} are left. ${repeats} may have been repeated.`,
      { moved, maybe_repeated: repeats, left_behind: left },
    );
    requireNone('the move is not complete; mend this, and run it again', [
      ...problemsOf(moves),
      ...this.newQueues(moves, listed),
    ]);
  }

  /** AMQP counts only ready messages, so those that a client holds without being a consumer show only in this list. */
  private async listOnceSettled({ all, problems }: Moves): Promise<Listed> {
    const used = all.filter((move) => move.moved > 0 && !problems.has(move));
    for (let look = 1; ; look++) {
      const listed = new Map((await this.rabbitmq.queues()).map((queue) => [describeQueue(queue), queue]));
      if (look === STATISTICS_LOOKS || used.every((move) => unackedOf(move, listed) === 0)) return listed;
      await pause(this.brokers.clock, STATISTICS_PAUSE_MS);
    }
  }

  private newQueues({ all }: Moves, listed: Listed): string[] {
    const known = new Set(all.map(({ queue }) => describeQueue(queue)));
    return [...listed]
      .filter(
        ([subject, queue]) => isInScope(queue, this.scope) && !isTemporary(queue) && !known.has(subject),
      )
      .map(([subject]) => `${subject}: it was declared on RabbitMQ during this run`);
  }
}

/** RabbitMQ's queues, by their descriptions. */
type Listed = ReadonlyMap<string, SourceQueue>;

function unackedOf({ queue }: QueueMove, listed: Listed): number {
  return queue.type === 'stream' ? 0 : (listed.get(describeQueue(queue))?.messages_unacknowledged ?? 0);
}

function problemsOf({ problems }: Moves): string[] {
  return [...problems]
    .map(
      ([{ queue, left }, problem]) =>
        `${describeQueue(queue)}${left > 0 ? `, with ${left} messages` : ''}: ${problem}`,
    )
    .sort();
}

function requireNone(consequence: string, problems: readonly string[]): void {
  if (problems.length > 0) throw new Failure(EXIT.refused, [`${consequence}:`, ...problems].join('\n  '));
}

/** A second signal ends the process at once, which loses nothing. */
function cutoverSignal(): AbortSignal {
  const cutover = new AbortController();
  const begin = (): void => {
    for (const signal of CUTOVER_SIGNALS) process.off(signal, begin);
    cutover.abort();
  };
  for (const signal of CUTOVER_SIGNALS) process.on(signal, begin);
  return cutover.signal;
}
