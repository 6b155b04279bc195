import type { Question } from '../../broker/ports/questions.js';
import type { Inquiries } from './inquiries.js';

/** The request is a queue's id. A node whose clients consume from it gives one item. */
export const CONSUMED: Question<string, true> = { topic: 'consumed' };

/**
 * Asks the other nodes whether their clients consume from a queue. Its owner cannot tell: it loses a node's
 * consumers with the link, and after a takeover it has yet to hear of them. Resolves with `undefined` if none has
 * said so, but one that holds a lease does not answer.
 */
export async function isConsumedElsewhere(
  inquiries: Inquiries,
  queueId: string,
): Promise<boolean | undefined> {
  let isConsumed = false;
  // A deletion asks while it holds the lock on the topology.
  const silent = await inquiries.askOthers(CONSUMED, queueId, () => (isConsumed = true), { isUrgent: true });
  return isConsumed || (silent.length > 0 ? undefined : false);
}
