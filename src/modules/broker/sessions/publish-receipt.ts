import type { Message } from '../message/message.js';
import type { Acceptance, Directives, Target } from '../queues/queue-handle.js';
import { IS_REPEAT } from '../queues/repeat-check.js';
import type { VirtualHost } from '../topology/virtual-host.js';

type Outcome = 'accepted' | 'duplicate' | 'refused';

/** Records what each queue does with one publish, where a confirm has only one answer for all of them. */
export class PublishReceipt {
  private readonly entries: Array<{ queue: string; acceptance: Acceptance; isRepeat?: Promise<boolean> }> =
    [];

  constructor(private readonly vhost: VirtualHost) {}

  /** The question goes just ahead of the message, by the same way. A queue that cannot answer it is taken to say no. */
  enqueue(target: Target, message: Message, directives: Directives): Acceptance {
    const { dedupId, job } = directives;
    const queue = (dedupId ?? job) === undefined ? undefined : this.vhost.queues.get(target.name);
    const isRepeat = queue?.handle.call(IS_REPEAT, { dedupId, job }).catch(() => false);
    const acceptance = target.enqueue(message, directives);
    this.entries.push({ queue: target.name, acceptance, isRepeat });
    return acceptance;
  }

  /** The names of the queues, once all have answered. */
  async byOutcome(): Promise<Record<Outcome, string[]>> {
    const queues: Record<Outcome, string[]> = { accepted: [], duplicate: [], refused: [] };
    for (const { queue, acceptance, isRepeat } of this.entries)
      queues[(await acceptance) ? ((await isRepeat) ? 'duplicate' : 'accepted') : 'refused'].push(queue);
    return queues;
  }
}
