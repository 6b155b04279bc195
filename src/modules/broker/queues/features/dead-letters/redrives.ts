import { randomUUID } from 'node:crypto';
import { errorMessage } from '../../../../../common/error-message.js';
import { BrokerError } from '../../../broker-error.js';
import type { Message } from '../../../message/message.js';
import type { ComponentKind, QueueComponent, QueueInternals } from '../../queue-component.js';
import type { MessageSelector } from '../../queue-handle.js';
import { serve } from '../../queue-operation.js';
import { ActionRun, Inspector } from '../inspector.js';
import {
  LIST_REDRIVES,
  REDRIVE_EDITED,
  type RedriveReport,
  type RedriveSelection,
  START_REDRIVE,
  STOP_REDRIVE,
} from './redrive-operations.js';

const MAX_RUNNING = 100;
const MAX_ENDED = 20;

export const redrives: ComponentKind<Redrives> = {
  series: [],
  create: (queue) => new Redrives(queue),
  operations: [
    serve(START_REDRIVE, ({ components }, selection) => components.of(redrives).start(selection)),
    serve(LIST_REDRIVES, ({ components }) => components.find(redrives)?.list() ?? []),
    serve(STOP_REDRIVE, ({ components }, { id }) => components.find(redrives)?.stop(id) ?? null),
    serve(REDRIVE_EDITED, async (queue, { id, bodyBase64, editor }) => {
      const run = new ActionRun(1, id, (message) =>
        edited(message, Buffer.from(bodyBase64, 'base64'), editor),
      );
      await redrive(queue, { ids: [id] }, run);
      return { done: run.done, skipped: run.skipped };
    }),
  ],
};

async function redrive(queue: QueueInternals, selector: MessageSelector, run: ActionRun): Promise<void> {
  await new Inspector(queue.core, queue.delays).carryOut('redrive', selector, run);
  await queue.core.storage.synced({ onlyRemoved: false });
}

/** The broker vouches for `user_id`, which therefore cannot stay on a body that somebody else wrote. */
function edited(message: Message, body: Buffer, editor: string): Message {
  const author = message.summary.userId === editor ? {} : { userId: undefined };
  return message.withBody(body).edited({ ...author, headers: { 'x-edited-by': editor } });
}

/** One redrive in the background. */
class Redrive {
  readonly id = randomUUID();
  private readonly run: ActionRun;
  private readonly total: number;
  private readonly startedAtMs: number;
  private end: Pick<RedriveReport, 'state' | 'endedAtMs' | 'failure'> | undefined = undefined;

  constructor(
    queue: QueueInternals,
    private readonly selection: RedriveSelection,
  ) {
    const { storage, readyCount, context } = queue.core;
    const { limit = Infinity, throughId = Infinity, ...selector } = selection;
    this.run = new ActionRun(limit, Math.min(throughId, storage.lastId));
    this.total = readyCount;
    this.startedAtMs = context.clock.wallMs();
    void redrive(queue, selector, this.run)
      .then(
        () => ({ state: this.run.isStopped ? 'stopped' : 'finished' }) as const,
        (error: unknown) => ({ state: 'failed', failure: errorMessage(error) }) as const,
      )
      .then((outcome) => (this.end = { ...outcome, endedAtMs: context.clock.wallMs() }));
  }

  get isRunning(): boolean {
    return this.end === undefined;
  }

  isDoing(selection: RedriveSelection): boolean {
    const fields = ['messageId', 'key', 'error', 'limit', 'throughId'] as const;
    return (
      this.isRunning &&
      !this.run.isStopped &&
      fields.every((name) => selection[name] === this.selection[name])
    );
  }

  stop(): void {
    this.run.isStopped = true;
  }

  report(): RedriveReport {
    const { id, total, startedAtMs } = this;
    const { done, skipped, throughId } = this.run;
    const scanned = Math.min(this.run.scanned, total);
    return {
      ...this.selection,
      id,
      state: 'running',
      throughId,
      done,
      skipped,
      scanned,
      total,
      startedAtMs,
      ...this.end,
    };
  }
}

/**
 * The redrives that run in a queue, and the latest that have ended. They are not stored. Each move is, so a stop or
 * a change of owner only leaves the remaining dead letters where they are.
 */
export class Redrives implements QueueComponent {
  private all: Redrive[] = [];

  constructor(private readonly queue: QueueInternals) {}

  /** A repeated request joins the first, since a second redrive would take what has failed again meanwhile. */
  start(selection: RedriveSelection): RedriveReport {
    const same = this.all.find((each) => each.isDoing(selection));
    if (same) return same.report();
    const ended = this.all.filter(({ isRunning }) => !isRunning);
    if (this.all.length - ended.length >= MAX_RUNNING)
      throw new BrokerError('RESOURCE_ERROR', `${MAX_RUNNING} redrives are running in this queue already`);
    const started = new Redrive(this.queue, selection);
    const forgotten = ended.slice(0, -MAX_ENDED);
    this.all = [...this.all.filter((each) => !forgotten.includes(each)), started];
    return started.report();
  }

  list(): RedriveReport[] {
    return this.all.map((each) => each.report());
  }

  stop(id: string): RedriveReport | null {
    const found = this.all.find((each) => each.id === id);
    found?.stop();
    return found?.report() ?? null;
  }

  close(): void {
    for (const each of this.all) each.stop();
  }
}
