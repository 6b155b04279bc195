import assert from 'node:assert';
import { MIB } from '../../../limits.js';
import { Message } from '../../../message/message.js';
import type { MessageSeries, StoredMessage } from '../../../ports/message-store.js';
import type { QueueCore } from '../../queue-core.js';
import { SCAN_LIMIT, SERIES } from '../../queue-storage.js';
import type { ScheduleDefinition } from './schedule-operations.js';

/** This is roughly what a schedule takes in memory, without its texts. */
const SCHEDULE_BYTES = 500;
/** However small the account is, it has this much room for schedules. */
const GUARANTEED_BYTES = 64 * MIB;
const NO_ADDRESS = { exchange: '', routingKey: '' };

/** Where the message is stored that each tick is a copy of. */
export interface Template {
  readonly id: number;
  readonly size: number;
  readonly bodySize: number;
  /** It tells without a read whether a declaration changes the message. */
  readonly digest: string;
}

/** A schedule as it is stored, in JSON. */
export interface Schedule extends ScheduleDefinition {
  readonly template: Template;
  nextAtMs: number;
  lastAtMs: number | null;
  skipped: number;
  /** The queue's number for the last tick, until that leaves the queue. */
  tickId: number | null;
}

/** A schedule, and what is known of it only in memory. */
export interface LiveSchedule extends Schedule {
  recordId: number;
  recordBytes: number;
}

type RecordsView = Pick<
  QueueCore,
  'context' | 'definition' | 'consumers' | 'storage' | 'pager' | 'nextId' | 'atomically'
>;

/**
 * A queue's schedules, in the store and in memory. Each has a small record, which every tick replaces, and a
 * template, which is written once and stays on disk.
 */
export class ScheduleRecords {
  readonly byId = new Map<string, LiveSchedule>();
  readonly byTemplateId = new Map<number, LiveSchedule>();
  readonly byTickId = new Map<number, LiveSchedule>();
  /** The id of the record of the last purge. A tick that an older record calls unfinished went with that purge. */
  private purgeId = 0;
  private memoryBytes = 0;

  constructor(private readonly queue: RecordsView) {}

  async recover(visit: (schedule: LiveSchedule) => void): Promise<void> {
    const { storage } = this.queue;
    for await (const page of storage.scan(this.series(SERIES.schedules))) {
      if (storage.closed) return;
      for (const { id, message } of page) {
        if (message.bodySize === 0) this.recoverPurge(id);
        else visit(this.index(live(JSON.parse(message.body().toString()) as Schedule, id, message.bodySize)));
      }
    }
  }

  /** A schedule cannot be paged out, so all together get half of the account at most. */
  get hasRoom(): boolean {
    const { memory } = this.queue.context;
    return memory.features < Math.max(memory.limitBytes / 2, GUARANTEED_BYTES);
  }

  /** The caller makes it one atomic change with the removal of a schedule that has the same id. */
  add(fields: Omit<Schedule, 'template'>, message: Message, digest: string): LiveSchedule {
    const id = this.append(SERIES.scheduleTemplates, message);
    const template = { id, size: message.size, bodySize: message.bodySize, digest };
    const schedule = live({ ...fields, template }, 0, 0);
    this.write(schedule);
    return this.index(schedule);
  }

  /** Stores the changes to a schedule, and which tick is unfinished. */
  save(schedule: LiveSchedule, tickId: number | null = schedule.tickId): void {
    this.follow(schedule, tickId);
    this.queue.atomically(() => {
      this.series(SERIES.schedules).remove(schedule.recordId, schedule.recordBytes);
      this.write(schedule);
    });
  }

  remove(schedule: LiveSchedule, { templateIsLost = false } = {}): void {
    const { id, template, recordId, recordBytes } = schedule;
    this.byId.delete(id);
    this.byTemplateId.delete(template.id);
    this.queue.context.decoratedSchedules.remove(this.queue, schedule);
    this.follow(schedule, null);
    this.charge(-memoryBytesOf(schedule));
    this.queue.atomically(() => {
      this.series(SERIES.schedules).remove(recordId, recordBytes);
      if (!templateIsLost) this.series(SERIES.scheduleTemplates).remove(template.id, template.bodySize);
      if (this.byId.size === 0) this.forgetPurge();
    });
  }

  /** Ends all ticks but those that the purge has spared, with one record however many they are. */
  notePurge(isSpared: (tickId: number) => boolean): void {
    if (this.byTickId.size === 0) return;
    this.forgetPurge();
    this.purgeId = this.append(SERIES.schedules, Message.of(NO_ADDRESS, {}, Buffer.alloc(0)));
    this.endTicks(isSpared);
    for (const schedule of this.byTickId.values()) this.save(schedule);
  }

  /** The templates of these schedules, by their ids. One that is damaged or was removed meanwhile is missing. */
  async fetchTemplates(schedules: readonly Schedule[]): Promise<Map<number, Message>> {
    const ids = schedules.map(({ template }) => template.id);
    const bytes = schedules.reduce((sum, { template }) => sum + template.size, 0);
    const found = await this.queue.pager.read(bytes, () => this.series(SERIES.scheduleTemplates).fetch(ids));
    return new Map(found.map(({ id, message }) => [id, message]));
  }

  /** Templates stay where they are when their schedules tick, so their ids give a list its order. */
  readTemplates(afterId: number, count: number): Promise<StoredMessage[]> {
    return this.queue.pager.read(SCAN_LIMIT.bytes, async () => {
      const templates: StoredMessage[] = [];
      // A read stops at the end of a file, however little it has found.
      for (let bytes = SCAN_LIMIT.bytes; bytes > 0 && templates.length < count;) {
        const limit = { messages: count - templates.length, bytes };
        const page = await this.series(SERIES.scheduleTemplates).read(templates.at(-1)?.id ?? afterId, limit);
        if (page.length === 0) break;
        templates.push(...page);
        bytes -= page.reduce((sum, { message }) => sum + message.size, 0);
      }
      return templates;
    });
  }

  close(): void {
    this.queue.context.decoratedSchedules.forget(this.queue);
    this.charge(-this.memoryBytes);
  }

  checkInvariants(): void {
    const all = [...this.byId.values()];
    const bytes = all.reduce((sum, schedule) => sum + memoryBytesOf(schedule), 0);
    assert.deepEqual(
      [this.byTemplateId.size, this.memoryBytes],
      [all.length, bytes],
      'schedules are miscounted',
    );
  }

  private series(number: number): MessageSeries {
    return this.queue.storage.series(number, true);
  }

  private append(series: number, message: Message): number {
    const [id, enqueuedAtMs] = [this.queue.nextId(), this.queue.context.time.nowMs()];
    this.series(series).append({
      id,
      message,
      enqueuedAtMs,
      dueAtMs: 0,
      deliveryCount: 0,
      failedAttempts: 0,
    });
    return id;
  }

  private write(schedule: LiveSchedule): void {
    const body = Buffer.from(JSON.stringify({ ...schedule, recordId: undefined, recordBytes: undefined }));
    schedule.recordId = this.append(SERIES.schedules, Message.of(NO_ADDRESS, {}, body));
    schedule.recordBytes = body.length;
  }

  private follow(schedule: LiveSchedule, tickId: number | null): void {
    if (schedule.tickId === tickId) return;
    if (schedule.tickId !== null) this.byTickId.delete(schedule.tickId);
    if (tickId !== null) this.byTickId.set(tickId, schedule);
    schedule.tickId = tickId;
  }

  private recoverPurge(id: number): void {
    this.purgeId = id;
    this.endTicks(() => false);
  }

  /** Clearing the map is far quicker than deleting most of its entries. */
  private endTicks(isSpared: (tickId: number) => boolean): void {
    const spared: LiveSchedule[] = [];
    this.byTickId.forEach((schedule, tickId) => {
      if (isSpared(tickId)) spared.push(schedule);
      else schedule.tickId = null;
    });
    this.byTickId.clear();
    for (const schedule of spared) this.byTickId.set(schedule.tickId!, schedule);
  }

  private forgetPurge(): void {
    if (this.purgeId > 0) this.series(SERIES.schedules).remove(this.purgeId, 0);
    this.purgeId = 0;
  }

  private index(schedule: LiveSchedule): LiveSchedule {
    this.byId.set(schedule.id, schedule);
    this.byTemplateId.set(schedule.template.id, schedule);
    if (schedule.tickId !== null) this.byTickId.set(schedule.tickId, schedule);
    if (schedule.byDecorator) this.queue.context.decoratedSchedules.add(this.queue, schedule);
    this.charge(memoryBytesOf(schedule));
    return schedule;
  }

  private charge(bytes: number): void {
    this.memoryBytes += bytes;
    this.queue.context.memory.features += bytes;
  }
}

/** Naming every field gives all schedules one compact shape in memory. */
function live(schedule: Schedule, recordId: number, recordBytes: number): LiveSchedule {
  const { id, cron, timeZone, everyMs, missed, overlap, byDecorator, app } = schedule;
  const { template, nextAtMs, lastAtMs, skipped, tickId } = schedule;
  return {
    id,
    cron,
    timeZone,
    everyMs,
    missed,
    overlap,
    byDecorator,
    app,
    template,
    nextAtMs,
    lastAtMs,
    skipped,
    tickId,
    recordId,
    recordBytes,
  };
}

function memoryBytesOf({ id, cron = '', app = '' }: Schedule): number {
  return SCHEDULE_BYTES + 2 * (id.length + app.length) + cron.length;
}
