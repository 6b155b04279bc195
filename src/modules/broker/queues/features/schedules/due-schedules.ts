import assert from 'node:assert';
import { DueHeap } from '../delays/due-heap.js';
import type { LiveSchedule } from './schedule-records.js';

/** Each removal clears a little of the heap, since rebuilding a large one would hold all clients up. */
const SWEPT_PER_REMOVAL = 8;

/** Schedules in the order of their next ticks. */
export class DueSchedules {
  private readonly heap = new DueHeap();
  /** The heap's ids are those of templates, which a new declaration never reuses. */
  private readonly byTemplateId = new Map<number, LiveSchedule>();
  private readonly removed = new Set<number>();

  /** It may be too early, after a removal. */
  get firstAtMs(): number {
    return this.heap.firstDueAtMs;
  }

  add(schedule: LiveSchedule): void {
    assert(!this.has(schedule), 'a schedule is due twice');
    this.byTemplateId.set(schedule.template.id, schedule);
    this.heap.push(schedule.nextAtMs, schedule.template.id);
  }

  has({ template }: LiveSchedule): boolean {
    return this.byTemplateId.has(template.id);
  }

  remove({ template }: LiveSchedule): void {
    if (!this.byTemplateId.delete(template.id)) return;
    this.removed.add(template.id);
    this.heap.sweep(SWEPT_PER_REMOVAL, this.removed);
  }

  /** Takes out the earliest, or gives `undefined` if that had been removed. */
  take(): LiveSchedule | undefined {
    const id = this.heap.pop();
    const schedule = this.byTemplateId.get(id);
    if (!this.byTemplateId.delete(id)) this.removed.delete(id);
    return schedule;
  }
}
