import type { Acceptance } from '../flow/acceptance.js';
import type { Message } from '../message/message.js';
import type { Dispatcher } from './delivery/dispatcher.js';
import type { DeadLetters } from './features/dead-letters/dead-letters.js';
import type { Delays } from './features/delays/delays.js';
import type { QueueCore } from './queue-core.js';
import type { Directives } from './queue-handle.js';
import type { OperationHandler } from './queue-operation.js';

/**
 * A feature that keeps records of its own in the store, or offers operations. To add one, export a
 * `ComponentKind` from `features/components.ts`.
 */
export interface ComponentKind<Component extends QueueComponent = QueueComponent> {
  /** A queue that opens with anything in one of these series creates the component, and lets it recover. */
  readonly series: readonly number[];
  readonly operations?: readonly OperationHandler<QueueInternals>[];
  create(queue: QueueInternals): Component;
}

/** Such a feature at work in one queue. A purge leaves it alone. */
export interface QueueComponent {
  /** Reads its records, after the queue's delayed messages and before the first publish. */
  recover?(): Promise<void>;
  /** Called when the queue starts, and whenever its settings may have changed. This is the place to set timers. */
  configure?(): void;
  /** It must cancel its timers, and give back what it has in the memory account. */
  close?(destroyed: boolean): void;
  checkInvariants?(): void;
}

/** The parts of a queue, as a component and an operation see them. */
export interface QueueInternals {
  readonly core: QueueCore;
  readonly delays: Delays;
  readonly deadLetters: DeadLetters;
  readonly dispatcher: Dispatcher;
  readonly components: Components;
  enqueue(message: Message, directives?: Directives): Acceptance;
  /**
   * Removes what a purge does, in one atomic change with what `alongside` stores. Resolves with the count.
   * `alongside` runs first, so if it throws, nothing is removed.
   */
  discardWaiting(alongside: () => void): Promise<number>;
}

/** The components that one queue has needed so far. Most queues have none. */
export class Components {
  private byKind: Map<ComponentKind, QueueComponent> | undefined = undefined;

  constructor(private readonly internals: () => QueueInternals) {}

  find<Component extends QueueComponent>(kind: ComponentKind<Component>): Component | undefined {
    return this.byKind?.get(kind) as Component | undefined;
  }

  /** Creates the component if the queue has none of this kind yet. */
  of<Component extends QueueComponent>(kind: ComponentKind<Component>): Component {
    let component = this.find(kind);
    if (!component) {
      component = kind.create(this.internals());
      (this.byKind ??= new Map()).set(kind, component);
    }
    return component;
  }

  async recover(kinds: readonly ComponentKind[], recoveredSeries: readonly number[]): Promise<void> {
    for (const kind of kinds) {
      if (kind.series.some((number) => recoveredSeries.includes(number))) await this.of(kind).recover?.();
    }
  }

  configure(): void {
    this.byKind?.forEach((component) => component.configure?.());
  }

  close(destroyed: boolean): void {
    this.byKind?.forEach((component) => component.close?.(destroyed));
  }

  checkInvariants(): void {
    this.byKind?.forEach((component) => component.checkInvariants?.());
  }
}
