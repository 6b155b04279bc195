import { TestBroker } from '../../../dist/src/testing/index.js';
import { TcpProxy } from '../cluster/tcp-proxy.mjs';
import { startApp } from './app.mjs';

/** A broker with the queue `events`, and a new database with the table `effects`. Both end with the test. */
export async function createScene(t, database) {
  const cleanups = [];
  t.after(async () => {
    for (const cleanup of cleanups.reverse()) await cleanup();
  });
  // The database comes first, since a broker that outlived its failure would keep the process from ending.
  const options = await database.create();
  const broker = await TestBroker.start();
  cleanups.push(() => broker.close());
  await broker.service.declareQueue('events');

  async function connect(more) {
    const connection = await database.connect({ ...options, ...more });
    cleanups.push(() => connection.close());
    return connection;
  }

  /** Each replica has connections of its own. */
  async function replica({ mq, outbox, on, ...metadata } = {}) {
    const connection = on ?? (await connect());
    const { dataSource, store } = connection;
    await connection.query('CREATE TABLE IF NOT EXISTS effects (name varchar(100))');
    const started = await startApp({
      mq: { url: broker.url, ...mq },
      dataSource,
      outbox: outbox !== false && { store, ...outbox },
      ...metadata,
    });
    let closing;
    const stop = () => (closing ??= started.app.close());
    cleanups.push(stop);
    const transaction = (work) => (dataSource ?? started.outbox).transaction(work);
    return {
      ...connection,
      ...started,
      stop,
      transaction,
      commit: (...publish) => transaction((manager) => started.outbox.publish(manager, ...publish)),
      effects: async () => (await connection.query('SELECT name FROM effects')).map(({ name }) => name),
    };
  }

  return {
    broker,
    options,
    connect,
    replica,
    onCleanup: (cleanup) => cleanups.push(cleanup),
    payloads: async (queue = 'events') => (await broker.messages(queue)).map(({ payload }) => payload),
    /** Something to wait at. It opens when the test ends, so that the app can close. */
    gate() {
      let open;
      const opened = new Promise((resolve) => (open = resolve));
      t.signal.addEventListener('abort', open);
      cleanups.push(open);
      return { open, opened };
    },
    /** Another way to the broker, which a test can cut. */
    async proxy() {
      const proxy = await TcpProxy.start(() => Number(new URL(broker.url).port));
      cleanups.push(() => proxy.close());
      return Object.assign(proxy, { url: Object.assign(new URL(broker.url), { port: proxy.port }).href });
    },
  };
}

export function addEffect(manager, name) {
  return manager.query(`INSERT INTO effects (name) VALUES ('${name}')`);
}

export function range(count) {
  return Array.from({ length: count }, (_, index) => index);
}
