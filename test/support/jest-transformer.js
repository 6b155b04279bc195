import { transformSync } from 'rolldown/utils';

// These follow tsconfig.json, so that the code under test has the same shape as the built one.
const OPTIONS = {
  target: 'es2023',
  sourcemap: true,
  tsconfig: false,
  decorator: { legacy: true, emitDecoratorMetadata: true },
  assumptions: { setPublicClassFields: true },
  typescript: { removeClassFieldsWithoutInitializer: true },
};

/** Strips types for Jest. TypeScript's own compiler is many times slower, and a fresh clone has no cache. */
export default {
  process(source, path) {
    const { code, map, errors } = transformSync(path, source, OPTIONS);
    if (errors.length > 0) throw errors[0];
    return { code, map };
  },
};
