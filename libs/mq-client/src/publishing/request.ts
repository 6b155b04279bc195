import { randomUUID } from 'node:crypto';
import type { Message } from 'amqplib';
import { checkDuration, MAX_TIMER_MS } from '../checks.js';
import { termsOf } from '../contracts/contract.js';
import { readResult } from '../contracts/reply.js';
import { MqRequestError } from '../errors.js';
import { isPending } from '../maybe-promise.js';
import type { MqRuntime } from '../mq-runtime.js';
import { REQUEST_OPTIONS } from '../option-tables.js';
import type { MqRequestOptions, MqTarget } from '../options.js';
import { preparePublish } from './prepare.js';
import { readReply } from './replies.js';

const unreadable = (reason: string): Error => new MqRequestError(`The reply ${reason}`, 'unreadable');

/** Sends a request that has one reply, and resolves with the result in it. */
export async function request(
  runtime: MqRuntime,
  target: MqTarget,
  payload: unknown,
  options: MqRequestOptions,
): Promise<unknown> {
  const { settings, tracing, requester } = runtime;
  const timeoutMs = checkDuration(
    'timeoutMs',
    options.timeoutMs ?? settings.requestTimeoutMs,
    1,
    MAX_TIMER_MS,
  );
  const prepared = preparePublish(runtime, 'MqClient.request', target, payload, options, REQUEST_OPTIONS);
  const message = isPending(prepared) ? await prepared : prepared;
  // The span is started before the request is sent, and should name this id.
  message.properties.correlationId ??= randomUUID();
  return tracing.send(message, async () => {
    const answer = await new Promise<Message>((resolve, reject) =>
      requester.send(message, timeoutMs, { reply: (reply) => (resolve(reply), false), fail: reject }),
    );
    return readResult(termsOf(target), readReply(answer, settings.serializer), unreadable);
  });
}
