interface CronTiming {
  /** Five fields, or six with the seconds first. */
  cron: string;
  /** Such as `'Europe/Berlin'`. @default 'UTC' */
  timeZone?: string;
  everyMs?: undefined;
}

interface IntervalTiming {
  /** The first tick comes this long after the schedule is created. */
  everyMs: number;
  cron?: undefined;
  timeZone?: undefined;
}

/** When a schedule ticks. */
export type MqSchedule = (CronTiming | IntervalTiming) & {
  /** Which of the ticks that passed while the broker was down still run. @default 'latest' */
  missed?: 'latest' | 'none' | 'all';
  /** What becomes of a tick whose predecessor is unfinished. @default 'skip' */
  overlap?: 'skip' | 'allow';
};

/** A handler's own schedule. */
export type MqConsumerSchedule = MqSchedule & {
  /** @default 'default' */
  id?: string;
  /** What the handler gets with each tick. @default {} */
  payload?: unknown;
};
