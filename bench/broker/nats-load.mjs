// The `transient` and `durable` scenarios on NATS: node nats-load.mjs URL SECONDS WARM_UP_SECONDS transient|durable
// It speaks the protocol itself, with one write for each batch, so that the server is what limits it.
import { once } from 'node:events';
import { createConnection } from 'node:net';
import { setTimeout as pause } from 'node:timers/promises';

const [url, seconds, warmUp, scenario] = process.argv.slice(2);
const isDurable = scenario === 'durable';
const BODY_BYTES = isDurable ? 1024 : 16;
const MAX_UNDELIVERED = 5000;
const MAX_UNCONFIRMED = isDurable ? 1000 : Infinity;
const PREFETCH = 1000;
const WRITE_BYTES = 64 * 1024;
const STALL_MS = 15_000;
const [CR, SPACE, ZERO, M] = Buffer.from('\r 0M');

/** `onMessage` gets the bytes, and the offsets of the line, of the space before its size, of the body and of its end. */
async function connect(subject) {
  const { hostname: host, port } = new URL(url);
  const socket = createConnection({ host, port, noDelay: true });
  const client = { socket, onMessage: undefined, afterChunk: undefined };
  let rest = Buffer.alloc(0);
  const control = (line) => {
    if (line === 'PING') socket.write('PONG\r\n');
    else if (line === 'PONG') socket.emit('pong');
    else if (!line.startsWith('INFO')) throw new Error(`the server said ${line}`);
  };
  socket.on('data', (chunk) => {
    const bytes = rest.length > 0 ? Buffer.concat([rest, chunk]) : chunk;
    let at = 0;
    for (;;) {
      let lineEnd = at;
      while (lineEnd < bytes.length && bytes[lineEnd] !== CR) lineEnd++;
      if (lineEnd + 2 > bytes.length) break;
      if (bytes[at] !== M) {
        control(bytes.toString('latin1', at, lineEnd));
        at = lineEnd + 2;
        continue;
      }
      let space = lineEnd - 1;
      let end = lineEnd + 2;
      for (let scale = 1; bytes[space] !== SPACE; space--, scale *= 10) end += (bytes[space] - ZERO) * scale;
      if (end + 2 > bytes.length) break;
      client.onMessage(bytes, at, space, lineEnd + 2, end);
      at = end + 2;
    }
    rest = bytes.subarray(at);
    client.afterChunk?.();
  });
  socket.write(`CONNECT {"verbose":false}\r\nSUB ${subject} 1\r\nPING\r\n`);
  await once(socket, 'pong');
  return client;
}

const [producer, consumer] = [await connect('reply'), await connect(isDurable ? 'push' : 'load')];

async function callJetStream(subject, request) {
  const json = request ? JSON.stringify(request) : '';
  producer.socket.write(`PUB $JS.API.${subject} reply ${json.length}\r\n${json}\r\n`);
  const { error } = await new Promise((resolve) => {
    producer.onMessage = (bytes, _at, _space, start, end) =>
      resolve(JSON.parse(bytes.toString('utf8', start, end)));
  });
  if (error) throw new Error(error.description);
}

if (isDurable) {
  await callJetStream('STREAM.CREATE.load', {
    name: 'load',
    subjects: ['load'],
    retention: 'workqueue',
    storage: 'file',
  });
  const config = {
    durable_name: 'worker',
    deliver_subject: 'push',
    ack_policy: 'explicit',
    max_ack_pending: PREFETCH,
  };
  await callJetStream('CONSUMER.DURABLE.CREATE.load.worker', { stream_name: 'load', config });
}

const head = `PUB load ${isDurable ? 'reply ' : ''}${BODY_BYTES}\r\n`;
const template = Buffer.from(`${head}${'x'.repeat(BODY_BYTES)}\r\n`);
let [published, confirmed, delivered, running, acks] = [0, 0, 0, true, ''];

function publish() {
  while (running) {
    const room = Math.min(
      MAX_UNDELIVERED - (published - delivered),
      MAX_UNCONFIRMED - (published - confirmed),
    );
    if (room === 0) return;
    const count = Math.min(room, Math.floor(WRITE_BYTES / template.length));
    const batch = Buffer.allocUnsafe(count * template.length).fill(template);
    for (let at = head.length; at < batch.length; at += template.length) batch.writeUInt32BE(published++, at);
    producer.socket.write(batch);
  }
}

producer.onMessage = (bytes, _at, _space, start, end) => {
  const answer = bytes.toString('latin1', start, end);
  if (answer.includes('"error"')) throw new Error(answer);
  confirmed++;
};
producer.afterChunk = publish;
consumer.onMessage = (bytes, at, space, start) => {
  if (bytes.readUInt32BE(start) !== delivered++) throw new Error('a message was lost or reordered');
  if (isDurable) acks += `PUB ${bytes.toString('latin1', at + 'MSG load 1 '.length, space)} 0\r\n\r\n`;
};
consumer.afterChunk = () => {
  if (acks) consumer.socket.write(acks);
  acks = '';
  publish();
};

publish();
await pause(1000 * Number(warmUp));
const start = { delivered, atMs: performance.now(), cpu: process.cpuUsage() };
await pause(1000 * Number(seconds));
const [count, elapsedMs] = [delivered - start.delivered, performance.now() - start.atMs];
const { user, system } = process.cpuUsage(start.cpu);
running = false;
const giveUpAtMs = performance.now() + STALL_MS;
while (delivered < published || (isDurable && confirmed < published)) {
  if (performance.now() > giveUpAtMs) throw new Error('the messages in flight did not all arrive');
  await pause(10);
}
if (isDurable) await callJetStream('STREAM.DELETE.load');
for (const { socket } of [producer, consumer]) socket.destroy();
const [rate, cpuPercent] = [(1000 * count) / elapsedMs, (user + system) / elapsedMs / 10].map(Math.round);
console.log(JSON.stringify({ msgs_per_s: rate, load_cpu_pct: cpuPercent }));
