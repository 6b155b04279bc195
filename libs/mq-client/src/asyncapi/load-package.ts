import Module from 'node:module';
import { isAbsolute } from 'node:path';

/** Loads an optional package at once. Bundlers do not follow this call, so a missing one fails no build. */
export function loadPackage<Exports>(name: string): Exports {
  // In a CommonJS bundle `import.meta.url` is empty.
  const ownFile = typeof __filename === 'string' && isAbsolute(__filename) ? __filename : import.meta.url;
  try {
    return Module.createRequire(ownFile)(name) as Exports;
  } catch (cause) {
    throw new Error(`that needs the package ${name}`, { cause });
  }
}
