import type { MqRuntime } from '../mq-runtime.js';
import { quote } from '../text.js';
import type { HandlerSchedules } from './handler-schedules.js';

interface Found {
  readonly queue: string;
  readonly ids: readonly string[];
  readonly consumers: number;
}

/**
 * Warns of each schedule that a decorator once declared, and that none of the app's names now. One on a queue
 * that only others consume is taken to be theirs.
 */
export async function warnOfOrphanedSchedules(
  { operations, log }: MqRuntime,
  handled: ReadonlyMap<string, HandlerSchedules>,
): Promise<void> {
  const call = { feature: 'schedule', queue: '', operation: 'schedule.find-decorated', request: {} };
  // A broker that cannot say, such as RabbitMQ, is no reason to disturb a boot.
  for (const { queue, ids, consumers } of await operations.call<Found[]>(call).catch(() => [])) {
    const own = handled.get(queue);
    if (!own && consumers > 0) continue;
    for (const id of ids.filter((each) => !own?.has(each))) {
      log.warn(
        `The schedule ${quote(id)} of the queue ${quote(queue)} came from a decorator, and no decorator of this app ` +
          `names it${own ? '' : ', nor does anybody consume that queue'}. If its code is gone, end it with ` +
          `unschedule(${quote(queue)}, ${quote(id)}), or with "nestmq delete_schedule".`,
        { queue },
      );
    }
  }
}
