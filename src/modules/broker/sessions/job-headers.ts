import { type FieldValue, isFieldTable } from '../../../codec/field-table.js';
import { errorMessage } from '../../../common/error-message.js';
import { preconditionFailed } from '../broker-error.js';
import { KIB } from '../limits.js';
import { amount, CheckedHeader, checkField, flag, identifier } from '../message/field-checks.js';
import type { Message } from '../message/message.js';
import { MAX_CHILDREN, MAX_JOB_ID_BYTES } from '../queues/features/jobs/job-operations.js';
import {
  type ChildQueue,
  JOB_ID_HEADER,
  type JobRequest,
  parseToken,
} from '../queues/features/jobs/job-request.js';
import { quote } from '../quote.js';
import type { VirtualHost } from '../topology/virtual-host.js';

const MAX_CHILD_QUEUES = 100;
const MAX_REPORT_BYTES = { result: 256 * KIB, progress: 4 * KIB };
/** Writing JSON recurses, so a value that is nested without a limit could never be handed out again. */
const MAX_JSON_DEPTH = 128;

const CHILD_COUNT = amount(1, MAX_CHILDREN);
const JOB_ID = new CheckedHeader(JOB_ID_HEADER, identifier(MAX_JOB_ID_BYTES));
const ONCE = new CheckedHeader('x-nestmq-job-once', flag);
const POSITION = new CheckedHeader('x-nestmq-position', amount(0, MAX_CHILDREN - 1));
const TOKEN = new CheckedHeader('x-nestmq-parent-token', {
  expected: "the token that the operation 'job.parent' gives",
  parse: (value) => (typeof value === 'string' && parseToken(value) ? value : undefined),
});

/** Reads what makes a client's publish a job, if anything does. */
export function readJobRequest(message: Message, vhost: VirtualHost): JobRequest | undefined {
  const id = JOB_ID.read(message);
  const once = ONCE.read(message);
  const token = TOKEN.read(message);
  const position = POSITION.read(message);
  const counts = message.brokerHeader('x-nestmq-children');
  if (id === undefined) {
    if (once === undefined && token === undefined && position === undefined && counts === undefined)
      return undefined;
    throw preconditionFailed(
      `a message that has children, a parent or 'x-nestmq-job-once' needs the header '${JOB_ID_HEADER}'`,
    );
  }
  if ((token === undefined) !== (position === undefined))
    throw preconditionFailed("the headers 'x-nestmq-parent-token' and 'x-nestmq-position' go together");
  const parent = token === undefined ? undefined : { token, position: position! };
  return { id, once, parent, children: counts === undefined ? undefined : readChildQueues(counts, vhost) };
}

/** Checks what a consumer says of its job, and returns it as the text that is stored. */
export function checkJobReport(kind: 'result' | 'progress', json: string): string {
  const [bytes, maxBytes] = [Buffer.byteLength(json), MAX_REPORT_BYTES[kind]];
  if (bytes > maxBytes)
    throw preconditionFailed(`a job's ${kind} may have ${maxBytes} bytes, and this has ${bytes}`);
  let value: unknown;
  try {
    value = JSON.parse(json);
  } catch (error) {
    throw preconditionFailed(`a job's ${kind} must be JSON: ${errorMessage(error)}`);
  }
  if (isDeeperThan(value, MAX_JSON_DEPTH))
    throw preconditionFailed(`a job's ${kind} may be nested ${MAX_JSON_DEPTH} levels deep`);
  return json;
}

function isDeeperThan(value: unknown, levels: number): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return levels === 0 || Object.values(value).some((inner) => isDeeperThan(inner, levels - 1));
}

function readChildQueues(counts: FieldValue, vhost: VirtualHost): ChildQueue[] {
  const subject = "header 'x-nestmq-children'";
  if (!isFieldTable(counts) || Object.keys(counts).length > MAX_CHILD_QUEUES)
    throw preconditionFailed(
      `invalid ${subject}: expected a table with a count for each of at most ${MAX_CHILD_QUEUES} queues`,
    );
  const queues = Object.entries(counts).map(([name, count]) => {
    const { definition, settings } = vhost.queue(name);
    // Any other queue can lose its jobs and live on, and then nobody would tell their parent.
    if (!definition.durable || definition.exclusive || settings.type.isLog)
      throw preconditionFailed(
        `the queue ${quote(name)} cannot hold children: it must be durable, not exclusive, and no stream`,
      );
    return {
      name,
      id: definition.id,
      count: checkField(count, CHILD_COUNT, `${subject} for ${quote(name)}`)!,
    };
  });
  if (queues.reduce((sum, { count }) => sum + count, 0) > MAX_CHILDREN)
    throw preconditionFailed(`invalid ${subject}: a job may have ${MAX_CHILDREN} children`);
  return queues;
}
