import assert from 'node:assert/strict';
import { idOf } from '../clients/amqp.mjs';
import { AWKWARD_TEXTS, range } from '../inputs.mjs';

export async function fairKeys(round) {
  const { amqp, random } = round;
  const limits = [{}, { 'x-rate-limit': 200, 'x-rate-window': 50 }, { 'x-key-max-active': 1 }];
  const keyRate = { 'x-key-rate-limit': 100, 'x-key-rate-window': 50, 'x-max-active': 30 };
  const queue = await amqp.queue('queue', random.pick([...limits, keyRate]));
  const keys = [...AWKWARD_TEXTS, 'k'.repeat(1024), ...range(random.pick([0, 300])).map((key) => key + 1)];
  const lastIds = new Map();
  let served = 0;
  const decide = (message) => {
    const [id, key] = [idOf(message), message.properties.headers['x-fair-key']];
    assert(id > (lastIds.get(key) ?? 0), `message ${id} was overtaken within its key`);
    assert(lastIds.has(key) || served <= 2 * keys.length, `message ${id} waited behind the backlog`);
    lastIds.set(key, id);
    served++;
    return 'ack';
  };
  await round.step('publish');
  await amqp.publish(400, () => ({ key: queue, headers: { 'x-fair-key': 'a backlog' } }));
  await amqp.publish(400, () => ({ key: queue, headers: { 'x-fair-key': random.pick(keys) } }));
  await round.step('consume');
  await amqp.consume(queue, { decide, prefetch: random.pick([1, 20, 0]) });
}
