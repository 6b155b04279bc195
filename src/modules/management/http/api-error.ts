import { type ArgumentsHost, Catch, type ExceptionFilter, HttpException } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { CodecError } from '../../../codec/codec-error.js';
import { BrokerError, type BrokerErrorCode } from '../../broker/broker-error.js';
import { errorMessage } from '../../../common/error-message.js';
import type { Log } from '../../../common/log.js';
import { quote } from '../../broker/quote.js';

const STATUSES: Readonly<Record<BrokerErrorCode, number>> = {
  PRECONDITION_FAILED: 400,
  RESOURCE_LOCKED: 400,
  NOT_IMPLEMENTED: 400,
  ACCESS_REFUSED: 401,
  NOT_ALLOWED: 401,
  NOT_FOUND: 404,
  INTERNAL_ERROR: 500,
  RESOURCE_ERROR: 503,
  CONNECTION_FORCED: 503,
};

const WORDS: Readonly<Record<number, string>> = {
  401: 'not_authorised',
  403: 'not_authorised',
  404: 'Object Not Found',
  413: 'payload_too_large',
  500: 'internal_server_error',
  503: 'service_unavailable',
};

/** A page of another site cannot set this header, since we allow no cross-origin request. */
export const isFromOurPage = ({ headers }: FastifyRequest): boolean =>
  headers['x-requested-with'] === 'nestmq';

export const notAuthorised = (reason: string): BrokerError => new BrokerError('ACCESS_REFUSED', reason);

export function found<Thing>(thing: Thing | undefined, kind: string, name: string): Thing {
  if (thing === undefined) throw new BrokerError('NOT_FOUND', `no ${kind} ${quote(name)}`);
  return thing;
}

/** A refusal for which RabbitMQ has a word of its own, that scripts look for. */
export class NamedRefusal extends HttpException {
  constructor(
    readonly word: string,
    reason: string,
    status: number = 400,
  ) {
    super(reason, status);
  }
}

/** Answers every failure in RabbitMQ's form. */
@Catch()
export class ApiErrorFilter implements ExceptionFilter {
  constructor(private readonly log: Log) {}

  catch(error: unknown, host: ArgumentsHost): void {
    const request = host.switchToHttp().getRequest<FastifyRequest>();
    const reply = host.switchToHttp().getResponse<FastifyReply>();
    let [status, reason] = [statusOf(error), errorMessage(error)];
    if (status === 401 && request.caller && isFromOurPage(request)) status = 403;
    if (status === 401 && !request.caller && !isFromOurPage(request))
      reply.header('www-authenticate', 'Basic realm="NestMQ"');
    if (status === 413)
      reason = `the body is over this route's limit of ${request.routeOptions.bodyLimit} bytes`;
    if (status === 500) {
      this.log.error(`${request.method} ${request.routeOptions.url} failed: ${quote(reason)}`);
      reason = "an internal error; see the broker's log";
    }
    const word = error instanceof NamedRefusal ? error.word : (WORDS[status] ?? 'bad_request');
    // Clients such as Terraform's know a missing thing by this very reason.
    const cause = status === 404 ? { reason: 'Not Found', detail: reason } : { reason };
    void reply
      .status(status)
      .type('application/json')
      .send({ error: word, ...cause });
  }
}

function statusOf(error: unknown): number {
  if (error instanceof BrokerError) return STATUSES[error.code];
  if (error instanceof HttpException) return error.getStatus();
  return error instanceof CodecError ? 400 : ((error as { statusCode?: number }).statusCode ?? 500);
}
