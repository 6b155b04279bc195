import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { invalid } from '../checks.js';
import { MqPublishError } from '../errors.js';
import type { MqRuntime } from '../mq-runtime.js';
import type { Outgoing } from '../publishing/outgoing.js';
import { preparePublish } from '../publishing/prepare.js';
import { quote } from '../text.js';
import type { OptionTable } from '../unknown-options.js';
import { asJob, JOB_OPTIONS, jobOf } from './enqueue.js';
import { checkJobId, type MqJob } from './job.js';
import type { AfterQueue, MqEnqueueAllOptions, MqJobSpec, ResultOf } from './job-types.js';

const PLACE = 'MqClient.enqueueAll';
const MAX_CHILDREN = 10_000;
/** This leaves room for a child's position. */
const MAX_ID_BYTES = 250;
const SENT_AT_ONCE = { messages: 1000, bytes: 8 * 1024 * 1024 };
const SPEC: OptionTable = { names: { queue: true, payload: true, options: true } };
const OPTIONS: OptionTable = { names: { after: true, jobId: true } };

export interface MqJobs<Options extends MqEnqueueAllOptions = MqEnqueueAllOptions, ChildResult = unknown> {
  /** In the order in which they were given. */
  readonly children: MqJob<ChildResult>[];
  readonly after:
    MqJob<ResultOf<AfterQueue<Options>>> | (Options extends { after: MqJobSpec } ? never : undefined);
}

/** The broker's answer to `job.parent`. */
interface ParentState {
  readonly token: string;
  readonly isWaiting: boolean;
  readonly queues: ReadonlyArray<{ name: string; count: number; isDeleted: boolean }>;
  readonly ended: readonly number[];
}

/** Everything is checked before anything is sent. `after` goes first, so that no child can end unheard. */
export async function enqueueAll(
  runtime: MqRuntime,
  specs: readonly MqJobSpec[],
  options: MqEnqueueAllOptions,
): Promise<MqJobs> {
  runtime.unknownOptions.check(PLACE, options, OPTIONS);
  if (!Array.isArray(specs)) throw invalid('the children', 'an array', specs);
  if (specs.length > MAX_CHILDREN)
    throw invalid('the number of children', `at most ${MAX_CHILDREN}`, specs.length);
  const id = checkJobId(options.jobId ?? randomUUID(), MAX_ID_BYTES);
  const after = options.after && (await prepare(runtime, options.after, id));
  const children: Outgoing[] = [];
  for (const spec of specs as readonly MqJobSpec[]) {
    if (children.push(await prepare(runtime, spec, `${id}:${children.length}`)) % SENT_AT_ONCE.messages === 0)
      await nextTurn();
  }
  const queues = (specs as readonly MqJobSpec[]).map(({ queue }) => queue);
  const jobs = {
    children: children.map((child, position) => jobOf(runtime, queues[position]!, child)),
    after: after && jobOf(runtime, options.after!.queue, after),
  };
  if (after) checkFamily(after, children);
  else for (const { properties } of children) properties.headers['x-nestmq-job-once'] = true;
  try {
    await sendAll(runtime, after ? await openParent(runtime, after, id, children) : children);
  } catch (error) {
    // Without its id nobody can add the missing children, so `after` would wait for ever.
    if (options.jobId === undefined) void jobs.after?.cancel().catch(() => undefined);
    throw error;
  }
  return jobs;
}

/** The broker would refuse these too, but only after it has taken the jobs before them. */
function checkFamily(after: Outgoing, children: readonly Outgoing[]): void {
  const refusal = ({ properties }: Outgoing, reason: string): Error =>
    new MqPublishError(`Cannot enqueue: ${reason}`, 'not-sent', properties.messageId!);
  const deduplicated = [after, ...children].find(({ properties }) => 'x-dedup-id' in properties.headers);
  if (deduplicated) throw refusal(deduplicated, '"after" and its children can have no dedupId');
  const { headers } = after.properties;
  if ('x-deliver-after' in headers || 'x-deliver-at' in headers)
    throw refusal(after, '"after" waits for its children, and can have no delayMs or deliverAt');
}

async function prepare(runtime: MqRuntime, spec: MqJobSpec, id: string): Promise<Outgoing> {
  if (typeof spec !== 'object' || spec === null) throw invalid('a job', '{ queue, payload }', spec);
  runtime.unknownOptions.check(PLACE, spec, SPEC);
  return asJob(
    await preparePublish(runtime, PLACE, spec.queue, spec.payload, spec.options ?? {}, JOB_OPTIONS),
    'enqueueAll',
    id,
  );
}

/** Enqueues `after` unless the broker has it, and returns the children that it still waits for. */
async function openParent(
  runtime: MqRuntime,
  after: Outgoing,
  id: string,
  children: readonly Outgoing[],
): Promise<Outgoing[]> {
  const counts = new Map<string, number>();
  for (const { routingKey } of children) counts.set(routingKey, (counts.get(routingKey) ?? 0) + 1);
  await declareListed(runtime, [...counts.keys()]);
  after.properties.headers['x-nestmq-children'] = Object.fromEntries(counts);
  await sendAll(runtime, [after]);
  const call = { feature: 'enqueueAll', queue: after.routingKey, operation: 'job.parent', request: { id } };
  const parent = await runtime.operations.call<ParentState | null>(call);
  if (
    parent?.queues.length !== counts.size ||
    parent.queues.some(({ name, count }) => counts.get(name) !== count)
  )
    throw new Error(
      `The job ${quote(id)} of ${quote(after.routingKey)} exists with other children. Give these another jobId.`,
    );
  const ended = new Set(parent.ended);
  const deleted = new Set(parent.queues.filter(({ isDeleted }) => isDeleted).map(({ name }) => name));
  return children.filter(({ routingKey, properties: { headers } }, position) => {
    headers['x-nestmq-parent-token'] = parent.token;
    headers['x-nestmq-position'] = position;
    return parent.isWaiting && !ended.has(position) && !deleted.has(routingKey);
  });
}

/** A queue is otherwise declared with its first message, and the broker wants to know these before that. */
async function declareListed(
  { topology, publishing, settings }: MqRuntime,
  queues: readonly string[],
): Promise<void> {
  for (const queue of queues.filter((name) => topology.listsQueue(name))) {
    const connection = await publishing.ready(settings.publishTimeoutMs);
    await connection.declare((channel) => topology.declareQueue(channel, queue));
  }
}

/** Sends a share at a time, so that neither the buffer of publishes overflows nor their deadline passes in it. */
async function sendAll(runtime: MqRuntime, messages: readonly Outgoing[]): Promise<void> {
  const maxCount = Math.min(SENT_AT_ONCE.messages, runtime.settings.maxPendingMessages / 2);
  const maxBytes = Math.min(SENT_AT_ONCE.bytes, runtime.settings.maxPendingBytes / 2);
  for (let next = 0; next < messages.length;) {
    const share: Outgoing[] = [];
    let bytes = 0;
    do {
      bytes += messages[next]!.body.length;
      share.push(messages[next++]!);
    } while (
      next < messages.length &&
      share.length < maxCount &&
      bytes + messages[next]!.body.length <= maxBytes
    );
    await sendShare(runtime, share);
  }
}

/**
 * A node's death nacks what was on its way there, and later publishes wait for the takeover. The broker drops a
 * repeat of these jobs, so each gets a second try, unless that could take it out of its key's order.
 */
async function sendShare({ publisher, tracing }: MqRuntime, share: readonly Outgoing[]): Promise<void> {
  const sending = share.map(async (message) => {
    const send = (): Promise<unknown> => tracing.send(message, () => publisher.publish(message));
    try {
      await send();
    } catch (error) {
      const isRefused = error instanceof MqPublishError && error.outcome === 'refused';
      if (!isRefused || 'x-order-key' in message.properties.headers) throw error;
      await send();
    }
  });
  await Promise.allSettled(sending);
  await Promise.all(sending);
}
