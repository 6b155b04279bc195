// The `durable` scenario through amqplib: node amqplib-load.mjs URL SECONDS WARM_UP_SECONDS
import { randomUUID } from 'node:crypto';
import { setTimeout as pause } from 'node:timers/promises';
import { connect } from 'amqplib';

const [url, seconds, warmUp] = process.argv.slice(2);
const WINDOW = 1000;
const MAX_UNDELIVERED = 5000;

const connections = [await connect(url, { noDelay: true }), await connect(url, { noDelay: true })];
const [producer, consumer] = [
  await connections[0].createConfirmChannel(),
  await connections[1].createChannel(),
];
const { queue } = await producer.assertQueue(`load-${randomUUID()}`);
let [published, confirmed, delivered, running] = [0, 0, 0, true];

function publish() {
  while (running && published - confirmed < WINDOW && published - delivered < MAX_UNDELIVERED) {
    const body = Buffer.alloc(1024);
    body.writeUInt32BE(published++);
    producer.sendToQueue(queue, body, { persistent: true }, (error) => {
      if (error) throw error;
      confirmed++;
      publish();
    });
  }
}

await consumer.prefetch(WINDOW);
await consumer.consume(queue, (message) => {
  if (message.content.readUInt32BE() !== delivered++) throw new Error('a message was lost or reordered');
  consumer.ack(message);
  publish();
});
publish();
await pause(1000 * Number(warmUp));
const [deliveredBefore, startedAt] = [delivered, performance.now()];
await pause(1000 * Number(seconds));
const rate = (1000 * (delivered - deliveredBefore)) / (performance.now() - startedAt);
running = false;
while (delivered < published || confirmed < published) await pause(10);
await connections[1].close();
await producer.deleteQueue(queue);
await connections[0].close();
console.log(JSON.stringify({ msgs_per_s: Math.round(rate) }));
