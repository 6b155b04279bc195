import type { Message } from '../../../message/message.js';
import type { StoredMessage } from '../../../ports/message-store.js';
import type { QueueInternals } from '../../queue-component.js';
import type { Directives } from '../../queue-handle.js';
import { calendarMs } from './calendar.js';
import type { LiveSchedule, ScheduleRecords } from './schedule-records.js';
import { timetableOf } from './timetables.js';

const SCHEDULE_ID_HEADER = 'x-schedule-id';
const SCHEDULED_AT_HEADER = 'x-scheduled-at';
const TICK: Directives = { isMove: true };

/** Decides what becomes of a tick that is due: it enters the queue, is skipped, or waits for its predecessor. */
export class Ticks {
  entered = 0;
  skipped = 0;
  /** The ticks before this time were missed. */
  upSinceMs: number;
  /** Schedules with `missed: 'all'` that are behind. The ticks that fall due meanwhile wait for their turn too. */
  readonly catchingUp = new WeakSet<LiveSchedule>();
  private entering: { tick: Message; schedule: LiveSchedule; atMs: number } | undefined = undefined;

  constructor(
    private readonly queue: QueueInternals,
    private readonly records: ScheduleRecords,
  ) {
    this.upSinceMs = calendarMs(queue.core.context);
  }

  /** Moves a due schedule on, in one atomic change with its tick. Returns `false` if the tick has to wait. */
  advance(schedule: LiveSchedule, template: Message, nowMs: number): boolean {
    const isMissed = schedule.nextAtMs < this.upSinceMs;
    const isInTurn = schedule.missed === 'all' && (isMissed || this.catchingUp.has(schedule));
    if (isInTurn && this.isUnfinished(schedule)) return false;
    const timetable = timetableOf(schedule);
    const skipThrough = (untilMs: number): void => {
      if (schedule.nextAtMs > untilMs) return;
      const { count, lastAtMs } = timetable.span(schedule.nextAtMs, untilMs);
      this.countSkipped(schedule, count);
      schedule.nextAtMs = timetable.next(lastAtMs);
    };
    if (isMissed && schedule.missed === 'none') skipThrough(this.upSinceMs - 1);
    if (isMissed && schedule.missed === 'latest') {
      const { count, lastAtMs } = timetable.span(schedule.nextAtMs, this.upSinceMs - 1);
      this.countSkipped(schedule, count - 1);
      schedule.nextAtMs = lastAtMs;
    }

    const mayOverlap = isInTurn || schedule.overlap === 'allow';
    const atMs = schedule.nextAtMs;
    const enters = atMs <= nowMs && (mayOverlap || !this.isUnfinished(schedule));
    if (enters) schedule.nextAtMs = timetable.next(atMs);
    // Any other tick that is due by now would overlap this one, or its predecessor.
    if (!mayOverlap) skipThrough(nowMs);
    if (isInTurn && schedule.nextAtMs <= nowMs) this.catchingUp.add(schedule);
    else this.catchingUp.delete(schedule);

    if (enters && this.enter(schedule, template, atMs, `${schedule.id}:${atMs}`)) return true;
    if (enters) this.countSkipped(schedule, 1);
    this.records.save(schedule);
    return true;
  }

  /** A new timing ends the old one's ticks that are due and have not entered. */
  skipDue(old: LiveSchedule, nowMs: number): void {
    if (old.nextAtMs > nowMs) return;
    try {
      this.countSkipped(old, timetableOf(old).span(old.nextAtMs, nowMs).count);
    } catch {
      // This node does not know the old time zone, which must not keep anybody from replacing it.
      this.countSkipped(old, 1);
    }
  }

  /** Says whether the queue took the tick. If so, the schedule is stored with it. */
  enter(schedule: LiveSchedule, template: Message, atMs: number, messageId: string): boolean {
    const { core } = this.queue;
    const tick = template.edited({
      messageId,
      timestamp: Math.floor(atMs / 1000),
      headers: { [SCHEDULE_ID_HEADER]: schedule.id, [SCHEDULED_AT_HEADER]: atMs },
    });
    core.throttle.moved(tick);
    this.entering = { tick, schedule, atMs };
    const isTaken = this.queue.enqueue(tick, TICK) !== false;
    this.entering = undefined;
    return isTaken;
  }

  /** Hears of every new message, within the atomic change that stores it, and before it can be delivered. */
  admitted({ id, message }: StoredMessage): void {
    if (message !== this.entering?.tick) return;
    const { schedule, atMs } = this.entering;
    this.entered++;
    schedule.lastAtMs = atMs;
    this.records.save(schedule, id);
  }

  /** An empty queue holds no tick, so a schedule goes on even if its last one was lost to a damaged file. */
  isUnfinished({ tickId }: LiveSchedule): boolean {
    const { core, delays } = this.queue;
    return tickId !== null && core.readyCount + core.unsettled.size + delays.count('retrying') > 0;
  }

  private countSkipped(schedule: LiveSchedule, count: number): void {
    schedule.skipped += count;
    this.skipped += count;
  }
}
