import { LocalPostgres } from '../../../scripts/local-cluster/postgres.mjs';
import { startBroker } from './broker.js';

/** With CONSOLE_CLUSTER=1, the tests get a cluster in place of a single broker. */
export const IS_CLUSTER = process.env.CONSOLE_CLUSTER === '1';

/** Gives the node a, which is drained, so that every queue that the console shows is on the node b. */
export async function startCluster() {
  const postgres = await LocalPostgres.start();
  const nodes = [];
  const join = async (name, ...flags) => {
    const cluster = ['--cluster-url', postgres.url(), '--cluster-secret', 'secret', '--cluster-port', 0];
    const node = await startBroker('--node-name', name, ...cluster, ...flags);
    nodes.push(node);
    return node;
  };
  const remove = () => Promise.all(nodes.map((node) => node.remove())).finally(() => postgres.stop());
  try {
    const [front, owner] = [await join('a'), await join('b')];
    await front.api('POST', 'nodes/a/drain', {});
    return { ...front, owner, postgres, join, remove };
  } catch (error) {
    await remove();
    throw error;
  }
}
