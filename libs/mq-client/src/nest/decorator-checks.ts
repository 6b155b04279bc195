import type { LoggerService } from '@nestjs/common';
import { MetadataScanner, type ModulesContainer } from '@nestjs/core';
import { CONSUMER_OPTIONS, PUBLISH_DECORATOR_OPTIONS } from '../option-tables.js';
import { quote } from '../text.js';
import { UnknownOptions } from '../unknown-options.js';
import { controllerMethods, prototypesOf } from './discovery.js';
import { consumerMarksOf, overridesConsumer } from './mq-consumer.decorator.js';
import { publishMarksOf } from './mq-publish.decorator.js';

/** Throws or warns at boot about each use of the library's decorators that would not do what it seems to. */
export function checkDecorators(
  modules: ModulesContainer,
  connections: readonly (string | undefined)[],
  log: LoggerService,
): void {
  const methods = controllerMethods(modules);
  const controllers = new Set(methods.map(({ controller }) => controller.prototype as object));
  const unknownOptions = new UnknownOptions(log);
  const scanner = new MetadataScanner();
  for (const prototype of prototypesOf(modules)) {
    for (const method of scanner.getAllMethodNames(prototype)) {
      const name = `${prototype.constructor.name}.${method}`;
      for (const { spec } of publishMarksOf(prototype, method))
        unknownOptions.check(`@MqPublish on ${name}`, spec, PUBLISH_DECORATOR_OPTIONS);
      for (const { options } of consumerMarksOf(prototype, method)) {
        unknownOptions.check(`@MqConsumer on ${name}`, options, CONSUMER_OPTIONS);
        if (!controllers.has(prototype)) throw outsideController(name);
        if (!connections.includes(options.connection)) throw unknownConnection(name, options.connection);
      }
      if (controllers.has(prototype) && overridesConsumer(prototype, method)) {
        log.warn(
          `${name} overrides a handler and has no @MqConsumer of its own, so it gets no messages. ` +
            'To make it a handler, repeat all of the decorators, guards included.',
        );
      }
    }
  }
}

/** Nest looks for handlers in controllers only, and would ignore any other in silence. */
function outsideController(handler: string): Error {
  return new Error(
    `${handler} has @MqConsumer, but its class is not a controller. ` +
      `Give the class @Controller(), and list it in its module's "controllers".`,
  );
}

function unknownConnection(handler: string, connection: string | undefined): Error {
  return new Error(
    connection === undefined
      ? `${handler} names no connection, and every MqModule has a name. Give its @MqConsumer a connection.`
      : `${handler} names the connection ${quote(connection)}, and no MqModule is registered with that name`,
  );
}
