import type { Type } from '@nestjs/common';
import { MetadataScanner, type ModulesContainer } from '@nestjs/core';
import { Transport } from '@nestjs/microservices';
import {
  PATTERN_HANDLER_METADATA,
  PATTERN_METADATA,
  PatternHandler,
  TRANSPORT_METADATA,
} from './internals.js';

export interface ControllerMethod {
  readonly controller: Type;
  readonly method: string;
  readonly moduleKey: string;
  readonly wrapperId: string;
  /** Whether the controller is a singleton. Known only once the app is created. */
  isStatic(): boolean;
}

export function controllerMethods(modules: ModulesContainer): ControllerMethod[] {
  const scanner = new MetadataScanner();
  return [...modules].flatMap(([moduleKey, module]) =>
    [...module.controllers.values()].flatMap((wrapper) => {
      const controller = wrapper.metatype as Type;
      const isStatic = (): boolean => wrapper.isDependencyTreeStatic();
      return scanner
        .getAllMethodNames(controller.prototype as object)
        .map((method) => ({ controller, method, moduleKey, wrapperId: wrapper.id, isStatic }));
    }),
  );
}

/** The prototype of every controller and provider, once each. */
export function prototypesOf(modules: ModulesContainer): object[] {
  const all = [...modules.values()].flatMap(({ controllers, providers }): unknown[] => [
    ...[...controllers.values()].map(({ metatype }) => (metatype as Type).prototype as unknown),
    ...[...providers.values()].map(
      ({ instance }) => typeof instance === 'object' && instance && Object.getPrototypeOf(instance),
    ),
  ]);
  return [...new Set(all.filter(Boolean))] as object[];
}

/** What `@EventPattern` or `@MessagePattern` says of a method, unless it names some other transport. */
export function patternsOf({ controller, method }: ControllerMethod): {
  patterns: unknown[];
  isEvent: boolean;
} {
  const callback = (controller.prototype as Record<string, object>)[method]!;
  const transport: unknown = Reflect.getMetadata(TRANSPORT_METADATA, callback) ?? Transport.RMQ;
  const patterns =
    transport === Transport.RMQ && (Reflect.getMetadata(PATTERN_METADATA, callback) as unknown[]);
  const isEvent = Reflect.getMetadata(PATTERN_HANDLER_METADATA, callback) === PatternHandler.EVENT;
  return { patterns: patterns || [], isEvent };
}
