import { errorMessage } from '../../../../../common/error-message.js';
import { pause } from '../../../../../common/timers.js';
import { BrokerError } from '../../../broker-error.js';
import type { StoredMessage } from '../../../ports/message-store.js';
import { describeResource } from '../../../quote.js';
import { SCAN_LIMIT, SERIES } from '../../queue-storage.js';
import { isDeleted } from './deleted-queues.js';
import { type ChildReport, type EndState, REPORT_CHILDREN } from './job-operations.js';
import { bodyOf, readChange, readDetails, recordOf } from './job-records.js';
import { type JobRequest, parseToken } from './job-request.js';
import type { JobStore } from './job-store.js';

const RETRY_MS = 1000;
/** A caller that has just heard that a child is missing has this long to publish it, before its record can go. */
const LATE_REPORT_GRACE_MS = 60_000;
const LINK_BYTES = 512;

/** What a child's queue stores of its parent. */
interface Link {
  readonly id: string;
  readonly token: string;
  readonly position: number;
}

/** The reports for one queue, and the records that can go once it has them. */
interface Consignment {
  readonly queue: string;
  readonly reports: ChildReport[];
  readonly records: Array<[series: number, record: StoredMessage]>;
}

/**
 * Tells parents of their children's ends. A parent may be on another node, where no change is atomic with one
 * here. So an end stores a report, which stays until the parent's queue has it on disk. None is kept in memory.
 */
export class ChildReports {
  isSending = false;
  private isDue: boolean;
  /** Every report with a lower number has been sent. */
  private firstUnsentId: number;
  private graceEndsAtMs = 0;

  constructor(
    private readonly store: JobStore,
    private readonly retentionMs: () => number,
  ) {
    this.isDue = store.queue.storage.recoveredSeries.includes(SERIES.childReports);
    this.firstUnsentId = this.isDue ? 0 : Infinity;
  }

  /** Until a parent knows of a child's end, only the child's record keeps a second publish from running it again. */
  needsRecord(stateId: number): boolean {
    return stateId >= this.firstUnsentId || this.store.queue.context.time.nowMs() < this.graceEndsAtMs;
  }

  /** Stores to whom a new job will report. */
  link(run: number, { id, parent }: JobRequest): void {
    const link: Link = { id, ...parent! };
    this.store
      .series(SERIES.childLinks)
      .append(recordOf(run, this.store.queue.context.time.nowMs(), Buffer.from(JSON.stringify(link))));
  }

  /** A report is a copy of the child's last state record, since that may be gone before the report is sent. */
  add(state: StoredMessage): void {
    this.store.series(SERIES.childReports).append(state);
    this.firstUnsentId = Math.min(this.firstUnsentId, state.id);
    this.isDue = true;
    this.resume();
  }

  resume(): void {
    if (!this.isDue || this.isSending) return;
    this.isSending = true;
    this.store.queue.context.clock.defer(() => void this.sendWhileDue());
  }

  private async sendWhileDue(): Promise<void> {
    const { queue } = this.store;
    while (this.isDue && !queue.closed) {
      this.isDue = false;
      if (await this.sendAll()) continue;
      this.isDue = true;
      await pause(queue.context.clock, RETRY_MS);
    }
    this.firstUnsentId = Infinity;
    this.isSending = false;
  }

  /** Says whether none is left. A queue that cannot be reached is passed over, so that it holds up no other. */
  private async sendAll(): Promise<boolean> {
    const { queue } = this.store;
    const series = this.store.series(SERIES.childReports);
    const unreachable = new Set<string>();
    for (let afterId = 0; !queue.closed;) {
      const page = await queue.pager.read(SCAN_LIMIT.bytes, () => series.read(afterId, SCAN_LIMIT));
      if (page.length === 0) break;
      afterId = page.at(-1)!.id;
      // A parent must not hear of an end that a crash could undo.
      if (!(await queue.context.store.synced())) return false;
      const sending = [...(await this.consign(page))].map(async ([queueId, consignment]) => {
        if (unreachable.has(queueId) || !(await this.send(queueId, consignment))) unreachable.add(queueId);
        else this.remove(consignment.records);
      });
      await Promise.all(sending);
      this.graceIfLate(page[0]!);
      if (unreachable.size === 0) this.firstUnsentId = afterId + 1;
    }
    return unreachable.size === 0;
  }

  private graceIfLate({ enqueuedAtMs }: StoredMessage): void {
    const [nowMs, retentionMs] = [this.store.queue.context.time.nowMs(), this.retentionMs()];
    if (nowMs - enqueuedAtMs > retentionMs / 2)
      this.graceEndsAtMs = nowMs + Math.min(retentionMs, LATE_REPORT_GRACE_MS);
  }

  /** Sorts reports by the id of the queue that they go to. */
  private async consign(page: readonly StoredMessage[]): Promise<Map<string, Consignment>> {
    const { store } = this;
    const runs = [...new Set(page.map((record) => readChange(record).run))];
    const links = await store.fetch(store.series(SERIES.childLinks), runs, runs.length * LINK_BYTES);
    const consignments = new Map<string, Consignment>();
    for (const record of page) {
      const { run, state } = readChange(record);
      const link = links.get(run);
      // A child that was redriven ends a second time, and its parent keeps the first outcome.
      if (!link) {
        this.remove([[SERIES.childReports, record]]);
        continue;
      }
      links.delete(run);
      const { id, token, position } = JSON.parse(bodyOf(link).toString()) as Link;
      const parent = parseToken(token)!;
      const { result, error } = readDetails(record);
      const outcome = {
        position,
        queue: store.queue.definition.name,
        id,
        state: state as EndState,
        result,
        error,
      };
      const consignment = consignments.get(parent.queueId) ?? {
        queue: parent.queue,
        reports: [],
        records: [],
      };
      consignments.set(parent.queueId, consignment);
      consignment.reports.push({ run: parent.run, outcome });
      consignment.records.push([SERIES.childReports, record], [SERIES.childLinks, link]);
    }
    return consignments;
  }

  /** Says whether the reports are done with, which they also are if their queue is gone. */
  private async send(queueId: string, { queue: name, reports }: Consignment): Promise<boolean> {
    const { host, definition, context, closed } = this.store.queue;
    const target = host.findQueue(name);
    if (closed) return true;
    if (target?.definition.id !== queueId) return isDeleted(this.store.queue, name, queueId);
    try {
      await target.handle.call(REPORT_CHILDREN, { fromQueueId: definition.id, reports });
      return true;
    } catch (error) {
      const code = error instanceof BrokerError ? error.code : undefined;
      if (code === 'RESOURCE_ERROR' || code === 'NOT_FOUND') return false;
      context.log.error(
        `Cannot report ended jobs to ${describeResource('queue', name, definition.vhost)}: ${errorMessage(error)}`,
      );
      // A queue of a type that has no jobs will never take them.
      return code === 'PRECONDITION_FAILED';
    }
  }

  private remove(records: Consignment['records']): void {
    const { store } = this;
    if (store.queue.closed) return;
    store.queue.atomically(() => {
      for (const [series, { id, message }] of records) store.series(series).remove(id, message.bodySize);
    });
  }
}
