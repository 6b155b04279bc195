// Declares durable queues, each with a binding, from the channels of one connection, and leaves them there:
//   node declare-load.mjs URL SECONDS WARM_UP_SECONDS CHANNELS [QUEUES]
// It takes as long as they take, so the two times are not used.
import { connect } from 'amqplib';

const [url, , , channelCount, queueCount = 10_000] = process.argv.slice(2);
const connection = await connect(url, { noDelay: true });
const channels = await Promise.all(
  Array.from({ length: Number(channelCount) }, () => connection.createChannel()),
);
const { exchange } = await channels[0].assertExchange(`load-${process.pid}`, 'topic');
const startedAtMs = performance.now();
let declared = 0;
await Promise.all(
  channels.map(async (channel) => {
    while (declared < Number(queueCount)) {
      const { queue } = await channel.assertQueue(`${exchange}-${declared++}`);
      await channel.bindQueue(queue, exchange, `${queue}.*`);
    }
  }),
);
console.log(
  JSON.stringify({ declared_per_s: Math.round((1000 * declared) / (performance.now() - startedAtMs)) }),
);
await connection.close();
