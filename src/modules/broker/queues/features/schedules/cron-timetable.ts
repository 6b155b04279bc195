import { Cron, CronDate, CronPattern } from 'croner';
import { BoundedCache } from '../../../../../common/bounded-cache.js';
import type { Span, Timetable } from './timetable.js';

/** A span of more ticks than this is counted by the calendar. */
const MAX_STEPS = 32;
/** A late schedule asks what follows its own tick, and what follows the last one that it skips. */
const REMEMBERED = 2;
const CLOCK_FIELDS = ['hour', 'minute', 'second'] as const;
const ANY_HOUR = /^[*?](\/1)?$/;
/** Each of these takes 80 KiB, so a timetable does not keep its own. */
const crons = new BoundedCache<Cron>(16);

/** The ticks of a cron expression in a time zone. */
export class CronTimetable implements Timetable {
  private readonly spelledOut: string;
  /** The values that each field of the time of day matches. */
  private readonly times: Record<(typeof CLOCK_FIELDS)[number], number[]>;
  private readonly dayFields: string;
  private readonly timeZone: string;
  /** Many schedules share an expression, and ask the same one after the other. */
  private recent: ReadonlyArray<{ afterMs: number; atMs: number }> = [];
  private lastSpan = { firstAtMs: Infinity, count: 0, lastAtMs: Infinity };

  /** Throws if croner cannot read the expression. */
  constructor(expression: string, timeZone: string) {
    const { pattern, hour, minute, second } = new CronPattern(expression, undefined, {
      mode: '5-or-6-parts',
      sloppyRanges: true,
    });
    // croner keeps a formatter for each spelling of a zone.
    this.timeZone = timeZone.toLowerCase();
    this.times = { hour: valuesOf(hour), minute: valuesOf(minute), second: valuesOf(second) };
    const fields = pattern.trim().split(/\s+/);
    this.dayFields = fields.slice(-3).join(' ');
    // croner fires a skipped or repeated local time once only if it is spelled out, so steps are written as lists.
    // A wildcard for the hour names no time of day, and keeps its pace through a change of the clocks.
    const hours = ANY_HOUR.test(fields.at(-4)!) ? '*' : this.times.hour.join();
    this.spelledOut = `${this.times.second.join()} ${this.times.minute.join()} ${hours} ${this.dayFields}`;
  }

  private get cron(): Cron {
    const { spelledOut, timeZone } = this;
    const options = { timezone: timeZone, fixedTimeRule: 'no-wildcard', sloppyRanges: true } as const;
    return crons.get(`${timeZone} ${spelledOut}`, () => new Cron(spelledOut, options));
  }

  /** Gives `Infinity` for a day that never comes, and throws if the time zone is unknown. */
  next(afterMs: number): number {
    const known = this.recent.find((each) => each.afterMs <= afterMs && afterMs < each.atMs);
    if (known) return known.atMs;
    const atMs = this.cron.nextRun(new Date(afterMs))?.getTime() ?? Infinity;
    this.recent = [{ afterMs, atMs }, ...this.recent.slice(0, REMEMBERED - 1)];
    return atMs;
  }

  span(firstAtMs: number, untilMs: number): Span {
    const last = this.lastSpan;
    const isSame =
      last.firstAtMs === firstAtMs && last.lastAtMs <= untilMs && untilMs < this.next(last.lastAtMs);
    if (!isSame) this.lastSpan = { firstAtMs, ...this.measure(firstAtMs, untilMs) };
    return this.lastSpan;
  }

  private measure(firstAtMs: number, untilMs: number): Span {
    for (let count = 1, lastAtMs = firstAtMs; count <= MAX_STEPS; count++) {
      const nextAtMs = this.next(lastAtMs);
      if (nextAtMs > untilMs) return { count, lastAtMs };
      lastAtMs = nextAtMs;
    }
    const lastAtMs = this.cron.previousRuns(1, new Date(Math.floor(untilMs) + 1))[0]!.getTime();
    return { count: Math.max(this.countLocalTimes(firstAtMs, lastAtMs), MAX_STEPS + 1), lastAtMs };
  }

  /** How many matching local times lie from one tick through another. Every matching day has the same ones. */
  private countLocalTimes(firstAtMs: number, lastAtMs: number): number {
    const [first, last] = [this.placeOf(firstAtMs), this.placeOf(lastAtMs)];
    const perDay = CLOCK_FIELDS.reduce((product, field) => product * this.times[field].length, 1);
    const days = new Cron(`0 0 0 ${this.dayFields}`, { utcOffset: 0, sloppyRanges: true });
    let count = last.index - first.index + 1;
    for (let day = days.nextRun(first.day)!; day <= last.day; day = days.nextRun(day)!) count += perDay;
    return count;
  }

  /** A tick's local day, and how many of that day's times come before it. */
  private placeOf(atMs: number): { day: Date; index: number } {
    const local = new CronDate(new Date(atMs), this.timeZone);
    const index = CLOCK_FIELDS.reduce((before, field) => {
      const values = this.times[field];
      return before * values.length + values.filter((value) => value < local[field]).length;
    }, 0);
    return { day: new Date(Date.UTC(local.year, local.month, local.day)), index };
  }
}

function valuesOf(matches: readonly number[]): number[] {
  return matches.flatMap((isSet, value) => (isSet ? value : []));
}
