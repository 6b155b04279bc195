import { batched } from '../../../common/batched.js';
import type { TopologyChange } from '../ports/topology-store.js';

/** The checks of this many declarations take a few milliseconds, and are not interrupted. */
const MAX_DECLARATIONS = 200;

export type CommitChange = (change: TopologyChange) => Promise<void>;

/** An edit that concerns one queue or exchange, and removes nothing. */
export interface Declaration<Result> {
  /** Names what it concerns, just before it runs. It gives nothing if its checks also depend on other queues. */
  subject(): string | undefined;
  run(commit: CommitChange): Promise<Result>;
}

interface SharedEdit {
  readonly declarations: Array<Declaration<unknown>>;
  readonly outcomes: Promise<Array<PromiseSettledResult<unknown>>>;
}

/**
 * Lets the declarations that wait in a row share an edit. Those with different subjects cannot change what the others
 * check, so they run side by side, and share one commit.
 */
export class SharedEdits {
  /** It has not begun, and no other edit waits behind it. */
  private joinable: SharedEdit | undefined = undefined;
  private readonly commit: CommitChange;

  constructor(
    private readonly edit: <Result>(task: () => Promise<Result>) => Promise<Result>,
    commit: (changes: readonly TopologyChange[]) => Promise<void>,
  ) {
    // A store writes neighbours of one kind in one statement.
    this.commit = batched((changes: TopologyChange[]) =>
      commit(changes.toSorted((left, right) => Number('binding' in left) - Number('binding' in right))),
    );
  }

  async add<Result>(declaration: Declaration<Result>): Promise<Result> {
    if (!this.joinable || this.joinable.declarations.length >= MAX_DECLARATIONS) this.joinable = this.begin();
    const { declarations, outcomes } = this.joinable;
    const index = declarations.push(declaration) - 1;
    const outcome = (await outcomes)[index]!;
    if (outcome.status === 'rejected') throw outcome.reason;
    return outcome.value as Result;
  }

  /** To be called for every other edit, which later declarations must not overtake. */
  interrupt(): void {
    this.joinable = undefined;
  }

  private begin(): SharedEdit {
    const declarations: SharedEdit['declarations'] = [];
    const close = (): void => {
      if (this.joinable?.declarations === declarations) this.interrupt();
    };
    const run = (): SharedEdit['outcomes'] => {
      close();
      return this.runInGroups(declarations);
    };
    // In a cluster, an edit can fail before it begins.
    return { declarations, outcomes: this.edit(run).finally(close) };
  }

  private async runInGroups(declarations: SharedEdit['declarations']): SharedEdit['outcomes'] {
    const outcomes: Array<PromiseSettledResult<unknown>> = [];
    while (outcomes.length < declarations.length) {
      const group = independentFirst(declarations.slice(outcomes.length));
      outcomes.push(...(await Promise.allSettled(group.map((declaration) => declaration.run(this.commit)))));
    }
    return outcomes;
  }
}

/** Takes declarations from the front for as long as they can run side by side, and at least one. */
function independentFirst(declarations: SharedEdit['declarations']): SharedEdit['declarations'] {
  const subjects = new Set<string>();
  for (const declaration of declarations) {
    const subject = declaration.subject();
    if (subject === undefined || subjects.has(subject)) break;
    subjects.add(subject);
  }
  return declarations.slice(0, Math.max(subjects.size, 1));
}

/**
 * The subject of a declaration that stores these names, of which the first is the queue's or the exchange's.
 * PostgreSQL refuses a NUL, which must not fail the commit of others.
 */
export function subjectOf(kind: 'queue' | 'exchange', vhost: string, ...names: string[]): string | undefined {
  return names.some((name) => name.includes('\0')) ? undefined : JSON.stringify([kind, vhost, names[0]]);
}
