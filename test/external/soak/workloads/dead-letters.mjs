import assert from 'node:assert/strict';
import { deadLetteringTo, idOf, queuePath } from '../clients/amqp.mjs';

export async function ttlByArgument(round) {
  const { amqp, random } = round;
  const dead = await amqp.queue('dead');
  const queue = await amqp.queue('queue', {
    'x-message-ttl': random.pick([0, 50, 500]),
    ...deadLetteringTo(dead),
  });
  await round.step('publish and expire');
  await amqp.consume(dead);
  await amqp.publish(800, () => ({
    key: queue,
    places: [dead],
    expiration: random.pick([undefined, 0, 20, 9e6]),
  }));
}

/** A policy's TTL holds for new messages, and spares those that the queue had before. */
export async function ttlByPolicy(round) {
  const { amqp, broker } = round;
  const dead = await amqp.queue('dead');
  const queue = await amqp.queue('queue', deadLetteringTo(dead));
  await amqp.consume(dead);
  await amqp.publish(300, () => ({ key: queue }));
  await round.step('set the policy');
  const path = `policies/%2F/${round.label}`;
  await broker.api('PUT', path, { pattern: `^${round.label}\\.queue`, definition: { 'message-ttl': 20 } });
  round.onCleanup(() => broker.api('DELETE', path));
  await round.step('publish and expire');
  const consumer = await amqp.consume(queue);
  await round.settled();
  await consumer.close();
  await amqp.publish(300, () => ({ key: queue, places: [dead] }));
}

export async function lengthLimits(round) {
  const { amqp, random } = round;
  const [count, limit] = [400, random.between(1, 300)];
  const dead = await amqp.queue('dead');
  await amqp.consume(dead);
  for (const overflow of ['drop-head', 'reject-publish']) {
    await round.step(overflow);
    const bound = random.pick([{ 'x-max-length': limit }, { 'x-max-length-bytes': 100 * limit }]);
    const queue = await amqp.queue(overflow, { ...bound, 'x-overflow': overflow, ...deadLetteringTo(dead) });
    const rejects = overflow === 'reject-publish';
    const confirmed = await amqp.publish(count, (index) => ({
      key: queue,
      size: 100,
      places: [rejects || index >= count - limit ? queue : dead],
      mayBeRefused: rejects,
    }));
    // Another workload may put the disk behind, and dead-lettering then waits for it.
    if (!rejects) await round.until(async () => (await amqp.depth(queue)) <= limit);
    assert.deepEqual([confirmed.length, await amqp.depth(queue)], [rejects ? limit : count, limit]);
    await amqp.consume(queue);
  }
}

async function redriveInto(round, args) {
  const { amqp, broker } = round;
  const count = 300;
  const dead = await amqp.queue('dead');
  const queue = await amqp.queue('queue', { ...args, ...deadLetteringTo(dead) });
  await round.step('reject');
  const rejecting = await amqp.consume(queue, { decide: () => 'reject', prefetch: 0 });
  await amqp.publish(count, () => ({ key: queue }));
  await round.until(async () => (await amqp.depth(dead)) === count);
  await rejecting.close();
  await round.step('redrive');
  while (!round.ledger.isSettled) {
    await round.pace();
    const left = await amqp.depth(dead);
    const { done } = await broker.api('POST', `${queuePath(dead)}/messages/redrive`, { limit: 120 });
    assert(done > 0, `a redrive into an empty queue moved nothing, and ${String(round.ledger)}`);
    const depths = [await amqp.depth(queue), await amqp.depth(dead)];
    assert.deepEqual(
      depths,
      [done, left - done],
      `a redrive of ${done} of ${left} left ${depths.join(' and ')}`,
    );
    let received = 0;
    const consumer = await amqp.consume(queue, { decide: () => (received++, 'ack') });
    await round.until(() => received === done);
    await consumer.close();
  }
}

export function redrive(round) {
  return redriveInto(round, {});
}

/** What does not fit stays in the dead-letter queue, and pushes nothing out. */
export function redriveIntoLimit(round) {
  return redriveInto(round, { 'x-max-length': 50 });
}

export async function retries(round) {
  const { amqp, random } = round;
  const delays = [random.between(0, 20), random.between(0, 200)];
  const queue = await amqp.queue('queue', { 'x-retry-delays': delays });
  const dead = (await amqp.channel.assertQueue(`${queue}.dlq`)).queue;
  amqp.deleteLater(dead);
  const failuresOf = (id) => id % (delays.length + 2);
  const decide = (message) =>
    (message.properties.headers['x-attempt'] ?? 1) > failuresOf(idOf(message)) ? 'ack' : 'requeue';
  await round.step('fail and retry');
  await amqp.consume(queue, { decide });
  await amqp.consume(dead);
  await amqp.publish(500, (index) => ({
    key: queue,
    places: [failuresOf(index + 1) > delays.length ? dead : queue],
  }));
}

export async function deliveryLimit(round) {
  const { amqp } = round;
  const dead = await amqp.queue('dead');
  const queue = await amqp.queue('queue', {
    'x-queue-type': 'quorum',
    'x-delivery-limit': 2,
    ...deadLetteringTo(dead),
  });
  await round.step('requeue until dead');
  await amqp.consume(queue, { decide: () => 'requeue' });
  await amqp.consume(dead);
  await amqp.publish(300, () => ({ key: queue, places: [dead] }));
}
