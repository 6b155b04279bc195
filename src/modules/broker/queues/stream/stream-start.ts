import { types } from 'node:util';
import type { FieldValue } from '../../../../codec/field-table.js';
import { checkField, type FieldCheck, integer, oneOf } from '../../message/field-checks.js';
import type { StreamStart } from './stream-read.js';

const DAY_MS = 86_400_000;
const MS_BY_UNIT: Readonly<Record<string, number>> = {
  Y: 365 * DAY_MS,
  M: 30 * DAY_MS,
  D: DAY_MS,
  h: 3_600_000,
  m: 60_000,
  s: 1000,
};
const ISO_TIME = /^\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d(\.\d{1,9})?)?(Z|[+-]\d\d:\d\d)$/;
const PLACE = oneOf('first', 'last', 'next');
const OFFSET = integer(0);

/** `Date` takes the 30th of February for a day in March, so the day is checked by itself. */
function isIsoTime(text: string): boolean {
  const day = text.slice(0, 10);
  return ISO_TIME.test(text) && new Date(day).getUTCDate() === Number(day.slice(-2));
}

/** RabbitMQ's way to write a length of time, as milliseconds. */
export const AGE: FieldCheck<number> = {
  expected: "an age such as '7D', which is a number above 0 and one of the units Y, M, D, h, m and s",
  parse(value) {
    const [, count, unit] = (typeof value === 'string' && /^(\d{1,15})([YMDhms])$/.exec(value)) || [];
    return Number(count) > 0 ? Number(count) * MS_BY_UNIT[unit!]! : undefined;
  },
};

/** Every form of `x-stream-offset`. An AMQP timestamp has only seconds, so a time may be given as text too. */
export const STREAM_START: FieldCheck<StreamStart> = {
  expected:
    "first, last, next, an offset of at least 0, a timestamp, a time such as '2026-03-01T09:30:00Z', or an age such as '1h'",
  parse(value) {
    const isTime = types.isDate(value) || (typeof value === 'string' && isIsoTime(value));
    const atMs = isTime ? new Date(value).getTime() : NaN;
    if (!Number.isNaN(atMs)) return { atMs };
    const [offset, agoMs] = [OFFSET.parse(value), AGE.parse(value)];
    if (offset !== undefined) return { offset };
    return agoMs === undefined ? PLACE.parse(value) : { agoMs };
  },
};

/** Reads the `from` of a request, or throws `PRECONDITION_FAILED`. */
export function checkStart(from: FieldValue | undefined): StreamStart {
  return checkField(from ?? null, STREAM_START, "'from'")!;
}
