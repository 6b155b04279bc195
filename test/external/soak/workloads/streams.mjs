import assert from 'node:assert/strict';
import { idOf, queuePath } from '../clients/amqp.mjs';
import { KIB } from '../inputs.mjs';

const offsetOf = (message) => message.properties.headers['x-stream-offset'];

async function declareStream(round, args) {
  const { channel } = round.amqp;
  const { queue } = await channel.assertQueue(round.nameOf('stream'), {
    arguments: { 'x-queue-type': 'stream', ...args },
  });
  round.onCleanup(() => channel.deleteQueue(queue));
  return queue;
}

/** One reader follows the stream as it grows, and another replays it. Each must get every offset in turn. */
export async function stream(round) {
  const { amqp, random } = round;
  const queue = await declareStream(round, {});
  const places = ['live', 'replay'];
  const read = (place) => {
    let nextOffset = 0;
    const decide = (message) => {
      assert.deepEqual([offsetOf(message), idOf(message)], [nextOffset++, nextOffset], `${queue} has a gap`);
      return 'ack';
    };
    const args = { 'x-stream-offset': place === 'live' ? 'next' : 'first' };
    return amqp.consume(queue, { decide, place, prefetch: random.pick([1, 30, 1000]), arguments: args });
  };
  await read('live');
  await round.step('publish and follow');
  await amqp.publish(random.between(200, 1000), () => ({ key: queue, places }));
  await round.step('replay');
  await read('replay');
}

/** A slow reader of a short stream may lose messages to retention, but must go forward and reach the end. */
export async function streamRetention(round) {
  const { amqp, random } = round;
  const [count, size, maxBytes] = [random.between(500, 2000), 2 * KIB, 256 * KIB];
  const queue = await declareStream(round, { 'x-max-length-bytes': maxBytes });
  let lastOffset = -1;
  const channel = await amqp.openChannel();
  await channel.prefetch(1);
  const receive = (message) => {
    if (!message) return;
    assert(offsetOf(message) > lastOffset, `${queue} goes back to ${offsetOf(message)}`);
    assert.equal(idOf(message), (lastOffset = offsetOf(message)) + 1);
    channel.ack(message);
  };
  await channel.consume(queue, round.callback(receive));
  await round.step('publish past the limit');
  await amqp.publish(count, () => ({ key: queue, size, places: [], plain: true }));
  await round.until(async () => lastOffset === count - 1 && (await amqp.depth(queue)) <= maxBytes / size);
}

/** Two groups follow one stream. One selects by filter and retries, and the other is sent back by a seek. */
export async function consumerGroups(round) {
  const { amqp, random } = round;
  const log = await declareStream(round, {});
  const odd = await amqp.queue('odd', { 'x-follow': log, 'x-follow-filter': 'odd', 'x-retry-delays': [2] });
  const failed = new Set();
  const decide = (message) => {
    if (idOf(message) % 10 > 0 || failed.has(idOf(message))) return 'ack';
    failed.add(idOf(message));
    return 'requeue';
  };
  for (const prefetch of [1, 50]) await amqp.consume(odd, { decide, prefetch });
  const late = await amqp.queue('late', { 'x-follow': log });
  const count = random.between(300, 1500);
  const skipped = random.between(0, count);
  await round.step('publish and follow');
  await amqp.publish(count, (index) => ({
    key: log,
    places: [...(index % 2 ? [odd] : []), ...(index >= skipped ? [late] : [])],
    headers: { odd: index % 2 === 1, 'x-order-key': random.between(1, 20) },
  }));
  await round.step('seek and catch up');
  await round.broker.api('POST', `${queuePath(late)}/seek`, { from: skipped });
  await amqp.consume(late);
}
