import assert from 'node:assert/strict';
import type { Message } from '../../../../src/modules/broker/message/message.js';
import { GET_SCHEDULE } from '../../../../src/modules/broker/queues/features/schedules/schedule-operations.js';
import { declareSchedule } from '../../../../src/modules/broker/sessions/schedule-calls.js';
import { ACK } from '../../../../src/modules/broker/sessions/session.js';
import type { Client } from './client.js';

const EVERY_MS = 3000;
/** Nobody takes the ticks of this queue, so a tick that entered twice is there twice. */
const KEPT = 'scheduled.kept';
/** This one's schedule has `missed: 'all'`, so each of its ticks has to reach a consumer. */
const CONSUMED = 'scheduled.consumed';

const timeOf = (message: Message) => Number(message.header('x-scheduled-at'));

/** Two schedules that every replica of an app declares, and what became of their ticks. */
export class Schedules {
  private readonly firstAtMs = new Map<string, number>();
  private readonly consumed = new Set<number>();

  async start(client: Client) {
    for (const name of [KEPT, CONSUMED]) {
      assert.ok(await client.declare({ name, arguments: {} }));
      assert.ok(await this.declare(client, name));
    }
  }

  act(client: Client, draw: number) {
    return draw < 0.6 ? this.takeDue(client) : this.declare(client, draw < 0.8 ? KEPT : CONSUMED);
  }

  /** Resolves with whether both schedules have caught up with the clock. It throws if a tick is lost or doubled. */
  async check(client: Client) {
    await this.takeDue(client);
    let isCurrent = false;
    await client.use('check schedules', async ({ vhost }) => {
      const [kept, consumed] = [vhost.queue(KEPT).handle, vhost.queue(CONSUMED).handle];
      const { nextAtMs, skipped } = (await kept.call(GET_SCHEDULE, { id: 's' }))!;
      const { messages } = await kept.browse({ state: 'ready', afterId: 0, limit: 10_000 });
      const times = messages.map(({ message }) => timeOf(message));
      assert.equal(new Set(times).size, times.length, 'a tick has entered its queue twice');
      const dueCount = (nextAtMs - this.firstAtMs.get(KEPT)!) / EVERY_MS;
      assert.equal(
        times.filter((atMs) => atMs < nextAtMs).length + skipped,
        dueCount,
        'ticks are miscounted',
      );

      const other = (await consumed.call(GET_SCHEDULE, { id: 's' }))!;
      if ((await consumed.status()).unsettled > 0) return;
      for (let atMs = this.firstAtMs.get(CONSUMED)!; atMs < other.nextAtMs; atMs += EVERY_MS)
        if (!this.consumed.has(atMs)) return;
      isCurrent = Math.min(nextAtMs, other.nextAtMs) > vhost.context.time.nowMs();
    });
    return isCurrent;
  }

  private declare(client: Client, queue: string) {
    const rules = { id: 's', everyMs: EVERY_MS, overlap: 'allow', missed: queue === KEPT ? 'latest' : 'all' };
    return client.use(`schedule ${queue}`, async (connection) => {
      const { created, schedule } = await declareSchedule(connection, queue, rules, {}, 'tick');
      assert.equal(created, !this.firstAtMs.has(queue), `the schedule of ${queue} was lost`);
      if (created) this.firstAtMs.set(queue, schedule.nextAtMs);
    });
  }

  private takeDue(client: Client) {
    return client.use(`get ${CONSUMED}`, async (_connection, session) => {
      for (let fetched; client.isOpen && (fetched = await session.get(CONSUMED, false));) {
        this.consumed.add(timeOf(fetched.message));
        session.settle(fetched.tag, ACK);
      }
    });
  }
}
