import everything from '../jest.config.js';

/** These start many processes, bring large inputs or wait for real timers. CI runs them as a step of its own. */
export const LONG_SPECS = [
  'examples/shop/src/shop',
  'test/broker/consumer-groups',
  'test/broker/full-queues',
  'test/broker/inspecting',
  'test/broker/large-topologies',
  'test/broker/many-unacked',
  'test/broker/memory',
  'test/broker/misbehaving-clients',
  'test/broker/ordering',
  'test/broker/poison-messages',
  'test/broker/standalone',
  'test/cli/verbs',
  'test/client/long-jobs',
  'test/client/processes',
  'test/management/shovels',
  'test/mqtt/sessions',
  'test/plugins/store',
  'test/simulation/simulation',
  'test/storage/verify',
].map((name) => `<rootDir>/${name}.spec.ts`);

export default { ...everything, rootDir: '..', testMatch: LONG_SPECS };
