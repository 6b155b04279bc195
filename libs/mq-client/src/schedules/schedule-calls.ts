import { isDate } from 'node:util/types';
import { checkText, invalid, MAX_NAME_BYTES } from '../checks.js';
import { type MqContract, queueOf } from '../contracts/contract.js';
import { MqOperationError } from '../errors.js';
import { andThen, isPending, type MaybePromise } from '../maybe-promise.js';
import type { MqRuntime } from '../mq-runtime.js';
import { SCHEDULE, TICK_OPTIONS } from '../option-tables.js';
import type { MqTarget, MqTickOptions } from '../options.js';
import { preparePublish } from '../publishing/prepare.js';
import { queueNameOf } from '../settings.js';
import type { MqSchedule } from './schedule-options.js';

const PLACE = 'MqClient.schedule';
const MAX_ID_BYTES = 200;

/** The request that declares a schedule. The broker checks its timing, and a contract its payload. */
export function scheduleRequest(
  runtime: MqRuntime,
  target: MqTarget,
  id: string,
  schedule: MqSchedule,
  payload: unknown = {},
  options: MqTickOptions = {},
): MaybePromise<object> {
  checkId(id);
  if (typeof schedule !== 'object' || schedule === null)
    throw invalid('the schedule', '{ cron, timeZone } or { everyMs }', schedule);
  const { cron, timeZone, everyMs, missed, overlap } = schedule;
  const unfit = Object.values(options.headers ?? {}).find((value) => !isJson(value));
  if (unfit !== undefined) throw invalid("each of a schedule's headers", 'JSON', unfit);
  const known = Object.fromEntries(Object.entries(options).filter(([name]) => name in TICK_OPTIONS.names));
  const prepared = preparePublish(runtime, PLACE, target, payload, known, TICK_OPTIONS);
  return andThen(prepared, ({ body, properties }) => ({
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
  }));
}

/** As a publish does, it declares a queue that the module's options list. */
export async function setSchedule(
  runtime: MqRuntime,
  target: string | MqContract,
  id: string,
  timing: MqSchedule,
  payload: unknown,
  options: MqTickOptions,
): Promise<{ nextAt: Date }> {
  const { operations, topology, consuming, settings, unknownOptions } = runtime;
  unknownOptions.check(PLACE, timing, SCHEDULE);
  unknownOptions.check(PLACE, options, TICK_OPTIONS);
  const queue = queueNameOf(settings, queueOf(target));
  const prepared = scheduleRequest(runtime, target, id, timing, payload, options);
  const request = isPending(prepared) ? await prepared : prepared;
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
  target: string | MqContract,
  id: string,
): Promise<boolean> {
  const queue = checkText('queue', queueNameOf(settings, queueOf(target)), 1, MAX_NAME_BYTES);
  const call = { feature: 'unschedule', queue, operation: 'schedule.delete', request: { id: checkId(id) } };
  return (await operations.call<{ deleted: boolean }>(call)).deleted;
}

/** What marks a schedule as this app's. The name of a connection may be longer than the broker keeps. */
export function appOf({ settings }: MqRuntime): string {
  return settings.name.slice(0, MAX_NAME_BYTES);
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
