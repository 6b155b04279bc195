import { z } from 'zod';
import { newMessage } from '../api/requests.js';
import type { PublishOptions } from '../api/types.js';
import { BrokerError, preconditionFailed } from '../broker-error.js';
import { KIB } from '../limits.js';
import type { Message } from '../message/message.js';
import { type Decorated, FIND_DECORATED } from '../queues/features/schedules/decorated-schedules.js';
import {
  DECLARATION,
  type Declared,
  PUT_SCHEDULE,
} from '../queues/features/schedules/schedule-operations.js';
import { quote } from '../quote.js';
import type { Actor } from '../topology/actor.js';
import { callOperation, type ComposedOperation } from '../topology/call-operation.js';
import { validate } from '../validate.js';
import { checkMessageSize, Publication } from './publication.js';

const MAX_BODY_BYTES = 512 * KIB;
/** A tick gets a few more headers, and still has to fit in a frame. */
const MAX_PROPERTIES_BYTES = 64 * KIB;
/** These ask something of one publish, or tell of one message's past. */
const UNFIT_HEADER = /^(x-(deliver-a(fter|t)|dedup-id|death|nestmq-.*|schedule-id|scheduled-at)|B?CC)$/;

const STRICT_DECLARATION = z.strictObject(DECLARATION);
const TEXT = z.string().optional();
/** The properties that a schedule's message may have. The broker sets its id, timestamp and delivery mode. */
export const TICK_PROPERTIES = z.strictObject({
  contentType: TEXT,
  contentEncoding: TEXT,
  headers: z.record(z.string(), z.any()).optional(),
  priority: z.int().min(0).max(255).optional(),
  expiration: TEXT,
  type: TEXT,
  appId: TEXT,
  correlationId: TEXT,
  replyTo: TEXT,
});

/**
 * Creates or replaces a schedule. Its message passes the checks and the plugins of a publish to the queue here,
 * once, since no user is behind a tick.
 */
export async function declareSchedule(
  actor: Actor,
  queue: string,
  declaration: object,
  properties: unknown,
  body: Uint8Array | string,
): Promise<Declared> {
  actor.grant.require(PUT_SCHEDULE.permission, 'queue', queue);
  const checked = validate(STRICT_DECLARATION, declaration);
  const address = { exchange: '', routingKey: queue };
  const given = newMessage(address, validate(TICK_PROPERTIES, properties) as PublishOptions, body);
  const { message } = new Publication(actor, given, address);
  checkTemplate(message);
  return callOperation(actor, queue, PUT_SCHEDULE, {
    ...checked,
    properties: message.buffer.toString('base64', message.propertiesStart, message.propertiesEnd),
    body: message.body().toString('base64'),
  });
}

function checkTemplate(message: Message): void {
  checkMessageSize(message.bodySize, MAX_BODY_BYTES);
  if (message.propertiesEnd - message.propertiesStart > MAX_PROPERTIES_BYTES)
    throw preconditionFailed(`a schedule's headers and properties may have ${MAX_PROPERTIES_BYTES} bytes`);
  const unfit = Object.keys(message.headers()).find((name) => UNFIT_HEADER.test(name));
  if (unfit) throw preconditionFailed(`a schedule's message cannot have the header ${quote(unfit)}`);
}

const MESSAGE = z
  .looseObject({
    properties: z.unknown().default({}),
    body: z.string().default(''),
    encoding: z.enum(['utf8', 'base64']).default('utf8'),
  })
  .refine(({ body, encoding }) => encoding === 'utf8' || z.base64().safeParse(body).success, {
    error: 'the body is not base64',
  });

export const SET_SCHEDULE: ComposedOperation = {
  name: 'schedule.set',
  run(actor, queue, input) {
    const { properties, body, encoding, ...declaration } = validate(MESSAGE, input);
    return declareSchedule(actor, queue, declaration, properties, Buffer.from(body, encoding));
  },
};

const SEARCH = z.strictObject({ app: DECLARATION.app.unwrap(), queues: z.array(z.string()).optional() });

/**
 * Finds the schedules that an app's decorators declared, in the queues that the caller may read. It need name no
 * queue, because an app no longer knows that of a handler that was deleted. A node that is silent is left out.
 */
export const FIND_DECORATED_SCHEDULES: ComposedOperation = {
  name: 'schedule.find-decorated',
  async run(actor, _queue, input) {
    const { coordinator, decoratedSchedules } = actor.vhost.context;
    const search = { ...validate(SEARCH, input), vhost: actor.vhost.name };
    const found: Decorated[] = [];
    decoratedSchedules.find(search, (each) => found.push(each));
    await coordinator.askOthers(FIND_DECORATED, search, (each) => found.push(each));
    return found.filter(({ queue }) => mayRead(actor, queue));
  },
};

function mayRead({ grant }: Actor, queue: string): boolean {
  try {
    grant.require('read', 'queue', queue);
    return true;
  } catch (error) {
    if (error instanceof BrokerError) return false;
    throw error;
  }
}
