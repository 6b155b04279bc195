import assert from 'node:assert/strict';
import { queuePath } from '../clients/amqp.mjs';
import { AWKWARD_TEXTS, range } from '../inputs.mjs';

/** Schedules tick a few times each, and are declared again, listed and deleted meanwhile. */
export async function schedules(round) {
  const { amqp, random, broker } = round;
  const queue = await amqp.queue('queue');
  const path = `${queuePath(queue)}/schedules`;
  const timings = [{ every_ms: 300 }, { cron: '* * * * * *', time_zone: 'Asia/Kathmandu' }];
  const all = range(40).map((index) => ({
    id: `${index} ${random.pick(AWKWARD_TEXTS)}`.slice(0, 40).toWellFormed(),
    body: { ...random.pick(timings), overlap: random.pick(['skip', 'allow']), payload: String(index) },
    times: [],
  }));
  const channel = await amqp.openChannel();
  const receive = (tick) => {
    const { id, times } = all[Number(tick.content)];
    const { 'x-schedule-id': scheduleId, 'x-scheduled-at': atMs } = tick.properties.headers;
    assert.equal(scheduleId, id);
    assert(atMs > (times.at(-1) ?? 0), `a tick of ${id} came twice, or out of order`);
    times.push(atMs);
    channel.ack(tick);
  };
  await channel.consume(queue, round.callback(receive));

  for (const ticks of [1, 2]) {
    await round.step('declare and tick');
    for (const { id, body } of all) await broker.api('PUT', `${path}/${encodeURIComponent(id)}`, body);
    await round.until(() => all.every(({ times }) => times.length >= ticks));
  }
  await round.step('list and delete');
  assert.equal((await broker.api('GET', path)).items.length, all.length);
  for (const { id } of all) await broker.api('DELETE', `${path}/${encodeURIComponent(id)}`);
  await channel.close();
  await amqp.channel.purgeQueue(queue);
}
