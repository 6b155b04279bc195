import { hash } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { createParamDecorator, PreconditionFailedException } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import type { View } from '../views/fields.js';

const entityTag = (view: View): string => `"${hash('sha256', JSON.stringify(view), 'base64url')}"`;

/** Answers with a view and its `ETag`, which a later change can name in `If-Match`. */
export function versioned(reply: FastifyReply, view: View): View {
  reply.header('etag', entityTag(view));
  return view;
}

/** What a request expects to find, by its headers `If-None-Match` and `If-Match`. */
export class Conditions {
  constructor(private readonly headers: IncomingHttpHeaders) {}

  /** Throws 412. It belongs within the edit, so that nothing changes between the check and the write. */
  check(subject: string, current: View | undefined): void {
    const { 'if-none-match': unwanted, 'if-match': wanted } = this.headers;
    // A proxy that compresses an answer marks its tag as weak, so the mark is passed over.
    const isIn = (tags: string): boolean => !!current && (tags === '*' || tags.includes(entityTag(current)));
    if (unwanted !== undefined && isIn(unwanted))
      throw new PreconditionFailedException(`${subject} exists already`);
    if (wanted !== undefined && !isIn(wanted))
      throw new PreconditionFailedException(
        `${subject} ${current ? 'has changed since it was read' : 'does not exist'}`,
      );
  }
}

export const Expected = createParamDecorator(
  (_data: unknown, context) => new Conditions(context.switchToHttp().getRequest<FastifyRequest>().headers),
);
