import assert from 'node:assert/strict';
import type { FieldTable } from '../../src/codec/field-table.js';
import { BrokerError } from '../../src/modules/broker/broker-error.js';
import { Message } from '../../src/modules/broker/message/message.js';
import {
  CANCEL_JOB,
  DESCRIBE_PARENT,
  JOB_STATUS,
  type JobStatus,
  LIST_CHILDREN,
} from '../../src/modules/broker/queues/features/jobs/job-operations.js';
import { isEnd } from '../../src/modules/broker/queues/features/jobs/job-records.js';
import type { Connection } from '../../src/modules/broker/sessions/connection.js';
import type { Session } from '../../src/modules/broker/sessions/session.js';
import { callOperation } from '../../src/modules/broker/topology/call-operation.js';
import { declareQueue } from '../../src/modules/broker/topology/queue-operations.js';
import type { Random } from './random.js';

export const [WORK_QUEUES, AFTER_QUEUE] = [['jobs.even', 'jobs.odd'], 'jobs.after'];
export const JOB_QUEUES = [...WORK_QUEUES, AFTER_QUEUE];
const MAX_UNFINISHED = 12;

/** A connection, in either simulation. What it hears after its broker has died does not count. */
export interface JobUser {
  readonly connection: Connection;
  readonly session: Session;
  readonly alive: () => boolean;
}

export interface KnownJob {
  readonly id: string;
  readonly queue: string;
  readonly children?: KnownJob[];
  confirmed: boolean;
  /** The ends that somebody has given a cause for, as `fateOf` words them. */
  readonly possible: Set<string>;
  /** The end that the broker has told of. */
  fate?: string;
  /** It was last found to have no record: its publish came to nothing, or its record has expired. */
  isAbsent?: boolean;
}

export const fateOf = ({ state, result }: { state: string; result?: unknown }) =>
  state === 'completed' ? `completed with ${String(result)}` : state;

/** What the users of jobs do and are promised, in the simulation of a broker and in that of a cluster. */
export class JobUsers {
  readonly known = new Map<string, KnownJob>();
  private lastResult = 0;
  private purges = 0;

  /** With a short retention, a record that may have ended may be gone. */
  constructor(
    private readonly random: Random,
    readonly retentionMs?: number,
  ) {}

  private get open() {
    return [...this.known.values()].filter(({ fate, isAbsent }) => !fate && !isAbsent);
  }

  async declare({ connection }: JobUser) {
    const flags = { durable: true, exclusive: false, autoDelete: false };
    for (const name of JOB_QUEUES) {
      const args = {
        'x-retry-delays': [20],
        'x-job-retention': name === AFTER_QUEUE ? undefined : this.retentionMs,
      };
      await declareQueue(connection, { name: `${name}.dlq`, ...flags });
      await declareQueue(connection, { name, ...flags, arguments: args });
    }
  }

  async act(user: JobUser) {
    const { random } = this;
    const { open } = this;
    const [draw, some] = [random.fraction(), random.pick(open)];
    if (draw < 0.25 && open.length < MAX_UNFINISHED)
      return this.enqueue(user, this.newJob(random.pick([0, 0, 0, 1, 3])));
    if (draw < 0.6 || !some)
      return this.work(user, random.pick(JOB_QUEUES), random.pick(['ack', 'ack', 'requeue', 'discard']));
    if (draw < 0.65 && some.children) return this.enqueue(user, some);
    if (draw < 0.7) return this.cancel(user, some);
    if (draw < 0.71) return this.purge(user, random.pick(WORK_QUEUES));
    return this.look(user, some);
  }

  /** Works on without failing, and resolves with whether every job has ended. */
  async finish(user: JobUser) {
    for (const job of this.open) if (job.children) await this.enqueue(user, job);
    for (const queue of JOB_QUEUES) while (await this.work(user, queue, 'ack'));
    for (const job of this.known.values()) await this.look(user, job);
    return this.open.length === 0;
  }

  /** Holds the state in which a job was found against what was promised. */
  check(job: KnownJob, found: Pick<JobStatus, 'state' | 'result'> | null, wasConfirmed: boolean) {
    if (!found) {
      const mayHaveExpired =
        this.retentionMs !== undefined && job.queue !== AFTER_QUEUE && job.possible.size > 0;
      assert.ok(!wasConfirmed || mayHaveExpired, `the job ${job.id} is lost`);
    } else if (isEnd(found.state)) {
      const fate = fateOf(found);
      assert.ok(job.possible.has(fate), `the job ${job.id} has ${fate}, for which nobody gave a cause`);
      assert.equal(fate, (job.fate ??= fate), `the job ${job.id} has ended twice`);
    }
  }

  private newJob(childCount: number): KnownJob {
    const add = (id: string, queue: string, children?: KnownJob[]) => {
      const job = {
        id,
        queue,
        children,
        confirmed: false,
        possible: new Set(this.purges > 0 ? ['cancelled'] : []),
      };
      this.known.set(id, job);
      return job;
    };
    const id = `j${this.known.size}`;
    if (childCount === 0) return add(id, this.random.pick(WORK_QUEUES));
    return add(
      id,
      AFTER_QUEUE,
      Array.from({ length: childCount }, (_, at) => add(`${id}:${at}`, WORK_QUEUES[at % 2]!)),
    );
  }

  /** For a parent, this is what `enqueueAll` does, and so it is safe to repeat. */
  private async enqueue(user: JobUser, job: KnownJob) {
    const { children } = job;
    if (!children) return this.publish(user, job, this.random.chance(0.3) ? { 'x-deliver-after': 30 } : {});
    const counts: Record<string, number> = {};
    for (const { queue } of children) counts[queue] = (counts[queue] ?? 0) + 1;
    await this.publish(user, job, { 'x-nestmq-children': counts });
    const parent = await callOperation(user.connection, job.queue, DESCRIBE_PARENT, { id: job.id });
    if (!user.alive()) return;
    assert.ok(parent, `the job ${job.id} has forgotten its children`);
    const missing = children.filter((_, position) => parent.isWaiting && !parent.ended.includes(position));
    await Promise.all(
      missing.map((child) =>
        this.publish(user, child, {
          'x-nestmq-parent-token': parent.token,
          'x-nestmq-position': children.indexOf(child),
        }),
      ),
    );
  }

  private async publish({ session, alive }: JobUser, job: KnownJob, more: FieldTable) {
    const address = { exchange: '', routingKey: job.queue };
    const headers = { 'x-nestmq-job-id': job.id, ...more };
    let isRouted = true;
    const accepted = await session.publish(
      Message.of(address, { headers }, Buffer.from(job.id)),
      address,
      () => (isRouted = false),
    );
    if (!accepted || !isRouted) throw new BrokerError('RESOURCE_ERROR', 'a publish was nacked');
    if (alive()) [job.confirmed, job.isAbsent] = [true, false];
  }

  private async work(user: JobUser, queue: string, outcome: 'ack' | 'requeue' | 'discard') {
    const fetched = await user.session.get(queue, false);
    if (!fetched || !user.alive()) return false;
    const job = this.known.get(fetched.message.body().toString())!;
    const result = ++this.lastResult;
    // Whoever holds a job may be lost with it, and that counts as a failed attempt.
    job.possible.add('failed');
    try {
      user.session.deliveries.reportProgress(fetched.tag, String(result));
      if (job.children) await this.checkChildren(user, job);
      else if (this.random.chance(0.3)) await this.look(user, job);
    } finally {
      if (outcome === 'ack') job.possible.add(`completed with ${result}`);
      if (user.alive())
        user.session.settle(
          fetched.tag,
          outcome === 'ack' ? { outcome, result: String(result) } : { outcome, by: 'nack' },
        );
    }
    return true;
  }

  private async checkChildren({ connection, alive }: JobUser, { id, queue, children }: KnownJob) {
    const page = await callOperation(connection, queue, LIST_CHILDREN, { id });
    if (!alive()) return;
    assert.equal(
      page?.children.length,
      children!.length,
      `the job ${id} runs before its children have ended`,
    );
    for (const outcome of page!.children) this.check(children![outcome.position]!, outcome, true);
  }

  private async look({ connection, alive }: JobUser, job: KnownJob) {
    const wasConfirmed = job.confirmed;
    const status = await callOperation(connection, job.queue, JOB_STATUS, { id: job.id });
    if (!alive()) return;
    this.check(job, status, wasConfirmed);
    job.isAbsent = !status;
  }

  private async cancel({ connection, alive }: JobUser, job: KnownJob) {
    const wasConfirmed = job.confirmed;
    job.possible.add('cancelled');
    const status = await callOperation(connection, job.queue, CANCEL_JOB, { id: job.id });
    if (!alive()) return;
    assert.ok(!wasConfirmed || !status || isEnd(status.state), `the job ${job.id} was not cancelled`);
    this.check(job, status, wasConfirmed);
  }

  private async purge({ connection }: JobUser, queue: string) {
    for (const job of this.known.values()) if (job.queue === queue) job.possible.add('cancelled');
    this.purges++;
    await connection.vhost
      .queue(queue)
      .handle.purge()
      .finally(() => this.purges--);
  }
}
