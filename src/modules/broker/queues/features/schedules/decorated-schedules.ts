import type { Question } from '../../../ports/questions.js';

/** An answer has at most this many schedules of each queue. */
const MAX_IDS = 1000;

export interface DecoratedSearch {
  readonly vhost: string;
  readonly app: string;
  /** Without it, all queues are searched. */
  readonly queues?: readonly string[];
}

/** The first schedules that one app's decorators declared on one queue. */
export interface Decorated {
  readonly queue: string;
  readonly consumers: number;
  readonly ids: string[];
}

export const FIND_DECORATED: Question<DecoratedSearch, Decorated> = { topic: 'decorated-schedules' };

interface Owner {
  readonly definition: { readonly vhost: string; readonly name: string };
  readonly consumers: { readonly count: number };
}

interface Marked {
  readonly id: string;
  readonly app?: string;
}

/** The schedules on this node that came from decorators. Every app asks for its own at boot, and that reads no queue. */
export class DecoratedSchedules {
  private readonly byQueue = new Map<Owner, Set<Marked>>();

  add(queue: Owner, schedule: Marked): void {
    this.byQueue.set(queue, (this.byQueue.get(queue) ?? new Set<Marked>()).add(schedule));
  }

  remove(queue: Owner, schedule: Marked): void {
    const schedules = this.byQueue.get(queue);
    if (schedules?.delete(schedule) && schedules.size === 0) this.forget(queue);
  }

  forget(queue: Owner): void {
    this.byQueue.delete(queue);
  }

  find({ vhost, app, queues }: DecoratedSearch, give: (found: Decorated) => void): void {
    const names = queues && new Set(queues);
    for (const [{ definition, consumers }, schedules] of this.byQueue) {
      if (definition.vhost !== vhost || names?.has(definition.name) === false) continue;
      const ids: string[] = [];
      for (const each of schedules) if (each.app === app && ids.push(each.id) === MAX_IDS) break;
      if (ids.length > 0) give({ queue: definition.name, consumers: consumers.count, ids });
    }
  }
}
