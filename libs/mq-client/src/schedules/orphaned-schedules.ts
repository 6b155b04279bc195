import type { MqRuntime } from '../mq-runtime.js';
import { DEFAULT_NAME } from '../settings.js';
import { quote } from '../text.js';
import type { HandlerSchedules } from './handler-schedules.js';
import { appOf } from './schedule-calls.js';

interface Found {
  readonly queue: string;
  readonly ids: readonly string[];
  readonly consumers: number;
}

/**
 * Warns of each schedule that a decorator of this app once declared, and that none names now. One on a queue that
 * only others consume belongs to other processes of the app.
 */
export async function warnOfOrphanedSchedules(
  runtime: MqRuntime,
  handled: ReadonlyMap<string, HandlerSchedules>,
): Promise<void> {
  const { operations, log } = runtime;
  const app = appOf(runtime);
  // Any other service may have the default name too.
  const queues = app === DEFAULT_NAME ? [...handled.keys()] : undefined;
  if (queues?.length === 0) return;
  const call = {
    feature: 'schedule',
    queue: '',
    operation: 'schedule.find-decorated',
    request: { app, queues },
  };
  // A broker that cannot say, such as RabbitMQ, is no reason to disturb a boot.
  for (const { queue, ids, consumers } of await operations.call<Found[]>(call).catch(() => [])) {
    const own = handled.get(queue);
    if (!own && consumers > 0) continue;
    for (const id of ids.filter((each) => !own?.has(each))) {
      log.warn(
        `The schedule ${quote(id)} of the queue ${quote(queue)} came from a decorator of this app, and none ` +
          `names it now${own ? '' : ', nor does anybody consume that queue'}. If its code is gone, end it with ` +
          `unschedule(${quote(queue)}, ${quote(id)}), or with "nestmq delete_schedule".`,
        { queue },
      );
    }
  }
}
