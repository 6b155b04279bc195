import type { ModulesContainer } from '@nestjs/core';
import { MqCoreModule } from '../mq-core.module.js';
import { MqRuntime } from '../mq-runtime.js';

/** These are told by name, so that an app without the outbox does not load it. */
const CLIENT_CLASSES = new Set<unknown>(['MqClient', 'MqOutbox']);

/** The names of the controllers and providers that are given a client, and so may send what no decorator shows. */
export function findSenders(modules: ModulesContainer): string[] {
  // The library's own modules send nothing. The outbox's is the one that provides a runtime.
  const senders = [...modules.values()]
    .filter(({ metatype, providers }) => metatype !== MqCoreModule && !providers.has(MqRuntime))
    .flatMap(({ controllers, providers }) => [...controllers.values(), ...providers.values()])
    .filter((wrapper) => {
      // `@MqPublish` keeps its client under a symbol.
      const properties = (wrapper.getPropertiesMetadata() ?? []).filter(({ key }) => typeof key === 'string');
      const dependencies = [...(wrapper.getCtorMetadata() ?? []), ...properties.map((each) => each.wrapper)];
      return dependencies.some((each) => CLIENT_CLASSES.has(each?.instance?.constructor?.name));
    });
  return [...new Set(senders.map(({ name }) => String(name)))];
}
