import type { Clock } from '../../../common/clock.js';
import { atMost } from '../../../common/timers.js';
import type { Question } from '../../broker/ports/questions.js';
import type { ClusterView, LiveNode } from '../cluster-view.js';
import type { Peers } from '../links/peers.js';

/** A node that has sent nothing of its answer for this long counts as unreachable. */
const SILENCE_MS = 2000;
/** This is the wait for a node that failed last time, so that a partition does not slow every request down. */
const SUSPECT_SILENCE_MS = 250;
const URGENT_SILENCE_MS = 1000;
/** An answer that keeps coming is given up after this long. */
const MAX_ANSWER_MS = 10_000;

export interface Haste {
  /** The wait is shorter, and there is none for a node that has yet to answer an overdue question. */
  readonly isUrgent?: boolean;
}

/** Puts questions to other nodes, and waits only briefly for those that do not answer. */
export class Inquiries {
  /** The epochs of the nodes that have not answered since they last failed to. */
  private readonly suspects = new Set<number>();
  /** The epochs of those whose last answer is still awaited. */
  private readonly overdue = new Set<number>();

  constructor(
    private readonly view: ClusterView,
    private readonly peers: Peers,
    private readonly clock: Clock,
  ) {}

  /** The nodes that may have clients. One that is starting or stopping has none. */
  get others(): LiveNode[] {
    return this.view.others.filter(({ report }) => report.serving);
  }

  /** Asks all at once, and resolves with the names of those that gave no whole answer. */
  async askOthers<Request, Item>(
    question: Question<Request, Item>,
    request: Request,
    take: (item: Item, node: string) => void,
    haste: Haste = {},
  ): Promise<string[]> {
    const { others } = this;
    const answered = await Promise.all(others.map((node) => this.ask(node, question, request, take, haste)));
    return others.filter((_, index) => !answered[index]).map(({ name }) => name);
  }

  /** Resolves with whether the whole answer came. `take` is not called after that. */
  async ask<Request, Item>(
    node: LiveNode,
    { topic }: Question<Request, Item>,
    request: Request,
    take: (item: Item, node: string) => void,
    { isUrgent }: Haste = {},
  ): Promise<boolean> {
    const { clock, suspects, overdue } = this;
    if (isUrgent && overdue.has(node.epoch)) return false;
    const startMs = clock.monotonicMs();
    const usualMs = suspects.has(node.epoch) ? SUSPECT_SILENCE_MS : SILENCE_MS;
    let untilMs = startMs + (isUrgent ? URGENT_SILENCE_MS : usualMs);
    let answered: boolean | undefined;
    const receive = (item: unknown): void => {
      if (answered !== undefined) return;
      untilMs = Math.min(clock.monotonicMs() + SILENCE_MS, startMs + MAX_ANSWER_MS);
      take(item as Item, node.name);
    };
    const asked = this.peers
      .reach(node)
      .then((peer) => peer.inquire(topic, request, receive))
      .then(
        () => {
          // A late answer also shows that the node is back.
          suspects.delete(node.epoch);
          overdue.delete(node.epoch);
          answered ??= true;
        },
        () => void (answered ??= false),
      );
    while (answered === undefined) {
      await atMost(clock, untilMs - clock.monotonicMs(), asked);
      // If it was this process that stalled, the answer is waiting to be read.
      if (answered === undefined) await new Promise<void>((resolve) => clock.defer(resolve));
      if (clock.monotonicMs() >= untilMs) answered ??= false;
    }
    if (!answered) this.suspect(node, asked);
    return answered;
  }

  private suspect({ epoch }: LiveNode, asked: Promise<void>): void {
    for (const other of this.suspects) if (!this.view.isLive(other)) this.suspects.delete(other);
    this.suspects.add(epoch);
    this.overdue.add(epoch);
    void asked.then(() => this.overdue.delete(epoch));
  }
}
