import { runAtOnce, type Steps } from '../../../common/pacer.js';
import { both } from '../flow/acceptance.js';
import { BrokerError, preconditionFailed } from '../broker-error.js';
import type { BrokerContext } from '../context.js';
import { KIB } from '../limits.js';
import type { SharedCommit } from '../ports/coordinator.js';
import type { Acceptance, PublishHolder, Settlement } from '../queues/queue-handle.js';
import { type Deliveries, MAX_TAKEN_AT_ONCE, type Unsettled } from './deliveries.js';
import { type HeldPublish, HeldPublishes } from './held-publishes.js';

/** Each publish counts this much towards `maxTransactionBytes`, in addition to its bytes. */
const PUBLISH_OVERHEAD_BYTES = 256;
/** Roughly what the store holds for each copy of a message, from the commit until its checkpoint. */
const COPY_BYTES = 96;
/** A refusal may be a dead-lettering, which takes as long as this many publishes. */
const STEPS_PER_REFUSAL = 10;
/** These take about as long as one step. */
const [BYTES_PER_STEP, ROUTING_STEPS_PER_STEP] = [KIB, 10];
/** A commit with more work than this, counted in steps, is spread over turns of the event loop. */
const MAX_WORK_AT_ONCE = 5000;
const MAX_SETTLED_AT_ONCE = 500;
const RETURN_TO_QUEUE: Settlement = { outcome: 'abandon', cause: 'closed' };

/** What has come since the last commit or rollback. */
class Content {
  readonly publishes = new HeldPublishes();
  readonly settlements: Array<{ taken: readonly Unsettled[]; settlement: Settlement }> = [];
  messageBytes = 0;
  /** What it has drawn from the `MemoryAccount`. */
  memoryBytes = 0;
  settledCount = 0;
  steps = 0;
  routingSteps = 0;

  get isLong(): boolean {
    const { steps, messageBytes, routingSteps } = this;
    return steps + messageBytes / BYTES_PER_STEP + routingSteps / ROUTING_STEPS_PER_STEP > MAX_WORK_AT_ONCE;
  }
}

/** Publishes and settlements that wait for a commit, which stores them as one atomic change. */
export class Transaction {
  private content = new Content();
  /** The settlements that a rollback has yet to undo. */
  private undone: Content['settlements'] = [];

  constructor(
    private readonly context: BrokerContext,
    private readonly deliveries: Deliveries,
    private readonly send: (publish: HeldPublish, heldBy: PublishHolder | undefined) => Acceptance,
  ) {}

  get size(): number {
    return this.content.publishes.count + this.content.settlements.length;
  }

  get uncommitted(): { readonly publishes: number; readonly settlements: number } {
    return { publishes: this.content.publishes.count, settlements: this.content.settledCount };
  }

  /** A rollback has too many deliveries to put back for one turn. */
  get holdsMany(): boolean {
    return this.content.settledCount > MAX_TAKEN_AT_ONCE || this.undone.length > 0;
  }

  /** `copies` is the number of queues that it reaches, and `routingSteps` what it took to find them. */
  publish(publish: HeldPublish, copies: number, routingSteps: number): void {
    const { content } = this;
    const { limits, memory } = this.context;
    const messageBytes = content.messageBytes + publish.message.size;
    if (messageBytes + (content.publishes.count + 1) * PUBLISH_OVERHEAD_BYTES > limits.maxTransactionBytes) {
      throw preconditionFailed(
        `a transaction may hold ${limits.maxTransactionBytes} bytes; commit more often`,
      );
    }
    const memoryBytes = content.publishes.bytesFor(publish) + copies * COPY_BYTES;
    if (!memory.admits('transactions', memoryBytes)) {
      throw preconditionFailed(
        'the broker has no memory left for open transactions; commit more often, or raise memoryLimitBytes',
      );
    }
    this.addSteps(Math.max(copies, 1));
    content.messageBytes = messageBytes;
    content.routingSteps += routingSteps;
    content.memoryBytes += memoryBytes;
    memory.transactions += memoryBytes;
    content.publishes.add(publish);
  }

  settle(taken: readonly Unsettled[], settlement: Settlement): void {
    try {
      this.addSteps(taken.length * (settlement.outcome === 'ack' ? 1 : STEPS_PER_REFUSAL));
    } catch (error) {
      this.deliveries.putBack(taken);
      throw error;
    }
    this.content.settledCount += taken.length;
    this.content.settlements.push({ taken, settlement });
  }

  /** Settles all up to a tag, or all for tag 0. It stops if the session closes meanwhile, and so rolls back. */
  *settleThrough(tag: number, settlement: Settlement): Steps {
    const { content } = this;
    for (const taken of this.deliveries.takeInParts(tag)) {
      this.settle(taken, settlement);
      yield;
      if (this.content !== content) return;
    }
  }

  /** Resolves once all of it is on disk. A commit that has begun goes on even if its session closes. */
  async commit(): Promise<void> {
    const { content } = this;
    this.content = new Content();
    const shared = this.context.coordinator.beginCommit();
    const accepted = shared
      ? this.commitAcrossNodes(content, shared)
      : content.isLong
        ? this.commitInTurns(content)
        : this.commitAtOnce(content);
    if (!(await accepted))
      throw preconditionFailed('partial tx completion: a queue or the disk refused a message');
  }

  /** Forgets the publishes at once. The steps make the deliveries unsettled again, also those of an earlier call. */
  rollback(): Steps {
    this.undone = this.undone.concat(this.content.settlements);
    this.release(this.content);
    this.content = new Content();
    return this.putBackAll();
  }

  private *putBackAll(): Steps {
    for (let each = this.undone.pop(); each; each = this.undone.pop()) {
      this.deliveries.putBack(each.taken);
      yield;
    }
  }

  private commitAtOnce(content: Content): Acceptance {
    const { store } = this.context;
    store.begin();
    try {
      const { acceptance } = runAtOnce(this.sendAll(content));
      runAtOnce(this.settleAll(content, acceptance !== false));
      return content.settlements.length === 0 ? acceptance : both(acceptance, store.synced());
    } catch (error) {
      runAtOnce(this.settleAll(content, false));
      throw error;
    } finally {
      store.commit();
      this.release(content);
    }
  }

  private async commitInTurns(content: Content): Promise<boolean> {
    const { longCommits } = this.context;
    try {
      const accepted = await longCommits.run(() => this.storeInTurns(content));
      if (accepted !== undefined) return accepted;
      throw new BrokerError('CONNECTION_FORCED', 'the broker is shutting down');
    } catch (error) {
      await longCommits.pacer.run(this.settleAll(content, false));
      throw error;
    } finally {
      this.release(content);
    }
  }

  private async storeInTurns(content: Content): Promise<boolean> {
    const { store, longCommits } = this.context;
    const end = store.beginLong?.();
    let acceptance: Acceptance;
    try {
      ({ acceptance } = await longCommits.pacer.run(this.sendAll(content)));
      await longCommits.pacer.run(this.settleAll(content, acceptance !== false));
    } finally {
      end?.();
      this.release(content);
    }
    // A refusal is known before the sync, which the next long commit must not put off.
    return (await store.synced()) && acceptance;
  }

  /** Queues that are not replicated take their publishes before the decision, and their settlements after it. */
  private async commitAcrossNodes(content: Content, shared: SharedCommit): Promise<boolean> {
    const {
      store,
      longCommits: { pacer },
    } = this.context;
    let accepted = false;
    try {
      const { acceptance } = await pacer.run(this.sendAll(content, shared));
      accepted = await acceptance;
      if (accepted) await pacer.run(noteAcks(content, shared));
    } finally {
      if (!accepted) {
        this.release(content);
        await pacer.run(this.settleAll(content, false));
      }
    }
    if (!accepted) return false;
    // If the outcome is unknown, the deliveries must not return to their queues: the owners look it up first.
    const refusal = await shared.decide().finally(() => this.release(content));
    await pacer.run(this.settleAll(content, !refusal));
    await shared.finish();
    if (refusal) throw refusal;
    // The commit stands even if this node's store has stopped, so only the wait counts.
    if (content.settlements.length > 0) await store.synced();
    return true;
  }

  /** The acceptance is wrapped, so that waiting for the steps does not also wait for the sync that follows them. */
  private *sendAll({ publishes }: Content, heldBy?: PublishHolder): Steps<{ acceptance: Acceptance }> {
    let acceptance: Acceptance = true;
    for (const publish of publishes.drain()) {
      acceptance = both(acceptance, this.send(publish, heldBy));
      yield;
    }
    return { acceptance };
  }

  /** If a queue refused its part, what was consumed to produce it must not be lost. */
  private *settleAll(content: Content, accepted: boolean): Steps {
    for (const each of content.settlements) {
      const { taken, settlement } = each;
      each.taken = [];
      for (let start = 0; start < taken.length; start += MAX_SETTLED_AT_ONCE) {
        const some = taken.slice(start, start + MAX_SETTLED_AT_ONCE);
        this.deliveries.settle(some, accepted ? settlement : RETURN_TO_QUEUE);
        yield;
      }
    }
  }

  private release(content: Content): void {
    this.context.memory.transactions -= content.memoryBytes;
    content.memoryBytes = 0;
  }

  private addSteps(steps: number): void {
    const { maxTransactionSteps } = this.context.limits;
    if (this.content.steps + steps > maxTransactionSteps) {
      throw preconditionFailed(
        `a transaction may have at most ${maxTransactionSteps} steps (a copy in a queue or an ack is 1, a refusal ` +
          `${STEPS_PER_REFUSAL}); commit more often, or raise maxTransactionSteps`,
      );
    }
    this.content.steps += steps;
  }
}

function* noteAcks({ settlements }: Content, shared: SharedCommit): Steps {
  for (const { taken, settlement } of settlements) {
    if (settlement.outcome !== 'ack') continue;
    for (const { queue, id } of taken) {
      shared.ack(queue, id);
      yield;
    }
  }
}
