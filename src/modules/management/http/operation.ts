import { applyDecorators, HttpCode } from '@nestjs/common';
import { RouteConfig } from '@nestjs/platform-fastify';
import type { FastifyReply } from 'fastify';
import type { z } from 'zod';
import type { Role } from './caller.js';

export interface OperationFacts {
  readonly summary: string;
  /** Who may call it. @default 'management' */
  readonly role?: Role | 'anyone';
  /** It changes nothing, so the permission `look` serves in place of `read`. That is the default for a `GET`. */
  readonly onlyLooks?: boolean;
  readonly query?: z.ZodType;
  readonly body?: z.ZodType;
  /** For a body that may be larger than most. */
  readonly carries?: 'message' | 'definitions';
  /** Its body has headers of a message, whose integers may have 64 bits. */
  readonly exactIntegers?: boolean;
  /** @default 200 */
  readonly status?: number;
}

declare module 'fastify' {
  interface FastifyContextConfig {
    operation?: OperationFacts;
  }
}

/** Describes a route once, for its access check, its validation and the OpenAPI document. */
export function Operation(summary: string, facts: Omit<OperationFacts, 'summary'> = {}): MethodDecorator {
  return applyDecorators(RouteConfig({ operation: { summary, ...facts } }), HttpCode(facts.status ?? 200));
}

/** Answers a `PUT`. */
export function answerPut(reply: FastifyReply, existed: boolean): void {
  void reply.status(existed ? 204 : 201).send();
}

/** The parameters of a path that names something in a virtual host. */
export interface Named {
  readonly vhost: string;
  readonly name: string;
}

/** A path cannot hold the default exchange's empty name. */
export const exchangeName = (inPath: string): string => (inPath === 'amq.default' ? '' : inPath);
