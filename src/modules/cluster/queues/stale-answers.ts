import { BrokerError } from '../../broker/broker-error.js';
import { REPORT_PROGRESS } from '../../broker/queues/features/jobs/job-operations.js';

/**
 * An owner that is unsure of its lease may have a successor, and would deny the jobs, schedules and offsets that
 * came since. So it refuses every operation that has an answer, and the caller asks again.
 */
export function staleAnswerRefusal(
  operation: string,
  owner: { untilLeased(): Promise<void> | undefined },
): Promise<never> | undefined {
  if (operation === REPORT_PROGRESS.name || !owner.untilLeased()) return undefined;
  const reason = "the queue's node cannot renew its lease, so its answer could be out of date";
  return Promise.reject(new BrokerError('RESOURCE_ERROR', reason));
}
