import { errorMessage } from '../../../common/error-message.js';
import { BrokerError, preconditionFailed } from '../broker-error.js';
import { MIB } from '../limits.js';
import { CheckedHeader, text } from '../message/field-checks.js';
import { Message } from '../message/message.js';
import * as clientOperations from '../queues/client-operations.js';
import type { QueueOperation } from '../queues/queue-operation.js';
import { quote } from '../quote.js';
import type { Actor } from '../topology/actor.js';
import { callOperation, type ComposedOperation } from '../topology/call-operation.js';
import { FIND_DECORATED_SCHEDULES, SET_SCHEDULE } from './schedule-calls.js';

const OPERATION_HEADER = 'x-operation';
const COMPOSED: readonly ComposedOperation[] = [SET_SCHEDULE, FIND_DECORATED_SCHEDULES];
const PLAIN = Object.values(clientOperations).map((each) => each as QueueOperation<unknown, unknown>);
const OPERATIONS = new Map([...PLAIN, ...COMPOSED].map((each) => [each.name, each]));
const DEFAULT_MAX_REQUEST_BYTES = MIB;
/** What the unanswered calls of one session may hold. Each counts with the objects around it. */
const MAX_OPEN_BYTES = 128 * MIB;
const CALL_OVERHEAD_BYTES = 2048;
/** Answers have no queue to wait in, so those for a client that does not read become refusals past this. */
const MAX_UNREAD_BYTES = 64 * MIB;
const OPERATION = new CheckedHeader(OPERATION_HEADER, text(255));

export function isOperationCall(message: Message): boolean {
  return message.brokerHeader(OPERATION_HEADER) !== undefined;
}

/** The operations on queues that one session has called, by publishing to `amq.nestmq.settle`. */
export class OperationCalls {
  private openBytes = 0;
  private unreadBytes = 0;
  private readonly unanswered = new Set<(isAnswered: boolean) => void>();

  constructor(
    private readonly actor: Actor,
    private readonly peer: { readonly writable: boolean },
  ) {}

  /** Resolves after `reply` has had the answer or the refusal, so that a confirm follows it as it does any return. */
  follow(request: Message, reply: (answer: Message) => void): Promise<boolean> {
    return new Promise((resolve) => {
      this.unanswered.add(resolve);
      void this.answerTo(request).then((answer) => {
        if (this.unanswered.delete(resolve)) reply(answer);
        resolve(true);
      });
    });
  }

  /** A channel's close waits for its confirms, and must not wait for the end of a job. So these calls get a nack. */
  close(): void {
    for (const resolve of this.unanswered) resolve(false);
    this.unanswered.clear();
  }

  private async answerTo(request: Message): Promise<Message> {
    const address = request.exactAddress();
    const { correlationId } = request.properties();
    const properties = { correlationId, contentType: 'application/json' };
    try {
      return Message.of(address, properties, this.encode(await this.call(request)));
    } catch (error) {
      const headers = { 'x-refusal': this.codeOf(error) };
      const body = Buffer.from(JSON.stringify({ message: errorMessage(error) }));
      return Message.of(address, { ...properties, headers }, body);
    }
  }

  private async call(request: Message): Promise<unknown> {
    const { memory } = this.actor.vhost.context;
    const name = OPERATION.read(request)!;
    const operation = OPERATIONS.get(name);
    if (!operation) throw new BrokerError('NOT_IMPLEMENTED', `there is no operation ${quote(name)}`);
    const input = readJson(request, operation.maxRequestBytes ?? DEFAULT_MAX_REQUEST_BYTES);
    const bytes = request.bodySize + CALL_OVERHEAD_BYTES;
    if (this.openBytes + bytes > MAX_OPEN_BYTES)
      throw new BrokerError('RESOURCE_ERROR', 'too many operations are unanswered on this channel');
    request.retain();
    this.openBytes += bytes;
    memory.features += bytes;
    try {
      const queue = request.address().routingKey;
      if ('run' in operation) return await operation.run(this.actor, queue, input);
      return await callOperation(this.actor, queue, operation, input);
    } finally {
      this.openBytes -= bytes;
      memory.features -= bytes;
    }
  }

  private encode(answer: unknown): Buffer {
    const body = Buffer.from(JSON.stringify(answer ?? null));
    this.unreadBytes = this.peer.writable ? 0 : this.unreadBytes + body.length;
    if (this.unreadBytes <= MAX_UNREAD_BYTES) return body;
    throw new BrokerError('RESOURCE_ERROR', 'the answer was dropped, since earlier ones are still unread');
  }

  private codeOf(error: unknown): string {
    if (error instanceof BrokerError) return error.code;
    this.actor.vhost.context.log.error(`An operation on a queue failed: ${quote(errorMessage(error))}`);
    return 'INTERNAL_ERROR';
  }
}

function readJson(request: Message, maxBytes: number): unknown {
  if (request.bodySize > maxBytes)
    throw preconditionFailed(`the request has ${request.bodySize} bytes, and may have ${maxBytes}`);
  try {
    return request.bodySize === 0 ? {} : JSON.parse(request.body().toString());
  } catch (error) {
    throw preconditionFailed(`the request is no JSON: ${errorMessage(error)}`);
  }
}
