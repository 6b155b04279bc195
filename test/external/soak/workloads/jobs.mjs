import assert from 'node:assert/strict';
import { idOf, queuePath } from '../clients/amqp.mjs';
import { range } from '../inputs.mjs';

/** Jobs report their progress and a result, some of them large, while others are purged, and all are listed. */
export async function jobs(round) {
  const { amqp, random, broker, ledger } = round;
  const queue = await amqp.queue('queue');
  const path = `${queuePath(queue)}/jobs`;
  const jobIdOf = (index) => String(index).padEnd(index % 7 ? 0 : 255, '-');
  await round.step('enqueue and purge');
  await amqp.publish(300, (index) => ({
    key: queue,
    places: [],
    headers: { 'x-nestmq-job-id': jobIdOf(index) },
  }));
  await amqp.channel.purgeQueue(queue);

  await round.step('enqueue and complete');
  const results = new Map();
  const channel = await amqp.openChannel();
  const receive = (message) => {
    const report = (outcome, value) =>
      channel.publish('amq.nestmq.settle', '', Buffer.from(JSON.stringify(value)), {
        headers: { 'x-delivery-tag': message.fields.deliveryTag, 'x-outcome': outcome },
      });
    const result = 'r'.repeat(random.chance(0.02) ? 250_000 : random.between(0, 100));
    ledger.receive(queue, idOf(message), message.content);
    results.set(message.properties.headers['x-nestmq-job-id'], result);
    report('progress', 50);
    report('complete', result);
  };
  await channel.prefetch(50);
  await channel.consume(queue, round.callback(receive));
  await amqp.publish(500, (index) => ({ key: queue, headers: { 'x-nestmq-job-id': jobIdOf(100 + index) } }));
  await round.until(() => results.size === 500);
  await channel.waitForConfirms();
  await channel.close();

  await round.step('list');
  const listed = [];
  for (let after = 0; after !== null;) {
    const page = await broker.api('GET', `${path}?after=${after}&limit=200`);
    listed.push(...page.items.map(({ id, state, result }) => [id, state, result]));
    after = page.next_after;
  }
  const expected = range(600)
    .map(jobIdOf)
    .map((id) => (results.has(id) ? [id, 'completed', results.get(id)] : [id, 'cancelled', null]));
  assert.deepEqual(listed, expected);
}
