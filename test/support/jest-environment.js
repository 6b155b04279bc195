import { constants, createContext } from 'node:vm';
import { ModernFakeTimers } from '@jest/fake-timers';
import { ModuleMocker } from 'jest-mock';
import { installCommonGlobals } from 'jest-util';

/**
 * Jest's own environment sends each use of a global, such as `Buffer` or `Math`, through a proxy, which makes
 * the broker's loops several times slower. This one gives every test file an ordinary global object.
 */
export default class PlainEnvironment {
  context = createContext(constants.DONT_CONTEXTIFY);
  global = this.context;
  fakeTimers = null;

  constructor({ projectConfig }) {
    const { global } = this;
    for (const name of Object.getOwnPropertyNames(globalThis)) {
      if (name in global) continue;
      // Node loads some of its globals on first use, so they are passed on only when a test asks.
      const set = (value) => Object.defineProperty(global, name, { value, writable: true });
      const get = () => set(globalThis[name])[name];
      Object.defineProperty(global, name, { get, set, configurable: true });
    }
    // Node's modules make their bytes with these, so `instanceof` needs the same classes here.
    Object.assign(global, { global, ArrayBuffer, Uint8Array });
    installCommonGlobals(global, projectConfig.globals, 'off');
    Object.assign(global.Symbol, { dispose: Symbol.dispose, asyncDispose: Symbol.asyncDispose });
    this.moduleMocker = new ModuleMocker(global);
    this.fakeTimersModern = new ModernFakeTimers({ config: projectConfig, global });
  }

  async setup() {}

  async teardown() {
    this.fakeTimersModern.dispose();
    this.context = null;
  }

  exportConditions() {
    return ['node', 'node-addons'];
  }

  getVmContext() {
    return this.context;
  }
}
