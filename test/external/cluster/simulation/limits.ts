import assert from 'node:assert/strict';
import { Message } from '../../../../src/modules/broker/message/message.js';
import { ACK, type Session } from '../../../../src/modules/broker/sessions/session.js';
import type { Client } from './client.js';

const DAY_MS = 86_400_000;
/** One of its keys has used up its rate for the day, and another is deferred for as long, so it delivers nothing. */
const HELD = 'standing.held';
/** One key has a backlog here, behind which no other may have to wait. */
const BACKLOG = 'standing.backlog';
const BACKLOG_MESSAGES = 200;

function publish(session: Session, queue: string, fairKey: string) {
  const address = { exchange: '', routingKey: queue };
  const properties = { deliveryMode: 2, headers: { 'x-fair-key': fairKey } };
  return session.publish(Message.of(address, properties, Buffer.from(fairKey)), address);
}

/** Limits and turns that are set up before the faults, and that every later owner of their queues has to keep. */
export class Limits {
  private isChecking = false;

  async start(client: Client) {
    const rate = { 'x-key-rate-limit': 2, 'x-key-rate-window': DAY_MS };
    assert.ok(await client.declare({ name: HELD, arguments: rate }));
    assert.ok(await client.declare({ name: BACKLOG, arguments: {} }));
    const isSetUp = await client.use('set up limits', async (_connection, session) => {
      for (const key of ['spent', 'spent', 'deferred']) {
        assert.ok(await publish(session, HELD, key));
        const { tag } = (await session.get(HELD, false))!;
        const deferral = { scope: 'key' } as const;
        session.settle(
          tag,
          key === 'spent' ? ACK : { outcome: 'requeue', by: 'settle', afterMs: DAY_MS, deferral },
        );
      }
      const confirms = [
        ...['spent', 'deferred'].map(async (key) => publish(session, HELD, key)),
        ...Array.from({ length: BACKLOG_MESSAGES }, async () => publish(session, BACKLOG, 'heavy')),
      ];
      return (await Promise.all(confirms)).every(Boolean);
    });
    assert.ok(isSetUp);
  }

  act(client: Client) {
    return client.use(`get ${HELD}`, async (_connection, session) => {
      const key = (await session.get(HELD, false))?.message.body().toString();
      assert.equal(key, undefined, `the key ${key} is no longer held`);
    });
  }

  /** Resolves with whether a new key was served, and throws if that took more than a round. */
  async check(client: Client) {
    if (this.isChecking) return false;
    this.isChecking = true;
    const isServed = await client.use('check turns', async ({ vhost }, session) => {
      const { ready, retrying, heldBy } = await vhost.queue(HELD).handle.status();
      if (!heldBy || !(await publish(session, BACKLOG, 'late'))) return false;
      assert.deepEqual([ready, retrying], [2, 1], `${HELD} has other messages`);
      // One more is allowed, since the queue may move meanwhile, which begins a new round.
      for (let turns = 0; turns < 3; turns++) {
        const fetched = await session.get(BACKLOG, false);
        if (!fetched) return false;
        session.settle(fetched.tag, ACK);
        if (fetched.message.body().toString() === 'late') return true;
      }
      return assert.fail('a new key waits behind the backlog');
    });
    this.isChecking = false;
    return isServed;
  }
}
