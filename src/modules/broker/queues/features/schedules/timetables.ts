import { BoundedCache } from '../../../../../common/bounded-cache.js';
import { errorMessage } from '../../../../../common/error-message.js';
import { preconditionFailed } from '../../../broker-error.js';
import { quote } from '../../../quote.js';
import { CronTimetable } from './cron-timetable.js';
import type { Timing } from './schedule-operations.js';
import { intervalTimetable, type Timetable } from './timetable.js';

export const DEFAULT_TIME_ZONE = 'UTC';
/** Schedules keep only the text of their expression, and share what is worked out from it. */
const timetables = new BoundedCache<CronTimetable>(10_000);

export function timetableOf({ cron, timeZone = DEFAULT_TIME_ZONE, everyMs }: Timing): Timetable {
  if (cron === undefined) return intervalTimetable(everyMs!);
  return timetables.get(`${timeZone} ${cron}`, () => new CronTimetable(cron, timeZone));
}

/** The first tick of a new timing. It refuses one that cannot be read, or would never tick. */
export function firstTickAtMs(timing: Timing, nowMs: number): number {
  const { cron = '', timeZone = DEFAULT_TIME_ZONE } = timing;
  let [timetable, atMs]: [Timetable | undefined, number] = [undefined, Infinity];
  try {
    timetable = timetableOf(timing);
    atMs = timetable.next(nowMs);
  } catch (error) {
    if (timetable) throw preconditionFailed(`timeZone: ${quote(timeZone)} is no known time zone`);
    const problem = errorMessage(error).replace('CronPattern: ', '');
    throw preconditionFailed(`cron: ${quote(cron)} is no cron expression: ${quote(problem)}`);
  }
  if (atMs === Infinity) throw preconditionFailed(`cron: ${quote(cron)} names a day that never comes`);
  return atMs;
}

export function isSameTiming(left: Timing, right: Timing): boolean {
  return left.cron === right.cron && left.timeZone === right.timeZone && left.everyMs === right.everyMs;
}
