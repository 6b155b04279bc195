import { availableParallelism } from 'node:os';

export default {
  testEnvironment: '<rootDir>/test/support/jest-environment.js',
  roots: ['src', 'libs', 'examples', 'test'],
  testMatch: ['**/*.spec.ts'],
  testPathIgnorePatterns: ['/node_modules/', '/test/external/'],
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.ts$': '<rootDir>/test/support/jest-transformer.js' },
  moduleNameMapper: {
    '^(\\.{1,2}/.*)\\.js$': '$1',
    // Nest's Fastify adapter reaches an ESM-only version through `require`, which Jest cannot do on Node 20.
    '^path-to-regexp$': '<rootDir>/node_modules/path-to-regexp',
  },
  // Tests often wait for disks and sockets, so a spare worker keeps the cores busy.
  maxWorkers: Math.min(4, availableParallelism() + 1),
  testTimeout: 30_000,
};
