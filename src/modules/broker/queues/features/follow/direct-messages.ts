import { preconditionFailed } from '../../../broker-error.js';
import type { StoredMessage } from '../../../ports/message-store.js';
import { describeResource } from '../../../quote.js';
import type { MessageWatcher } from '../../message-watcher.js';
import type { QueueInternals } from '../../queue-component.js';
import type { MessageState } from '../../queue-handle.js';
import { MessageSearch } from '../message-search.js';

/** A requeue is the one change of state that no watcher hears of, so `ready` comes after `unsettled`. */
const STATES: readonly MessageState[] = ['unsettled', 'delayed', 'retrying', 'ready'];

/**
 * Looks for messages that were sent to a consumer group itself. The stream does not have them, so a seek must not
 * discard them. The queue goes on during the search, which therefore also watches what arrives or moves.
 */
export class DirectMessages implements MessageWatcher {
  private isFound = false;

  constructor(private readonly queue: Pick<QueueInternals, 'core' | 'delays'>) {}

  /** `visit` hears the offset of each waiting copy that the search passes. */
  async search(visit?: (offset: number) => void): Promise<void> {
    const { core, delays } = this.queue;
    const { lastId } = core.storage;
    for (const state of STATES) {
      const search = new MessageSearch(core, delays, state, {});
      for (let afterId = 0; afterId < lastId && !this.isFound;) {
        const page = await core.exclusively(() => search.page(afterId));
        for (const { stored } of page.found) {
          const offset = this.examine(stored);
          if (offset !== undefined && state !== 'unsettled') visit?.(offset);
        }
        afterId = page.throughId;
        if (afterId < lastId) await new Promise<void>((resolve) => core.context.clock.defer(resolve));
      }
    }
  }

  refuseIfFound(): void {
    if (!this.isFound) return;
    const { name, vhost } = this.queue.core.definition;
    throw preconditionFailed(
      `${describeResource('queue', name, vhost)} holds messages that did not come from its stream, ` +
        'which a seek would lose; let them be handled, or delete or purge them',
    );
  }

  admitted(stored: StoredMessage): void {
    this.examine(stored);
  }

  delivered(stored: StoredMessage): void {
    this.examine(stored);
  }

  moved(_fromId: number, to: StoredMessage): void {
    this.examine(to);
  }

  private examine({ message }: StoredMessage): number | undefined {
    const offset = message.header('x-stream-offset');
    this.isFound ||= offset === undefined;
    return offset === undefined ? undefined : Number(offset);
  }
}
