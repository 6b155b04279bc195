// MQTT 3.1.1 clients that do little more than count, so that the broker is what limits them.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createConnection } from 'node:net';
import { setTimeout as pause } from 'node:timers/promises';
import { generate } from 'mqtt-packet';

const TYPE = { connack: 2, publish: 3, puback: 4, suback: 9 };
const PAYLOAD = Buffer.alloc(64, 'x');
/** Published and not yet both acknowledged and received. */
const WINDOW = 500;

/** Every packet here is under 128 bytes, so its length is one byte. */
export async function connect(broker, clientId, clean = true) {
  const url = new URL(broker.url);
  const socket = createConnection({ host: url.hostname, port: url.port, noDelay: true });
  const client = {
    socket,
    onPacket: undefined,
    afterChunk: undefined,
    async ask(packet, type) {
      socket.write(generate(packet));
      const code = await new Promise((resolve) => {
        client.onPacket = (bytes, at, end) => bytes[at] >> 4 === type && resolve(bytes[end - 1]);
      });
      if (code > (type === TYPE.suback ? 2 : 0)) throw new Error(`${packet.cmd} was refused with ${code}`);
    },
    subscribe: (topic, qos) =>
      client.ask({ cmd: 'subscribe', messageId: 1, subscriptions: [{ topic, qos }] }, TYPE.suback),
  };
  let rest = Buffer.alloc(0);
  socket.on('data', (chunk) => {
    const bytes = rest.length > 0 ? Buffer.concat([rest, chunk]) : chunk;
    let at = 0;
    for (let end; (end = at + 2 + bytes[at + 1]) <= bytes.length; at = end) client.onPacket(bytes, at, end);
    rest = bytes.subarray(at);
    client.afterChunk?.();
  });
  const login = { username: url.username || 'guest', password: url.password || 'guest' };
  await client.ask({ cmd: 'connect', clientId, clean, keepalive: 300, ...login }, TYPE.connack);
  return client;
}

/** One publisher and one subscriber. Counts the messages that were acknowledged on both legs. */
export async function measureThroughput(broker, persistent, seconds, warmUp) {
  const id = randomUUID().slice(0, 8);
  const topic = `bench/${id}`;
  const [subscriber, publisher] = [
    await connect(broker, `s-${id}`, !persistent),
    await connect(broker, `p-${id}`),
  ];
  await subscriber.subscribe(topic, 1);
  const template = generate({ cmd: 'publish', topic, payload: PAYLOAD, qos: 1, messageId: 1 });
  const idOffset = 4 + topic.length;
  let [sent, acknowledged, received, running, acks] = [0, 0, 0, true, []];
  const done = () => Math.min(acknowledged, received);
  const fillWindow = () => {
    const count = WINDOW - (sent - done());
    if (!running || count === 0) return;
    const batch = Buffer.alloc(count * template.length, template);
    for (let at = idOffset; at < batch.length; at += template.length)
      batch.writeUInt16BE((sent++ % 65_535) + 1, at);
    publisher.socket.write(batch);
  };
  publisher.onPacket = (bytes, at) => bytes[at] >> 4 === TYPE.puback && acknowledged++;
  publisher.afterChunk = fillWindow;
  subscriber.onPacket = (bytes, at) => {
    if (bytes[at] >> 4 !== TYPE.publish) return;
    received++;
    acks.push(TYPE.puback << 4, 2, bytes[at + idOffset], bytes[at + idOffset + 1]);
  };
  subscriber.afterChunk = () => {
    subscriber.socket.write(Buffer.from(acks));
    acks = [];
    fillWindow();
  };
  fillWindow();
  await pause(warmUp * 1000);
  const [startCount, startMs] = [done(), performance.now()];
  await pause(seconds * 1000);
  const rate = ((done() - startCount) * 1000) / (performance.now() - startMs);
  running = false;
  for (let waits = 0; done() < sent; waits++) {
    if (waits === 500) throw new Error(`the broker lost ${sent - done()} messages`);
    await pause(10);
  }
  await Promise.all(
    [subscriber, publisher].map(({ socket }) => once(socket.end(generate({ cmd: 'disconnect' })), 'close')),
  );
  // A clean start removes the persistent session.
  (await connect(broker, `s-${id}`)).socket.end();
  return rate;
}
