import type { PublishReceipt } from '../../broker/sessions/publish-receipt.js';
import { quote } from '../../broker/quote.js';
import type { View } from './fields.js';

const MAX_NAMED = 5;

/** A publish that every queue took is answered exactly as by RabbitMQ. Any other also says what each queue did. */
export async function publishOutcomeView(
  receipt: PublishReceipt,
  routed: boolean,
  isAccepted: boolean,
): Promise<View> {
  const { accepted, duplicate, refused } = await receipt.byOutcome();
  if (isAccepted && duplicate.length === 0) return { routed };
  const queues = { accepted_by: accepted, duplicate_in: duplicate, refused_by: refused };
  if (isAccepted) return { routed, ...queues };
  const cause = 'a queue is full, or the disk failed';
  const reason =
    accepted.length === 0
      ? `the message was refused: ${cause}`
      : `the message was refused by ${named(refused)}, but taken by ${named(accepted)}: ${cause}`;
  return { error: 'bad_request', reason, ...queues };
}

function named(queues: readonly string[]): string {
  const more = queues.length > MAX_NAMED ? ` and ${queues.length - MAX_NAMED} more` : '';
  return queues.slice(0, MAX_NAMED).map(quote).join(', ') + more;
}
