import { checkText, MAX_NAME_BYTES } from '../checks.js';
import { type MqContract, queueOf, termsOf } from '../contracts/contract.js';
import { MqPublishError } from '../errors.js';
import { isPending, type MaybePromise } from '../maybe-promise.js';
import type { MqRuntime } from '../mq-runtime.js';
import { PUBLISH_OPTIONS } from '../option-tables.js';
import type { MqTarget } from '../options.js';
import { JOB_ID_HEADER, type Outgoing } from '../publishing/outgoing.js';
import { preparePublish } from '../publishing/prepare.js';
import { send } from '../publishing/send.js';
import { queueNameOf } from '../settings.js';
import { messageOf } from '../text.js';
import type { OptionTable } from '../unknown-options.js';
import { checkJobId, MqJob } from './job.js';
import type { MqEnqueueOptions } from './job-types.js';

const { allowUnrouted: _, ...MESSAGE_NAMES } = PUBLISH_OPTIONS.names;
const RETENTION_ADVICE = 'A record stays for as long as the queue argument "x-job-retention" says.';
const ADVICE = {
  ...PUBLISH_OPTIONS.advice,
  jobId: 'The ids derive from the "jobId" of the whole call. For an id of your own, call enqueue.',
  removeOnComplete: RETENTION_ADVICE,
  removeOnFail: RETENTION_ADVICE,
  repeat: 'Call schedule for a message that repeats.',
};
/** The options of each job of `enqueueAll`. */
export const JOB_OPTIONS: OptionTable = { names: MESSAGE_NAMES, advice: ADVICE };
const ENQUEUE_OPTIONS: OptionTable = { names: { ...MESSAGE_NAMES, jobId: true }, advice: ADVICE };

export async function enqueue<Result>(
  runtime: MqRuntime,
  target: MqTarget,
  payload: unknown,
  options: MqEnqueueOptions,
): Promise<MqJob<Result>> {
  const prepared = preparePublish(runtime, 'MqClient.enqueue', target, payload, options, ENQUEUE_OPTIONS);
  const asOwnJob = (message: Outgoing): Outgoing =>
    asJob(message, 'enqueue', options.jobId ?? message.properties.messageId!);
  const job: MaybePromise<Outgoing> = isPending(prepared) ? prepared.then(asOwnJob) : asOwnJob(prepared);
  await send(runtime, job);
  return jobOf(runtime, target, await job);
}

/** `feature` is the name by which a broker without jobs is refused. */
export function asJob(message: Outgoing, feature: string, id: string | number): Outgoing {
  const { exchange, routingKey, body, properties } = message;
  try {
    if (exchange) throw new Error('a job goes to one queue, and not to an exchange');
    properties.headers[JOB_ID_HEADER] = checkJobId(id);
  } catch (cause) {
    throw new MqPublishError(`Cannot enqueue: ${messageOf(cause)}`, 'not-sent', properties.messageId!, {
      cause,
    });
  }
  properties.mandatory = true;
  return { exchange, routingKey, body, properties, extension: feature };
}

export function jobOf<Result>(
  runtime: MqRuntime,
  target: MqTarget,
  { routingKey, properties }: Outgoing,
): MqJob<Result> {
  return new MqJob(runtime, routingKey, properties.headers[JOB_ID_HEADER] as string, termsOf(target));
}

export function jobNamed<Result>(
  runtime: MqRuntime,
  queue: string | MqContract,
  id: string | number,
): MqJob<Result> {
  const name = checkText('queue', queueNameOf(runtime.settings, queueOf(queue)), 1, MAX_NAME_BYTES);
  return new MqJob(runtime, name, checkJobId(id), termsOf(queue));
}
