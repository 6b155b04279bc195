import type { z } from 'zod';
import { preconditionFailed } from '../broker-error.js';
import type { Permission } from '../ports/access-control.js';
import { quote } from '../quote.js';

/** Names an operation to a queue. The request and the answer may cross to another node, so both are JSON. */
export interface OperationName<Request, Answer> {
  readonly name: string;
  /** It is never set, and only ties the types to the name. */
  readonly shape?: (request: Request, answer: Answer) => [Request, Answer];
}

/** Something that a feature offers on a queue, and the terms on which a client may ask for it. */
export interface QueueOperation<Request, Answer> extends OperationName<Request, Answer> {
  /** What the caller needs on the queue. */
  readonly permission: Permission;
  readonly request: z.ZodType<Request>;
  /** It puts messages into the queue, so it also needs what a publish does: that permission, and no alarm. */
  readonly publishes?: boolean;
  /** The size of its JSON over AMQP, if that may be more than 1 MiB. */
  readonly maxRequestBytes?: number;
}

/** Defines an operation as `operation<Answer>()({ ... })`, so that the request's type is inferred from its check. */
export function operation<Answer>(): <Request>(
  definition: Omit<QueueOperation<Request, Answer>, 'shape'>,
) => QueueOperation<Request, Answer> {
  return (definition) => definition;
}

/** Carries out one operation on a `Subject`, which is what a type of queue shows to its features. */
export interface OperationHandler<Subject> {
  readonly name: string;
  run(subject: Subject, request: never): unknown;
}

/**
 * `run` refuses by throwing a `BrokerError`. `NOT_FOUND` is kept for a missing queue, and `RESOURCE_ERROR` tells
 * the caller that it may try again.
 */
export function serve<Subject, Request, Answer>(
  { name }: OperationName<Request, Answer>,
  run: (subject: Subject, request: Request) => NoInfer<Answer> | Promise<NoInfer<Answer>>,
): OperationHandler<Subject> {
  return { name, run };
}

/** Implements `QueueHandle.call` for a queue that lives in this process. */
export async function answerOperation<Subject, Request, Answer>(
  handlers: readonly OperationHandler<Subject>[],
  subject: Subject,
  { name }: OperationName<Request, Answer>,
  request: Request,
): Promise<Answer> {
  const handler = handlers.find((each) => each.name === name);
  if (!handler) throw preconditionFailed(`a queue of this type has no operation ${quote(name)}`);
  return handler.run(subject, request as never) as Answer;
}
