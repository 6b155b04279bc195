import { after, before } from 'node:test';
import { startBroker } from './broker.js';
import { launchBrowser, openTab } from './browser.js';
import { IS_CLUSTER, startCluster } from './cluster.js';

/** One broker and one browser for the tests of a file. */
export function useConsole(prepare) {
  const suite = {
    async open(test, path, parameters, { user = 'guest', ...options } = {}) {
      const tab = await openTab(test, suite.browser, suite.broker.url, options);
      const data = { username: user, password: user };
      await tab.request.post('api/login', {
        data,
        headers: { 'x-requested-with': 'nestmq' },
        failOnStatusCode: true,
      });
      await tab.visit(path, parameters);
      return tab;
    },
  };
  before(async () => {
    suite.broker = await (IS_CLUSTER ? startCluster() : startBroker());
    suite.browser = await launchBrowser();
    suite.channel = await suite.broker.channel();
    await prepare?.();
  });
  after(() => Promise.all([suite.browser?.close(), suite.broker?.remove()]));
  return suite;
}
