import { isDate } from 'node:util/types';
import { checkText, invalid, MAX_NAME_BYTES } from '../checks.js';
import { MqOperationError } from '../errors.js';
import type { MqRuntime } from '../mq-runtime.js';
import { TICK_OPTIONS } from '../option-tables.js';
import type { MqTickOptions } from '../options.js';
import { compose } from '../publishing/outgoing.js';
import { queueNameOf } from '../settings.js';
import type { MqSchedule } from './schedule-options.js';

const MAX_ID_BYTES = 200;

/** The request that declares a schedule. The broker checks its timing. */
export function scheduleRequest(
  runtime: MqRuntime,
  queue: string,
  id: string,
  schedule: MqSchedule,
  payload: unknown,
  options: MqTickOptions = {},
): object {
  checkId(id);
  if (typeof schedule !== 'object' || schedule === null)
    throw invalid('the schedule', '{ cron, timeZone } or { everyMs }', schedule);
  const { cron, timeZone, everyMs, missed, overlap } = schedule;
  const unfit = Object.values(options.headers ?? {}).find((value) => !isJson(value));
  if (unfit !== undefined) throw invalid("each of a schedule's headers", 'JSON', unfit);
  const known = Object.fromEntries(Object.entries(options).filter(([name]) => name in TICK_OPTIONS.names));
  const { body, properties } = compose(queue, payload, known, runtime);
  return {
    id,
    cron,
    timeZone,
    missed,
    overlap,
    everyMs: typeof everyMs === 'number' ? Math.ceil(everyMs) : everyMs,
    body: body.toString('base64'),
    encoding: 'base64',
    properties: {
      contentType: properties.contentType,
      headers: properties.headers,
      priority: properties.priority,
      expiration: properties.expiration?.toString(),
    },
  };
}

/** As a publish does, it declares a queue that the module's options list. */
export async function setSchedule(
  runtime: MqRuntime,
  name: string,
  request: object,
): Promise<{ nextAt: Date }> {
  const { operations, topology, consuming, settings } = runtime;
  const queue = queueNameOf(settings, name);
  const send = (): Promise<{ schedule: { nextAtMs: number } }> =>
    operations.call({ feature: 'schedule', queue, operation: 'schedule.set', request });
  const { schedule } = await send().catch(async (error: unknown) => {
    if (!hasCode(error, 'NOT_FOUND') || !topology.listsQueue(queue)) throw error;
    const connection = await consuming.ready(settings.publishTimeoutMs);
    await connection.declare((channel) => topology.declareQueue(channel, queue));
    return send();
  });
  return { nextAt: new Date(schedule.nextAtMs) };
}

export async function deleteSchedule(
  { operations, settings }: MqRuntime,
  name: string,
  id: string,
): Promise<boolean> {
  const queue = checkText('queue', queueNameOf(settings, name), 1, MAX_NAME_BYTES);
  const call = { feature: 'unschedule', queue, operation: 'schedule.delete', request: { id: checkId(id) } };
  return (await operations.call<{ deleted: boolean }>(call)).deleted;
}

export function hasCode(error: unknown, code: string): error is MqOperationError {
  return error instanceof MqOperationError && error.code === code;
}

function checkId(id: string): string {
  return checkText("the schedule's id", id, 1, MAX_ID_BYTES);
}

/** A publish can carry these types in a header, and an operation cannot. */
function isJson(value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return typeof value !== 'bigint';
  return !Buffer.isBuffer(value) && !isDate(value) && Object.values(value).every(isJson);
}
