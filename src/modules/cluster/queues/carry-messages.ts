import type { Message } from '../../broker/message/message.js';
import { identifierHeader } from '../../broker/queues/entry.js';
import { JOB_ID_HEADER, type JobRequest } from '../../broker/queues/features/jobs/job-request.js';
import type { BrowsedPage, MessageState, QueueHandle, Target } from '../../broker/queues/queue-handle.js';

/** Unsettled messages go first, since they were ahead of the ready ones. */
const STATES: readonly MessageState[] = ['unsettled', 'ready', 'retrying', 'delayed'];
const PAGE_MESSAGES = 1000;

/**
 * Copies the messages of a queue that has no store to its next owner, a page at a time. It rejects at the
 * first page that is not taken whole.
 */
export async function carryMessages(from: Pick<QueueHandle, 'browse'>, to: Target): Promise<void> {
  for (const state of STATES) {
    for (let afterId: number | undefined = 0; afterId !== undefined;) {
      const page: BrowsedPage = await from.browse({ state, afterId, limit: PAGE_MESSAGES });
      const accepted = await Promise.all(
        page.messages.map(async ({ message, dueAtMs }) =>
          to.enqueue(message, { isMove: true, isCommitted: true, deliverAtMs: dueAtMs, job: jobOf(message) }),
        ),
      );
      if (accepted.includes(false)) throw new Error('its new owner is unreachable, or refused some');
      afterId = page.nextAfterId;
    }
  }
}

/** The records of jobs stay behind, so an unfinished job gets a new one. A dead letter never had one here. */
function jobOf(message: Message): JobRequest | undefined {
  const id = identifierHeader(message, JOB_ID_HEADER);
  return id === undefined || message.brokerHeader('x-death') !== undefined ? undefined : { id };
}
