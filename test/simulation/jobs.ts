import assert from 'node:assert/strict';
import type { Broker } from '../../src/modules/broker/broker.js';
import { BrokerError } from '../../src/modules/broker/broker-error.js';
import type { StoredMessage } from '../../src/modules/broker/ports/message-store.js';
import {
  bodyOf,
  isEnd,
  readChange,
  readDetails,
  readId,
  readStart,
} from '../../src/modules/broker/queues/features/jobs/job-records.js';
import { holdsMessages, SERIES } from '../../src/modules/broker/queues/queue-storage.js';
import { deleteQueue } from '../../src/modules/broker/topology/queue-operations.js';
import type { Scene } from './clients.js';
import { JOB_QUEUES, type JobUser, type JobUsers, WORK_QUEUES } from './job-users.js';

export type FoundRecord = [queue: string, series: number, stored: StoredMessage];

export const isJobQueue = (name: string) => name.startsWith('jobs.');

/** After a crash, each unfinished job has its message, each message has its job, and no promise is broken. */
export function auditJobs(users: JobUsers, found: readonly FoundRecord[]) {
  for (const queue of JOB_QUEUES) {
    const inSeries = (wanted: (series: number) => boolean) =>
      found.filter(([name, series]) => name === queue && wanted(series)).map(([, , stored]) => stored);
    const changes = inSeries((series) => series === SERIES.jobStates);
    const [purge] = inSeries((series) => series === SERIES.jobPurge);
    const spared =
      purge &&
      Array.from({ length: (purge.message.bodySize - 1) / 8 }, (_, at) =>
        bodyOf(purge).readDoubleLE(1 + 8 * at),
      );
    const statuses = new Map<string, Parameters<JobUsers['check']>[1]>();
    const expected: string[] = [];
    for (const start of inSeries((series) => series === SERIES.jobStarts)) {
      const [id, first] = [readId(start), readStart(start).state];
      const [change, second] = changes.filter((record) => readChange(record).run === start.id);
      assert.ok(!second && !statuses.has(id), `the job ${id} has two states`);
      const { state, messageId } = change ? readChange(change) : { state: first, messageId: start.id };
      const isPurged = !isEnd(state) && purge && messageId < purge.id && !spared!.includes(messageId);
      statuses.set(id, {
        state: isPurged ? 'cancelled' : state,
        result: change && readDetails(change).result,
      });
      if (!isEnd(state) && !isPurged) expected.push(`${id} as ${messageId}`);
    }
    const messages = inSeries(holdsMessages).map(
      ({ id, message }) => `${message.body().toString()} as ${id}`,
    );
    assert.deepEqual(messages.sort(), expected.sort(), `the jobs and the messages of ${queue} disagree`);
    for (const job of users.known.values()) {
      if (job.queue !== queue) continue;
      const status = statuses.get(job.id) ?? null;
      assert.ok(
        !job.fate || !status || isEnd(status.state),
        `the job ${job.id} had ended, and has come back`,
      );
      // What a kill has left in the cache may yet be undone by a power cut, so this promises nothing new.
      users.check({ ...job }, status, job.confirmed);
    }
  }
}

/** What the users of jobs do to one run of the broker. */
export class JobClients {
  private readonly user: JobUser;
  private isReady = false;

  constructor(
    broker: Broker,
    private readonly users: JobUsers,
    private readonly scene: Scene,
  ) {
    const facts = { name: 'jobs', protocol: 'none' };
    const connection = broker.connect(broker.trustedActor('/'), { unlisted: true, facts, evict() {} });
    const session = connection.openSession({ writable: true, failed: (error) => scene.fail(error) });
    this.user = { connection, session, alive: () => scene.alive() && connection.state !== 'closed' };
  }

  start() {
    return this.tolerating(async () => {
      await this.users.declare(this.user);
      this.isReady = true;
    });
  }

  async act() {
    if (this.isReady && this.scene.random.chance(0.5)) await this.tolerating(() => this.users.act(this.user));
  }

  /** Every job has to end, and once its retention is over, to leave nothing in the store. */
  async finish(storedCount: (queue: string) => number) {
    const { user, users, scene } = this;
    await scene.clock.sleep(2000);
    for (let round = 0; !(await users.finish(user)); round++) {
      assert.ok(round < 10, 'some job never ends');
      await scene.clock.sleep(1000);
    }
    if (users.retentionMs !== undefined) {
      await scene.clock.sleep(2 * users.retentionMs + 3000);
      for (const queue of WORK_QUEUES) assert.equal(storedCount(queue), 0, 'old jobs leave records behind');
    }
    for (const queue of JOB_QUEUES)
      for (const name of [queue, `${queue}.dlq`]) await deleteQueue(user.connection, name);
  }

  /** A refusal is a valid answer, if the disk is in trouble or the broker is stopping. */
  private async tolerating(action: () => Promise<unknown>) {
    try {
      await action();
    } catch (error) {
      if (!(error instanceof BrokerError && (this.scene.troubled() || this.scene.stopping()))) throw error;
    }
  }
}
