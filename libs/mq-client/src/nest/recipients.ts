import type { ModulesContainer } from '@nestjs/core';
import type { Recipient } from '../consuming/queue-plan.js';
import type { MqRuntime } from '../mq-runtime.js';
import { consumerOptionsOf, queueNameOf } from '../settings.js';
import { warnOfMisspelledEntries } from '../unused-entries.js';
import { ConsumerRecipient } from './consumer-recipient.js';
import { controllerMethods, patternsOf } from './discovery.js';
import { hideInheritedEntryPoint } from './entry-point.js';
import { Handler, type HandlerHost } from './handler.js';
import { consumerMarksOf } from './mq-consumer.decorator.js';
import { PatternRecipient } from './pattern-recipient.js';

/** The handlers of one connection, by the name of their queue in the broker. */
export function findRecipients(
  modules: ModulesContainer,
  runtime: MqRuntime,
  host: HandlerHost,
  routeOf: (pattern: unknown) => string,
): Map<string, Recipient[]> {
  const { settings } = runtime;
  const { patternQueue } = settings;
  const byQueue = new Map<string, Recipient[]>();
  const names: string[] = [];
  const add = (name: string, recipient: Recipient): void => {
    names.push(name);
    const queue = queueNameOf(settings, name);
    byQueue.set(queue, [...(byQueue.get(queue) ?? []), recipient]);
  };
  let patternRecipient: PatternRecipient | undefined;
  if (patternQueue !== undefined) {
    patternRecipient = new PatternRecipient(
      consumerOptionsOf(settings, patternQueue, {}),
      routeOf,
      runtime.classSerializer,
    );
    add(patternQueue, patternRecipient);
  }
  const targets = controllerMethods(modules);
  for (const target of targets) {
    for (const { queue, options } of consumerMarksOf(target.controller.prototype as object, target.method)) {
      if (options.connection !== settings.connection) continue;
      add(queue, new ConsumerRecipient(new Handler(host, target), queue, options, runtime));
    }
    const { patterns, isEvent } = patternsOf(target);
    for (const pattern of patterns) patternRecipient?.add(pattern, new Handler(host, target), isEvent);
  }
  for (const { controller, method } of targets) hideInheritedEntryPoint(controller, method);
  warnOfMisspelledEntries(runtime, names);
  return byQueue;
}
