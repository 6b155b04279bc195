import { Queue, Worker } from 'bullmq';

/** BullMQ at its cheapest: without Nest around it, and keeping no record of a completed job. */
export async function startBullMq({ url, queue: name, note, finish, concurrency }) {
  const { hostname: host, port } = new URL(url);
  const connection = { host, port: Number(port) };
  const queue = new Queue(name, { connection, defaultJobOptions: { removeOnComplete: true } });
  const worker = new Worker(name, async ({ data }) => finish(data), {
    connection,
    concurrency: Number(concurrency),
  });
  await worker.waitUntilReady();
  return {
    publish: (id) => queue.add('order', { id, note }),
    async close() {
      await worker.close();
      await queue.obliterate({ force: true });
      await queue.close();
    },
  };
}
