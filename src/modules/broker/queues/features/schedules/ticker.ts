import assert from 'node:assert';
import { errorMessage } from '../../../../../common/error-message.js';
import { later } from '../../../../../common/timers.js';
import { Deadline } from '../../../broker-time.js';
import { MIB } from '../../../limits.js';
import type { Message } from '../../../message/message.js';
import { describeResource, quote } from '../../../quote.js';
import type { QueueCore } from '../../queue-core.js';
import { calendarMs } from './calendar.js';
import { DueSchedules } from './due-schedules.js';
import type { LiveSchedule, ScheduleRecords } from './schedule-records.js';
import type { Ticks } from './ticks.js';

/** No timer notices that the wall clock was set, or that an alarm has ended, so both are looked at this often. */
const CHECK_MS = 1000;
/** If the wall clock leaps further than this, it was set or the machine slept, and the ticks between were missed. */
const MAX_LEAP_MS = 60_000;
/** One read fetches the templates of this many schedules, or of this size. */
const BATCH = { schedules: 100, bytes: MIB };

/** Keeps one timer for all schedules of a queue, and hands those that are due to `Ticks`, a batch at a time. */
export class Ticker {
  private readonly due = new DueSchedules();
  /** The next tick of each of these waits for its predecessor to end. */
  private readonly waiting = new Set<LiveSchedule>();
  private readonly deadline: Deadline;
  private wallOffsetMs: number;
  private running = false;

  constructor(
    private readonly queue: QueueCore,
    private readonly records: ScheduleRecords,
    private readonly ticks: Ticks,
  ) {
    const { clock } = queue.context;
    this.deadline = new Deadline(clock, () => void this.run());
    this.wallOffsetMs = calendarMs(queue.context) - clock.monotonicMs();
  }

  /** Some tick is due, and not in line yet. */
  get overdue(): boolean {
    return this.running || this.hasWork;
  }

  /** Nothing ticks before `arm`. */
  add(schedule: LiveSchedule): void {
    this.due.add(schedule);
  }

  remove(schedule: LiveSchedule): void {
    this.waiting.delete(schedule);
    this.due.remove(schedule);
  }

  /** Hears that the last tick of these schedules may have ended. Without any, that is true of all. */
  wake(schedules: Iterable<LiveSchedule> = this.waiting): void {
    for (const schedule of schedules) if (this.waiting.delete(schedule)) this.due.add(schedule);
    this.arm();
  }

  arm(): void {
    if (this.running || this.queue.closed || this.due.firstAtMs === Infinity) return;
    const { context } = this.queue;
    const waitMs = this.isHeld ? CHECK_MS : Math.min(this.due.firstAtMs - calendarMs(context), CHECK_MS);
    const nowMs = context.time.nowMs();
    this.deadline.noLaterThan(nowMs + Math.max(waitMs, 0), nowMs);
  }

  close(): void {
    this.deadline.cancel();
  }

  checkInvariants(): void {
    for (const schedule of this.records.byId.values()) {
      const places = Number(this.due.has(schedule)) + Number(this.waiting.has(schedule));
      assert(places === 1 || (places === 0 && this.running), 'a schedule would never tick, or twice');
    }
  }

  /** A tick adds a message, so it waits for as long as a publisher would. */
  private get isHeld(): boolean {
    const { flow, store } = this.queue.context;
    return flow.alarms.size > 0 || !store.writable;
  }

  private get hasWork(): boolean {
    return !this.queue.closed && !this.isHeld && this.due.firstAtMs <= calendarMs(this.queue.context);
  }

  private async run(): Promise<void> {
    const { pager, throttle, context } = this.queue;
    this.running = true;
    this.noticeLeap();
    while (this.hasWork) {
      const batch = this.takeBatch();
      const bytes = batch.reduce((sum, { template }) => sum + template.size, 0);
      const templates = await pager.turnToMove(bytes, () => this.records.fetchTemplates(batch));
      // One schedule can take milliseconds after an outage, so those of all queues are spread over turns.
      await Promise.all(
        batch.map((each) => later(context.clock, () => this.advance(each, templates.get(each.template.id)))),
      );
      await throttle.wait;
    }
    this.running = false;
    this.arm();
  }

  private takeBatch(): LiveSchedule[] {
    const batch: LiveSchedule[] = [];
    const nowMs = calendarMs(this.queue.context);
    for (
      let bytes = 0;
      batch.length < BATCH.schedules && bytes < BATCH.bytes && this.due.firstAtMs <= nowMs;
    ) {
      const schedule = this.due.take();
      if (!schedule) continue;
      batch.push(schedule);
      bytes += schedule.template.size;
    }
    return batch;
  }

  private advance(schedule: LiveSchedule, template: Message | undefined): void {
    const { queue, records } = this;
    // It may have been replaced or deleted during the read.
    if (queue.closed || records.byId.get(schedule.id) !== schedule) return;
    if (!template) {
      records.remove(schedule, { templateIsLost: true });
      return this.report(schedule, 'was deleted, since its message is damaged. Declare it again');
    }
    this.noticeLeap();
    try {
      if (this.ticks.advance(schedule, template, calendarMs(queue.context))) this.due.add(schedule);
      else this.waiting.add(schedule);
    } catch (error) {
      // Another node may have accepted a time zone that this one's Node.js does not know.
      this.waiting.add(schedule);
      this.report(schedule, `cannot tick on this node: ${quote(errorMessage(error))}`);
    }
  }

  private noticeLeap(): void {
    const { context } = this.queue;
    const nowMs = calendarMs(context);
    const offsetMs = nowMs - context.clock.monotonicMs();
    if (offsetMs - this.wallOffsetMs > MAX_LEAP_MS || nowMs < this.ticks.upSinceMs)
      this.ticks.upSinceMs = nowMs;
    this.wallOffsetMs = offsetMs;
  }

  private report({ id }: LiveSchedule, problem: string): void {
    const { context, definition } = this.queue;
    const queue = describeResource('queue', definition.name, definition.vhost);
    context.log.error(`The schedule ${quote(id)} of ${queue} ${problem}.`);
  }
}
