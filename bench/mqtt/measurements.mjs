import { setTimeout as pause } from 'node:timers/promises';
import { compare, row, rssMiB } from '../broker/harness.mjs';
import { connect } from './load.mjs';

const CONNECTIONS = 10_000;
const AT_ONCE = 50;
const SETTLE_MS = 3000;
const MQTT = { protocol: 'mqtt' };

const PEERS = {
  Mosquitto: (bench) => bench.peer('mosquitto'),
  RabbitMQ: async (bench) => {
    const { pid, mqttUrl } = await bench.peer('rabbitmq', { plugins: 'rabbitmq_mqtt' });
    return { pid, url: mqttUrl };
  },
};

const throughput = (name) => async (bench) => {
  const peer = await PEERS[name](bench);
  return bench.fresh(async (nestmq) => {
    const rows = [];
    for (const session of ['clean', 'persistent']) {
      const [ours, theirs] = [nestmq, peer].map((broker) => () => bench.load(broker, `mqtt ${session}`));
      rows.push(
        ...(await compare(bench, `MQTT at QoS 1, to a ${session} session`, ours, { [name]: theirs })),
      );
    }
    return rows;
  }, MQTT);
};

/** Resolves with the broker's memory when the clients have connected, and when they have subscribed. */
async function idleMiB(broker) {
  const clients = [];
  const afterEachClient = async (step) => {
    let next = 0;
    const work = async () => {
      while (next < CONNECTIONS) await step(next++);
    };
    await Promise.all(Array.from({ length: AT_ONCE }, work));
    await pause(SETTLE_MS);
    return rssMiB(broker.pid);
  };
  try {
    return [
      await afterEachClient(async (index) => (clients[index] = await connect(broker, `idle-${index}`))),
      await afterEachClient((index) => clients[index].subscribe(`devices/${index}`, 0)),
    ];
  } finally {
    for (const client of clients) client?.socket.destroy();
  }
}

async function idle(bench) {
  const labels = ['10,000 idle MQTT connections', '10,000 idle MQTT connections, each with a subscription'];
  const ours = await bench.fresh(idleMiB, MQTT);
  const rows = [];
  for (const [name, start] of Object.entries(PEERS)) {
    // A peer's memory must owe nothing to earlier runs, and RabbitMQ is busy for minutes after this one.
    await bench.peers.stopAll();
    const theirs = await idleMiB(await start(bench)).finally(() => bench.peers.stopAll());
    rows.push(...labels.map((label, index) => row(label, 'MiB RSS', [ours[index]], name, [theirs[index]])));
  }
  return rows;
}

export const OF_MQTT = {
  mosquitto: throughput('Mosquitto'),
  'mqtt-rabbitmq': throughput('RabbitMQ'),
  'mqtt-idle': idle,
};
