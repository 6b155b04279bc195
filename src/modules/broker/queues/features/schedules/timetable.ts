/** Some ticks in a row. */
export interface Span {
  readonly count: number;
  readonly lastAtMs: number;
}

/** When a schedule ticks. All times are those of `calendarMs`. */
export interface Timetable {
  /** The first tick after `afterMs`. An interval counts from there. */
  next(afterMs: number): number;
  /** The ticks from `firstAtMs`, which is one, through `untilMs`. It takes little time, however many they are. */
  span(firstAtMs: number, untilMs: number): Span;
}

export function intervalTimetable(everyMs: number): Timetable {
  return {
    next: (afterMs) => afterMs + everyMs,
    span(firstAtMs, untilMs) {
      const steps = Math.floor((untilMs - firstAtMs) / everyMs);
      return { count: steps + 1, lastAtMs: firstAtMs + steps * everyMs };
    },
  };
}
