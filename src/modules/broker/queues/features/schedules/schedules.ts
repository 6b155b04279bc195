import { hash } from 'node:crypto';
import { ByteReader } from '../../../../../codec/byte-reader.js';
import { decodeProperties } from '../../../../../codec/properties.js';
import { Pacer } from '../../../../../common/pacer.js';
import { selectPage } from '../../../../../common/select-page.js';
import { later } from '../../../../../common/timers.js';
import { BrokerError, preconditionFailed } from '../../../broker-error.js';
import { Message } from '../../../message/message.js';
import { describeResource, quote } from '../../../quote.js';
import type { MessageWatcher } from '../../message-watcher.js';
import type { ComponentKind, QueueComponent, QueueInternals } from '../../queue-component.js';
import type { QueueCore } from '../../queue-core.js';
import type { ScheduleFigures } from '../../queue-handle.js';
import { serve } from '../../queue-operation.js';
import { SERIES } from '../../queue-storage.js';
import { ascending, nameSearch } from '../list-request.js';
import { calendarMs } from './calendar.js';
import {
  type Declared,
  DELETE_SCHEDULE,
  type FoundSchedules,
  GET_SCHEDULE,
  LIST_SCHEDULES,
  PUT_SCHEDULE,
  type PutRequest,
  RUN_SCHEDULE,
  type ScheduleDefinition,
  type SchedulePage,
  type ScheduleSummary,
  SEARCH_SCHEDULES,
  type SearchRequest,
} from './schedule-operations.js';
import { type LiveSchedule, ScheduleRecords } from './schedule-records.js';
import { Ticker } from './ticker.js';
import { Ticks } from './ticks.js';
import { DEFAULT_TIME_ZONE, firstTickAtMs, isSameTiming } from './timetables.js';

const MAX_SCHEDULES = 1_000_000;
const DIGEST_LENGTH = 22;

export const schedules: ComponentKind<Schedules> = {
  series: [SERIES.schedules],
  create: (queue) => new Schedules(queue),
  operations: [
    serve(PUT_SCHEDULE, ({ core, components }, request) => {
      if (core.storage.survivesRestart) return components.of(schedules).declare(request);
      throw preconditionFailed('a schedule needs a queue that is durable, and not exclusive');
    }),
    serve(DELETE_SCHEDULE, async ({ components }, { id }) => ({
      deleted: (await components.find(schedules)?.delete(id)) ?? false,
    })),
    serve(GET_SCHEDULE, ({ components }, { id }) => components.find(schedules)?.get(id) ?? null),
    serve(RUN_SCHEDULE, ({ components }, { id }) => components.find(schedules)?.runNow(id) ?? null),
    serve(
      LIST_SCHEDULES,
      ({ components }, { after, limit }) =>
        components.find(schedules)?.list(after, limit) ?? { schedules: [], nextAfter: null },
    ),
    serve(
      SEARCH_SCHEDULES,
      ({ components }, request) =>
        components.find(schedules)?.search(request) ?? { schedules: [], matching: 0, total: 0 },
    ),
  ],
};

/** The schedules of one queue, as clients declare, delete, run and list them. */
class Schedules implements QueueComponent {
  private readonly core: QueueCore;
  private readonly records: ScheduleRecords;
  private readonly ticks: Ticks;
  private readonly ticker: Ticker;

  constructor(queue: QueueInternals) {
    this.core = queue.core;
    this.records = new ScheduleRecords(queue.core);
    this.ticks = new Ticks(queue, this.records);
    this.ticker = new Ticker(queue.core, this.records, this.ticks);
    queue.core.watch(this.watcher());
  }

  get figures(): ScheduleFigures {
    const { records, ticks } = this;
    return { count: records.byId.size, ticks: ticks.entered, skippedTicks: ticks.skipped };
  }

  get overdue(): boolean {
    return this.ticker.overdue;
  }

  recover(): Promise<void> {
    return this.records.recover((schedule) => this.ticker.add(schedule));
  }

  configure(): void {
    this.ticker.arm();
  }

  /** Even a repeat waits for the disk, since the first declaration may be on its way there. */
  async declare(request: PutRequest): Promise<Declared> {
    const declared = await this.inOrder(() => {
      const old = this.records.byId.get(request.id);
      const schedule = old && request.ifAbsent ? old : this.put(request, old);
      return { created: !old, schedule: this.describe(schedule) };
    });
    await this.core.storage.synced({ onlyRemoved: false });
    return declared;
  }

  /** A tick that has entered the queue stays there. */
  async delete(id: string): Promise<boolean> {
    const existed = await this.inOrder(() => {
      const schedule = this.records.byId.get(id);
      if (schedule) this.remove(schedule);
      return schedule !== undefined;
    });
    await this.core.storage.synced({ onlyRemoved: true });
    return existed;
  }

  get(id: string): ScheduleSummary | null {
    const schedule = this.records.byId.get(id);
    return schedule ? this.describe(schedule) : null;
  }

  /** Adds a tick beside the regular ones, whose times stay as they are. */
  async runNow(id: string): Promise<{ messageId: string } | null> {
    const { core, records, ticks } = this;
    const schedule = await this.inOrder(() => records.byId.get(id));
    if (!schedule) return null;
    const template = (await records.fetchTemplates([schedule])).get(schedule.template.id);
    core.storage.refuseIfClosed();
    if (records.byId.get(id) !== schedule) return this.runNow(id);
    const refusal = (problem: string): Error => preconditionFailed(`the schedule ${quote(id)} ${problem}`);
    if (!template) throw refusal('has a damaged message; declare it again');
    if (schedule.overlap === 'skip' && ticks.isUnfinished(schedule))
      throw refusal("has an unfinished tick, and its overlap is 'skip'");
    this.refuseIfBlocked();
    const nowMs = calendarMs(core.context);
    const messageId = `${id}:${nowMs}:manual-${core.nextId()}`;
    if (!ticks.enter(schedule, template, nowMs, messageId))
      throw refusal('cannot run, since its queue is full');
    await core.storage.synced({ onlyRemoved: false });
    return { messageId };
  }

  /** Lists them in the order of their last change. A page may be shorter than `limit`, and yet have a next. */
  async list(afterId: number, limit: number): Promise<SchedulePage> {
    const templates = await this.records.readTemplates(afterId, limit);
    this.core.storage.refuseIfInterrupted();
    const found = templates.flatMap(({ id }) => this.records.byTemplateId.get(id) ?? []);
    const isAll = templates.length === 0 || found.length === this.records.byId.size;
    return {
      schedules: found.map((each) => this.describe(each)),
      nextAfter: isAll ? null : templates.at(-1)!.id,
    };
  }

  async search({ search, sort, descending, offset, limit }: SearchRequest): Promise<FoundSchedules> {
    const [all, matches] = [[...this.records.byId.values()], nameSearch(search)];
    const { items, matching } = await new Pacer(this.core.context.clock).run(
      selectPage(all, {
        pick: (schedule) => (matches(schedule.id) ? schedule : undefined),
        compare: (left, right) =>
          ascending(left[sort] ?? 0, right[sort] ?? 0) * (descending ? -1 : 1) ||
          ascending(left.id, right.id),
        offset,
        limit,
      }),
    );
    return { schedules: items.map((each) => this.describe(each)), matching, total: all.length };
  }

  close(): void {
    this.ticker.close();
    this.records.close();
  }

  checkInvariants(): void {
    this.records.checkInvariants();
    this.ticker.checkInvariants();
  }

  /** A new expression takes half a millisecond, so changes are spread over turns, in the order that they came in. */
  private inOrder<Result>(change: () => Result): Promise<Result> {
    return later(this.core.context.clock, () => {
      this.core.storage.refuseIfClosed();
      return change();
    });
  }

  /** Follows each schedule's last tick through its retries to its end. */
  private watcher(): MessageWatcher {
    const { core, records, ticks, ticker } = this;
    return {
      admitted: (stored) => ticks.admitted(stored),
      moved(fromId, { id }) {
        const schedule = records.byTickId.get(fromId);
        if (schedule) records.save(schedule, id);
      },
      left(id) {
        const schedule = records.byTickId.get(id);
        if (!schedule) return;
        records.save(schedule, null);
        ticker.wake([schedule]);
      },
      purged() {
        records.notePurge((id) => core.unsettled.has(id));
        ticker.wake();
      },
    };
  }

  private put(request: PutRequest, old: LiveSchedule | undefined): LiveSchedule {
    const { core, records, ticks } = this;
    const { id, cron, everyMs, missed, overlap, byDecorator, app, properties, body } = request;
    const timeZone = cron === undefined ? undefined : (request.timeZone ?? DEFAULT_TIME_ZONE);
    const definition: ScheduleDefinition = { id, cron, timeZone, everyMs, missed, overlap, byDecorator, app };
    const digest = hash('sha256', `${properties} ${body}`, 'base64url').slice(0, DIGEST_LENGTH);
    const keepsTiming = old !== undefined && isSameTiming(old, definition);
    const keepsRules = old?.missed === missed && old.overlap === overlap;
    const keepsOrigin = old?.byDecorator === byDecorator && old.app === app;
    if (keepsTiming && keepsRules && keepsOrigin && old.template.digest === digest) return old;

    const fromMs = calendarMs(core.context);
    let nextAtMs = keepsTiming ? old.nextAtMs : firstTickAtMs(definition, fromMs);
    // A clock that was set back a little must not bring the last tick again.
    if (!keepsTiming && nextAtMs === old?.lastAtMs) nextAtMs = firstTickAtMs(definition, nextAtMs);
    this.refuseIfBlocked();
    if (!old) this.refuseIfFull();
    if (old && !keepsTiming) ticks.skipDue(old, fromMs);
    const history = {
      lastAtMs: old?.lastAtMs ?? null,
      skipped: old?.skipped ?? 0,
      tickId: old?.tickId ?? null,
    };
    const schedule = core.atomically(() => {
      if (old) this.remove(old);
      return records.add({ ...definition, ...history, nextAtMs }, this.templateOf(request), digest);
    });
    if (keepsTiming && ticks.catchingUp.has(old)) ticks.catchingUp.add(schedule);
    this.ticker.add(schedule);
    this.ticker.arm();
    return schedule;
  }

  private remove(schedule: LiveSchedule): void {
    this.ticker.remove(schedule);
    this.records.remove(schedule);
  }

  private templateOf({ properties, body }: PutRequest): Message {
    const address = { exchange: '', routingKey: this.core.definition.name };
    const decoded = decodeProperties(new ByteReader(Buffer.from(properties, 'base64')));
    return Message.of(address, { ...decoded, deliveryMode: 2 }, Buffer.from(body, 'base64'));
  }

  private describe(schedule: LiveSchedule): ScheduleSummary {
    const { id, cron, timeZone, everyMs, missed, overlap, byDecorator, app } = schedule;
    const { nextAtMs, lastAtMs, skipped } = schedule;
    const unfinished = this.ticks.isUnfinished(schedule);
    return {
      id,
      cron,
      timeZone,
      everyMs,
      missed,
      overlap,
      byDecorator,
      app,
      nextAtMs,
      lastAtMs,
      unfinished,
      skipped,
    };
  }

  private refuseIfBlocked(): void {
    const { flow, store } = this.core.context;
    const reason = flow.alarmReason ?? (store.writable ? undefined : 'the disk takes no writes');
    if (reason) throw new BrokerError('RESOURCE_ERROR', `publishers are blocked: ${reason}`);
  }

  private refuseIfFull(): void {
    const { name, vhost } = this.core.definition;
    if (this.records.byId.size >= MAX_SCHEDULES)
      throw preconditionFailed(
        `${describeResource('queue', name, vhost)} has ${MAX_SCHEDULES} schedules, which is the limit`,
      );
    if (!this.records.hasRoom)
      throw preconditionFailed(
        'the broker has no memory for more schedules; raise messageMemoryBytes, or delete some',
      );
  }
}
