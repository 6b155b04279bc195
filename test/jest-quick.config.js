import everything from '../jest.config.js';
import { LONG_SPECS } from './jest-long.config.js';

export default {
  ...everything,
  rootDir: '..',
  testPathIgnorePatterns: [...everything.testPathIgnorePatterns, ...LONG_SPECS],
};
